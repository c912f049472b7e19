"""What an average install brings: the value model's baseline, fitted to a table's band totals.

    E[revenue of an install of day c, on day t] = first(c) * shape(t - c)               first band
                                                = cohort(c) * age(t - c) * calendar(t)  after it

The first band stands apart, as it holds the purchase that brought a customer in. A table gives only
each band's total, so that is spread over its days as the last fit expects, and the factors are
fitted again: the EM algorithm for grouped counts (Dempster, Laird and Rubin 1977).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.calendar_events import CalendarEvent
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue import constants as tuned
from ltvtool.value import constants
from ltvtool.value.age_curve import AgeCurve, fit_age_curve, usual_curve
from ltvtool.value.clock import Clock
from ltvtool.value.series import CalendarSeries, fit_series
from ltvtool.value.smoothing import random_walk, smooth, sums

_CLOCK = Clock()
_SWEEPS = 2
_COHORT_BINS = 80
_TINY = 1e-300


@dataclass(frozen=True)
class Dates:
    """A table's distinct cohorts, whose installs come evenly on the days from `start` to `end`.

    Days count from `origin`, the first of them. `of_row` is each row's cohort.
    """

    origin: int
    start: IntArray
    end: IntArray
    today: int
    of_row: IntArray

    @classmethod
    def of(cls, table: RevenueTable) -> Self:
        days, first_row, of_row = np.unique(table.starts, return_index=True, return_inverse=True)
        origin = int(days[0])
        end = np.minimum(table.ends[first_row], np.maximum(days, table.as_of))
        return cls(origin, days - origin, end - origin, table.as_of - origin, of_row)

    def total(self, by_row: FloatArray) -> FloatArray:
        totals = np.zeros((len(self.start), *by_row.shape[1:]))
        np.add.at(totals, self.of_row, by_row)
        return totals

    def mean_by_age(self, by_day: FloatArray, n_ages: int) -> FloatArray:
        """Cohorts by ages: the mean over the days on which its installs are that old."""
        running, ages = np.append(0, by_day.cumsum()), np.arange(n_ages)
        within = running[self.end[:, None] + ages + 1] - running[self.start[:, None] + ages]
        return np.asarray(within / (self.end - self.start + 1)[:, None])

    def by_day(self, by_age: FloatArray) -> FloatArray:
        """The reverse: amounts by cohort and age, laid on the calendar."""
        n_days, ages = self.n_days(by_age.shape[1]) + 1, np.arange(by_age.shape[1])
        daily = (by_age / (self.end - self.start + 1)[:, None]).ravel()
        begin, stop = (
            sums((day[:, None] + ages).ravel(), daily, n_days) for day in (self.start, self.end + 1)
        )
        return np.asarray((begin - stop).cumsum()[:-1])

    def n_days(self, n_ages: int) -> int:
        return max(int(self.end.max()) + n_ages, self.today + 1)

    def elapsed(self, n_ages: int) -> FloatArray:
        """By day: 1 through as-of."""
        return (np.arange(self.n_days(n_ages)) <= self.today).astype(np.float64)


def first_band_shape(last_age: int) -> FloatArray:
    """Half on day 0. This matters only for a partial cell, or a payback inside the band."""
    shape = usual_curve(last_age + 1)
    shape[0] = shape[1:].sum() or 1.0
    return np.asarray(shape / shape.sum())


@dataclass(frozen=True)
class Surface:
    """`first` and `quality` are by cohort. `dispersion` is a cell's variance over its mean."""

    dates: Dates
    first_age: int
    first: FloatArray
    quality: FloatArray
    age: AgeCurve
    calendar: CalendarSeries | None = None
    dispersion: float = 1.0

    def calendar_factors(self, n_ages: int) -> FloatArray:
        days = self.dates.origin + np.arange(self.dates.n_days(n_ages))
        if self.calendar is None:
            return np.ones(len(days))
        path, today = self.calendar.path(days), self.dates.today
        usual = np.exp(np.log(path.level[: today + 1]).mean())
        returned = -np.expm1(-(days - days[today]).clip(0) / tuned.REVERSION_DAYS)
        return np.asarray(path.mean * (usual / path.level) ** returned)

    def later(self, n_ages: int) -> FloatArray:
        """Cohorts by ages, without the calendar or the first band."""
        return np.outer(self.quality, self.age.rates(n_ages) * (np.arange(n_ages) > self.first_age))

    def per_install(self, n_ages: int) -> tuple[FloatArray, FloatArray]:
        """Cohorts by ages, through as-of and after it. The ages go past the first band."""
        later, factors = self.later(n_ages), self.calendar_factors(n_ages)
        first, elapsed = (
            np.outer(self.first, first_band_shape(self.first_age)),
            self.dates.elapsed(n_ages),
        )

        def on(days: FloatArray) -> FloatArray:
            amounts = later * self.dates.mean_by_age(factors * days, n_ages)
            amounts[:, : self.first_age + 1] = first * self.dates.mean_by_age(
                days, self.first_age + 1
            )
            return amounts

        return on(elapsed), on(1 - elapsed)

    def expected(self, table: RevenueTable) -> FloatArray:
        """Rows by bands: what the known cells should hold."""
        past = np.add.reduceat(self.per_install(table.ages[-1] + 1)[0], table.band_starts, axis=1)
        return np.asarray(past[self.dates.of_row] * table.installs[:, None] * table.is_known)


