import json
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import backtest, evaluate, fit_retention, predict
from ltvtool.retention.model import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_the_same(subscribers, tmp_path, name):
    fitted = fit_retention(subscribers["regular"], model=name, fit_through=7, arpdau=5)
    fitted.model.save(tmp_path / "model")
    again = predict(tmp_path / "model", subscribers["regular"], arpdau=5)
    assert_frame_equal(again.table, fitted.table)


def test_a_model_saved_in_format_1_still_opens():
    table = predict(Path(__file__).with_name("saved_v1.model"), horizon=365).table
    last = table.filter(period=365)
    assert last["device"].to_list() == ["android", "ipad", "iphone"]
    assert last["predicted"].to_list() == pytest.approx(
        [0.00712188, 0.0169081, 0.00562619], rel=1e-5
    )
    assert last["upper"].to_list() == pytest.approx([0.013475, 0.0303817, 0.0110625], rel=1e-5)
    assert last["ltv_gross"].to_list() == pytest.approx([0.723601, 1.90461, 1.02488], rel=1e-5)


def test_a_group_that_the_model_never_saw_gets_everyones_curve(csv):
    rows = "country,day,retention\nUS,1,0.5\nUS,7,0.25\nIN,1,0.3\nIN,7,0.1\n"
    model = fit_retention(csv(rows), by="country").model
    day_one = predict(model, csv(rows.replace("IN", "BR"))).table.filter(period=1)
    assert dict(day_one.select("country", "predicted").rows()) == pytest.approx(
        {"US": 0.5, "IN": 0.3, "BR": 0.4}, abs=0.02
    )


def test_evaluate_judges_only_the_held_out_periods(subscribers, tmp_path):
    fitted = fit_retention(subscribers["high_end"], model="sbg", fit_through=7)
    fitted.write_table(tmp_path / "curve.csv")
    result = evaluate(tmp_path / "curve.csv", max_mape="2%")
    assert result.summary()["mape"] == pytest.approx(0.028324, rel=1e-3)
    assert result.failed_gates


def test_a_later_log_is_judged_on_what_the_fit_never_saw(log):
    def cohort(name, day, day_one):
        visits = [(n, age) for n in range(1000) for age in range(4) if n < 1000 * day_one**age]
        return [(f"{name}{n}", day + age) for n, age in visits]

    events = log(cohort("old", 0, 0.5) + cohort("new", 4, 0.25))
    users = events.group_by("user_id").agg(install_date=pl.min("date"))
    fitted = fit_retention(events, users=users, as_of="2024-01-04", model="geometric", horizon=2)
    summary = evaluate(fitted.table, events, users=users, as_of="2024-01-08").summary()
    assert summary["bias"] == pytest.approx((500 + 250) / (250 + 63) - 1, rel=1e-3)


def test_as_of_hides_the_future(game):
    day = game.today - timedelta(100)
    past = game.events.filter(pl.col("timestamp").dt.date() <= day)
    cut, whole = (fit_retention(events, as_of=day).table for events in (past, game.events))
    assert_frame_equal(cut, whole, check_exact=True)


def test_row_order_does_not_matter(game):
    shuffled = game.events.sample(fraction=1, shuffle=True, seed=0)
    first, second = (
        fit_retention(events, users=game.users, by="channel").table
        for events in (game.events, shuffled)
    )
    assert_frame_equal(first, second, check_exact=True)


def test_units_are_carried_by_durations(game):
    days, weeks = (fit_retention(game.events, period="week", horizon=h).table for h in ("364d", 52))
    assert days.height == 53
    assert_frame_equal(days, weeks)


def test_the_backtest_forecasts_later_installs_better_than_a_trendline(game):
    result = backtest(game.events, for_="retention", users=game.users, horizon=60, dates=2)
    error = dict(result.table.group_by("model").agg(pl.mean("weighted_mape")).rows())
    assert error["default"] < min(0.12, error["power"])


def test_the_command_writes_a_table_a_model_and_json(tmp_path):
    table, model = tmp_path / "curve.csv", tmp_path / "curve.model"
    arguments = ["fit-retention", "--points", "1=40%,2=31%,3=27%,7=19%", "--horizon", "30"]
    run = CliRunner().invoke(
        app, [*arguments, "--json", "-o", str(table), "--save-model", str(model)]
    )
    assert json.loads(run.stdout)["model"] == "auto"
    rows = pl.read_csv(table)
    assert rows.columns[:6] == ["period", "observed", "users", "predicted", "lower", "upper"]
    assert rows["period"].to_list() == list(range(31))
    assert rows["observed"].count() == 4
    assert predict(model).table["predicted"].to_list() == pytest.approx(rows["predicted"].to_list())
    assert "o observed" in CliRunner().invoke(app, arguments).stdout
