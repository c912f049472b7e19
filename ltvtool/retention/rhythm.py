"""A habit that brings users back on anniversaries of their start: each week, or each year.

The curve is fitted without those periods. If they stand clearly above it, their ratio to it is the
lift, which is taken out before the fit proper and put back into the forecast.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.retention.curve import CurveForecast
from ltvtool.retention.forecast import fit_curve
from ltvtool.retention.hyperparameters import RHYTHM_CURVE_SD, RHYTHM_EVIDENCE
from ltvtool.retention.observations import Points

_LENGTHS = {"day": 7, "month": 12}
_FEWEST_OTHERS = 4


@dataclass(frozen=True)
class Rhythm:
    """Every `length` periods, retention is `lift` times the curve's."""

    length: Annotated[int, Field(ge=2, le=366)]
    lift: Annotated[float, Field(ge=1, le=1e6)]

    @classmethod
    def found_in(cls, points: Points, unit: str) -> Self | None:
        if (length := _LENGTHS.get(unit)) is None:
            return None
        later = points.between(1)
        is_on = later.periods % length == 0
        others = Points(later.periods[~is_on], later.active[~is_on], later.users[~is_on])
        actual = later.active[is_on].sum()
        if len(others) < _FEWEST_OTHERS or not (actual and others.active.any()):
            return None
        curve = fit_curve(others).through(int(later.periods[-1])).predicted
        expected = max(curve[later.periods[is_on].astype(np.int64)] @ later.users[is_on], 1.0)
        sd = np.sqrt(1 / expected + RHYTHM_CURVE_SD**2)
        if np.log(actual / expected) < RHYTHM_EVIDENCE * sd:
            return None
        return cls(length, round(float(min(actual / expected, 1e6)), 6))

    def taken_from(self, points: Points) -> Points:
        return Points(points.periods, points.active / self._factors(points.periods), points.users)

    def added_to(self, forecast: CurveForecast) -> CurveForecast:
        factors = self._factors(np.arange(len(forecast.predicted), dtype=np.float64))
        return forecast.mapped(lambda line: np.minimum(line * factors, 1))

    def _factors(self, periods: FloatArray) -> FloatArray:
        return np.where((periods > 0) & (periods % self.length == 0), self.lift, 1.0)
