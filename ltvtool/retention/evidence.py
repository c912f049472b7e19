"""What points say about a curve's loss at the knots, as a linear model with normal noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.retention.points import Points
from ltvtool.retention.shapes import KNOTS, loss_of, retention_of

_LOG_KNOTS = np.log(KNOTS)
# The same users are counted in every period, so luck is shared, less so between distant ages.
_SHARED_LUCK = 0.4
_LUCK_MEMORY = 1.5  # In log age.


@dataclass(frozen=True)
class Evidence:
    """Points from period 1 on, summed by their nearest knot, so that long curves cost no more.

    `reading` has a row per block, which turns values at the knots into the value at that block.
    """

    log_ages: FloatArray
    rates: FloatArray
    users: FloatArray
    lengths: FloatArray
    reading: FloatArray

    @classmethod
    def of(cls, points: Points) -> Self:
        points = points.between(1)
        log_periods = np.log(points.periods)
        nearest = _place_among_knots(log_periods).round()
        _, block, lengths = np.unique(nearest, return_inverse=True, return_counts=True)
        counted = np.bincount(block, points.users)
        log_ages = np.bincount(block, points.users * log_periods) / counted
        distance = np.abs(_place_among_knots(log_ages)[:, None] - np.arange(len(KNOTS)))
        return cls(
            log_ages=log_ages,
            rates=np.bincount(block, points.active) / counted,
            users=counted / lengths,
            lengths=lengths.astype(float),
            reading=np.maximum(1 - distance, 0),
        )

    @cached_property
    def jaggedness(self) -> float:
        """How many times more the points vary than luck explains, at least 1.

        Only rises tell, as any fall may be the curve's own.
        """
        counted = self.users * self.lengths
        rate = np.clip((self.rates[1:] + self.rates[:-1]) / 2, 1e-12, 1 - 1e-12)
        luck = rate * (1 - rate) * (1 / counted[1:] + 1 / counted[:-1])
        surprises = np.diff(self.rates).clip(0) ** 2 / luck
        return max(1.0, float(surprises.sum()) / max(len(surprises), 1))

    @property
    def rough_losses(self) -> FloatArray:
        """The blocks' own losses, with half a user added either way so that 0 and 1 have one."""
        counted = self.users * self.lengths / self.jaggedness
        return loss_of((self.rates * counted + 0.5) / (counted + 1))

    @property
    def steadiness(self) -> float:
        """How much less the loss must move, on a low curve, to change retention by some share."""
        return max(1.0, float(np.exp(self.rough_losses).mean()) / 2)

    def near(self, losses: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The observed losses and the covariance of their sampling noise, near a guess of them.

        A tangent at the guess, in place of the transform itself, gives zeros their due weight.
        """
        expected = retention_of(losses).clip(1e-9, 1 - 1e-7)
        tangent = expected * np.log(expected)
        errors = np.sqrt(expected * (1 - expected) / self.users) / tangent
        apart = np.abs(self.log_ages[:, None] - self.log_ages)
        correlation = _SHARED_LUCK * np.exp(-apart / _LUCK_MEMORY)
        correlation += np.diag((self.jaggedness - _SHARED_LUCK) / self.lengths)
        observed = loss_of(expected) + (self.rates - expected) / tangent
        return observed, np.outer(errors, errors) * correlation


def _place_among_knots(log_ages: FloatArray) -> FloatArray:
    return np.asarray(np.interp(log_ages, _LOG_KNOTS, np.arange(len(KNOTS))))
