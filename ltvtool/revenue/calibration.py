"""Two last corrections of what a table's cells are expected to hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue.constants import WINSORISED_SDS
from ltvtool.value.smoothing import credible_ratios


@dataclass(frozen=True)
class Calibration:
    """`by_band` restores what the smooth curve missed of a band's total, such as a renewal.

    `level` counts the most outlying row as only as far out as the next. For skewed amounts, that
    once-winsorised mean errs less than the plain one (Rivest 1994).
    """

    ages: IntArray
    by_band: FloatArray
    level: float

    @classmethod
    def fit(cls, table: RevenueTable, expected: FloatArray, dispersion: float) -> Self:
        earned, expected = table.earned[:, 1:], expected[:, 1:]
        total = earned.sum()
        usual = expected.sum(axis=0) * total / expected.sum()
        ratios = credible_ratios(earned.sum(axis=0), usual, dispersion)
        ratios *= total / (ratios @ usual)
        by_row = expected @ ratios
        excess = earned.sum(axis=1) - by_row - WINSORISED_SDS * np.sqrt(dispersion * by_row)
        second, first = np.sort(np.append(excess, [0, 0]))[-2:]
        return cls(table.ages, np.append(1, ratios), float(max(1 - (first - second) / total, 0.5)))

    def multiples(self, ages: IntArray) -> FloatArray:
        """For the revenue to come in the bands that end at these ages."""
        band = np.searchsorted(self.ages, ages)
        return np.asarray(np.append(self.by_band, 1)[band] * np.where(band > 0, self.level, 1))
