"""Who is a real install. A log that starts after launch makes old players look new."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import Activity, Shard
from ltvtool.columnwise import rows_where
from ltvtool.days import date_of, parse_duration
from ltvtool.notes import Note
from ltvtool.outages import Outages, Stream

_FOLLOW_UP_DAYS = 35  # Long enough to see a monthly habit.
_OPENING_USERS = 200  # Enough to tell how the log's first users behave.
_COHORT_SPREAD = 0.3  # How the log odds of returning differ between real cohorts.
_EVIDENCE = 2.0  # The log of the likelihood ratio above which they are taken for veterans.
_TOLERATED_SHARE = 0.05  # Of veterans among a week's apparent installs.
_MAX_BURN_IN_DAYS = 180
_FEWEST_LATER_INSTALLS = 20  # With fewer, there is nobody to tell veterans from.
_STATED_SHARE = 0.75  # Of the users first seen after the burn-in.


@dataclass(frozen=True)
class Installs:
    """Tests on `Shard.users`. Users first seen before `burn_in_end` may have installed long ago."""

    log_start: int
    burn_in_end: int
    outages: Outages = field(default_factory=Outages)
    notes: tuple[Note, ...] = ()

    def is_veteran(self) -> pl.Expr:
        return ~pl.col("install_known") & (pl.col("install_day") < self.burn_in_end)

    def is_logged(self, through_age: int, *streams: Stream) -> pl.Expr:
        """The log had begun by the user's day 0, and these streams lost no day to `through_age`."""
        lost_days = self.outages.missing(*streams).days
        spoiled = {lost - age for lost in lost_days for age in range(through_age + 1)}
        install_day = pl.col("install_day")
        return (install_day >= self.log_start) & ~install_day.is_in(sorted(spoiled))

    def is_new(self) -> pl.Expr:
        """A real install whose first day is in the log."""
        return self.is_logged(0, "activity") & ~self.is_veteran()


def find_installs(activity: Activity, burn_in: int | str | None = None) -> Installs:
    """Set the burn-in as given, or else as the log shows to be needed: none after a true launch."""
    start = activity.first_day
    days = None if burn_in is None else parse_duration(burn_in, "--burn-in", least=0)
    counts = activity.reduce(_count_installs, ())
    inferred = counts.filter(~pl.col("install_known"))
    if days is None:
        days = burn_in_needed(activity) if inferred.height else 0
        if days and _are_stated(counts.filter(pl.col("install_day") >= start + days)):
            note = Note(
                f"{inferred['len'].sum():,} users with no install date count as veterans, not "
                "installs: the log seems to start after launch, and its real installs have dates. "
                "--burn-in 0 keeps everyone.",
                excludes=True,
            )
            return Installs(start, activity.as_of + 1, activity.outages, (note,))
    n_veterans = int(inferred.filter(pl.col("install_day") < start + days)["len"].sum())
    if not n_veterans:
        return Installs(start, start, activity.outages)
    reason = (
        "the log's first users behave like established ones, so it seems to start after launch. "
        "Give install dates with --users, or set --burn-in DAYS (0 keeps everyone)"
        if burn_in is None
        else "as --burn-in asks"
    )
    note = Note(
        f"{n_veterans:,} users first seen in the log's first {days} days (before "
        f"{date_of(start + days)}) count as veterans, not installs: {reason}.",
        excludes=True,
    )
    return Installs(start, start + days, activity.outages, (note,))


def _count_installs(shard: Shard) -> pl.DataFrame:
    return shard.users.group_by("install_day", "install_known").len()


def _are_stated(counts: pl.DataFrame) -> bool:
    """As where the log has an install event: then whoever lacks one installed before it."""
    return int(counts.filter("install_known")["len"].sum()) > _STATED_SHARE * int(
        counts["len"].sum()
    )


