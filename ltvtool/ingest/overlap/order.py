"""Which of the deliveries is newer, even where copying has lost the times of writing."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence, Set

import numpy as np

from ltvtool.ingest.overlap.deliveries import DAY, Delivery

# Copying or checking out a folder stamps its files back to back, in any order. These allow for a
# slow disk, at 10 MB a second.
_COPY_SECONDS, _COPY_SECONDS_A_ROW = 0.2, 5e-6


def arrivals(deliveries: Sequence[Delivery], among: Set[int]) -> list[list[int]]:
    """Files written back to back, oldest first. A copy without the money never counts as newer."""
    found = defaultdict[tuple[bool, int, int], list[int]](list)
    number, previous = 0, -float("inf")
    for at in sorted(range(len(deliveries)), key=lambda at: _stamp(deliveries[at])):
        one = deliveries[at]
        number += one.modified - previous > _COPY_SECONDS + _COPY_SECONDS_A_ROW * one.rows
        found[one.has_money, number, one.update].append(at)
        previous = one.modified
    wanted = ([at for at in found[key] if at in among] for key in sorted(found))
    return [_as_numbered(deliveries, it) for it in wanted if it]


def _as_numbered(deliveries: Sequence[Delivery], arrival: list[int]) -> list[int]:
    """Files whose names differ only in digits fill their places in the order of those numbers."""
    stems = {at: stem(deliveries[at]) for at in arrival}
    waiting = defaultdict[str, deque[int]](deque)
    for at in sorted(arrival, key=lambda at: _name(deliveries[at])):
        waiting[stems[at]].append(at)
    return [waiting[stems[at]].popleft() for at in arrival]


def by_reach(exports: Sequence[Sequence[Delivery]]) -> list[int]:
    """Of exports written back to back, each in its parts, the one that ends later is the later.

    But one that lies inside an export written before it is a patch, and follows all it touches.
    """
    days = [np.array([(it.first, it.last) for it in parts]) // DAY for parts in exports]
    spans = np.array([(it.min(), it.max()) for it in days])
    reach = []
    for place, (first, last) in enumerate(spans):
        starts, ends = spans[:place].T
        # One that merely ends sooner is an earlier state of the other, unless a part ends with it.
        longer = np.flatnonzero((starts == first) & (ends > last))
        is_patch = ((starts < first) & (ends >= last)).any() or any(
            last in days[n][:, 1] for n in longer
        )
        reach.append(ends[starts <= last].max() if is_patch else last)
    return sorted(range(len(exports)), key=reach.__getitem__)


def stem(delivery: Delivery) -> str:
    return re.sub(r"\d+", "0", delivery.path)


def _stamp(delivery: Delivery) -> tuple[float, str]:
    return delivery.modified, _name(delivery)


def _name(delivery: Delivery) -> str:
    """So that `part-10` comes after `part-9`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), delivery.path)
