"""Who was active on a day, and what became of them. An outcome not yet known is NaN."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE, Shard
from ltvtool.arrays import FloatArray, IntArray
from ltvtool.churn.definition import Definition
from ltvtool.errors import InputError
from ltvtool.features.snapshot import snapshot_features
from ltvtool.features.snapshot_spec import SnapshotSpec
from ltvtool.features.snapshot_timeline import Snapshots, Timeline
from ltvtool.features.window import event_rows
from ltvtool.outages import MissingDays, Outages

_PAID_UP_DAYS = 31
_ROW_TYPES = pl.Schema({"user": pl.Int64, "day": pl.Int64})


@dataclass(frozen=True)
class Spells:
    """Runs of days, `start` to `stop` included, on which a user counted as active."""

    user: IntArray
    start: IntArray
    stop: IntArray

    def within(self, first: int, last: int) -> "Spells":
        start, stop = self.start.clip(min=first), self.stop.clip(max=last)
        kept = start <= stop
        return Spells(self.user[kept], start[kept], stop[kept])

    def on(self, day: int) -> Snapshots:
        spells = self.within(day, day)
        return Snapshots(spells.user, spells.start)

    def every(self, step: int, phases: IntArray) -> Snapshots:
        """Each user's active days that fall `phases[user]` past a multiple of `step`."""
        first = self.start + (phases[self.user] - self.start) % step
        counts = (self.stop - first) // step + 1
        places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return Snapshots(np.repeat(self.user, counts), np.repeat(first, counts) + places * step)


