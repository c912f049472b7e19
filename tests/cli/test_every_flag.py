"""No command accepts a flag that it ignores: each is looked at by the job, on some input."""

import shlex
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.commands import COMMANDS
from ltvtool.cli.main import app
from ltvtool.cli.parameters import options_of
from typer.testing import CliRunner

import ltvtool
from ltvtool.options.fields import Options
from ltvtool.options.reading import TABLE_OPTIONS, ReadOptions

LOG = "events.csv --users users.csv"
COSTS = "--costs costs.csv"
# In an order in which each finds the files that it needs.
USES = {
    "simulate": ["-o . --players 700 --days 100 --payer-scale 6 --format csv"],
    "inspect": [LOG],
    "ingest": [f"{LOG} -o store"],
    "features": [LOG, f"{LOG} --for churn"],
    "train-ltv": [f"{LOG} --horizon 30 -o ltv.model --max-bias 4 --max-mape 4"],
    "train-churn": [
        f"{LOG} --model gbm -o churn.model --max-bias 4 --min-auc 0.1",
        "users.csv --target device=iphone --model forest -o table.model",
    ],
    "p-alive": [f"{LOG} --model bg-nbd --save-model alive.model"],
    "fit-retention": [f"{LOG} --save-model retention.model"],
    "fit-revenue": ["cohorts.csv --max-bias 4 --max-mape 4"],
    "forecast": [
        f"{LOG} --period day --horizon 14 --save-model forecast.model --max-bias 4 --max-mape 4"
    ],
    "predict": [
        f"ltv.model {LOG} {COSTS} -o ltv.csv",
        *(f"{name}.model {LOG}" for name in ("churn", "alive", "retention", "forecast")),
    ],
    "evaluate": [
        f"ltv.csv --events {LOG} --in-sample",
        "ltv.csv --predicted predicted_ltv --actual actual_ltv",
    ],
    "compare": [f"{LOG} --by device --control android"],
    "backtest": [
        f"{LOG} --for {family} --horizon 14 --every 14 --dates 1 --no-baselines"
        for family in ("ltv", "churn", "p-alive", "retention")
    ],
    "run": [f"{LOG} {COSTS} --horizon 30 --window 7 --skip backtest -o out"],
}
# `ingest` refuses the first five, and keeps the rest for the readers of its store.
ELSEWHERE = {
    "ingest": {"as_of", "ignore_user", "keep_user", "start_col", "end_col"}
    | {"session_event", "settle_days", "outage", "closed", "billing"},
    "fit-revenue": set(TABLE_OPTIONS),
}


@pytest.fixture(scope="module")
def looked_at(tmp_path_factory):
    """The fields that each command read, by name or as a whole model other than the reading."""
    found = {name: set() for name in USES}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("flags"))
        cohorts = (f"2024-{month:02}-01,90,20,0.1,0.3,0.{40 + month}\n" for month in range(1, 13))
        Path("cohorts.csv").write_text(
            "date,installs,cost,ltv_d1,ltv_d7,ltv_d30\n" + "".join(cohorts)
        )
        for name, uses in USES.items():

            def watch(options, attribute, seen=found[name]):
                seen.add(attribute)
                if attribute in ("model_dump", "given") and not isinstance(options, ReadOptions):
                    seen.update(type(options).model_fields)
                return object.__getattribute__(options, attribute)

            patch.setattr(Options, "__getattribute__", watch, raising=False)
            for words in uses:
                done = CliRunner().invoke(app, [name, *shlex.split(words)], catch_exceptions=False)
                assert done.exit_code == 0, done.output
    return found


def test_every_flag_of_every_command_is_looked_at(looked_at):
    ignored = {
        name: sorted(
            options_of(command).keywords().keys() - looked_at[name] - ELSEWHERE.get(name, set())
        )
        for name, command in COMMANDS.items()
    }
    assert {name: flags for name, flags in ignored.items() if flags} == {}


@pytest.mark.parametrize("flag", [{"where": "country=US"}, {"max_staleness": 2}])
def test_a_flag_for_logs_is_refused_where_no_log_is_read(flag):
    with pytest.raises(ltvtool.LtvError, match="cannot be used with --points"):
        ltvtool.fit_retention(points="1=40%,3=27%,7=19%", **flag)
    cohorts = pl.DataFrame({"date": ["2024-01-01"], "installs": 90, "ltv_d1": 0.1, "ltv_d7": 0.3})
    with pytest.raises(ltvtool.LtvError, match="is not an option here"):
        ltvtool.fit_revenue(cohorts, **flag)
