"""What is sent to users is not their activity, whatever it is called."""

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events
from tests.made_up import DAY, dated, game, keeping

AGE = DAY - pl.col("installed")


@pytest.fixture(scope="module")
def log():
    return game(installs=15).with_columns(pl.col("event").replace("session_start", "round"))


def with_mailing(log, sent, name="weekly_digest"):
    """With that event for each installed user, on the days that pass the test."""
    users = log.group_by("user_id").agg(installed=DAY.min()).sort("user_id")
    days = pl.DataFrame({"day": np.arange(log.select(DAY.max()).item() + 1)})
    rows = users.join(days.select(date=dated("day")), how="cross").filter(AGE >= 0)
    rows = rows.with_columns(draw=np.random.default_rng(0).random(rows.height)).filter(sent)
    return pl.concat([log, rows.select("user_id", "date", event=pl.lit(name), revenue=0.0)])


def active_users(log, **reading):
    return read_events(log, **reading).calendar["active_users"].to_list()


@pytest.mark.parametrize(
    "sent",
    [
        DAY % 7 == 3,
        DAY == 100,
        DAY >= 0,
        (DAY % 30 == 10) & keeping(0.4),
        (DAY % 7).is_in([1, 4]) & (pl.col("draw") < 0.3),
        AGE % 7 == 6,
    ],
    ids=["weekly", "once", "daily", "monthly to some", "at random", "by each user's own week"],
)
def test_a_mailing_is_not_activity(log, sent):
    assert active_users(with_mailing(log, sent)) == active_users(log)


def test_two_mailings_do_not_hide_each_other(log):
    both = with_mailing(with_mailing(log, DAY % 7 == 3), AGE % 3 == 2, "nudge")
    assert active_users(both) == active_users(log)


def test_a_mailing_is_named_and_can_be_made_activity(log):
    mailed = with_mailing(log, DAY % 7 == 3)
    assert any("'weekly_digest'" in note.text for note in read_events(mailed).notes)
    assert sum(active_users(mailed, active_event="weekly_digest")) > sum(active_users(log))


def test_a_mailing_is_found_across_shards(log, small_shards):
    small = log.filter(keeping(0.15))
    assert active_users(with_mailing(small, DAY % 7 == 3)) == active_users(small)


def test_users_own_events_stay_activity(log):
    renamed = pl.when(DAY % 7 == 6, event="round").then(pl.lit("tournament")).otherwise("event")
    veteran = DAY - DAY.min().over("user_id") > 30
    late_game = pl.when(veteran, event="round").then(pl.lit("raid")).otherwise("event")
    for events in (renamed, late_game):
        assert not read_events(log.with_columns(event=events)).notes


def test_steady_use_by_people_who_never_leave_is_activity(log):
    signups = log.group_by("user_id").agg(pl.col("date").min(), event=pl.lit("joined"), revenue=0.0)
    assert not read_events(with_mailing(signups, pl.col("draw") < 0.5, "edit")).notes


def test_renewals_that_bring_money_are_activity(log):
    renewing = with_mailing(log, AGE % 7 == 6, "renewal").with_columns(
        revenue=pl.when(event="renewal").then(2.0).otherwise("revenue")
    )
    assert not any("mailing" in note.text for note in read_events(renewing).notes)
