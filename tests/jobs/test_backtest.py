import json
from datetime import timedelta

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import backtest, predict, read_events, train_ltv
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.simulation import simulate_game


@pytest.fixture(scope="module")
def game():
    return simulate_game(players=3_000, days=150, payer_scale=6, details=(), revenue="purchases")


@pytest.fixture(scope="module")
def activity(game):
    return read_events(game.events, users=game.users)


@pytest.fixture(scope="module")
def replayed(activity):
    return backtest(activity, horizon=30, dates=2)


def test_every_baseline_is_judged_on_the_same_installs(game, replayed):
    by_date = replayed.table.group_by("date", maintain_order=True).agg(
        "model", pl.col("judged").unique()
    )
    baselines = ["default", "multiplier", "l2_snapshot", "huber", "hurdle"]
    assert by_date["date"].to_list() == [game.today - timedelta(days) for days in (90, 60)]
    assert by_date["model"].to_list() == [baselines, [*baselines, "frozen"]]
    for day, _, judged in by_date.rows():
        finishes = game.users["install_date"] + timedelta(7)
        assert judged == [finishes.is_between(day, day + timedelta(30), closed="right").sum()]


def test_a_date_is_replayed_as_a_user_would_have_done_it(game, activity, replayed):
    day = game.today - timedelta(60)
    known = game.events.filter(pl.col("timestamp").dt.date() <= day)
    model = train_ltv(known, users=game.users, horizon=30, as_of=day).model
    scored = predict(model, activity, since=day - timedelta(6)).table
    scored = scored.filter(pl.col("install_date") <= day + timedelta(23))
    bias = scored["predicted_ltv"].sum() / scored["actual_ltv"].sum() - 1
    assert replayed.table.filter(date=day, model="default")["bias"][0] == pytest.approx(bias)


def test_the_default_alone_gives_the_same_figures(activity, replayed):
    alone = backtest(activity, horizon=30, dates=1, baselines=False, max_mape=0)
    assert_frame_equal(alone.table, replayed.table.filter(model="default")[-1:])
    assert "--max-mape" in alone.failed_gates[0]


@pytest.mark.parametrize(
    ("family", "options"),
    [("churn", ["--model", "gbm"]), ("p-alive", ["--model", "mbg-nbd"]), ("retention", [])],
)
def test_one_loop_serves_the_other_families(game, tmp_path, family, options):
    game.events.write_parquet(tmp_path / "events.parquet")
    words = ["backtest", str(tmp_path / "events.parquet"), "--for", family, "--horizon", "14"]
    result = CliRunner().invoke(app, [*words, "--dates", "2", "--json", *options])
    found = json.loads(result.stdout)
    assert len(found["tables"]["dates"]) == 2
    assert abs(found["bias"]) < 0.5
    assert found["retraining_gain"] is not None


@pytest.mark.parametrize("family", ["p-alive", "retention"])
def test_a_bare_horizon_counts_periods(activity, family):
    bare, in_days = (
        backtest(activity, for_=family, period="week", horizon=horizon, dates=2, baselines=False)
        for horizon in (4, "28d")
    )
    assert bare.table.height == 2
    assert bare.table.equals(in_days.table)
    assert ("4 weeks" if family == "p-alive" else "week 4") in bare.report.answers[0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, NotEnoughDataError, "shorter --horizon"),
        ({"horizon": 115}, NotEnoughDataError, "No past date"),
        ({"horizon": 30, "start": "2024-05-01"}, NotEnoughDataError, "--start"),
        ({"dates": 10_000}, UsageError, "limit"),
        ({"for_": "revenue"}, UsageError, "not a model family"),
        ({"for_": "churn", "window": 3}, UsageError, "--window cannot be used with churn"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_the_reason(activity, options, error, message):
    with pytest.raises(error, match=message):
        backtest(activity, **options)


def test_dates_count_back_from_the_last_installs(game):
    stop = game.today - timedelta(80)
    early = game.users.filter(pl.col("install_date") <= stop)
    events = game.events.join(early, on="user_id", how="semi")
    found = backtest(events, users=early, horizon=20, every=14, dates=1, baselines=False).table
    assert found["date"].to_list() == [stop - timedelta(14)]
