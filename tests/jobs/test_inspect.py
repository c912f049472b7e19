import tomllib
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.main import app
from typer.testing import CliRunner

import ltvtool
from ltvtool.errors import ModelFileError, NotEnoughDataError

TESTS = Path(__file__).parents[1]
LOG = """Player;When;Action;Amount;Country;Session ID
a;2024-01-01;session_start;;US;1
a;2024-01-09;purchase;4,99;US;2
a;2024-01-10;refund;-1;US;2
b;2024-01-10;session_start;;DE;3
;2024-01-10;session_start;;DE;4
"""


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


def test_a_log_is_described_as_it_was_read(log):
    found = ltvtool.inspect(log, time_col="when").summary()
    figures = {key: found[key] for key in ("rows", "rows_dropped", "users", "payers", "refunds")}
    assert figures == {"rows": 5, "rows_dropped": 1, "users": 2, "payers": 1, "refunds": -1}
    assert found["revenue"] == pytest.approx(3.99)
    assert (found["first_day"], found["as_of"]) == ("2024-01-01", "2024-01-10")
    tables = found["tables"]
    parts = {row["column"]: row["read_as"] for row in tables["columns"]}
    assert (parts["Player"], parts["Amount"], parts["Session ID"]) == (
        "user id",
        "revenue",
        "not used",
    )
    assert [(it["reason"], it["rows"]) for it in tables["dropped"]] == [("no user id", 1)]
    supported = {row["command"] for row in tables["commands"] if row["supported"]}
    assert supported == {"features", "fit-retention"}


def test_the_starter_config_lets_later_commands_do_without_flags(log, monkeypatch):
    monkeypatch.chdir(log.parent)
    first = CliRunner().invoke(
        app, ["inspect", "log.csv", "--time-col", "when", "-o", "ltvtool.toml"]
    )
    assert first.exit_code == 0
    assert tomllib.loads(Path("ltvtool.toml").read_text())["user-col"] == "Player"
    assert CliRunner().invoke(app, ["features", "log.csv", "-o", "features.csv"]).exit_code == 0


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("user_id,install_date,channel\na,2024-01-01,ads", "users file"),
        ("date,channel,spend\n2024-01-01,ads,5", "table of costs"),
        ("day,retention\n1,0.4", "retention table"),
        ("frequency,recency,T\n1,2,3", "frequency and recency summary"),
        ("user_id,p_churn\na,0.5", "table of churn predictions"),
    ],
)
def test_other_tables_are_told_from_logs(text, kind, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    assert ltvtool.inspect(tmp_path / "table.csv").summary()["kind"] == kind


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ltv/saved/format-1.model", "ltv"),
        ("churn/saved/format-1.model", "churn"),
        ("alive/saved_v1.model", "p-alive"),
        ("retention/saved_v1.model", "retention"),
        ("features/fixtures/features-v1.parquet", "features table"),
        ("ingest/store_v1", "events"),
    ],
)
def test_what_the_toolkit_saves_is_recognised(name, kind):
    assert ltvtool.inspect(TESTS / name).summary()["kind"] == kind


def test_a_damaged_model_is_not_called_sound(tmp_path):
    (tmp_path / "m.model").write_bytes((TESTS / "alive/saved_v1.model").read_bytes()[:-40])
    with pytest.raises(ModelFileError):
        ltvtool.inspect(tmp_path / "m.model")


def test_churn_is_not_offered_where_nobody_is_seen_to_stay():
    rows = [(user, 19_000 + user % 30 + 30 * month) for user in range(200) for month in range(4)]
    renewals = pl.DataFrame(rows, ["user_id", "date"], orient="row").cast({"date": pl.Date})
    commands = ltvtool.inspect(renewals).summary()["tables"]["commands"]
    assert {"command": "train-churn", "supported": False}.items() <= commands[-1].items()
    with pytest.raises(NotEnoughDataError):
        ltvtool.train_churn(renewals)
