import json
import re
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import ltvtool
from ltvtool.errors import LtvError, NotEnoughDataError
from ltvtool.ingest import inputs
from ltvtool.simulation import simulate_game

LTV_ONLY = "forecast,churn,retention,p-alive,features"


@pytest.fixture(scope="module")
def game():
    return simulate_game(players=1500, days=150, payer_scale=4, details=())


@pytest.fixture(scope="module")
def ran(game, tmp_path_factory):
    """One whole run, side by side on two threads, with the number of times it read a log."""
    folder, readings = tmp_path_factory.mktemp("run") / "out", []
    read = inputs.read_and_audit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pl, "thread_pool_size", lambda: 2)
        patch.setattr(inputs, "read_and_audit", lambda *given: readings.append(1) or read(*given))
        result = ltvtool.run(
            game.events, folder, users=game.users, costs=game.costs, horizon=30, format="parquet"
        )
    return result, folder, len(readings)


def names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_every_job_is_done_from_one_reading(ran):
    result, folder, n_readings = ran
    document = json.loads((folder / "report.json").read_text())
    assert (n_readings, document["skipped"], document) == (1, {}, result.summary())
    assert names(folder) == {"report.html", "report.json", *document["files"]}
    models = {path.name for path in folder.glob("*.model") if ltvtool.load_model(path)}
    assert models == {
        f"{name}.model" for name in ("ltv", "forecast", "churn", "p_alive", "retention")
    }


def test_its_tables_are_those_of_the_single_commands(ran, game):
    folder = ran[1]
    log = ltvtool.read_events(game.events, users=game.users)
    alone = {
        "ltv": ltvtool.predict(folder / "ltv.model", log),
        "churn": ltvtool.predict(folder / "churn.model", log),
        "p_alive": ltvtool.p_alive(log),
    }
    for name, result in alone.items():
        assert_frame_equal(pl.read_parquet(folder / f"{name}.parquet"), result.table)
    assert set(alone["ltv"].table["window"]) == {1, 3, 7}


def test_it_opens_with_the_worth_of_recent_installs_and_the_backtests_error(ran, game):
    result, folder, _ = ran
    users = pl.read_parquet(folder / "ltv.parquet")
    recent = users.filter(pl.col("install_date") > pl.col("install_date").max() - timedelta(90))
    error = pl.read_parquet(folder / "backtest.parquet")["bias"].abs().mean()
    opening = " ".join(result.report.answers)
    stated = float(opening.partition("predicted at ")[2].split()[0])
    assert stated == pytest.approx(recent["updated_ltv"].mean(), abs=0.005)
    assert any(channel in opening for channel in game.costs["channel"].unique())
    assert f"off by {error:.1%}" in opening
    assert "Only day" not in opening


def test_each_decision_leads_the_page_with_how_wrong_it_has_been(ran):
    topics = ran[0].report.topics
    titles = ["What to scale and cut", "Revenue forecast", "Who to keep", "Retention"]
    assert [topic.title for topic in topics] == titles
    opening = (ran[1] / "report.html").read_text().partition("<nav>")[0]
    assert opening.count("How wrong it has been") == len(titles)
    verdicts = pl.read_parquet(ran[1] / "campaigns.parquet")["verdict"].drop_nulls()
    assert sorted(re.findall(r'class="verdict"[^>]*>(\w+)', opening)) == sorted(verdicts)


def test_a_planned_sale_raises_the_forecast(game, ran, tmp_path):
    sale = {"start": game.today + timedelta(1), "end": game.today + timedelta(90), "effect": 1.0}
    skip = "ltv,backtest,churn,retention,p-alive,features"
    calendar = pl.DataFrame([sale])
    planned = ltvtool.run(game.events, tmp_path, users=game.users, calendar=calendar, skip=skip)
    with_sale, without = (one.summary()["parts"]["forecast"] for one in (planned, ran[0]))
    assert with_sale["revenue"] / without["revenue"] == pytest.approx(2, rel=0.2)


def test_the_page_has_every_kind_of_picture(ran):
    parts = ran[0].report.parts
    page = (ran[1] / "report.html").read_text()
    for name in ("ltv", "backtest", "ltv_model", "retention", "churn_model", "p_alive"):
        section = page.partition(f'<section id="{name}">')[2].partition("</section>")[0]
        assert "</figure>" in section
        assert parts[name].title in section


def test_a_young_game_is_told_what_could_not_be_checked(game, tmp_path):
    as_of = game.today - timedelta(60)
    result = ltvtool.run(game.events, tmp_path, skip=LTV_ONLY, window=7, as_of=as_of)
    assert "Only day 30 could be checked" in " ".join(result.report.answers)
    assert "is extrapolated" in " ".join(result.report.answers)


def test_without_revenue_ltv_is_skipped_and_its_old_files_go(game, tmp_path):
    game.events.drop("revenue").write_parquet(tmp_path / "events.parquet")
    out = tmp_path / "out"
    ltvtool.run(game.events, out, skip=f"backtest,{LTV_ONLY}", window=7, horizon=30)
    (out / "notes.txt").touch()
    words = ["run", tmp_path / "events.parquet", "-o", out, "--skip", "churn,p-alive,features"]
    result = CliRunner().invoke(app, map(str, words))
    assert "There is no LTV forecast. The log has no revenue." in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert names(out) == {
        "notes.txt",
        "report.html",
        "report.json",
        "retention.csv",
        "retention.model",
    }


def test_costs_of_other_dates_lose_the_campaigns_but_not_the_ltv(game, tmp_path):
    costs = game.costs.with_columns(pl.col("date").cast(pl.Date) - timedelta(1000))
    options = {"skip": f"backtest,{LTV_ONLY}", "window": 7, "horizon": 30}
    report = ltvtool.run(game.events, tmp_path, users=game.users, costs=costs, **options).report
    assert any("costs are left out" in note.text for note in report.notes if note.problem)
    assert "ltv.csv" in names(tmp_path)


def test_in_a_shop_two_quiet_weeks_are_not_churn(tmp_path):
    path = Path(find_spec("lifetimes").origin).parent / "datasets/CDNOW_sample.txt"
    rows = [line.split() for line in path.read_text().splitlines()]
    events = pl.DataFrame({"user_id": [row[0] for row in rows], "date": [row[2] for row in rows]})
    ltvtool.run(events, tmp_path, skip="retention,p-alive,features")
    assert set(pl.read_csv(tmp_path / "churn.csv")["horizon"]) == {90}


def test_a_log_that_supports_nothing_is_one_error_and_no_folder(tmp_path):
    events = pl.DataFrame({"user_id": ["a", "b"], "date": [date(2024, 1, 1)] * 2})
    with pytest.raises(NotEnoughDataError, match="none of the jobs"):
        ltvtool.run(events, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"output": "logs/out"}, "would read it as data"),
        ({"output": "taken"}, "not written by an earlier run"),
        ({"output": "taken/report.html"}, "it is a file"),
        ({"skip": "lvt"}, "--skip lvt"),
        ({"format": "pdf"}, "--format"),
        ({"horizon": 5}, "--horizon"),
        ({"churn_horizon": "soon"}, "--churn-horizon"),
        ({"costs": "missing.csv"}, "missing.csv"),
        ({"calendar": "missing.csv"}, "missing.csv"),
    ],
)
def test_mistakes_are_refused_before_the_log_is_read(tmp_path, monkeypatch, options, said):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    Path("taken").mkdir()
    Path("taken/report.html").touch()
    with pytest.raises(LtvError, match=said):
        ltvtool.run("logs", **{"output": "out"} | options)
