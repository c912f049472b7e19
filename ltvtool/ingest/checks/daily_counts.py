"""When a daily count fell further than its own variability explains.

The total of a run of n days is negative binomial (Cameron and Trivedi 2013, chapter 3):

    mean      m = level * (the sum of the days' weekday factors)
    variance  m + m^2 * (dispersion * (c + (1 - c) / sqrt(n)) + the level's squared error)

The level comes from the days before the run. Weekday factors and dispersion come from the series,
so a log that is booked in batches, or is small, takes far more silence to surprise. The days of a
run vary as one to the degree c, taken to be the dispersion up to 1: erratic logs have long lulls.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from ltvtool.arrays import FloatArray, IntArray

# These were chosen on public logs of shops, subscriptions and games, each cut at many dates, and
# on simulated outages.
THINNED = 0.6  # Of the expected count: a feed is thinned below this...
DEAD = 0.05  # ...and dead below this.
_WHOLE = 0.8  # A day with this much ends a run.
_STEADY = 0.7  # Of the last week's level, which the last two days must have kept.
_SIGNIFICANCE = 1e-6  # About one false alarm in a thousand logs of three years.
_LEVEL_ERROR = 0.1  # However steady a log has been, its level can move this much overnight.
_QUIET = 0.25  # Of the busiest day of its week.
_CLOSED = 0.1  # A weekday factor below this is a weekly closure.
_WEEKS_AROUND = 8
_LONGEST_THINNING = 56  # Days. What stays low for longer, and is not dead, is a new level.
_BATCHED = 0.25  # A series that is present on fewer of its days than this comes in batches.


@dataclass(frozen=True)
class DailyCounts:
    """A count for each of consecutive days. NaN is a day that is already known to be missing."""

    counts: FloatArray

    def shortfalls(self, below: float = THINNED) -> list[range]:
        """The runs of days, as positions, that fell abruptly below that share of the usual."""
        found: list[range] = []
        days, tested = self._open_days, 0
        while run := self._next_run(days, tested, below):
            tested, stop = run
            found.append(range(days[tested], days[stop - 1] + 1))
            days = np.delete(days, slice(tested, stop))  # They say nothing of later days' level.
        return [it for it in found if len(it) > 2 * self._days_between_batches]

    def is_last_day_low(self, below: float, significance: float) -> bool:
        days = self._open_days
        if len(days) < 4 or days[-1] != len(self.counts) - 1:
            return False
        seen, expected = self.counts[-1], self._level(days, 7)[-1] * self.factors[-1]
        chance = _chance_of_at_most(
            seen, expected, self._dispersion + self._level_error(days[-8:-1])
        )
        return bool(seen < below * expected and chance < significance)

    @property
    def closes_weekly(self) -> bool:
        return bool((self.factors < _CLOSED).sum() >= max(2, len(self.counts) // 14))

    @cached_property
    def factors(self) -> FloatArray:
        """Each day's usual size beside its week's busiest, from that weekday in the weeks around.

        A quiet day counts only where its weekday is quiet by habit: two lost Wednesdays in four
        are no weekly closure.
        """
        peak = np.fmax.reduce(sliding_window_view(_padded(self.counts, 3), 7), axis=1)
        ratio = self.counts / np.where(peak > 0, peak, np.nan)
        around = sliding_window_view(_padded(ratio, 7 * _WEEKS_AROUND), 14 * _WEEKS_AROUND + 1)
        weeks = around[:, ::7]
        n_known = np.isfinite(weeks).sum(axis=1)
        quiet = (weeks < _QUIET).sum(axis=1) / n_known.clip(1)
        overall = (ratio < _QUIET).sum() / max(np.isfinite(ratio).sum(), 1)
        is_habit = (n_known > 1) & ((quiet == 1) | (quiet > max(0.75, 2 * overall)))
        usual = _row_medians(np.where(is_habit[:, None] | (weeks >= _QUIET), weeks, np.nan))
        is_told = np.isfinite(usual) & (n_known > 1)
        return np.where(is_told, usual, np.median(usual[is_told]) if is_told.any() else 1.0)

    @cached_property
    def _open_days(self) -> IntArray:
        has_begun = np.logical_or.accumulate(self.counts > 0)
        return np.flatnonzero(has_begun & np.isfinite(self.counts) & (self.factors >= _CLOSED))

    @cached_property
    def _days_between_batches(self) -> float:
        """The usual gap of a series such as monthly billing; 0 for one that comes most days."""
        present = np.flatnonzero(self.counts > 0)
        gaps = np.diff(present)[np.diff(present) > 1] - 1
        if not len(gaps) or len(present) > _BATCHED * (present[-1] - present[0]):
            return 0.0
        return float(np.median(gaps)) if len(gaps) > 1 or gaps[0] <= 31 else 0.0

    @cached_property
    def _dispersion(self) -> float:
        """That at which 85% of days lie within 1.44 standard deviations of the days around.

        Empty days amid busy ones are left out, as they are what is to be tested.
        """
        days = self._open_days
        counts = self.counts[days]
        if not counts.any():
            return 0.0
        busy = np.median(counts[counts > 0])
        days = days[counts > DEAD * busy] if busy >= 10 else days
        counts, factors = self.counts[days], self.factors[days]

        def around(n_days: int) -> FloatArray:
            before = _typical_before(counts, factors, n_days)
            after = _typical_before(counts[::-1], factors[::-1], n_days)[::-1]
            return np.asarray(np.sqrt(before * after) * factors)

        week, month = around(4), around(28)
        mean = np.where(week >= 5, week, month)
        counts, mean = counts[mean > 0], mean[mean > 0]
        needed = (((counts - mean) / 1.44) ** 2 - mean) / mean**2
        return max(float(np.quantile(needed, 0.85)), 0.0) if len(needed) > 2 else 1.0

    def _level(self, days: IntArray, typical_of: int) -> FloatArray:
        """For each day, that typical of the days before; less if it has been declining since."""
        counts, factors = self.counts[days], self.factors[days]
        levels = [_typical_before(counts, factors, typical_of)]
        for n_days in (2, 7):
            total = _sum_before(counts, n_days)
            at_most = total + 2 * np.sqrt(total + 1)
            levels.append(at_most / _sum_before(factors, n_days).clip(1e-9))
        return np.asarray(np.min(levels, axis=0))

    def _level_error(self, earlier: IntArray) -> float:
        """The squared relative error of a level that was taken from those days."""
        sampling = 1 / max(self.counts[earlier].sum(), 1) + self._dispersion / len(earlier)
        return float(_LEVEL_ERROR**2 + sampling)

    def _next_run(self, days: IntArray, first: int, below: float) -> tuple[int, int] | None:
        """The start and stop of the earliest significant run among `days[first:]`."""
        first = max(first, 2)
        if len(days) <= first:
            return None
        counts, factors = self.counts[days], self.factors[days]
        level = self._level(days, 28)
        # A run must fall below the whole quarter too, or the end of a sale would be an outage.
        lowest = np.minimum(level, _typical_before(counts, factors, 91))
        # Only a steady count can be seen to thin: a slide may simply have gone on.
        is_steady = level >= _STEADY * _typical_before(counts, factors, 7)
        shared = min(self._dispersion, 1)
        # A day that follows an empty one was tested with it.
        may_start = (counts < below * lowest * factors) & (np.roll(counts, 1) > 0)
        for start in first + np.flatnonzero(may_start[first:]):
            n_days = _run_length(counts[start:], level[start] * factors[start:], below)
            run = slice(start, start + n_days)
            seen, expected = counts[run].cumsum(), lowest[start] * factors[run].cumsum()
            if start < 7 or not is_steady[start] or n_days > _LONGEST_THINNING:
                n_days = _run_length(counts[run], level[start] * factors[run], 2 * DEAD)
                seen, expected = seen[:n_days], expected[:n_days]
                if seen[-1] > DEAD * expected[-1]:
                    continue
            spread = self._dispersion * (shared + (1 - shared) / np.sqrt(1 + np.arange(n_days)))
            chance = _chance_of_at_most(
                seen, expected, spread + self._level_error(days[:start][-28:])
            )
            if ((seen < below * expected) & (chance < _SIGNIFICANCE)).any():
                return int(start), int(start + n_days)
        return None


def _run_length(counts: FloatArray, expected: FloatArray, below: float) -> int:
    """Up to the first whole day, and within that, as far as the days are mostly below the share."""
    is_whole = counts >= np.maximum(_WHOLE * expected, 2)
    n_days = int(is_whole.argmax()) if is_whole.any() else len(counts)
    return int(np.argmax((below * expected - counts)[: max(n_days, 1)].cumsum())) + 1


def _chance_of_at_most(
    seen: FloatArray | float, expected: FloatArray | float, dispersion: FloatArray | float
) -> FloatArray:
    """The negative binomial's lower tail, as the normal tail of the root of its deviance.

    That is close enough for a test, and spares every command the import of scipy.
    """
    mean = np.maximum(expected, 1e-9)
    shape, count = 1 / dispersion, np.minimum(seen + 0.5, mean)  # Half a count for continuity.
    deviance = 2 * (
        count * np.log(count / mean) - (count + shape) * np.log((count + shape) / (mean + shape))
    )
    return np.asarray(np.exp(-deviance / 2) / np.sqrt(2 * np.pi * deviance + 4))


def _padded(values: FloatArray, n_days: int) -> FloatArray:
    return np.pad(values, n_days, constant_values=np.nan)


def _row_medians(rows: FloatArray) -> FloatArray:
    """Of the numbers in each row; NaN where there are none."""
    ordered, n_known = np.sort(rows, axis=1), np.isfinite(rows).sum(axis=1)
    middle = np.column_stack([(n_known - 1).clip(0) // 2, n_known // 2])
    return np.asarray(np.take_along_axis(ordered, middle, axis=1).mean(axis=1))


def _sum_before(values: FloatArray, n_days: int) -> FloatArray:
    sums, position = np.append(0, values.cumsum()), np.arange(len(values))
    return np.asarray(sums[position] - sums[(position - n_days).clip(0)])


def _typical_before(counts: FloatArray, factors: FloatArray, n_days: int) -> FloatArray:
    """The mean level of the days before, unless spikes lift it well above their median."""
    mean = _sum_before(counts, n_days) / _sum_before(factors, n_days).clip(1e-9)
    medians = pl.Series((counts + 1) / factors).rolling_median(n_days, min_samples=1)
    return np.asarray(np.minimum(mean, medians.shift(1, fill_value=0).to_numpy()))
