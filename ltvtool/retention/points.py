"""One observed curve, as the fitters see it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray


@dataclass(frozen=True)
class Points:
    """`active` of `users` were retained at each of `periods`, which rise and may have gaps."""

    periods: FloatArray
    active: FloatArray
    users: FloatArray

    @classmethod
    def pooled(cls, cells: pl.DataFrame) -> Self:
        """The cohorts of a cohort table summed, so that each weighs as much as it has users."""
        periods, index = np.unique(cells["period"].to_numpy(), return_inverse=True)
        active, users = (np.bincount(index, cells[name].to_numpy()) for name in ("active", "users"))
        return cls(periods.astype(float), active.astype(float), users.astype(float))

    def __len__(self) -> int:
        return len(self.periods)

    @property
    def rates(self) -> FloatArray:
        return self.active / self.users

    @property
    def size(self) -> float:
        """Everyone who is counted in any period."""
        return float(self.users.max(initial=0))

    @property
    def start(self) -> float:
        """Retention in period 0: all, unless some installs are known never to have been active."""
        return float(self.rates[0]) if len(self) and self.periods[0] == 0 else 1.0

    def between(self, first: float, last: float = np.inf) -> "Points":
        kept = (self.periods >= first) & (self.periods <= last)
        return Points(self.periods[kept], self.active[kept], self.users[kept])
