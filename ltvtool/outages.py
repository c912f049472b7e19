"""The one calendar of missing days. What happened on such a day is unknown, not zero."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

Stream = Literal["activity", "purchases", "ads"]
STREAMS: tuple[Stream, ...] = get_args(Stream)
MONEY_STREAMS = STREAMS[1:]

# Chosen so that a month may lose three days, and a week none: one day is too much of a week.
_MOST_LOST_SHARE = 0.1


@dataclass(frozen=True)
class MissingDays:
    """The day numbers, in order, on which a stream was dead or thinned.

    A thinned day may still have rows: they are real, but too few to count the day as observed.
    Methods take day numbers or arrays of them, and a span includes both its ends.
    """

    days: tuple[int, ...] = ()

    @classmethod
    def of(cls, days: Iterable[int]) -> "MissingDays":
        return cls(tuple(sorted(set(map(int, days)))))

    def __len__(self) -> int:
        return len(self.days)

    def is_lost(self, days: ArrayLike) -> NDArray[np.bool_]:
        return np.isin(days, self._array)

    def lost(self, first: ArrayLike, last: ArrayLike) -> NDArray[np.int64]:
        """How many days of each span are missing."""
        through_last = np.searchsorted(self._array, np.asarray(last), side="right")
        return np.asarray(through_last - np.searchsorted(self._array, np.asarray(first))).clip(0)

    def observed(self, first: ArrayLike, last: ArrayLike) -> NDArray[np.int64]:
        """How many days of each span are in the log: the exposure of a rate."""
        return np.asarray(np.maximum(np.subtract(last, first) + 1, 0) - self.lost(first, last))

    def covers(self, first: ArrayLike, last: ArrayLike) -> NDArray[np.bool_]:
        """Whether so little of each span is missing that its totals can be used as they are."""
        return np.asarray(
            self.lost(first, last) <= _MOST_LOST_SHARE * (np.asarray(last) - np.asarray(first) + 1)
        )

    def last_whole_day(self, by: int) -> int:
        """The latest day, up to that one, that is not missing."""
        return int(self.shift(by, 0))

    def observed_time(self, days: ArrayLike) -> NDArray[np.int64]:
        """A day count that stands still on missing days, so that an outage is nobody's silence."""
        days = np.asarray(days, dtype=np.int64)
        return days - np.searchsorted(self._array, days, side="right") if self.days else days

    def shift(self, days: ArrayLike, by: int) -> NDArray[np.int64]:
        """The observed day that is `by` observed days later."""
        target = self.observed_time(days) + by
        return np.asarray(target + np.searchsorted(self.observed_time(self._array), target))

    def cut(self, day: int) -> "MissingDays":
        return MissingDays(tuple(lost for lost in self.days if lost <= day))

    @cached_property
    def _array(self) -> NDArray[np.int64]:
        return np.array(self.days, dtype=np.int64)


@dataclass(frozen=True)
class Outages:
    """Each stream's missing days. Where the whole log lost a day, every stream that it has did."""

    activity: MissingDays = MissingDays()
    purchases: MissingDays = MissingDays()
    ads: MissingDays = MissingDays()

    @classmethod
    def everywhere(cls, days: Iterable[int]) -> "Outages":
        missing = MissingDays.of(days)
        return cls(missing, missing, missing)

    def missing(self, *streams: Stream) -> MissingDays:
        """The days that any of these streams lost; with none named, that any stream lost."""
        return MissingDays.of(
            day for name in streams or STREAMS for day in getattr(self, name).days
        )

    def alone(self, *streams: Stream) -> MissingDays:
        """The days that these streams lost while activity went on: visits without their money."""
        return MissingDays.of(set(self.missing(*streams).days) - set(self.activity.days))

    def cut(self, day: int) -> "Outages":
        return Outages(*(self.missing(stream).cut(day) for stream in STREAMS))
