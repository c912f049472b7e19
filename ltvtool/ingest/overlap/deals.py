"""A deal is many files over which the lines of the same orders were dealt in turn.

Neighbours in it hold a line each of the same orders, just as a file and its repriced copy would.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import HOUR, Delivery, Positions
from ltvtool.ingest.overlap.sketches import Kinds

_MOST_EDITIONS = 3  # Rows that are alike in more files of one length were dealt, not sent again.


def deals(
    deliveries: Sequence[Delivery], others: Sequence[Positions], kinds: Mapping[int, Kinds]
) -> dict[int, set[int]]:
    """Each deal's positions, by each of them."""
    found: dict[int, set[int]] = {}
    seen = set[int]()
    for at in kinds:
        if at in seen:
            continue
        run = _run_around(at, [it for it in others[at].tolist() if it in kinds], deliveries)
        seen |= run
        holders = np.array([*Counter(key for it in run for key in kinds[it].keys).values()])
        if (holders**2).sum() > _MOST_EDITIONS * holders.sum():
            found |= dict.fromkeys(run, run)
    return found


def _run_around(at: int, others: list[int], deliveries: Sequence[Delivery]) -> set[int]:
    """The files that are as long as this one, and were written with it without an hour's pause."""
    alike = [it for it in (at, *others) if deliveries[it].is_as_long_as(deliveries[at])]
    alike.sort(key=lambda it: deliveries[it].modified)
    pauses = np.flatnonzero(np.diff([deliveries[it].modified for it in alike]) >= HOUR)
    return next({*it.tolist()} for it in np.split(np.array(alike), pauses + 1) if at in it)
