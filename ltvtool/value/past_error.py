"""How wrong a forecast of the same length was from the log's own earlier dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.evaluation.family import Metrics
from ltvtool.value.periods import Periods
from ltvtool.value.track_record import Replay


@dataclass(frozen=True)
class PastError:
    """Of forecasts of `n_days`: the horizon, or the longest that any origin has seen the end of.

    `origins` has a row each: as_of, forecast, actual, bias, existing_bias and mape.
    """

    n_days: int
    is_whole: bool
    origins: pl.DataFrame

    @classmethod
    def of(cls, replays: Sequence[Replay], periods: Periods) -> Self | None:
        n_days = min(periods.n_days, max((replay.actual.shape[1] for replay in replays), default=0))
        rows = [
            _errors(replay, Periods(replay.origin, n_days, periods.period))
            for replay in replays
            if replay.actual.shape[1] >= n_days and replay.actual[:, :n_days].sum() > 0
        ]
        if not rows:
            return None
        origins = pl.DataFrame(rows).with_columns(pl.col("as_of").cast(pl.Date))
        return cls(n_days, n_days == periods.n_days, origins)

    def mean_size(self, column: str) -> float | None:
        size: float | None = self.origins.select(
            pl.col(column).cast(pl.Float64).abs().mean()
        ).item()
        return size

    @property
    def metrics(self) -> Metrics:
        """For the gates, which a check of a shorter horizon cannot pass."""
        if not self.is_whole:
            return Metrics()
        return Metrics(bias=self.mean_size("bias"), mape=self.mean_size("mape"))


def _errors(replay: Replay, periods: Periods) -> dict[str, float | None]:
    forecast, actual = (daily[:, : periods.n_days] for daily in (replay.forecast, replay.actual))
    misses = periods.membership @ (forecast - actual).sum(axis=0)
    return {
        "as_of": replay.origin,
        "forecast": float(forecast.sum()),
        "actual": float(actual.sum()),
        "bias": float(misses.sum() / actual.sum()),
        "existing_bias": float(forecast[0].sum() / actual[0].sum() - 1)
        if actual[0].sum() > 0
        else None,
        "mape": float(np.abs(misses).sum() / actual.sum()),
    }