def burn_in_needed(activity: Activity) -> int:
    """Days from the log's start until veterans no longer turn up in numbers.

    Had the log started on some later day, users back from a break would have looked new on it. So
    the later part of the log shows both how a mix of veterans behaves and how long it keeps coming.
    """
    if activity.burn_in is not None:
        return activity.burn_in
    opening = _opening_day(activity.calendar)
    span = activity.as_of - opening + 1
    follow_up = min(_FOLLOW_UP_DAYS, span // 4)
    if follow_up < 1:
        return 0
    first_seen, first_returned, after_gap, returned_after_gap = np.sum(
        list(activity.map(partial(_count_visits, opening, follow_up), ("days",))), axis=0
    )
    # Entry t: the visits that would have looked like installs on day t of a log started later.
    looks_new = _beyond(after_gap)
    # Entry t: the share of day 0's veterans that the veterans first seen on day t make.
    tail = (looks_new - after_gap[-1]) / max(looks_new[0] - after_gap[-1], 1)
    first_week = activity.calendar.filter(pl.col("day").is_between(opening, opening + 6))
    daily_users = first_week["active_users"].sum() / 7
    veterans = daily_users * (looks_new - after_gap[-1]) / max(looks_new[0], 1)
    is_clean = _week_from(veterans) <= _TOLERATED_SHARE * _week_from(first_seen)
    longest = min(span // 3, _MAX_BURN_IN_DAYS)
    days = int(np.argmax([*is_clean[1:longest], True])) + 1
    judged = slice(0, span - follow_up)
    has_veterans = (
        first_seen[days : span - follow_up].sum() >= _FEWEST_LATER_INSTALLS
        and _arrive_as_veterans(first_seen[:span], tail, days)
        and _return_as_veterans(
            first_seen[judged],
            first_returned[judged],
            ((_beyond(returned_after_gap) + 0.5) / (looks_new + 1))[:follow_up],
        )
    )
    return opening - activity.first_day + days if has_veterans else 0


def _arrive_as_veterans(seen: NDArray[np.float64], tail: NDArray[np.float64], days: int) -> bool:
    """Do first visits open with a crowd that then tails off, as those of established users must?

    A beta's users are as keen as veterans, but arrive evenly, or all at once.
    """
    crowd, rest = (max(int(np.argmax(tail < share)), 1) for share in (0.7, 0.15))
    weekly = np.convolve(seen[crowd : max(days, rest) + 28], np.ones(7) / 7, mode="valid")
    installs = weekly.min()
    at_first = seen[:crowd].mean() - installs
    if at_first < installs / 4 or not tail[0]:
        return False
    expected = tail[crowd:rest].sum() * at_first / tail[:crowd].mean()
    found = (seen[crowd:rest] - installs).sum()
    if_even = at_first * (rest - crowd)
    noise = 2 * np.sqrt(seen[crowd:rest].sum())
    return bool(0.4 * expected - noise <= found <= (expected + if_even) / 2 + noise)


def _opening_day(calendar: pl.DataFrame) -> int:
    """The first day of real traffic, past any trickle of late-dated rows or testers."""
    users = calendar["active_users"].to_numpy().astype(np.float64)
    typical = users @ users / max(users.sum(), 1)
    return int(calendar["day"][int(np.argmax(users >= 0.05 * typical))])


def _count_visits(opening: int, follow_up: int, shard: Shard) -> NDArray[np.float64]:
    """Four histograms: first visits by day of the log, and those followed by a return; visits in
    the log's later part by the gap before them (the last bin: none before), and those followed."""
    span = shard.as_of - opening + 1
    visits = rows_where(
        shard.days["user", "day"], (shard.days["events"] > 0) & (shard.days["day"] >= opening)
    )
    day = visits["day"].to_numpy() - opening
    gap = np.diff(day, prepend=0)
    is_first = np.diff(visits["user"].to_numpy().astype(np.int32), prepend=-1) != 0
    gap[is_first] = span
    returned = np.roll(gap <= follow_up, -1)
    is_later = (day >= span // 3) & (day < span - follow_up)
    counted = (
        day.compress(is_first),
        day.compress(is_first & returned),
        gap.compress(is_later),
        gap.compress(is_later & returned),
    )
    return np.array([np.bincount(values, minlength=span + 1) for values in counted], dtype=float)


def _return_as_veterans(
    seen: NDArray[np.float64], returned: NDArray[np.float64], mixed_rate: NDArray[np.float64]
) -> bool:
    """Do the log's first users come back as a mix with veterans would, or as late installs do?"""
    arrived = seen.cumsum()
    n_days = min(len(mixed_rate), 7, int(np.searchsorted(arrived, _OPENING_USERS)) + 1)
    late = max(n_days, int(np.searchsorted(arrived, (arrived[n_days - 1] + arrived[-1]) / 2)))
    if not seen[late:].any():
        return False
    first_users = seen[:n_days]
    observed, noise = _log_odds(returned[:n_days].sum(), first_users.sum())
    if_mixed, _ = _log_odds((first_users * mixed_rate[:n_days]).sum(), first_users.sum())
    if_new, late_noise = _log_odds(returned[late:].sum(), seen[late:].sum())
    variance = _COHORT_SPREAD**2 + noise + late_noise
    evidence = ((observed - if_new) ** 2 - (observed - if_mixed) ** 2) / (2 * variance)
    return if_mixed > if_new and evidence > _EVIDENCE


def _log_odds(returned: float, seen: float) -> tuple[float, float]:
    """The log odds of returning, and their sampling variance."""
    stayed, left = returned + 0.5, seen - returned + 0.5
    return float(np.log(stayed / left)), float(1 / stayed + 1 / left)


def _beyond(histogram: NDArray[np.float64]) -> NDArray[np.float64]:
    """Entry t is the count in the bins above t."""
    return np.asarray(histogram.sum() - histogram.cumsum())


def _week_from(daily: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.convolve(daily, np.ones(7))[6:]
