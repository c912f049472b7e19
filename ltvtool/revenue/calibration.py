"""A last correction of what each band of a table is expected to hold."""

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue.constants import WINSORISED_SDS
from ltvtool.value.smoothing import credible_ratios

_LEAST_KEPT = 0.5  # Where one row is most of a table, it is no outlier.


def band_corrections(table: RevenueTable, expected: FloatArray, dispersion: float) -> FloatArray:
    """By band: a factor for what the smooth curve missed of its total, such as a renewal.

    The most outlying row counts only as far out as the next. For skewed amounts, that
    once-winsorised mean errs less than the plain one (Rivest 1994).
    """
    earned, expected = table.earned[:, 1:], expected[:, 1:]
    total = earned.sum()
    usual = expected.sum(axis=0) * total / expected.sum()
    ratios = credible_ratios(earned.sum(axis=0), usual, dispersion)
    ratios *= total / (ratios @ usual)
    by_row = expected @ ratios
    excess = earned.sum(axis=1) - by_row - WINSORISED_SDS * np.sqrt(dispersion * by_row)
    second, first = np.sort(np.append(excess, [0, 0]))[-2:]
    return np.append(1, ratios * max(1 - (first - second) / total, _LEAST_KEPT))
