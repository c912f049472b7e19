"""Random effects of a table's groups: of each column, and then of their combinations.

    log multiple(row, age) = sum over those of effects[level] . (1, log age, first band, recency)

So a small campaign starts from its channel and its country, and moves as far as its rows justify.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.value.group_effects import fit_effects

_RECENT_DAYS = 60


@dataclass(frozen=True)
class RowEffects:
    """`effects` is rows by loadings."""

    table: RevenueTable
    effects: FloatArray

    @classmethod
    def fit(cls, table: RevenueTable, expected: FloatArray) -> Self:
        loadings, rows = _loadings(table, table.ages), np.arange(len(expected))
        effects = np.zeros((len(rows), len(loadings)))
        splits = sorted((table.numbered([name]) for name in table.groups), key=np.max)
        for group in _distinct([*splits, *([table.numbered(table.groups)] if splits else [])]):
            own, expected = fit_effects(
                table.earned, expected, loadings, group, rows, group.max() + 1
            )
            effects += own[group]
        return cls(table, effects)

    def multiples(self, ages: IntArray) -> FloatArray:
        """Rows by the bands that end at these ages."""
        logs = sum(
            self.effects[:, [index]] * one for index, one in enumerate(_loadings(self.table, ages))
        )
        return np.asarray(np.exp(np.clip(logs, -10, 10)))


def _distinct(splits: list[IntArray]) -> list[IntArray]:
    """Without those that split nothing, or just as another does, as an id and its name do."""
    by_first_rows = {
        np.unique(it, return_index=True)[1][it].tobytes(): it for it in splits if it.max()
    }
    return list(by_first_rows.values())


def _loadings(table: RevenueTable, ages: IntArray) -> list[FloatArray]:
    # No tilt is carried past the data.
    oldest = table.ages[table.is_known.any(axis=0)].max()
    band = np.searchsorted(table.ages, np.minimum(ages, oldest))
    middles = (table.band_starts + table.ages)[band] / 2
    return [
        np.ones((1, 1)),
        np.log((middles[None] + 7) / 30) / 3,
        (band[None] == 0) * 1.0,
        np.exp((table.starts[:, None] - table.as_of) / _RECENT_DAYS),
    ]
