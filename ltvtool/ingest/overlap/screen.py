"""A quick look that clears nearly all files that merely share time, before any are compared."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import DAY, HOUR, Delivery
from ltvtool.ingest.overlap.marks import SECOND, Array, Run, Shelf, Stretch, event_keys, slices

# A screened row is one number: a hash of its event, then its day, then its delivery. Days and
# deliveries wrap round, and hashes collide, which can only cause a needless comparison.
_DELIVERY_BITS, _DAY_BITS = 16, 12
_ROWS_AT_ONCE = 2_000_000

# The share of a file's rows of one day that must be found in other files too. Real rows with equal
# times are a few percent at most, and of rows with dates only, the rule wants nearly all.
_TIMED_SHARE, _DATED_SHARE = 0.1, 0.95


def suspects(
    deliveries: Sequence[Delivery], others: Sequence[set[int]], marks: Sequence[list[Stretch]]
) -> set[int]:
    """The positions of the deliveries that may repeat, or be repeated by, one of their `others`."""
    found = set()
    sharing = [at for at, own in enumerate(others) if own]
    if len(sharing) > 1 << _DELIVERY_BITS:
        return set(sharing)
    rows, repeated = _counts(
        [(deliveries[at].grain, _in_time_of(deliveries, others[at], marks[at])) for at in sharing]
    )
    files_by_day = Counter(day for _, day in rows)
    touched = {sharing[number] for number, _ in repeated}
    for (number, day), count in repeated.items():
        at = sharing[number]
        # The more parts a day is in, the more of each part's dated rows are in another by chance.
        dated_share = 1 - (1 - _DATED_SHARE) / max(1, files_by_day[day] - 1)
        share = dated_share if deliveries[at].grain >= HOUR else _TIMED_SHARE
        if count >= int(share * rows[number, day]):
            found |= {at} | others[at] & touched
    for at in sharing:
        for other in others[at]:
            one, two = deliveries[at], deliveries[other]
            if one.grain != two.grain or (
                {at, other} <= touched and (one.path == two.path or _meet_at_their_ends(one, two))
            ):
                found |= {at, other}
    return found


def _in_time_of(
    deliveries: Sequence[Delivery], others: set[int], stretches: list[Stretch]
) -> list[Stretch]:
    ranges = {(deliveries[at].first // DAY, deliveries[at].last // DAY) for at in others}
    return [
        stretch
        for stretch in stretches
        if any(first <= stretch.days[-1] and stretch.days[0] <= last for first, last in ranges)
    ]


def _meet_at_their_ends(one: Delivery, other: Delivery) -> bool:
    shared = min(one.last, other.last) - max(one.first, other.first)
    return 2 * shared < min(one.last - one.first, other.last - other.first)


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
            runs.append(Run(shelf, {"key": keys}, is_sorted=True))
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
