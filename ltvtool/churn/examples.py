"""Past snapshots of active users with what followed: all that a churn model learns from."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import Activity, Shard
from ltvtool.arrays import FloatArray, IntArray
from ltvtool.churn.definition import Definition
from ltvtool.churn.labels import Labeller
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.leaks import drop_leaks, find_leaks, without_leaks
from ltvtool.features.snapshot_spec import SnapshotSpec
from ltvtool.features.snapshot_timeline import Snapshots
from ltvtool.fitting.boosting import Encoding, Matrix
from ltvtool.outages import Outages
from ltvtool.sampling import stable_draw

# Snapshots of one user a few days apart nearly repeat each other, so only small logs need them all.
_AMPLE_EXAMPLES = 40_000
MOST_EXAMPLES = 300_000
_MOST_SNAPSHOTS = 150_000  # Twice as many added 0.0003 to the AUC of a simulated game.
_MOST_CHECKS = 100_000
_CHECK_DATES = 4
_HELD_OUT_SHARE = 0.2
_LEAST_HALF_LIFE = 120
_HALF_LIVES_KEPT = 6
_BYTES_PER_CELL = 36  # The snapshots, their splits and matrices, and LightGBM's own copies.
_LEAK_SAMPLE = 100_000


@dataclass(frozen=True)
class ChurnTask:
    """What is predicted, and from what."""

    definition: Definition
    features: SnapshotSpec

    def active_now(self, shard: Shard, outages: Outages) -> tuple[pl.Series, pl.DataFrame]:
        """The ids and the features of the users who are active on the shard's as-of date."""
        labeller = Labeller(shard, self.definition, outages)
        at = labeller.spells.on(shard.as_of)
        return shard.users["user_id"].gather(at.user), labeller.features(at, self.features)


@dataclass(frozen=True)
class TrainingSet:
    """Snapshots in order of user and day.

    rows: user_id, day, churned (null if gone within the lead), stayed and followed (see
    `Labeller.remaining_days`), later_revenue, weight, held_out (the user is set aside from
    fitting), is_check (one of all the users active on a check date, not of the spread sample).
    """

    rows: pl.DataFrame
    features: pl.DataFrame

    def __len__(self) -> int:
        return self.rows.height

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.rows[column].to_numpy()

    def filter(self, test: pl.Expr) -> "TrainingSet":
        kept = self.rows.select(test).to_series()
        return TrainingSet(self.rows.filter(kept), self.features.filter(kept))

    def matrix(self) -> Matrix:
        """Levels are counted by user: one person's many snapshots must not make theirs common."""
        one_each = self.features.filter(self.rows["user_id"].is_last_distinct())
        return Encoding.of(one_each).encode(self.features)


@dataclass(frozen=True)
class Schedule:
    """Each user is seen every `step` days from `first` to `last`, and on the check dates.

    Outcomes of snapshots through `last_before_checks` were all known by the first check date.
    """

    first: int
    last: int
    check_dates: tuple[int, ...]
    last_before_checks: int
    half_life: int
    step: int = 1
    check_share: float = 1.0


def settle_task(
    activity: Activity, definition: Definition, usage_col: str | None
) -> tuple[Activity, ChurnTask]:
    """The question as this log can answer it, and the log less attributes that give it away."""
    definition = definition.settled(activity)
    activity = without_leaks(activity)
    if definition.by_cancellation and activity.attributes:
        users = activity.sample(_LEAK_SAMPLE).reduce(partial(_who_cancelled, definition))
        attributes = users["attributes"].struct.unnest()[list(activity.attributes)]
        outcomes = {"who cancels": users["cancelled"], "who is cancelled now": users["gone"]}
        activity = drop_leaks(activity, find_leaks(attributes, outcomes, users["install_day"]))
    features = SnapshotSpec.of(activity, usage_col, definition.by_cancellation)
    return activity, ChurnTask(definition, features)


def gather(activity: Activity, task: ChurnTask, seed: int) -> tuple[TrainingSet, Schedule]:
    schedule = _dates(activity, task.definition)
    counted = activity.map(partial(_count_active, task, activity.outages, schedule))
    user_days, checks = np.sum(list(counted), axis=0)
    distinct = user_days / task.definition.horizon
    wanted = np.clip(distinct, _AMPLE_EXAMPLES, _MOST_SNAPSHOTS)
    rows = min(wanted, user_days) + min(checks, _MOST_CHECKS)
    activity.check_fits(_BYTES_PER_CELL * rows * len(task.features.features), "Training")
    schedule = replace(
        schedule,
        step=max(math.ceil(user_days / wanted), 1),
        check_share=_MOST_CHECKS / max(checks, _MOST_CHECKS),
    )
    parts = list(activity.map(partial(_examples, task, activity.outages, schedule, seed)))
    examples = TrainingSet(
        pl.concat(part.rows for part in parts), pl.concat(part.features for part in parts)
    )
    return examples, schedule


