"""An observed retention curve, and what it says of the log cumulative hazard h at the knots.

A rate p among n users has variance p (1 - p) / n. By the delta method, near a guess S of the curve,

    h(S) + (p - S) / (S ln S)  ~  Normal(h, S (1 - S) / (n (S ln S)^2))
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.retention.curve import KNOTS, log_hazard_of, retention_of
from ltvtool.retention.hyperparameters import NOISE_CORRELATION, NOISE_LENGTH_SCALE

_LOG_KNOTS = np.log(KNOTS)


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


@dataclass(frozen=True)
class BinnedPoints:
    """Points from period 1 on, summed by their nearest knot, so that long curves cost no more.

    A bin spans `lengths` periods. `design` turns values at the knots into values at the bins.
    """

    log_ages: FloatArray
    rates: FloatArray
    users: FloatArray
    lengths: FloatArray
    design: FloatArray

    @classmethod
    def of(cls, points: Points) -> Self:
        points = points.between(1)
        log_periods = np.log(points.periods)
        nearest = _place_among_knots(log_periods).round()
        _, bins, lengths = np.unique(nearest, return_inverse=True, return_counts=True)
        counted = np.bincount(bins, points.users)
        log_ages = np.bincount(bins, points.users * log_periods) / counted
        distance = np.abs(_place_among_knots(log_ages)[:, None] - np.arange(len(KNOTS)))
        return cls(
            log_ages=log_ages,
            rates=np.bincount(bins, points.active) / counted,
            users=counted / lengths,
            lengths=lengths.astype(float),
            design=np.maximum(1 - distance, 0),
        )

    @cached_property
    def overdispersion(self) -> float:
        """How many times more the points vary than sampling noise explains, at least 1.

        Only rises tell, as any fall may be the curve's own.
        """
        counted = self.users * self.lengths
        rate = np.clip((self.rates[1:] + self.rates[:-1]) / 2, 1e-12, 1 - 1e-12)
        variance = rate * (1 - rate) * (1 / counted[1:] + 1 / counted[:-1])
        squared_residuals = np.diff(self.rates).clip(0) ** 2 / variance
        return max(1.0, float(squared_residuals.sum()) / max(len(squared_residuals), 1))

    @property
    def raw_log_hazards(self) -> FloatArray:
        """With a pseudo-count of half a user either way, so that rates of 0 and 1 have one."""
        counted = self.users * self.lengths / self.overdispersion
        return log_hazard_of((self.rates * counted + 0.5) / (counted + 1))

    @property
    def sensitivity(self) -> float:
        """How many times more a low curve's retention moves, as a share, for a given move of h."""
        return max(1.0, float(np.exp(self.raw_log_hazards).mean()) / 2)

    def linearised(self, guess: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The observed h and the covariance of its sampling noise, near a guess of h.

        A tangent at the guess, in place of the transform itself, gives zeros their due weight.
        """
        expected = retention_of(guess).clip(1e-9, 1 - 1e-7)
        tangent = expected * np.log(expected)
        errors = np.sqrt(expected * (1 - expected) / self.users) / tangent
        apart = np.abs(self.log_ages[:, None] - self.log_ages)
        correlation = NOISE_CORRELATION * np.exp(-apart / NOISE_LENGTH_SCALE)
        correlation += np.diag((self.overdispersion - NOISE_CORRELATION) / self.lengths)
        observed = log_hazard_of(expected) + (self.rates - expected) / tangent
        return observed, np.outer(errors, errors) * correlation


def _place_among_knots(log_ages: FloatArray) -> FloatArray:
    return np.asarray(np.interp(log_ages, _LOG_KNOTS, np.arange(len(KNOTS))))
