"""An older game's age curves, for a younger one to borrow.

The young game's curve strays from the old one's shape a little, or more, or has nothing to do with
it, and then its own extrapolation stands. The ages that both have seen say how likely each is, and
the tail is their mixture in logs (Bayesian model averaging).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.value import constants
from ltvtool.value.age_curve import AgeCurve, age_kernels, band_starts
from ltvtool.value.baseline import Baseline
from ltvtool.value.histories import Stream

_LEVEL_VARIANCE = 1e4  # The games' levels have nothing to do with each other.


@dataclass(frozen=True)
class ReferenceCurves:
    """`curves` has "revenue", and may have its streams too."""

    name: str
    curves: Mapping[Stream, AgeCurve]

    @classmethod
    def of(cls, name: str, baselines: Sequence[Baseline]) -> Self:
        n_ages = min(one.age.oldest_age for one in baselines) + 1
        total = sum(
            one.age.trend(n_ages + 1)
            * (one.unit * one.excess * one.usual_level)
            * one.cohort.at(np.array([one.calendar.as_of]))
            for one in baselines
        )
        before, last = np.log(np.asarray(total)[-2:])
        slope = float((last - before) / np.log((n_ages + 2) / (n_ages + 1)))
        whole = AgeCurve(np.asarray(total)[:-1], np.ones(n_ages), np.ones(1), slope)
        return cls(name, {"revenue": whole, **{one.stream: one.age for one in baselines}})

    def curve(self, stream: Stream) -> AgeCurve:
        return self.curves.get(stream, self.curves["revenue"])


def borrowing(own: AgeCurve, reference: AgeCurve) -> AgeCurve:
    """With a tail that follows the reference's, through the ages that only it has seen."""
    n_seen, n_ages = own.oldest_age + 1, reference.oldest_age + 1
    if n_ages <= n_seen or not own.evidence.any():
        return own
    x = np.log(np.arange(n_ages) + 2.0)
    gap = np.log(own.trend(n_ages) / reference.trend(n_ages))
    band = np.searchsorted(band_starts(own.oldest_age), np.arange(n_seen), side="right")
    evidence = np.bincount(band, own.evidence)
    is_seen = evidence > 1e-9 * evidence.max()
    seen_x, seen_gap = (
        np.bincount(band, own.evidence * it[:n_seen])[is_seen] / evidence[is_seen]
        for it in (x, gap)
    )
    level = np.average(seen_gap, weights=evidence[is_seen])
    noise = 1 / evidence[is_seen].clip(1e-3)
    kinships = constants.REFERENCE_KINSHIPS
    fits = [_continued(seen_x, seen_gap - level, noise, x[n_seen:], sds) for sds in kinships]
    tails, likelihoods = map(np.array, zip(*fits, strict=True))
    chances = np.exp(likelihoods - likelihoods.max()) * list(kinships.values())
    shifts = level + tails[:-1] - gap[n_seen:]  # The last, an unlike game, lends nothing.
    return replace(own, borrowed=chances[:-1] @ shifts / chances.sum())


def _continued(
    x: FloatArray, y: FloatArray, noise: FloatArray, further: FloatArray, sds: Sequence[float]
) -> tuple[FloatArray, FloatArray]:
    """A Gaussian process through the points: its mean further on, and their log-likelihood."""

    def covariance(one: FloatArray) -> FloatArray:
        return np.asarray(np.tensordot(np.square(sds), age_kernels(one, x), 1) + _LEVEL_VARIANCE)

    seen = covariance(x) + np.diag(noise)
    dual = np.linalg.solve(seen, y)
    return covariance(further) @ dual, -(y @ dual + np.linalg.slogdet(seen)[1]) / 2
