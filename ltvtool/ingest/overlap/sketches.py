"""A few of an export's rows: enough to see if a further file may be one of its parts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ltvtool.ingest.overlap.deliveries import DAY, Delivery
from ltvtool.ingest.overlap.marks import SECOND, Array, Stretch, event_keys

_SAMPLED_ROWS, _KEPT_KEYS = 4_000, 500
_STRAY_SHARE = 0.005  # Of a file's rows, so many may have a wrong clock.
# One file reaches past another if this share of it lies beyond, in a time in which the other would
# have had so many rows.
_LEAST_SHARE_BEYOND, _LEAST_ROWS_MISSED = 0.05, 8
_FEW_IN_COMMON, _LEAST_KEYS = 0.1, 30


@dataclass(frozen=True)
class Times:
    """When the rows of a delivery lie."""

    whole: Delivery
    some: Array  # In order.
    kinds_a_row: float

    @property
    def has_lines(self) -> bool:
        """Most rows have the user, event and time of another, as an order's lines have."""
        return self.kinds_a_row < 0.5

    def with_more(self, more: "Times") -> "Times":
        larger = max(self, more, key=lambda it: len(it.some))
        return replace(larger, whole=self.whole.with_more(more.whole))

    @cached_property
    def ends(self) -> tuple[int, int]:
        strays = int(_STRAY_SHARE * len(self.some))
        return int(self.some[strays]), int(self.some[-1 - strays])

    @cached_property
    def pace(self) -> float:
        """Kinds a second, at least. Late rows widen the whole file's time, but not its middle."""
        whole, (lower, upper) = self.whole, np.quantile(self.some, [0.25, 0.75])
        in_the_middle = len(self.some) / 2 / (upper - lower + whole.grain)
        overall = whole.rows * self.kinds_a_row / (whole.last - whole.first + whole.grain)
        return float(max(overall, in_the_middle / 2))

    def ends_with(self, other: "Times") -> bool:
        """Neither has more than a few rows before the other's first, or after its last."""
        return all(
            ((one.some < more.first) | (one.some > more.last)).sum()
            <= 3 + _STRAY_SHARE * len(one.some)
            for one, more in [(self, other.whole), (other, self.whole)]
        )

    def reaches_past(self, other: "Times") -> bool:
        """A store may have lost the other's first rows to newer files, but knows where it began."""
        (start, end), first, last = self.ends, other.whole.first, other.ends[1]
        return any(
            is_beyond.mean() >= _LEAST_SHARE_BEYOND and seconds * other.pace >= _LEAST_ROWS_MISSED
            for is_beyond, seconds in [
                (self.some < first, first - start),
                (self.some > last, end - last),
            ]
        )


@dataclass
class Kinds:
    """The lowest keys of each file's rows. Keys are hashes, so all files sample the same events."""

    keys: set[int]
    share: float  # Of the events, so many have a key low enough to be here from every file.
    fewest: float  # The events of the file that has fewest.

    def add(self, more: "Kinds") -> None:
        self.keys |= more.keys
        self.share, self.fewest = min(self.share, more.share), min(self.fewest, more.fewest)

    def are_apart_from(self, other: "Kinds") -> bool:
        """No file on either side has more than a few of its events on the other."""
        share = min(self.share, other.share)
        sampled = share * min(self.fewest, other.fewest)
        is_enough = share == 1 or sampled >= _LEAST_KEYS
        return is_enough and len(self.keys & other.keys) <= _FEW_IN_COMMON * sampled


def sketch(whole: Delivery, stretches: list[Stretch]) -> tuple[Times, Kinds]:
    """From the rows with the lowest keys, one of each kind: an order's lines come all at once."""
    loaded = (it.marks.load() for it in stretches)
    samples = [_lowest(event_keys(it, whole.grain), it[SECOND]) for it in loaded]
    keys, seconds = _lowest(*map(np.concatenate, zip(*samples, strict=True)))
    n_sampled, n_rows = len(keys), sum(it.marks.rows for it in stretches)
    keys, firsts = np.unique(keys, return_index=True)
    n_kinds = len(keys) * n_rows / n_sampled
    is_all = n_sampled == n_rows and len(keys) <= _KEPT_KEYS
    keys = keys[:_KEPT_KEYS]
    kinds = Kinds(set(keys.tolist()), 1 if is_all else int(keys[-1]) / 2**64, n_kinds)
    return Times(whole, _with_the_rest(whole, seconds[firsts], n_rows), n_kinds / n_rows), kinds


def _lowest(keys: Array, seconds: Array) -> tuple[Array, Array]:
    at = np.argpartition(keys, min(_SAMPLED_ROWS, len(keys)) - 1)[:_SAMPLED_ROWS]
    return keys[at], seconds[at]


def _with_the_rest(whole: Delivery, seconds: Array, n_rows: int) -> Array:
    """A store looks only at the days on which rows came. The rest lie towards the file's ends."""
    ends = [end for end in (whole.first, whole.last) if end // DAY not in seconds // DAY]
    n_more = min(len(seconds) * (whole.rows - n_rows) // n_rows, len(seconds))
    return np.sort(np.append(seconds, np.resize(ends, n_more)) if ends else seconds)