def _dates(activity: Activity, definition: Definition) -> Schedule:
    missing, reach = definition.outcome_missing(activity.outages), definition.reach
    half_life = max(_LEAST_HALF_LIFE, 3 * reach)
    last = int(missing.shift(activity.as_of, -reach))
    first = max(activity.first_day, last - _HALF_LIVES_KEPT * half_life)
    if last < first:
        raise NotEnoughDataError(
            f"The log covers {activity.as_of - activity.first_day + 1} days, and it takes "
            f"{reach + 1} to see anyone churn.",
            hint="Pass a shorter --horizon, or a longer log.",
        )
    span = np.clip((last - first - reach) // 4, 0, 3 * max(definition.horizon, 8))
    check_dates = np.unique(np.linspace(last - span, last, _CHECK_DATES).round().astype(int))
    before = int(missing.shift(check_dates[0], -reach))
    return Schedule(first, last, tuple(check_dates.tolist()), before, half_life)


def _count_active(
    task: ChurnTask, outages: Outages, schedule: Schedule, shard: Shard
) -> tuple[int, int]:
    spells = Labeller(shard, task.definition, outages).spells.within(schedule.first, schedule.last)
    checks = sum(len(spells.on(day)) for day in schedule.check_dates)
    return int((spells.stop - spells.start + 1).sum()), checks


def _examples(
    task: ChurnTask, outages: Outages, schedule: Schedule, seed: int, shard: Shard
) -> TrainingSet:
    labeller = Labeller(shard, task.definition, outages)
    ids = shard.users["user_id"]
    at, is_check = _snapshots(labeller, schedule, seed)
    stayed, followed = labeller.remaining_days(at)
    rows = {
        "user_id": ids.gather(at.user),
        "day": at.day,
        "churned": labeller.churned(at),
        "stayed": stayed,
        "followed": followed,
        "later_revenue": labeller.later_revenue(at),
        "weight": _weights(at.day, schedule, task.definition, outages),
        "held_out": _draw(ids.gather(at.user), seed, "held out") < _HELD_OUT_SHARE,
        "is_check": is_check,
    }
    return TrainingSet(pl.DataFrame(rows, nan_to_null=True), labeller.features(at, task.features))


def _snapshots(
    labeller: Labeller, schedule: Schedule, seed: int
) -> tuple[Snapshots, NDArray[np.bool_]]:
    """Each user starts on a day of their own, so that every date and weekday is learnt from."""
    ids = labeller.shard.users["user_id"]
    spells = labeller.spells.within(schedule.first, schedule.last)
    spread = spells.every(schedule.step, (_draw(ids, seed, "phase") * schedule.step).astype(int))
    is_checked = _draw(ids, seed, "checked") < schedule.check_share
    checks = [at[is_checked[at.user]] for at in map(spells.on, schedule.check_dates)]
    user = np.concatenate([at.user for at in (spread, *checks)])
    day = np.concatenate([at.day for at in (spread, *checks)])
    order = np.lexsort((day, user))
    return Snapshots(user, day)[order], order >= len(spread)


def _weights(
    days: IntArray, schedule: Schedule, definition: Definition, outages: Outages
) -> FloatArray:
    """Old snapshots count for less. So do those beside an outage, through which people kept
    leaving unseen: each quarter of a horizon lost halves the weight."""
    missing, horizon = definition.outcome_missing(outages), definition.horizon
    span = missing.shift(days, definition.reach) - missing.shift(days, -horizon)
    lost = (span - definition.reach - horizon).clip(max=2 * horizon)
    return np.asarray(0.5 ** ((schedule.last - days) / schedule.half_life + 4 * lost / horizon))


def _draw(ids: pl.Series, seed: int, purpose: str) -> FloatArray:
    return stable_draw(ids + purpose, seed)


def _who_cancelled(definition: Definition, shard: Shard) -> pl.DataFrame:
    labeller = Labeller(shard, definition)
    running = labeller.subscriptions.filter(pl.col("cancelled").is_null())
    user = pl.col("user").cast(pl.Int64)
    return shard.users.select(
        "install_day",
        attributes=shard.attributes(pl.lit(shard.as_of)).to_struct(),
        cancelled=user.is_in(labeller.cancellations["user"].implode()),
        gone=~user.is_in(running["user"].implode()),
    )


def features_now(task: ChurnTask, outages: Outages, shard: Shard) -> pl.DataFrame:
    """What a model would see of each user who is active on the as-of day."""
    user_ids, features = task.active_now(shard, outages)
    return user_ids.to_frame().with_columns(as_of=date_of(shard.as_of)).hstack(features)
