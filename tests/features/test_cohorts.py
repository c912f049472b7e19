from dataclasses import replace
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import read_events
from ltvtool.days import day_number
from ltvtool.errors import InputError
from ltvtool.features.cohorts import cohorts_of, count_cells
from ltvtool.features.installs import find_installs
from ltvtool.outages import Outages
from ltvtool.simulation import simulate_game

START = date(2024, 1, 1)


def activity_of(rows, last_day, **reading):
    dated = [(str(user), START + timedelta(day), revenue) for user, day, revenue in rows]
    events = pl.DataFrame(dated, schema=["user_id", "date", "revenue"], orient="row")
    return replace(
        read_events(events, as_of=START + timedelta(last_day), **reading), outages=Outages()
    )


def counts(activity, period="day", burn_in=0):
    cells = count_cells(activity, find_installs(activity, burn_in), period, ())
    return {
        age: (active, users) for age, active, users in cells["period", "active", "users"].rows()
    }


def test_users_too_young_for_a_day_are_not_counted_as_absent():
    old = [(user, 0, 0.0) for user in range(100)] + [(user, 30, 0.0) for user in range(10)]
    young = [(user, 33, 0.0) for user in range(100, 200)]
    by_day = counts(activity_of([*old, *young, (0, 40, 0.0)], 40))
    assert (by_day[0], by_day[7], by_day[8], by_day[30]) == (
        (200, 200),
        (0, 200),
        (0, 100),
        (10, 100),
    )


def test_a_week_counts_a_user_once_and_only_when_it_is_over():
    rows = [("a", day, 0.0) for day in (0, 7, 8, 13, 14, 19)] + [("b", 6, 0.0), ("b", 12, 0.0)]
    assert counts(activity_of(rows, 19), "week") == {0: (2, 2), 1: (1, 2)}


def test_months_run_between_anniversaries():
    # 31 January, 29 February, 31 March and 30 April.
    renewals = [("a", day, 9.99) for day in (30, 59, 90, 120)]
    assert counts(activity_of(renewals, 120), "month") == {0: (1, 1), 1: (1, 1), 2: (1, 1)}


def test_a_lost_day_is_unknown_rather_than_zero():
    rows = [("a", day, 0.0) for day in (0, 1, 2, 4)] + [("b", day, 0.0) for day in (1, 2, 4)]
    activity = replace(activity_of(rows, 4), outages=Outages.everywhere([day_number(START) + 3]))
    assert counts(activity) == {0: (2, 2), 1: (2, 2), 2: (1, 1), 3: (1, 1), 4: (1, 1)}


def test_veterans_are_left_out():
    rows = [("old", day, 0.0) for day in range(9)] + [("new", 6, 0.0), ("new", 8, 0.0)]
    assert counts(activity_of(rows, 8), burn_in=5) == {0: (1, 1), 1: (0, 1), 2: (1, 1)}


def test_a_refund_is_revenue_but_no_visit():
    activity = activity_of([("a", 0, 3.0), ("a", 1, 4.0), ("a", 2, -3.0), ("b", 2, 2.0)], 2)
    cells = count_cells(activity, find_installs(activity, 0), "day", ())
    assert cells["active"].to_list() == [2, 1, 0]
    assert cells["purchase_revenue"].to_list() == [5, 4, -3]
    assert cells["squared_purchases"].cum_sum().to_list() == [9 + 4, 49 + 4, 16 + 4]


def test_shards_give_the_same_cells():
    game = simulate_game(players=600, days=60, seed=1, details=())
    whole = read_events(game.events, users=game.users)
    shard = whole.shards.shard
    is_early = pl.col("user") < 200

    class Halves:
        def map(self, work, tables):
            return (
                work(shard.keep_users(keep)) for keep in (is_early, ~is_early, pl.col("user") < 0)
            )

    first, second = (
        count_cells(activity, find_installs(whole), "week", ["channel", "cohort"])
        for activity in (whole, replace(whole, shards=Halves()))
    )
    assert_frame_equal(first, second, check_exact=True)


def test_an_unknown_group_lists_the_choices():
    activity = activity_of([("a", 0, 0.0), ("a", 1, 0.0)], 1)
    with pytest.raises(InputError, match=r"--by planet.*cohort"):
        cohorts_of(activity, find_installs(activity, 0), "day", ["planet"])
