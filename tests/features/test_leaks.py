from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.features.leaks import find_leaks, without_leaks
from ltvtool.features.table_plan import training_table
from ltvtool.options.ltv import AgeOptions
from ltvtool.simulation import simulate_game
from tests.made_up import START, dated

HONEST = {"channel", "country", "device"}


@pytest.fixture(scope="module")
def game():
    return simulate_game(players=8_000, days=150, payer_scale=2, details=(), revenue="purchases")


@pytest.fixture(scope="module")
def users(game):
    """As a dashboard would export them on the log's last day."""
    totals = game.events.group_by("user_id").agg(
        total_spend=pl.col("revenue").sum(), last_seen=pl.col("timestamp").max().dt.date()
    )
    spend, is_gone = pl.col("total_spend"), pl.col("last_seen") < game.today - timedelta(21)
    return game.users.join(totals, on="user_id").with_columns(
        is_payer=pl.when(spend > 0).then(pl.lit("yes")).otherwise(pl.lit("no")),
        segment=pl.when(spend > 60).then(pl.lit("whale")).otherwise(pl.lit("regular")),
        status=pl.when(is_gone).then(pl.lit("churned")).otherwise(pl.lit("active")),
    )


def test_columns_written_with_hindsight_are_left_out_with_a_warning(game, users):
    table = training_table(read_events(game.events, users=users), AgeOptions(horizon=60))
    warnings = " ".join(note.text for note in table.notes if note.problem)
    assert set(table.spec.attribute_columns) == HONEST
    assert all(repr(name) in warnings for name in ("is_payer", "segment", "status"))


def test_a_named_attribute_is_kept_but_still_warned_of(game, users):
    activity = without_leaks(read_events(game.events, users=users, attribute="total_spend"))
    assert "total_spend" in activity.attributes
    assert any(note.problem and "'total_spend' gives away" in note.text for note in activity.notes)


def test_a_plan_that_restates_the_first_payment_is_no_leak():
    plan = pl.Series("plan", ["basic", "pro"] * 500)
    is_big = (plan == "pro") ^ pl.Series(np.random.default_rng(0).random(1_000) < 0.05)
    first_payment = plan.replace_strict({"basic": 5.0, "pro": 50.0})
    assert not find_leaks(plan.to_frame(), {"big": is_big}, first_payment)
    assert find_leaks(plan.to_frame(), {"big": is_big}, first_payment * 0) == {"plan": "big"}


def test_many_small_levels_are_no_leak():
    rng = np.random.default_rng(0)
    city = pl.DataFrame({"city": rng.integers(400, size=600).astype(str)})
    assert not find_leaks(
        city, {"pays": pl.Series(rng.random(600) < 0.4)}, pl.zeros(600, eager=True)
    )


def test_totals_joined_onto_the_events_are_left_out_too():
    game = simulate_game(players=3_000, days=120, payer_scale=4, details=("levels",))
    events = game.events.with_columns(
        total_purchases=(pl.col("event") == "purchase").sum().over("user_id"),
        final_level=pl.col("level").max().over("user_id").fill_null(0),
        screen_width=pl.col("user_id").rank("dense") % 7,
    )
    before = read_events(events)
    assert set(before.numerics) - set(without_leaks(before).numerics) == {
        "total_purchases",
        "final_level",
    }
    assert {"level", "screen_width"} <= set(before.numerics)


def subscriptions(trial_days, converting):
    """A fifth choose the paid plan at signup, and are charged monthly once its trial is over."""
    random = np.random.default_rng(0)
    users = pl.DataFrame(
        {
            "user_id": np.arange(1, 3_001),
            "installed": random.integers(0, 150, 3_000),
            "plan": np.where(random.random(3_000) < 0.2, "pro", "free"),
            "converts": random.random(3_000) < converting,
        }
    )
    rows = users.join(pl.DataFrame({"age": [0, 1, *range(trial_days, 150, 30)]}), how="cross")
    pays = (pl.col("plan") == "pro") & pl.col("converts") & (pl.col("age") > 1)
    rows = rows.with_columns(day=pl.col("installed") + pl.col("age"), revenue=pays * 9.99)
    rows = rows.filter(pl.col("day") < 150, pays | (pl.col("age") <= 1))
    return rows.select("user_id", "revenue", "plan", date=dated("day"))


@pytest.mark.parametrize(("trial_days", "converting"), [(14, 1.0), (14, 0.6), (30, 0.8)])
def test_a_plan_chosen_at_signup_is_kept(trial_days, converting):
    log = subscriptions(trial_days, converting)
    for activity in (
        read_events(log),
        read_events(log, as_of=START + timedelta(100)),
        read_events(log.drop("plan"), users=log.select("user_id", "plan").unique()),
    ):
        kept = without_leaks(activity)
        assert kept.attributes == ("plan",)
        assert not any(note.problem for note in kept.notes)


def test_hindsight_joined_onto_every_row_is_still_left_out(game, users):
    pays = (pl.col("revenue").sum() > 0).over("user_id")
    trials = subscriptions(14, 0.6).with_columns(
        tier=pl.when(pays).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    assert without_leaks(read_events(trials)).attributes == ("plan",)
    joined = game.events.join(users.select("user_id", "is_payer"), on="user_id")
    for as_of in (None, game.today - timedelta(50)):
        assert without_leaks(read_events(joined, as_of=as_of)).attributes == ()


def test_hindsight_is_left_out_at_an_earlier_date_too(game, users):
    earlier = read_events(game.events, users=users, as_of=game.today - timedelta(50))
    assert "is_payer" not in without_leaks(earlier).attributes
