"""An export is what was written at one go: a file, or part files that share out its rows.

No part need hold much of any older file, so only whole exports show whether they repeat another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ltvtool.ingest.overlap.deliveries import Delivery
from ltvtool.ingest.overlap.marks import SECOND, Array, Stretch

_SAMPLED_TIMES = 2_000
_STRAY_SHARE = 0.005  # Of a file's rows, so many may have a wrong clock.
# One file reaches past another if this share of it lies beyond, in a time in which the other would
# have had so many rows.
_LEAST_SHARE_BEYOND, _LEAST_ROWS_MISSED = 0.05, 8


@dataclass(frozen=True)
class _Export:
    parts: list[int]
    whole: Delivery
    times: Array  # Of some of its rows, in order.

    @cached_property
    def ends(self) -> tuple[int, int]:
        strays = int(_STRAY_SHARE * len(self.times))
        return int(self.times[strays]), int(self.times[-1 - strays])

    @cached_property
    def pace(self) -> float:
        """Rows a second, at least. Late rows widen the whole file's time, but not its middle."""
        whole, (lower, upper) = self.whole, np.quantile(self.times, [0.25, 0.75])
        in_the_middle = len(self.times) / 2 / (upper - lower + whole.grain)
        return float(max(whole.rows / (whole.last - whole.first + whole.grain), in_the_middle / 2))

    def reaches_past(self, other: "_Export") -> bool:
        """A store may have lost the other's first rows to newer files, but knows where it began."""
        (start, end), first, last = self.ends, other.whole.first, other.ends[1]
        return any(
            is_beyond.mean() >= _LEAST_SHARE_BEYOND and seconds * other.pace >= _LEAST_ROWS_MISSED
            for is_beyond, seconds in [
                (self.times < first, first - start),
                (self.times > last, end - last),
            ]
        )

    def could_be_one_with(self, other: "_Export") -> bool:
        return may_be_parts(self.whole, other.whole) and not (
            self.reaches_past(other) or other.reaches_past(self)
        )

    def with_more(self, more: "_Export") -> "_Export":
        times = max(self.times, more.times, key=len)
        return _Export(self.parts + more.parts, self.whole.with_more(more.whole), times)


def exports(
    deliveries: Sequence[Delivery],
    marks: Sequence[list[Stretch]],
    oldest_first: Sequence[int],
    repeats: Callable[[int, list[int]], bool],
) -> list[list[int]]:
    """The positions of each export's parts, oldest first.

    No part `repeats` the earlier ones, or an export written since, which would then pass for newer.
    """
    found: list[_Export] = []
    for at in oldest_first:
        new = _Export([at], deliveries[at], _some_times(marks[at]))
        fitting = (n for n in reversed(range(len(found))) if found[n].could_be_one_with(new))
        if (
            (latest := next(fitting, None)) is None
            or any(deliveries[part].path == new.whole.path for part in found[latest].parts)
            or any(repeats(at, it.parts) for it in found[latest:])
        ):
            found.append(new)
        else:
            found[latest] = found[latest].with_more(new)
    return [it.parts for it in found]


def may_be_parts(one: Delivery, other: Delivery) -> bool:
    """Parts share time, and are written alike. Only rows show if they cover the same time."""
    return one.first <= other.last and other.first <= one.last and _form(one) == _form(other)


def _form(one: Delivery) -> object:
    return one.grain, one.keyed_by, one.labels, one.has_money


def _some_times(stretches: list[Stretch]) -> Array:
    step = -(-sum(it.marks.rows for it in stretches) // _SAMPLED_TIMES)
    return np.sort(np.concatenate([it.marks.load()[SECOND][::step] for it in stretches]))
