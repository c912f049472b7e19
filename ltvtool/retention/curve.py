"""How a retention curve S(t) is held: as its log cumulative hazard h = ln(-ln S), at KNOTS.

Any h maps back to a retention between 0 and 1, and against ln t it is nearly straight (exactly so
for a Weibull), so a few knots describe a curve well. This is the log-log transform of Kalbfleisch
and Prentice (1980), as in the confidence limits of SAS's PROC LIFETEST.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ltvtool.arrays import FloatArray

# Every period up to 12, then steps of a fifth, to past 100 years of days.
KNOTS = np.concatenate([np.arange(1.0, 12), 12 * 1.2 ** np.arange(45)])
MAX_HORIZON = 36_525
Z_80 = 1.2816  # 80% of a normal distribution lies within so many standard deviations.

_LOWEST, _HIGHEST = 1e-12, 1 - 1e-7


def log_hazard_of(retention: FloatArray) -> FloatArray:
    return np.asarray(np.log(-np.log(np.clip(retention, _LOWEST, _HIGHEST))))


def retention_of(log_hazard: FloatArray) -> FloatArray:
    return np.asarray(np.exp(-np.exp(np.minimum(log_hazard, np.log(-np.log(_LOWEST))))))


def at_periods(values: FloatArray, periods: FloatArray, knots: FloatArray = KNOTS) -> FloatArray:
    """Values at the knots, read off at periods from 1 on."""
    return np.asarray(np.interp(np.log(periods), np.log(knots), values))


class PeriodForecast(NamedTuple):
    predicted: float
    lower: float
    upper: float


@dataclass(frozen=True)
class CurveForecast:
    """A value for each period from 0 on, with its 80% interval."""

    predicted: FloatArray
    lower: FloatArray
    upper: FloatArray

    def mapped(self, change: Callable[[FloatArray], FloatArray]) -> "CurveForecast":
        """A running total, say. A curve that is low in one period is low in all, so ends add up."""
        lines = [change(line) for line in (self.predicted, self.lower, self.upper)]
        return CurveForecast(lines[0], np.min(lines, 0), np.max(lines, 0))

    def at(self, period: int) -> PeriodForecast:
        lines = (self.predicted, self.lower, self.upper)
        return PeriodForecast(*(float(line[period]) for line in lines))

    @property
    def last(self) -> PeriodForecast:
        return self.at(-1)


@dataclass(frozen=True)
class HazardCurve:
    """The log cumulative hazard at each knot, and its standard error."""

    log_hazard: FloatArray
    standard_error: FloatArray

    def widened(self, sd: float | FloatArray) -> "HazardCurve":
        return HazardCurve(self.log_hazard, np.hypot(self.standard_error, sd))

    def falling_from(self, period: float) -> "HazardCurve":
        """The same curve, with a retention that never rises after that period."""
        first = max(int(np.searchsorted(KNOTS, period, side="right")) - 1, 0)
        before, after = np.split(self.log_hazard, [first])
        return HazardCurve(np.append(before, np.maximum.accumulate(after)), self.standard_error)

    def through(self, horizon: int, start: float = 1.0, knots: FloatArray = KNOTS) -> CurveForecast:
        """Retention, which is `start` in period 0."""
        periods = np.arange(1.0, horizon + 1)
        mean = at_periods(self.log_hazard, periods, knots)
        margin = Z_80 * at_periods(self.standard_error, periods, knots)
        lines = (mean, mean + margin, mean - margin)
        return CurveForecast(*(np.append(start, retention_of(line)) for line in lines))


def with_sampling_noise(retention: CurveForecast, users: float) -> CurveForecast:
    """With the interval of what a cohort of so many users will show."""
    rate = retention.predicted
    noise = Z_80 * np.sqrt(rate * (1 - rate) / users)
    lower = rate - np.hypot(rate - retention.lower, noise)
    upper = rate + np.hypot(retention.upper - rate, noise)
    return CurveForecast(rate, lower.clip(0, 1), upper.clip(0, 1))
