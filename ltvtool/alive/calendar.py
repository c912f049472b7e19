"""How much busier the days ahead should be than those from which the users' rates were learnt.

    E[repeat visits on day t] = sum over c of newcomers(c) * age(t - c) * rate(t)
    pace = mean rate over the horizon / mean rate of late

The age curve and the rate, with its weekdays, yearly pattern, level and trend, are the value
model's. The visit models know no dates, and carry the recent rate forward, holidays and all. They
do follow a lasting change in part, so in the pace all but the season and weekdays are damped.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.activity import Activity
from ltvtool.alive.histories import VisitForecast
from ltvtool.features.rfm import Counting, daily_visits
from ltvtool.value.age_curve import fit_age_curve, usual_curve
from ltvtool.value.clock import Clock
from ltvtool.value.constants import VISIT_AGE_SDS, VISIT_CALENDAR_SDS
from ltvtool.value.series import CalendarSeries, fit_series

# Both were chosen on nine real logs; docs/p-alive.md has the leave-one-log-out figure.
_HALF_LIFE = 75  # In days, of the weights that say what "of late" is.
_DAMPING = 0.75  # A power.
_HALF_LIVES_KEPT = 8
_MOST_PACE = 4.0  # Either way: a guard against a log of a few wild days.


@dataclass(frozen=True)
class VisitCalendar:
    first_day: int
    rate: CalendarSeries

    @classmethod
    def fit(cls, activity: Activity, counting: Counting) -> Self:
        """The log must have a repeat visit."""
        days, clock = daily_visits(activity, counting), Clock()
        n_days = len(days.newcomers)
        exposure = np.correlate(days.is_logged * 1.0, days.newcomers, "full")[n_days - 1 :]
        prior = usual_curve(2 * n_days + 2)
        age = fit_age_curve(days.repeats_by_age, exposure, 1.0, prior, VISIT_AGE_SDS, clock.cycle)
        expected = np.convolve(days.newcomers, age.rates(n_days))[:n_days] * days.is_logged
        rate = fit_series(days.repeats, expected, 1.0, clock, activity.as_of, VISIT_CALENDAR_SDS)
        return cls(activity.first_day, rate)

    def pace(self, as_of: int, counting: Counting, periods: int) -> float:
        """Of so many periods after `as_of`, which may be long after the fit."""
        last_day = counting.last_day(as_of, periods)
        n_past = int(np.clip(as_of - self.first_day + 1, 1, _HALF_LIVES_KEPT * _HALF_LIFE))
        days = np.arange(as_of + 1 - n_past, last_day + 1)
        path = self.rate.path(days)
        recurring = path.season * self.rate.cycle[days % len(self.rate.cycle)]
        rates = np.abs(path.mean) ** _DAMPING * np.abs(recurring) ** (1 - _DAMPING)
        lately = np.average(rates[:n_past], weights=0.5 ** (np.arange(n_past)[::-1] / _HALF_LIFE))
        pace = np.nan_to_num(rates[n_past:].mean() / lately, nan=1)
        # Rounded, as the last bits depend on how many threads the algebra used.
        return round(float(np.clip(pace, 1 / _MOST_PACE, _MOST_PACE)), 5)


def at_pace(forecast: VisitForecast, pace: float, most_visits: float) -> VisitForecast:
    """Visits, and the hazard of a first one, times the pace. Users keep their order."""
    if pace == 1:
        return forecast
    p_active = -np.expm1(pace * np.log1p(-np.minimum(forecast.p_active, 1 - 1e-12)))
    expected = np.clip(pace * forecast.expected, p_active, most_visits)
    return VisitForecast(np.maximum(forecast.p_alive, p_active), p_active, expected)