@dataclass(frozen=True)
class Labeller:
    """The comings and goings of a shard's users, under one definition of churn."""

    shard: Shard
    definition: Definition
    outages: Outages = field(default_factory=Outages)

    @cached_property
    def visits(self) -> pl.DataFrame:
        days = self.shard.days
        return _rows(days.select("user", "day").filter(days["events"] > 0))

    @cached_property
    def cancellations(self) -> pl.DataFrame:
        found = [event_rows(self.shard.event_counts, name) for name in self.definition.churn_events]
        if name := self.definition.churn_date_col:
            if f"dates:{name}" not in self.shard.users.columns:
                raise InputError(
                    f"The column {name!r} of cancellation dates was not read with this log.",
                    hint="Pass the event files themselves, with the same --users.",
                )
            found.append(self.shard.users.select("user", day=f"dates:{name}").explode("day"))
        return _merged(found).filter(pl.col("day") <= self.shard.as_of)

    @cached_property
    def subscriptions(self) -> pl.DataFrame:
        """user, day (when it began) and cancelled (null while it runs)."""
        starts = [self.shard.users.select("user", day="install_day"), self._resumptions()]
        changes = pl.concat(
            [
                _merged(starts).with_columns(cancels=False),
                self.cancellations.with_columns(cancels=True),
            ]
        ).sort("user", "day", "cancels")  # On one day, the cancellation has the last word.
        user, cancels = pl.col("user"), pl.col("cancels")
        turns = changes.filter(user.ne_missing(user.shift()) | (cancels != cancels.shift()))
        cancelled = pl.when(user == user.shift(-1)).then(pl.col("day").shift(-1))
        return turns.with_columns(cancelled=cancelled).filter(~cancels).drop("cancels")

    @cached_property
    def spells(self) -> Spells:
        rule = self.definition
        spells = self._recently_seen()
        if rule.by_cancellation:
            paid = self.subscriptions.select(
                "user", start="day", stop=(pl.col("cancelled") - 1).fill_null(self.shard.as_of)
            )
            limited = rule.active_within or rule.min_active_days
            spells = _overlaps(paid, spells) if limited else paid
        return Spells(*(spells[name].to_numpy() for name in ("user", "start", "stop")))

    def features(self, at: Snapshots, spec: SnapshotSpec) -> pl.DataFrame:
        subscriptions = self.subscriptions if self.definition.by_cancellation else None
        return snapshot_features(self.shard, at, spec, self.outages, subscriptions)

    def churned(self, at: Snapshots) -> FloatArray:
        """1 or 0. Also NaN for one who cancels within the lead, whom no action could reach."""
        opens, closes = self._window(at)
        if self.definition.by_cancellation:
            cancellations = Timeline(self.cancellations, at, self.outages.activity)
            churned = cancellations.count_between(opens, closes) > 0
            reachable = cancellations.count_between(at.day, opens) == 0
        else:
            churned = (
                Timeline(self.visits, at, self.outages.activity).count_between(opens, closes) == 0
            )
            reachable = np.ones(len(at), dtype=np.bool_)
        return np.where(reachable & (closes <= self.shard.as_of), churned, np.nan)

    def later_revenue(self, at: Snapshots) -> FloatArray:
        """Revenue over the same days as `churned`; NaN where its own feeds lost much of them."""
        days = self.shard.days
        paying = days.select("user", "day", "revenue").filter(days["revenue"] != 0)
        opens, closes = self._window(at)
        timeline = Timeline(paying, at, self.outages.activity)
        earned = timeline.total_between(paying["revenue"].to_numpy(), opens, closes) / MONEY_SCALE
        is_whole = self.outages.alone("purchases", "ads").covers(opens + 1, closes)
        return np.where(is_whole, earned, np.nan)

    def remaining_days(self, at: Snapshots) -> tuple[FloatArray, FloatArray]:
        """The days until the user left, and the most days for which that can be known yet.

        A user leaves on cancelling, or on the last visit before `horizon` days of silence. Where
        the first figure is above the second, all that is known is that they stayed that long.
        """
        missing, horizon = self.definition.outcome_missing(self.outages), self.definition.horizon
        today = missing.observed_time(at.day)
        followed = (missing.observed_time(self.shard.as_of) - today).astype(np.float64)
        if self.definition.by_cancellation:
            cancellations = Timeline(self.cancellations, at, missing)
            days = cancellations.upcoming(cancellations.day) - today
            return np.nan_to_num(days, nan=np.inf), followed
        visits = Timeline(self.visits, at, missing)
        partings = Timeline(self.visits.filter(~(np.roll(visits.gaps, -1) <= horizon)), at, missing)
        returns = visits.upcoming(visits.observed_times) - today <= horizon
        days = partings.upcoming(partings.observed_times) - today
        return np.where(returns, days, 0.0), followed - horizon

    def _window(self, at: Snapshots) -> tuple[IntArray, IntArray]:
        missing = self.definition.outcome_missing(self.outages)
        opens = missing.shift(at.day, self.definition.lead).clip(min=at.day)
        return opens, missing.shift(at.day, self.definition.reach)

    def _recently_seen(self) -> pl.DataFrame:
        """The spells of users with enough active days, the last of them recent enough."""
        user, day = self.visits["user"].to_numpy(), self.visits["day"].to_numpy()
        if (earlier := self.definition.min_active_days - 1) > 0:
            enough = user[earlier:] == user[:-earlier]
            user, day = user[earlier:][enough], day[earlier:][enough]
        within = self.definition.active_within
        lapses = (
            self.outages.activity.shift(day, within)
            if within
            else np.full_like(day, self.shard.as_of + 1)
        )
        opens = (np.diff(user, prepend=-1) > 0) | (day > np.roll(lapses, 1))
        return pl.DataFrame(
            {"user": user[opens], "start": day[opens], "stop": lapses[np.roll(opens, -1)] - 1}
        )

    def _resumptions(self) -> pl.DataFrame:
        rule, days = self.definition, self.shard.days
        signs = [event_rows(self.shard.event_counts, name) for name in rule.resume_events]
        signs.append(days.select("user", "day").filter(days["purchases"] > 0))
        if rule.resumes_on_use:
            uses = Snapshots(self.visits["user"].to_numpy(), self.visits["day"].to_numpy())
            since_cancelling = Timeline(self.cancellations, uses, MissingDays()).days_since_last()
            signs.append(self.visits.filter(since_cancelling > _PAID_UP_DAYS))
        return _merged(signs)


def _rows(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(_ROW_TYPES.names()).cast(_ROW_TYPES)


def _merged(frames: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat([_ROW_TYPES.to_frame(), *map(_rows, frames)])
    return rows.drop_nulls().unique().sort("user", "day")


def _overlaps(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    both = first.join(second, on="user").select(
        "user",
        start=pl.max_horizontal("start", "start_right"),
        stop=pl.min_horizontal("stop", "stop_right"),
    )
    return both.filter(pl.col("start") <= pl.col("stop")).sort("user", "start")
