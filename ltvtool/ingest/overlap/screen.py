"""A quick look that clears nearly all files that merely share time, before any are compared."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import DAY, HOUR, Delivery, Positions
from ltvtool.ingest.overlap.marks import (
    SECOND,
    Array,
    Shelf,
    ShelvedColumns,
    Stretch,
    event_keys,
    slices,
)

# A screened row is one number: a hash of its event, then its day, then its delivery. Days and
# deliveries wrap round, and hashes collide, which can only cause a needless comparison.
_DELIVERY_BITS, _DAY_BITS = 16, 12
_ROWS_AT_ONCE = 2_000_000

# The share of a file's rows of one day that must be found in other files too. Real rows with equal
# times are a few percent at most, and of rows with dates only, the rule wants nearly all.
_TIMED_SHARE, _DATED_SHARE = 0.1, 0.95


def suspects(
    deliveries: Sequence[Delivery], others: Sequence[Positions], marks: Sequence[list[Stretch]]
) -> set[int]:
    """The positions of the deliveries that may repeat, or be repeated by, one of their `others`."""
    sharing = [at for at, own in enumerate(others) if len(own)]
    if not 0 < len(sharing) <= 1 << _DELIVERY_BITS:
        return set(sharing)
    first, last, grains = np.array([(it.first, it.last, it.grain) for it in deliveries]).T
    paths = np.unique([it.path for it in deliveries], return_inverse=True)[1]

    def in_shared_time(at: int) -> list[Stretch]:
        starts, ends = first[others[at]] // DAY, last[others[at]] // DAY
        return [it for it in marks[at] if ((starts <= it.days[-1]) & (it.days[0] <= ends)).any()]

    rows, repeated = _counts([(deliveries[at].grain, in_shared_time(at)) for at in sharing])
    files_by_day = Counter(day for _, day in rows)
    has_repeats, has_many = np.zeros((2, len(deliveries)), dtype=bool)
    for (number, day), count in repeated.items():
        at = sharing[number]
        # The more parts a day is in, the more of each part's dated rows are in another by chance.
        dated_share = 1 - (1 - _DATED_SHARE) / max(1, files_by_day[day] - 1)
        share = dated_share if deliveries[at].grain >= HOUR else _TIMED_SHARE
        has_repeats[at] = True
        has_many[at] |= count >= int(share * rows[number, day])
    found = set()
    for at in sharing:
        own = others[at]
        shared = np.minimum(last[own], last[at]) - np.maximum(first[own], first[at])
        meet_at_their_ends = 2 * shared < np.minimum((last - first)[own], last[at] - first[at])
        is_likely = has_many[at] | has_many[own] | meet_at_their_ends | (paths[own] == paths[at])
        if (has_repeats[at] & has_repeats[own] & is_likely | (grains[own] != grains[at])).any():
            found.add(at)
    return found


def _counts(
    files: Sequence[tuple[int, list[Stretch]]],
) -> tuple[Counter[tuple[int, int]], Counter[tuple[int, int]]]:
    """By file and day: its rows, and those of them whose event is also in another file."""
    shelf, runs = Shelf(), []
    rows, repeated = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for number, (grain, stretches) in enumerate(files):
        for stretch in stretches:
            marks = stretch.marks.load()
            days = marks[SECOND] // DAY & (1 << _DAY_BITS) - 1
            by_day = np.bincount(days)
            rows.update({(number, day): int(by_day[day]) for day in by_day.nonzero()[0].tolist()})
            keys = event_keys(marks, grain) & ~np.uint64((1 << _DELIVERY_BITS + _DAY_BITS) - 1)
            keys |= (days << _DELIVERY_BITS | number).view(np.uint64)
            keys.sort()
            runs.append(ShelvedColumns(shelf, {"key": keys}, is_sorted=True))
    for low, high in slices(rows.total(), _ROWS_AT_ONCE) if runs else ():
        keys = np.concatenate([run.load(low, high)["key"] for run in runs])
        keys.sort()
        cells = _in_several_files(keys) & np.uint64((1 << _DELIVERY_BITS + _DAY_BITS) - 1)
        for cell, count in zip(*np.unique(cells, return_counts=True), strict=True):
            day, number = divmod(int(cell), 1 << _DELIVERY_BITS)
            repeated[number, day] += int(count)
    return rows, repeated


def _in_several_files(ordered: Array) -> Array:
    step = ordered[1:] ^ ordered[:-1]
    is_same_event = step < 1 << _DELIVERY_BITS
    changes_file = np.flatnonzero(is_same_event & (step != 0))
    if not len(changes_file):
        return ordered[:0]
    event = np.concatenate([[0], np.cumsum(~is_same_event)])
    is_shared = np.zeros(event[-1] + 1, dtype=bool)
    is_shared[event[changes_file]] = True
    return np.asarray(ordered[is_shared[event]])
