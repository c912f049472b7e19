"""A rate by age since install: a smooth curve, a weekly or monthly cycle, and bumps on single days.

    log rate(age) = log prior(age) + slope * x + integrated random walk(x) + random walk(x) + band

with x = log(age + 2). Past the oldest age seen, the curve keeps its last slope in x, steepens a
little, and never rises. With a reference, an older game's curve, the tail lies between the
curve's own and the reference's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ltvtool.arrays import FloatArray, IntArray, SavedFloats
from ltvtool.value.constants import REFERENCE_WEIGHT, STEEPENING, USUAL_SLOPE
from ltvtool.value.smoothing import credible_ratios, cycle_factors, smooth, sums

_BAND_GROWTH = 0.35  # A band's width over its age, until it is a month wide.
_OLD_BAND_GROWTH = 0.08
_SLOPE_SPAN = 1.2  # The last slope is read between the oldest age and this many times it.


@dataclass(frozen=True)
class AgeCurve:
    """`smooth` and `bumps` run from age 0 to the oldest age seen. Age 0 is modelled apart.

    `borrowed` is the log of the factor by which a reference moves each age after those. Its last
    holds for all that follow.
    """

    smooth: SavedFloats
    bumps: SavedFloats
    cycle: SavedFloats
    last_slope: float
    borrowed: SavedFloats = field(default_factory=lambda: np.zeros(1))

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

    def borrowed_sd(self, ages: IntArray) -> FloatArray:
        """In logs. Two games differ, so all that was borrowed may be wrong."""
        beyond = ages - len(self.smooth)
        return np.abs(self.borrowed.take(beyond, mode="clip")) * (beyond >= 0)

    def borrowing(self, reference: "AgeCurve") -> "AgeCurve":
        """With a tail that follows the reference's, through the ages that only it has seen."""
        n_ages = reference.oldest_age + 1
        if n_ages <= len(self.smooth):
            return self
        gap = np.log(reference.trend(n_ages) / self.trend(n_ages))[self.oldest_age :]
        return replace(self, borrowed=REFERENCE_WEIGHT * (gap[1:] - gap[0]))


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
    firsts = _band_starts(oldest)
    if starts is not None:
        firsts = np.unique(starts[(np.searchsorted(starts, firsts, side="right") - 1).clip(0)])
    band = np.searchsorted(firsts[firsts <= oldest], ages, side="right")
    seen = np.bincount(band, expected) > 0
    x = np.log(np.bincount(band, ages) / np.bincount(band) + 2)[seen]
    totals = sums(band, actual)[seen], sums(band, expected)[seen]
    posterior = smooth(*totals, dispersion, [*_kernels(x, x), np.eye(len(x))], sds)

    further = np.arange(int(_SLOPE_SPAN * oldest) + 2)
    kernels = [*_kernels(np.log(further + 2), x), np.zeros((len(further), len(x)))]
    deviation = np.exp(posterior.components(kernels).sum(axis=0) + posterior.height)
    curve = prior[further] * deviation
    by_band = np.ones(len(seen))
    by_band[seen] = np.exp(posterior.variances[-1] * posterior.dual)
    fitted = expected * deviation[ages] * by_band[band]
    return AgeCurve(
        smooth=curve[ages],
        bumps=by_band[band] * credible_ratios(actual, fitted, dispersion),
        cycle=cycle,
        last_slope=float(
            np.log(curve[-1] / curve[oldest]) / np.log((further[-1] + 2) / (oldest + 2))
        ),
    )


def _band_starts(oldest: int) -> IntArray:
    starts = [1]
    while (age := starts[-1]) <= oldest:
        starts.append(age + max(1, int(min(age * _BAND_GROWTH, max(30, age * _OLD_BAND_GROWTH)))))
    return np.array(starts)


def _kernels(one: FloatArray, other: FloatArray) -> list[FloatArray]:
    one, other = (one[:, None] - 1).clip(0), other - 1
    low, high = np.minimum(one, other), np.maximum(one, other)
    return [one * other, low**2 * (3 * high - low) / 6, low]