def fit_surface(
    table: RevenueTable,
    events: Sequence[CalendarEvent],
    draft: Surface | None = None,
    multiples: FloatArray | float = 1.0,
) -> Surface:
    """A draft has no cohort effects, so that the calendar has the first claim on a drift.

    A fit from a draft is the last. `multiples` is rows by bands: how each differs from average.
    """
    dates = Dates.of(table)
    exposed = dates.total(table.installs[:, None] * multiples * table.is_known)
    cells = _Cells(table, dates, dates.total(table.earned), exposed)
    usual = usual_curve(2 * cells.n_ages + 2)
    prior = usual * (np.arange(len(usual)) + 2.0) ** constants.SPEND_GROWTH
    flat = np.ones(len(dates.start))
    curve = AgeCurve(prior, np.ones(len(prior)), np.ones(1), 0.0)
    surface = draft or Surface(dates, int(table.ages[0]), flat, flat, curve)
    dispersion = _dispersion(table, surface.expected(table) * multiples)
    surface = replace(surface, first=cells.first_bands(events), dispersion=dispersion)
    by_day = surface.calendar_factors(cells.n_ages) * dates.elapsed(cells.n_ages)
    seasons, realised = dates.mean_by_age(by_day, cells.n_ages), flat
    if draft:
        fitted = cells.exposure * seasons * surface.later(cells.n_ages)
        cells = cells.winsorised(fitted, dispersion, tuned.WINSORISED_SDS)
    for _ in range(_SWEEPS):
        surface = replace(surface, age=cells.age_curve(surface, seasons, realised, prior))
        if draft:
            quality, realised = cells.cohorts(surface, seasons)
            surface = replace(surface, quality=quality)
    return replace(surface, calendar=cells.calendar(surface, by_day, seasons, realised, events))


def _dispersion(table: RevenueTable, expected: FloatArray) -> float:
    """Pearson's, of the later cells around their row's and their band's own totals."""
    earned, fitted = table.earned[:, 1:].clip(0), expected[:, 1:]
    fitted = fitted * earned.sum(axis=0) / fitted.sum(axis=0).clip(_TINY)
    share = fitted / fitted.sum(axis=1, keepdims=True).clip(_TINY)
    within = share * earned.sum(axis=1, keepdims=True)
    # A pseudo-count of one row, at the variance between rows, keeps it defined with one cell each.
    one_row = 1 / len(earned)
    squares = np.square(earned - within).sum() + one_row * np.square(earned - fitted).sum()
    dispersion = squares / ((within * (1 - share)).sum() + one_row * fitted.sum())
    return float(max(dispersion, tuned.LEAST_CV**2 * earned[earned > 0].mean()))


