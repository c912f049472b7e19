"""The value model's view from one age, checked against what followed that very age.

A game can change what comes after the first week and leave the first week alone, which no factor
of the baseline can say. So the log of actual over forecast, by install date and band of lead, is
smoothed as

    a band's own offset
    + random walk + damped trend + yearly pattern, in the date on which the revenue comes
    + random walk + damped trend, in the install date

and attributes then get effects of their own. With no sign of change, this is close to 1.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray, SavedInts, looked_up
from ltvtool.value import constants
from ltvtool.value.clock import Clock
from ltvtool.value.group_effects import GroupEffects
from ltvtool.value.histories import RevenueHistories
from ltvtool.value.outlook import Outlook
from ltvtool.value.series import time_kernels
from ltvtool.value.smoothing import Posterior, smooth, sums
from ltvtool.value.snapshots import TrainingSnapshots

_COHORT_BINS = 40
_BAND_LIKENESS = 0.7  # Of neighbouring bands' offsets: later ones rest on ever older cohorts.
_PSEUDO_PAYERS = 20  # A thinly observed band is taken to be as noisy as the rest.
_LEAST_DISPERSION = 0.1  # In mean payments. Renewals can be too regular to show any noise.
_WALK, _TREND, _YEARLY, _SHOCK = 0, 1, 3, 5  # Rows of `time_kernels`.
_AXES = np.array([2, 1, 1, 1, 1, 0, 0])  # The row of `cells` on which each component depends.


@dataclass(frozen=True)
class Recalibration:
    """`cells` has a column for each one seen: its install tick, its revenue's tick, its band."""

    cells: SavedInts
    posterior: Posterior
    effects: GroupEffects

    def __post_init__(self) -> None:
        n_components = len(constants.RECALIBRATION_SDS)
        if (
            self.cells.shape != (3, len(self.posterior.dual))
            or len(self.posterior.variances) != n_components
            or np.abs(self.cells).max() > 100_000
        ):
            raise ValueError("its recalibration is not whole")

    @classmethod
    def fit(cls, users: RevenueHistories, outlook: Outlook) -> Self:
        """`outlook` has every user at the same age."""
        snapshots, rates = outlook.snapshots, outlook.rates
        training = TrainingSnapshots.following(users, snapshots, outlook.model.edges)
        expected = outlook.multiples * training.exposure
        earned, n_bands = training.winsorised(expected), expected.shape[1]
        width = max(7, int(np.ptp(snapshots.cohort)) // _COHORT_BINS)
        cohort = (snapshots.cohort.max() - snapshots.cohort) // width
        cell = (cohort[:, None] * n_bands + np.arange(n_bands)).ravel()
        weight = training.weight[:, None]

        def by_cell(values: FloatArray) -> FloatArray:
            return sums(cell, (values * weight).ravel())

        volume = by_cell(expected)
        seen = np.flatnonzero(volume > 1e-9 * volume.max())
        ends = training.ends
        ticks = (snapshots.cohort[:, None], (ends[:, :-1] + ends[:, 1:]) / 2)
        middles = [rates.ticks[0] + by_cell(expected * one)[seen] / volume[seen] for one in ticks]
        cells = np.rint([*middles, seen % n_bands]).astype(np.int64)
        dispersion, persistence = _noise((earned - expected) * weight, expected * weight)
        same_cohort = seen[:, None] // n_bands == seen // n_bands
        posterior = smooth(
            by_cell(earned)[seen],
            volume[seen],
            dispersion[cells[2]],
            _kernels(cells, rates.baseline.clock),
            constants.RECALIBRATION_SDS,
            correlation=same_cohort * persistence ** np.abs(cells[2, :, None] - cells[2]),
        )
        timed = cls(cells, posterior, GroupEffects({}, {}))
        return replace(timed, effects=GroupEffects.fit(training, timed.applied(outlook).multiples))

    def applied(self, outlook: Outlook) -> Outlook:
        by_group = self.effects.factors(outlook.snapshots, outlook.model.edges)
        return replace(outlook, multiples=outlook.multiples * self.by_date(outlook) * by_group)

    def by_date(self, outlook: Outlook) -> FloatArray:
        """Users by bands: the factors that depend on dates alone."""
        snapshots, edges = outlook.snapshots, outlook.model.edges
        cohorts, first, nth = np.unique(snapshots.cohort, return_index=True, return_inverse=True)
        comes = snapshots.seen[first, None] + (edges[:-1] + edges[1:]) // 2
        first_tick, clock = outlook.rates.ticks[0], outlook.rates.baseline.clock
        places = (first_tick + cohorts[:, None], first_tick + comes, np.arange(comes.shape[1]))
        logs = np.full(comes.shape, self.posterior.height)
        for axis, place in enumerate(places):
            distinct, position = np.unique(place, return_inverse=True)
            apart = np.abs(distinct[:, None] - self.cells[axis])
            kernel = (self.posterior.variances * (axis == _AXES)) @ _by_distance(apart.max(), clock)
            logs += (kernel[apart] @ self.posterior.dual)[position]
        return looked_up(np.exp(logs.clip(-10, 10)), nth)


def _kernels(cells: IntArray, clock: Clock) -> list[FloatArray]:
    apart = np.abs(cells[:, :, None] - cells[:, None])
    table = _by_distance(apart.max(), clock)
    return [kernel[apart[axis]] for kernel, axis in zip(table, _AXES, strict=True)]


def _by_distance(longest: int, clock: Clock) -> FloatArray:
    """Components by the distance along the axis of each."""
    in_time = time_kernels(longest, clock, constants.RECALIBRATION_DAMPING)
    rows = [_WALK, _TREND, _YEARLY, _SHOCK, _WALK, _TREND]
    return np.vstack([_BAND_LIKENESS ** np.arange(longest + 1), in_time[rows]])


def _noise(residual: FloatArray, expected: FloatArray) -> tuple[FloatArray, float]:
    """Each band's dispersion, and the correlation between neighbouring bands of one cohort.

    The same payers stay on from band to band, so one good cohort must not count once for each.
    """
    squares, volume = np.square(residual), expected.sum(axis=0)
    pooled = squares.sum() / volume.sum()
    credit = _PSEUDO_PAYERS * pooled + 1e-9
    dispersion = (squares.sum(axis=0) + credit * pooled) / (volume + credit)
    both = np.sqrt(
        (squares[:, :-1] * (expected[:, 1:] > 0)).sum(axis=0) * squares[:, 1:].sum(axis=0)
    )
    persistence = (residual[:, :-1] * residual[:, 1:]).sum() / max(both.sum(), 1e-12)
    return dispersion.clip(_LEAST_DISPERSION), float(np.clip(persistence, 0, 0.9))
