"""Users' histories as they stood on chosen days. Each summary is one pass, however many days."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.outages import MissingDays

_USER_STEP = 2**32  # Sets users apart in a key of user and day.


@dataclass(frozen=True)
class Snapshots:
    """Pairs of a user and the last day that may be seen, sorted by both."""

    user: IntArray
    day: IntArray

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: NDArray[Any]) -> "Snapshots":
        return Snapshots(self.user[rows], self.day[rows])


class Timeline:
    """Rows sorted by user and day, seen from snapshots.

    Methods take a value for each row and give one for each snapshot; NaN where it has no rows.
    """

    def __init__(self, rows: pl.DataFrame, at: Snapshots, missing: MissingDays) -> None:
        self.user = rows["user"].to_numpy().astype(np.int64)
        self.day = rows["day"].to_numpy().astype(np.int64)
        self.observed_times = missing.observed_time(self.day)
        self.at = at
        self.missing = missing
        self._keys = self.user * _USER_STEP + self.day
        self._start = self.rows_through(-_USER_STEP // 2)
        self._stop = self.rows_through(at.day)

    def rows_through(self, days: IntArray | int) -> IntArray:
        """For each snapshot, the position just past its user's rows up to that day."""
        return np.searchsorted(self._keys, self.at.user * _USER_STEP + days, side="right")

    def count(self, last_days: int | None = None) -> IntArray:
        return self._stop - self._opening(last_days)

    def total(self, values: NDArray[Any], last_days: int | None = None) -> NDArray[Any]:
        return self._total(values, self._opening(last_days), self._stop)

    def count_between(self, after: IntArray, through: IntArray) -> IntArray:
        return self.rows_through(through) - self.rows_through(after)

    def total_between(self, values: IntArray, after: IntArray, through: IntArray) -> IntArray:
        return self._total(values, self.rows_through(after), self.rows_through(through))

    def first(self, values: NDArray[Any]) -> FloatArray:
        return _picked(values, self._start, self._stop > self._start)

    def last(self, values: NDArray[Any], back: int = 0) -> FloatArray:
        """The value on the latest row, or on the one `back` rows before it."""
        return _picked(values, self._stop - 1 - back, self.count() > back)

    def upcoming(self, values: NDArray[Any]) -> FloatArray:
        """The value on the first row after the snapshot: for labels, never for features."""
        return _picked(values, self._stop, self.rows_through(_USER_STEP // 2 - 1) > self._stop)

    def days_since_last(self) -> FloatArray:
        return np.asarray(self.missing.observed_time(self.at.day) - self.last(self.observed_times))

    def running(self, combine: np.ufunc, values: NDArray[Any]) -> FloatArray:
        """For each row, its user's values so far, combined by np.add, np.fmax or np.fmin."""
        result = values.astype(np.float64)
        for before, rows in self._steps:
            result[rows] = combine(result[before], result[rows])
        return result

    def decayed(self, values: NDArray[Any], half_lives: Sequence[float]) -> FloatArray:
        """A row for each half-life: the total, with values halved for every half-life since."""
        rates = np.log(2) / np.array(half_lives)
        gaps = np.nan_to_num(self.gaps).astype(np.int64)
        kept = np.exp(-rates[:, None] * np.arange(gaps.max(initial=0) + 1))
        # Laid out step by step, so that each step is one stretch of memory.
        order = np.concatenate([self._first_rows, *(rows for _, rows in self._steps)])
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order))
        totals = np.tile(values.take(order).astype(np.float64), (len(rates), 1))
        kept, start = kept.take(gaps.take(order), axis=1), len(self._first_rows)
        for before, rows in self._steps:
            own = slice(start, start := start + len(rows))
            totals[:, own] += totals.take(place.take(before), axis=1) * kept[:, own]
        has_rows = self.count() > 0
        latest = np.zeros((len(rates), len(self.at)))
        latest[:, has_rows] = totals.take(place.take(self._stop[has_rows] - 1), axis=1)
        now: FloatArray = latest * np.exp(-rates[:, None] * self.days_since_last())
        return np.nan_to_num(now)

    @cached_property
    def gaps(self) -> FloatArray:
        """For each row, the logged days since its user's row before; NaN for a first row."""
        gaps = np.subtract(self.observed_times, np.roll(self.observed_times, 1), dtype=np.float64)
        gaps[self._first_rows] = np.nan
        return gaps

    @cached_property
    def _first_rows(self) -> IntArray:
        return np.flatnonzero(np.r_[len(self.user) > 0, self.user[1:] != self.user[:-1]])

    def _opening(self, last_days: int | None) -> IntArray:
        if last_days is None:
            return self._start
        return self.rows_through(self.missing.shift(self.at.day, -last_days))

    def _total(self, values: NDArray[Any], start: IntArray, stop: IntArray) -> NDArray[Any]:
        if values.dtype.kind != "f":
            sums = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
            return np.asarray(sums[stop] - sums[start])
        # Summed user by user, or rounding would depend on who else is in the shard.
        sums = self.running(np.add, values)
        through, before = (_picked(sums, end - 1, end > self._start) for end in (stop, start))
        return np.asarray(np.nan_to_num(through) - np.nan_to_num(before))

    @cached_property
    def _steps(self) -> list[tuple[IntArray, IntArray]]:
        """Every user's first and second rows, then every second and third, and so on."""
        steps, rows = [], self._first_rows
        last_rows = np.append(rows[1:], len(self.user)) - 1
        while (going := rows < last_rows).any():
            before, last_rows = rows[going], last_rows[going]
            rows = before + 1
            steps.append((before, rows))
        return steps


def _picked(values: NDArray[Any], rows: IntArray, exists: NDArray[np.bool_]) -> FloatArray:
    picked = np.full(len(rows), np.nan)
    picked[exists] = values[rows[exists]]
    return picked
