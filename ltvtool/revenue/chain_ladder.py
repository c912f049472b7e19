"""The spreadsheet's method, as a baseline: volume-weighted development factors (Mack 1993)."""

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.features.revenue_table import RevenueTable


def chain_ladder(table: RevenueTable) -> FloatArray:
    """The table with its unknown cells filled in. A first cell is the mean per install."""
    filled, is_known = table.cumulative.copy(), table.is_known
    before = table.installs
    for column, known in zip(filled.T, is_known.T, strict=True):
        base = before[known].sum()
        column[~known] = before[~known] * (column[known].sum() / base if base > 0 else 1.0)
        before = column
    return np.asarray(filled)
