import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import build_features, read_events
from ltvtool.churn.definition import Definition
from ltvtool.churn.examples import gather, settle_task
from ltvtool.churn.labels import Labeller
from ltvtool.days import date_of
from ltvtool.features.snapshot_spec import SnapshotSpec
from ltvtool.options.churn import LabelOptions
from ltvtool.outages import Outages

HISTORY = [
    *[("a", 0, "play", 0)] * 4,
    ("a", 3, "ticket", 0),
    ("a", 3, "buy", 10),
    ("a", 23, "buy", 30),
    ("a", 25, "buy", -4),
    *[("a", 31, "ticket", 0)] * 3,
]
SPEC = SnapshotSpec(events=("ticket",), has_revenue=True)


def seen_on_day_40(shard, start, outages=()):
    labeller = Labeller(shard, Definition(), Outages.everywhere(start + day for day in outages))
    return labeller.features(labeller.spells.on(start + 40), SPEC).row(0, named=True)


def test_a_worked_example(shard_of, start):
    ago = np.array([40, 37, 17, 9])
    expected = {
        "tenure_days": 40,
        "weekday": 5,
        "idle_days": 9,
        "longest_gap": 20,
        "last_gap": 8,
        "mean_gap": 31 / 3,
        "idle_over_longest_gap": 9 / 20,
        "active_days": 4,
        "active_days_7d": 0,
        "active_days_30d": 2,
        "active_share": 4 / 41,
        "visits_decayed_7d": (0.5 ** (ago / 7)).sum(),
        "usage_decayed_30d": (0.5 ** (ago / 30) * [4, 2, 1, 3]).sum(),
        "usage": 10,
        "usage_highest": 4,
        "usage_lowest": 1,
        "usage_last": 3,
        "usage_mean_30d": 4 / 30,
        "usage_ratio_30d": (4 / 30) / (10 / 41),
        "event_count_ticket": 4,
        "event_share_30d_ticket": 3 / 4,
        "revenue": 36,
        "revenue_30d": 26,
        "refunds": -4,
        "purchases": 2,
        "mean_purchase": 20,
        "days_since_purchase": 17,
        "days_to_next_purchase": 3,
    }
    found = seen_on_day_40(shard_of(HISTORY, 40), start)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_an_outage_lengthens_no_gap(shard_of, start):
    found = seen_on_day_40(shard_of(HISTORY, 40), start, outages=[*range(5, 20), 35, 36])
    assert (found["idle_days"], found["longest_gap"], found["tenure_days"]) == (7, 8, 40)


def test_usage_and_other_numbers_come_from_their_columns(game):
    log = game.with_columns(level=pl.col("minutes") * 2).sort("date")
    table = build_features(log, for_="churn", usage_col="Minutes").table
    truth = log.group_by("user_id").agg(
        usage=pl.sum("minutes"),
        usage_lowest=pl.min("minutes"),
        highest_level=pl.max("level"),
        latest_level=pl.last("level"),
        country=pl.first("country"),
    )
    expected = truth.join(table, on="user_id", how="semi").sort("user_id")
    assert_frame_equal(table[truth.columns], expected, check_dtypes=False)


@pytest.mark.parametrize("churn_event", [None, "cancel"])
def test_deleting_everything_after_a_snapshot_changes_none_of_its_features(
    game, business, churn_event
):
    log = business[0] if churn_event else game
    activity, task = settle_task(
        read_events(log), Definition.of(14, LabelOptions.of({"churn_event": churn_event})), None
    )
    examples, schedule = gather(activity, task, seed=0)
    day = schedule.check_dates[0]
    in_training = examples.filter(pl.col("is_check") & (pl.col("day") == day))

    cut_log = log.filter(pl.col("date") <= date_of(day))
    then = build_features(cut_log, for_="churn", churn_event=churn_event, as_of=date_of(day)).table
    assert then["user_id"].to_list() == in_training.rows["user_id"].to_list()
    assert_frame_equal(then.drop("user_id", "as_of"), in_training.features, check_exact=True)


def test_long_time_users_appear_at_many_ages_and_never_with_an_open_outcome(game):
    activity, task = settle_task(
        read_events(game), Definition.of(10, LabelOptions.of({"lead": 3})), None
    )
    examples, schedule = gather(activity, task, seed=0)
    assert examples.rows["day"].max() == activity.as_of - 13
    assert not examples.rows["churned"].has_nulls()
    assert schedule.last_before_checks + 13 <= min(schedule.check_dates)
    ages = examples.features.group_by(examples.rows["user_id"]).agg(
        pl.col("tenure_days").n_unique()
    )
    assert ages["tenure_days"].max() > 50