@dataclass(frozen=True)
class _Cells:
    """Cohorts by bands: what was `earned`, and by how many installs' worth of `exposed`."""

    table: RevenueTable
    dates: Dates
    earned: FloatArray
    exposed: FloatArray

    @property
    def n_ages(self) -> int:
        return int(self.table.ages[-1]) + 1

    @cached_property
    def band(self) -> IntArray:
        return np.searchsorted(self.table.ages, np.arange(self.n_ages))

    @cached_property
    def exposure(self) -> FloatArray:
        """Cohorts by ages, after the first band."""
        return np.asarray(self.exposed[:, self.band] * (self.band > 0))

    def in_bands(self, by_age: FloatArray) -> FloatArray:
        return np.asarray(np.add.reduceat(by_age, self.table.band_starts, axis=1))

    def ratios(self, fitted: FloatArray, earned: FloatArray) -> FloatArray:
        """Cohorts by ages: what each one's band earned, over what was fitted."""
        totals = self.in_bands(fitted)
        return np.divide(earned, totals, out=np.zeros_like(totals), where=totals > 0)[:, self.band]

    def winsorised(self, fitted: FloatArray, dispersion: float, n_sds: float) -> Self:
        """With what is cut from the highest cells spread over all. `fitted` is by age."""
        total, in_bands = self.earned[:, 1:].sum(), self.in_bands(fitted)
        in_bands *= total / in_bands.sum()
        tame = self.earned.clip(0, in_bands + n_sds * np.sqrt(dispersion * in_bands))
        return replace(self, earned=tame * total / tame.sum())

    def age_curve(
        self,
        surface: Surface,
        seasons: FloatArray,
        realised: FloatArray,
        prior: FloatArray,
    ) -> AgeCurve:
        fitted = self.exposure * seasons * surface.later(self.n_ages)
        ago = self.dates.today - self.dates.end[:, None] - self.table.ages
        recency = 0.5 ** (ago.clip(0) / constants.AGE_CURVE_HALF_LIFE)[:, self.band]
        actual = (fitted * self.ratios(fitted, self.earned) * recency).sum(axis=0)
        exposure = realised @ (self.exposure * seasons * recency)
        dispersion = surface.dispersion * np.average(recency, weights=fitted)
        starts = self.table.band_starts[1:]
        sds = constants.VISIT_AGE_SDS
        curve = fit_age_curve(actual, exposure, dispersion, prior, sds, _CLOCK.cycle, starts)
        # A table cannot show a rise within its last band, so the tail starts from no more than
        # the band's mean.
        last = slice(starts[starts <= curve.oldest_age][-1], None)
        level, bumps = curve.smooth.copy(), curve.bumps.copy()
        if level[-1] > level[last].mean():
            level[last], bumps[last] = level[last].mean(), bumps[last].mean()
        return replace(curve, smooth=level, bumps=bumps)

    def cohorts(self, surface: Surface, seasons: FloatArray) -> tuple[FloatArray, FloatArray]:
        """By cohort: the quality that lasts from one to the next, and that which each realised."""
        dates = self.dates
        width = max(7, int(dates.start[-1]) // _COHORT_BINS)
        bins = np.unique((dates.start[-1] - dates.start) // width, return_inverse=True)[1]
        lead = (surface.first / (surface.first.mean() or 1) + 0.05) ** tuned.FIRST_BAND_POWER
        expected = sums(bins, lead * ((self.exposure * seasons) @ surface.age.rates(self.n_ages)))
        seen = expected > 1e-9 * expected.max()
        actual, expected = sums(bins, self.earned[:, 1:].sum(axis=1))[seen], expected[seen]
        middles = (sums(bins, dates.start) / np.bincount(bins))[seen]
        # Neighbours differ by noise, and hardly in quality.
        variances = 1 / expected[1:] + 1 / expected[:-1]
        spread = np.square(np.diff(actual / expected)) / variances * expected.sum() / actual.sum()
        between = max(
            surface.dispersion,
            float(np.sum(spread / variances) / np.sum(1 / variances).clip(_TINY)),
        )
        distance = np.abs(middles[:, None] - middles)
        kernels = [random_walk(distance, _CLOCK.year), np.exp(-distance / width)]
        posterior = smooth(actual, expected, between, kernels, tuned.COHORT_SDS)
        distance = np.abs(dates.start[:, None] - middles)
        logs = posterior.components([random_walk(distance, _CLOCK.year), np.exp(-distance / width)])
        quality = np.exp(posterior.height + logs[0])
        fitted = expected * (sums(bins, quality) / np.bincount(bins))[seen]
        own = np.ones(len(seen))
        own[seen] += (1 - surface.dispersion / between) * (actual.clip(0) / fitted - 1)
        return quality * lead, quality * lead * own[bins]

    def calendar(
        self,
        surface: Surface,
        by_day: FloatArray,
        seasons: FloatArray,
        realised: FloatArray,
        events: Sequence[CalendarEvent],
    ) -> CalendarSeries:
        expected = self.exposure * np.outer(realised, surface.age.rates(self.n_ages))
        tame = self.winsorised(
            expected * seasons, surface.dispersion, tuned.CALENDAR_WINSORISED_SDS
        ).earned
        actual = self.dates.by_day(expected * self.ratios(expected * seasons, tame)) * by_day
        return self._series(
            actual, self.dates.by_day(expected), surface.dispersion, constants.RETURNING_SDS, events
        )

    def first_bands(self, events: Sequence[CalendarEvent]) -> FloatArray:
        """By cohort: the revenue of an install's first band."""
        dates, shape = self.dates, first_band_shape(int(self.table.ages[0]))
        exposed = self.exposed[:, 0] * (
            dates.mean_by_age(dates.elapsed(len(shape)), len(shape)) @ shape
        )
        earned = self.earned[:, 0].clip(0) * (exposed > 0)
        if not earned.any():
            return np.zeros(len(earned))
        squares = np.square(earned - exposed * earned.sum() / exposed.sum()).sum()
        dispersion = max(squares / earned.sum(), tuned.LEAST_CV**2 * earned.mean())
        actual, expected = dates.by_day(earned[:, None]), dates.by_day(exposed[:, None])
        series = self._series(actual, expected, dispersion, constants.FIRST_DAY_SDS, events)
        return dates.mean_by_age(series.path(dates.origin + np.arange(dates.n_days(1))).mean, 1)[
            :, 0
        ]

    def _series(
        self,
        actual: FloatArray,
        expected: FloatArray,
        dispersion: float,
        sds: Sequence[float],
        events: Sequence[CalendarEvent],
    ) -> CalendarSeries:
        known, as_of = slice(self.dates.today + 1), self.table.as_of
        return fit_series(
            actual[known], expected[known], dispersion, _CLOCK, as_of, sds, events, True
        )
