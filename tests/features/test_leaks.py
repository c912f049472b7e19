from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.features.leaks import find_leaks, without_leaks
from ltvtool.features.table_plan import training_table
from ltvtool.options.ltv import AgeOptions
from ltvtool.simulation import simulate_game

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
