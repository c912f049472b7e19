"""A deal is many files over which like rows, such as an order's lines, were dealt in turn.

Neighbours in it hold a line each of the same orders, just as a file and its repriced copy would.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ltvtool.ingest.overlap.deliveries import HOUR, Positions
from ltvtool.ingest.overlap.exports import Export

_FEWEST_HOLDERS = 3  # On average, a deal has each row's like in more files than this.
_EVEN_SHARE = 0.9  # Editions of an export have so many of their kinds in equally many files.
_EDITIONS_SHARE = 0.85  # Or else, a row's like is usually in so many of them.


def deals(files: Mapping[int, Export], others: Sequence[Positions]) -> dict[int, set[int]]:
    """Each deal's positions, by each of them."""
    found: dict[int, set[int]] = {}
    seen = set[int]()
    for at in files:
        if at not in seen:
            run = _run_around(at, [it for it in others[at].tolist() if it in files], files)
            seen |= run
            found |= dict.fromkeys(run if _is_dealt([files[it] for it in run]) else (), run)
    return found


def _run_around(at: int, others: list[int], files: Mapping[int, Export]) -> set[int]:
    """The files of this one's length and ends, written with it without an hour's pause."""
    one = files[at].times
    alike = [at] + [
        it
        for it in others
        if files[it].times.whole.is_as_long_as(one.whole) and files[it].times.ends_with(one)
    ]
    alike.sort(key=lambda it: files[it].last_part.modified)
    pauses = np.flatnonzero(np.diff([files[it].last_part.modified for it in alike]) >= HOUR)
    return next({*it.tolist()} for it in np.split(np.array(alike), pauses + 1) if at in it)


def _is_dealt(run: list[Export]) -> bool:
    top = min(it.kinds.share for it in run) * 2**64  # Lower keys are known of every file.
    holders = np.array([*Counter(k for it in run for k in it.kinds.keys if k <= top).values()], int)
    usual = (holders**2).sum() / max(holders.sum(), 1)
    if usual <= _FEWEST_HOLDERS or np.bincount(holders).max() >= _EVEN_SHARE * len(holders):
        return False
    return bool(run[0].times.has_lines or usual < _EDITIONS_SHARE * len(run))
