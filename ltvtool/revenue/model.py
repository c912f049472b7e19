"""A table's fit: the average install, times each row's groups, times its own record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.calendar_events import CalendarEvent
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.modelfile import Model
from ltvtool.revenue.calibration import band_corrections
from ltvtool.revenue.groups import RowEffects
from ltvtool.revenue.persistence import Persistence
from ltvtool.revenue.surface import Surface, fit_surface
from ltvtool.value import constants
from ltvtool.value.age_curve import AgeCurve
from ltvtool.value.reference import borrowing

KIND = "revenue"


@dataclass(frozen=True)
class RevenueModel(Model):
    """What of a fit is saved: the age curve, for a younger game to borrow."""

    kind = KIND

    curve: AgeCurve
    as_of: int


@dataclass(frozen=True)
class Bands:
    """Rows by the bands that end at `ages`: the revenue that the table shows, and that to come."""

    ages: IntArray
    earned: FloatArray
    to_come: FloatArray

    @property
    def starts(self) -> IntArray:
        return np.append(0, self.ages[:-1] + 1)


@dataclass(frozen=True)
class TableFit:
    table: RevenueTable
    surface: Surface
    effects: RowEffects
    corrections: FloatArray
    persistence: Persistence

    @classmethod
    def of(
        cls,
        table: RevenueTable,
        events: Sequence[CalendarEvent] = (),
        reference: AgeCurve | None = None,
    ) -> Self:
        if not table.earned[:, 1:].sum() > 0:
            raise NotEnoughDataError(
                f"No revenue came after day {table.ages[0]} in any finished cell, so there is no "
                "curve to fit.",
                hint="It takes a cohort that is known at two ages.",
            )
        draft = fit_surface(table, events)
        # Groups come before cohorts, or a change in their mix would count twice.
        multiples = RowEffects.fit(table, draft.expected(table)).multiples(table.ages)
        surface = fit_surface(table, events, draft, multiples)
        if reference:
            surface = replace(surface, age=borrowing(surface.age, reference))
        usual = surface.expected(table)
        effects = RowEffects.fit(table, usual)
        expected = usual * effects.multiples(table.ages)
        corrections = band_corrections(table, expected, surface.dispersion)
        persistence = Persistence.fit(table, expected * corrections, surface.dispersion)
        return cls(table, surface, effects, corrections, persistence)

    def bands(self, ages: IntArray) -> Bands:
        """Through the last of these ages, in bands that end at each of them and of the table's."""
        table, horizon = self.table, ages.max()
        ages = np.union1d(ages, table.ages)
        starts, of_row = np.append(0, ages[:-1] + 1), self.surface.dates.of_row
        past, future = (
            np.add.reduceat(it, starts, axis=1)[of_row]
            for it in self.surface.per_install(ages[-1] + 1)
        )
        # A cell is split among its bands as the curve has it. Past the table, none is known.
        cell = np.searchsorted(table.ages, ages)
        earned, is_known = (
            np.pad(it, ((0, 0), (0, 1)))[:, cell] for it in (table.earned, table.is_known)
        )
        share = past.clip(1e-200)
        whole = np.add.reduceat(share, np.unique(cell, return_index=True)[1], axis=1)[:, cell]
        multiples = self.effects.multiples(ages) * self.persistence.multiples(ages)
        multiples *= np.append(self.corrections, 1)[cell]
        to_come = (future + np.where(is_known, 0, past)) * multiples * table.installs[:, None]
        kept = ages <= horizon
        return Bands(ages[kept], (earned * (share / whole))[:, kept], to_come[:, kept])

    def noise(self, bands: Bands) -> FloatArray:
        """By row: the variance of its revenue to come. Past the data it grows faster than the mean,
        as the same few payers keep paying."""
        return self.persistence.dispersion * bands.to_come @ (1 + self._beyond(bands)) ** 2

    def _beyond(self, bands: Bands) -> FloatArray:
        """By band: how far it lies past the oldest age, in logs."""
        middles = (bands.starts + bands.ages) / 2
        return np.asarray(np.log((middles + 2) / (self.surface.age.oldest_age + 2)).clip(0))

    def shared_error(self, bands: Bands) -> FloatArray:
        """By row: the standard error of its revenue to come that more installs would not lessen."""
        surface, dates, n_ages = self.surface, self.surface.dates, int(bands.ages[-1]) + 1
        to_come = bands.to_come.sum(axis=1)
        # The last slope is the log ratio of two amounts, each about half of the later revenue.
        slope_variance = 4 * self.persistence.dispersion / self.table.earned[:, 1:].sum()
        slope_sd = np.sqrt(constants.EXTRAPOLATION_SD**2 + min(slope_variance, 1))
        tail = surface.age.tail_sd((bands.starts + bands.ages) // 2)
        extrapolated = bands.to_come @ np.hypot(slope_sd * self._beyond(bands), tail)
        # The calendar's, for revenue that is spread over the days ahead as each cohort's is.
        days = np.arange(1, n_ages + 1)
        age = (dates.today - (dates.start + dates.end) // 2)[:, None] + days
        amounts = np.append(surface.age.trend(n_ages), 0)[np.minimum(age, n_ages)]
        amounts[:, 0] += 1e-9 * amounts.max(initial=1e-200)
        amounts /= amounts.sum(axis=1, keepdims=True)
        assert surface.calendar is not None
        variance = surface.calendar.variance(self.table.as_of + 1, amounts)
        variance += constants.STRUCTURAL_SD**2 * (0.5 + amounts @ days / 30)
        return np.asarray(np.hypot(to_come * np.sqrt(variance)[dates.of_row], extrapolated))
