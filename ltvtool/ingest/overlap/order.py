"""Which of the deliveries is newer, even where copying has lost the times of writing."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import DAY, HOUR, Delivery

# Copying or checking out a folder stamps its files back to back, in any order. These allow for a
# slow disk, at 10 MB a second.
_COPY_SECONDS, _COPY_SECONDS_A_ROW = 0.2, 5e-6


def oldest_first(deliveries: Sequence[Delivery]) -> list[int]:
    """Positions, by when the files were written. A copy without the money never counts as newer."""
    arrivals: list[list[int]] = []
    previous = -float("inf")
    for at in sorted(range(len(deliveries)), key=lambda at: _stamp(deliveries[at])):
        one = deliveries[at]
        if one.modified - previous > _COPY_SECONDS + _COPY_SECONDS_A_ROW * one.rows:
            arrivals.append([])
        arrivals[-1].append(at)
        previous = one.modified
    order = [at for it in arrivals for at in _by_reach(deliveries, _as_numbered(deliveries, it))]
    return sorted(order, key=lambda at: deliveries[at].has_money)


def _as_numbered(deliveries: Sequence[Delivery], arrival: list[int]) -> list[int]:
    """Files whose names differ only in digits fill their places in the order of those numbers."""
    stems = {at: re.sub(r"\d+", "0", deliveries[at].path) for at in arrival}
    waiting = defaultdict[str, deque[int]](deque)
    for at in sorted(arrival, key=lambda at: _name(deliveries[at])):
        waiting[stems[at]].append(at)
    return [waiting[stems[at]].popleft() for at in arrival]


def _by_reach(deliveries: Sequence[Delivery], arrival: list[int]) -> list[int]:
    """Of files written back to back, the one that ends later is the later export.

    But one that lies inside a file written before it is a patch, and follows all that it touches.
    """
    places = {at: place for place, at in enumerate(arrival)}
    wholes = sorted(_paged(deliveries, arrival), key=lambda pages: places[pages[0]])
    days = np.array([(deliveries[it[0]].first, deliveries[it[-1]].last) for it in wholes]) // DAY
    reach = []
    for place, (first, last) in enumerate(days):
        starts, ends = days[:place].T
        is_patch = ((starts < first) & (ends >= last)).any()
        update = deliveries[wholes[place][0]].update
        reach.append((update, ends[starts <= last].max() if is_patch else last, place))
    return [at for *_, place in sorted(reach) for at in wholes[place]]


def _paged(deliveries: Sequence[Delivery], arrival: list[int]) -> list[list[int]]:
    """An export of dates that is cut every so many rows stays together, as its pages split days."""
    wholes: list[list[int]] = []
    for at in sorted(arrival, key=lambda at: _name(deliveries[at])):
        if wholes and _is_next_page(deliveries, wholes[-1], at):
            wholes[-1].append(at)
        else:
            wholes.append([at])
    return wholes


def _is_next_page(deliveries: Sequence[Delivery], pages: list[int], at: int) -> bool:
    first, last, one = deliveries[pages[0]], deliveries[pages[-1]], deliveries[at]
    carries_on = one.grain >= HOUR and (one.first, one.update) == (last.last, last.update)
    fits = one.rows < first.rows or one.is_as_long_as(first)
    return carries_on and fits and last.is_as_long_as(first)


def _stamp(delivery: Delivery) -> tuple[float, str]:
    return delivery.modified, _name(delivery)


def _name(delivery: Delivery) -> str:
    """So that `part-10` comes after `part-9`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), delivery.path)
