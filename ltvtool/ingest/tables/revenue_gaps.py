"""Which cells of a revenue table are unfinished, and so on which day it was made.

An export leaves the future blank, fills it with zeros, repeats the last finished cell, or repeats
the revenue so far. In the last case the first such cell is partial: it has risen, but not in full.
"""

from dataclasses import replace

import numpy as np

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.features.revenue_table import RevenueTable

# Where nothing else shows that a table lists unfinished cells, its newest must fall this far short
# of what whole ones would hold, by this many standard errors.
_SHORTFALL = 0.7
_STANDARD_ERRORS = 3


def without_gaps(cumulative: FloatArray, ages: IntArray) -> FloatArray:
    """Zeros that end a row which had revenue are unknown. A blank before a known cell is filled
    in, linearly in the square root of age."""
    is_empty = np.nan_to_num(cumulative) == 0
    is_trailing = np.logical_and.accumulate(is_empty[:, ::-1], axis=1)[:, ::-1]
    filled = np.where(is_trailing & ~is_trailing[:, :1], np.nan, cumulative)
    roots, is_blank = np.sqrt(ages + 1), np.isnan(filled)
    for row in np.flatnonzero((is_blank[:, :-1] & ~is_blank[:, 1:]).any(axis=1)):
        known = ~is_blank[row]
        points = np.append(0, roots[known]), np.append(0, filled[row, known])
        filled[row] = np.interp(roots, *points, right=np.nan)
    return filled


def as_it_stood(table: RevenueTable, stated: int | None) -> RevenueTable:
    """With its as-of day, and without the cells that tell nothing of the days through it."""
    has_risen = table.earned != 0
    first_days = table.starts[:, None] + table.band_starts
    newest = int(table.starts[table.installs > 0].max())
    earliest = int(first_days[has_risen].max(initial=newest))
    if_whole = int(table.finish_days[has_risen].max(initial=newest))
    partial_on = _partial_on(table, earliest, if_whole)
    if partial_on is None or (stated is not None and not earliest <= stated < if_whole):
        return table.cut(if_whole if stated is None else stated)
    as_of = partial_on if stated is None else stated
    cumulative = np.where(first_days <= as_of, table.cumulative, np.nan)
    kept = table.starts <= as_of
    return replace(table, rows=table.rows.filter(kept), cumulative=cumulative[kept], as_of=as_of)


def _partial_on(table: RevenueTable, earliest: int, if_whole: int) -> int | None:
    """The likeliest as-of day, if the cells that had begun by then are likelier partial than whole.

    Each band earns at one rate per install, under a quasi-Poisson likelihood.
    """
    if earliest >= if_whole:
        return None
    starts, first_row, cohort = np.unique(table.starts, return_index=True, return_inverse=True)
    ends, finish_days = table.ends[first_row], table.finish_days[first_row]
    earned, installs = np.zeros((2, *finish_days.shape))
    np.add.at(earned, cohort, table.earned.clip(0))
    np.add.at(installs, cohort, table.installs[:, None] * table.is_known)
    is_open = finish_days > earliest
    row, band = np.nonzero(is_open)
    install_days = np.rint(np.linspace(starts[row], ends[row], 7))
    low, high = np.sqrt(table.band_starts[band]), np.sqrt(table.ages[band] + 1)

    def fitted(share: FloatArray | BoolArray) -> FloatArray:
        exposure = installs.copy()
        exposure[is_open] *= share
        return np.asarray(exposure * earned.sum(axis=0) / exposure.sum(axis=0).clip(1e-300))

    def likelihood(share: FloatArray | BoolArray) -> float:
        return float((earned * np.log(fitted(share).clip(1e-300))).sum())

    def elapsed(day: int) -> FloatArray:
        lived = np.sqrt((day + 1 - install_days).clip(0))
        return np.asarray(((lived - low) / (high - low)).clip(0, 1).mean(axis=0))

    day = max(range(earliest, if_whole), key=lambda day: likelihood(elapsed(day)))
    is_whole = finish_days[is_open] <= if_whole
    gain = likelihood(elapsed(day)) - likelihood(is_whole)
    if (installs[row, band] > 0)[starts[row] + table.band_starts[band] > if_whole].any():
        return day if gain > 0 else None  # It lists cells that had not even begun.
    partial, whole = fitted(elapsed(day)), fitted(is_whole)
    dispersion = np.square(earned - partial).sum() / partial.sum()
    newest = finish_days > day
    is_short = earned[newest].sum() < _SHORTFALL * whole[newest].sum()
    return day if is_short and 2 * gain > _STANDARD_ERRORS**2 * dispersion else None
