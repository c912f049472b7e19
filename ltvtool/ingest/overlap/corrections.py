"""Where a newer export takes back the older rows that it lacks. `evidence` names the counts."""

import numpy as np
import polars as pl

from ltvtool.ingest.overlap.evidence import NEARLY_ALL, by_day
from ltvtool.ingest.overlap.marks import Array

_LEAST_PACE = 0.25  # Below this share of its usual rows, a file has only strays in that time.


def covered(cells: pl.DataFrame) -> pl.DataFrame:
    """The cells in which the newer side can take rows back. Stray rows do not widen that time.

    Nor does it pass the older side's real end: an export by arrival lacks rows dated ahead.
    """
    cells = cells.sort("cell")
    old, new, shared = (cells[name].to_numpy() for name in ("old", "new", "shared"))
    lower, upper = np.searchsorted(shared.cumsum(), np.array([0.25, 0.75]) * shared.sum())
    middle = slice(lower, upper + 1)
    pace = new[middle].sum() / old[middle].sum()
    before, after = slice(lower, None, -1), slice(upper, None)
    start = lower + 1 - _reach(new[before], old[before] * min(1, pace))
    stop = upper + min(
        _reach(new[after], old[after] * min(1, pace)),
        _reach(old[after], new[after] * min(1, 1 / pace)),
    )
    return cells[int(start) : int(stop)]


def _reach(rows: Array, usual: Array) -> int:
    """For how many cells the rows keep up. With strays beyond, the last may be only part full."""
    lead = np.cumsum(rows - _LEAST_PACE * usual)
    last = int(np.argmax(lead))
    if lead[last] - lead[-1] < 1:  # Too few are missing to tell.
        return len(rows)
    return last + (not rows[last + 1 :].any())


def corrected_days(
    cells: pl.DataFrame, same: set[int], same_path: bool = False, same_period: bool = False
) -> set[int]:
    """Of the days that a newer file repeats, those on which what it lacks was taken back.

    A file that repeats only some of another's rows is an extract, and takes nothing back.
    """
    days = by_day(cells)
    if not (same_path and same_period):
        days = days.filter(pl.col("day").is_in(same), 2 * pl.col("shared") >= pl.col("old"))
    old, shared = int(days["old"].sum()), int(days["shared"].sum())
    is_correction = shared >= 2 and (same_path or shared >= min(old - 1, NEARLY_ALL * old))
    return set(days["day"]) if is_correction else set()
