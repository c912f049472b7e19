"""A rate by age since install: a smooth curve, a weekly or monthly cycle, and bumps on single days.

    log rate(age) = log prior(age) + slope * x + integrated random walk(x) + random walk(x) + band

with x = log(age + 2). Past the oldest age seen, the curve keeps its last slope in x, steepens a
little, and never rises. A young curve's slope is mostly onboarding, so it gives way to the usual
one. With an older game's curve, the tail is borrowed (reference.py).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ltvtool.arrays import FloatArray, IntArray, SavedFloats
from ltvtool.value.constants import (
    SPEND_GROWTH,
    STEEPENING,
    USUAL_SLOPE,
    YOUNG_SLOPE_DAYS,
    YOUNG_SLOPE_SD,
)
from ltvtool.value.smoothing import credible_ratios, cycle_factors, smooth, sums

_BAND_GROWTH = 0.35  # A band's width over its age, until it is a month wide.
_OLD_BAND_GROWTH = 0.08
_SLOPE_SPAN = 1.2  # The last slope is read between the oldest age and this many times it.


@dataclass(frozen=True)
class AgeCurve:
    """`smooth` and `bumps` run from age 0 to the oldest age seen. Age 0 is modelled apart.

    `borrowed` is the log of the factor by which a reference moves each age after those. Its last
    holds for all that follow. `evidence` is how many independent payments each age rests on.
    """

    smooth: SavedFloats
    bumps: SavedFloats
    cycle: SavedFloats
    last_slope: float
    borrowed: SavedFloats = field(default_factory=lambda: np.zeros(1))
    evidence: SavedFloats = field(default_factory=lambda: np.zeros(1))

    def __post_init__(self) -> None:
        arrays = (self.smooth, self.bumps, self.cycle, np.exp(self.borrowed.clip(-1, 1)))
        if self.smooth.shape != self.bumps.shape or any(
            array.ndim != 1 or not array.size or array.min() <= 0 for array in arrays
        ):
            raise ValueError("an age curve is not whole")

    @property
    def oldest_age(self) -> int:
        return len(self.smooth) - 1

    def trend(self, n_ages: int) -> FloatArray:
        beyond = np.log((np.arange(len(self.smooth), n_ages) + 2) / (self.oldest_age + 2))
        tail = self.smooth[-1] * np.exp(
            min(self.last_slope, 0) * beyond
            - STEEPENING / 2 * beyond**2
            + self.borrowed.take(np.arange(len(beyond)), mode="clip")
        )
        return np.concatenate([self.smooth[:n_ages], tail])

    def rates(self, n_ages: int) -> FloatArray:
        rates = self.trend(n_ages) * np.resize(self.cycle, n_ages)
        rates[: len(self.bumps)] *= self.bumps[:n_ages]
        rates[0] = 0
        return rates

    def tail_sd(self, ages: IntArray) -> FloatArray:
        """In logs, beyond that of any extrapolation. A young curve has shown little of its shape,
        and as two games differ, all that was borrowed may be wrong."""
        beyond = ages - len(self.smooth)
        distance = np.log((ages.clip(self.oldest_age) + 2) / (self.oldest_age + 2))
        young = YOUNG_SLOPE_SD * _youth(self.oldest_age) * distance
        return np.asarray(np.hypot(young, self.borrowed.take(beyond, mode="clip")) * (beyond >= 0))


def _youth(oldest_age: int) -> float:
    return float(np.exp(-oldest_age / YOUNG_SLOPE_DAYS))


def usual_curve(n_ages: int) -> FloatArray:
    x = np.log((np.arange(n_ages) + 2) / 30)
    return np.asarray(np.exp(USUAL_SLOPE * x - STEEPENING / 2 * x**2))


def fit_age_curve(
    actual: FloatArray,
    exposure: FloatArray,
    dispersion: float,
    prior: FloatArray,
    sds: Sequence[float],
    cycle_length: int,
    starts: IntArray | None = None,
) -> AgeCurve:
    """`actual` and `exposure` are by age. `prior` is a shape, twice as long as they are.

    Where only the totals of some bands are known, `starts` has the first age of each.
    """
    oldest = int(np.flatnonzero(exposure > 1e-9 * exposure.max())[-1])
    ages = np.arange(oldest + 1)
    actual, expected = actual[ages] * (ages > 0), exposure[ages] * prior[ages] * (ages > 0)
    # The first week falls too steeply to tell of a cycle.
    cycle = cycle_factors(actual, expected * (ages >= 7), dispersion, 0, cycle_length)
    expected *= np.resize(cycle, oldest + 1)
    firsts = band_starts(oldest)
    if starts is not None:
        firsts = np.unique(starts[(np.searchsorted(starts, firsts, side="right") - 1).clip(0)])
    band = np.searchsorted(firsts[firsts <= oldest], ages, side="right")
    seen = np.bincount(band, expected) > 0
    x = np.log(np.bincount(band, ages) / np.bincount(band) + 2)[seen]
    totals = sums(band, actual)[seen], sums(band, expected)[seen]
    posterior = smooth(*totals, dispersion, [*age_kernels(x, x), np.eye(len(x))], sds)

    further = np.arange(int(_SLOPE_SPAN * oldest) + 2)
    kernels = [*age_kernels(np.log(further + 2), x), np.zeros((len(further), len(x)))]
    deviation = np.exp(posterior.components(kernels).sum(axis=0) + posterior.height)
    curve = prior[further] * deviation
    by_band = np.ones(len(seen))
    by_band[seen] = np.exp(posterior.variances[-1] * posterior.dual)
    fitted = expected * deviation[ages] * by_band[band]
    own_slope = np.log(curve[-1] / curve[oldest]) / np.log((further[-1] + 2) / (oldest + 2))
    usual_slope = USUAL_SLOPE + SPEND_GROWTH - STEEPENING * np.log((oldest + 2) / 30)
    return AgeCurve(
        smooth=curve[ages],
        bumps=by_band[band] * credible_ratios(actual, fitted, dispersion),
        cycle=cycle,
        last_slope=float(own_slope + _youth(oldest) * (usual_slope - own_slope)),
        evidence=fitted / dispersion,
    )


def band_starts(oldest: int) -> IntArray:
    starts = [1]
    while (age := starts[-1]) <= oldest:
        starts.append(age + max(1, int(min(age * _BAND_GROWTH, max(30, age * _OLD_BAND_GROWTH)))))
    return np.array(starts)


def age_kernels(one: FloatArray, other: FloatArray) -> list[FloatArray]:
    one, other = (one[:, None] - 1).clip(0), other - 1
    low, high = np.minimum(one, other), np.maximum(one, other)
    return [one * other, low**2 * (3 * high - low) / 6, low]
