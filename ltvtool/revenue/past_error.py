"""The same fit from the table's earlier dates, against what its rows went on to earn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.splits import rolling_origins
from ltvtool.features.calendar_events import CalendarEvent
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue.chain_ladder import chain_ladder
from ltvtool.revenue.model import TableFit
from ltvtool.value.age_curve import AgeCurve

_ORIGINS = 2  # Each costs as much as the fit.
_FOLLOWED_SHARE = 0.3  # Of the table's days, at most: the older origin still has half of them.


@dataclass(frozen=True)
class TableError:
    """`origins` has a row each: as_of, forecast, actual, bias, mape and chain_ladder_mape.

    MAPE is the sum of the cohorts' absolute misses over the sum of what they went on to earn.
    """

    origins: pl.DataFrame

    @classmethod
    def of(
        cls,
        table: RevenueTable,
        horizon: int,
        events: Sequence[CalendarEvent],
        reference: AgeCurve | None,
    ) -> Self | None:
        followed = max(min(horizon, int((table.as_of - table.starts.min()) * _FOLLOWED_SHARE)), 2)
        rows = []
        for split in rolling_origins(table, followed, followed * 2 // 3, _ORIGINS):
            past, later = split.past, table.cut(table.as_of)
            try:
                bands = TableFit.of(past, events, reference).bands(table.ages)
            except NotEnoughDataError:
                continue
            kept = table.starts <= split.origin
            is_judged = later.is_known[kept] & ~past.is_known & (table.band_starts <= horizon)
            cohort = np.unique(past.starts, return_inverse=True)[1]
            actual, forecast, ladder = (
                np.bincount(cohort, (cells * is_judged).sum(axis=1))
                for cells in (
                    later.earned[kept],
                    bands.to_come,
                    np.diff(chain_ladder(past), prepend=0),
                )
            )
            if (total := actual.sum()) > 0:
                misses = (np.abs(it - actual).sum() / total for it in (forecast, ladder))
                rows.append(
                    (split.origin, forecast.sum(), total, forecast.sum() / total - 1, *misses)
                )
        names = ["as_of", "forecast", "actual", "bias", "mape", "chain_ladder_mape"]
        origins = pl.DataFrame(rows, names, orient="row")
        return cls(origins.with_columns(pl.col("as_of").cast(pl.Date))) if rows else None

    def mean_size(self, column: str) -> float:
        return float(np.abs(self.origins[column].to_numpy()).mean())

    @property
    def metrics(self) -> Metrics:
        return Metrics(bias=self.mean_size("bias"), mape=self.mean_size("mape"))
