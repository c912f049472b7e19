"""How well each model fits, how well it forecasts held-out periods, and what to beware of.

The holdout is by age, not by date, as a table of rates has no dates. `backtest` holds out by date.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.regression import bias, mape, weighted_mape
from ltvtool.features.cohorts import Cohorts
from ltvtool.retention.curve import CurveForecast, with_sampling_noise
from ltvtool.retention.formulas import FORMULAS
from ltvtool.retention.model import AUTO, RetentionModel
from ltvtool.retention.observations import BinnedPoints, Points
from ltvtool.retention.training import Training

_LEAST_FITTED_POINTS = 3

# Where a caution is due. They are round numbers, and change no forecast.
_FAR = 10  # Times the last fitted period.
_FEW_RETURNS = 30
_HIGH_OVERDISPERSION = 10


@dataclass(frozen=True)
class CurveErrors:
    """`error` is the sum of absolute errors over the sum of actuals, in users."""

    mape: float | None
    error: float | None
    bias: float | None
    coverage: float

    @classmethod
    def of(cls, forecast: CurveForecast, points: Points) -> Self:
        periods, rates = points.periods.astype(np.int64), points.rates
        expected = forecast.predicted[periods] * points.users
        is_inside = (rates >= forecast.lower[periods]) & (rates <= forecast.upper[periods])
        return cls(
            mape(points.active, expected),
            weighted_mape(points.active, expected),
            bias(points.active, expected),
            float(is_inside.mean()),
        )


@dataclass(frozen=True)
class ModelComparison:
    """Errors by model. `held_out` are those of fits through `split`, on the periods to `last`."""

    in_sample: dict[str, CurveErrors]
    held_out: dict[str, CurveErrors]
    split: int
    last: int

    @classmethod
    def of(cls, training: Training, cohorts: Cohorts, horizon: int) -> Self:
        """Where the fit took every period, the models are fitted again to the first third."""
        fitted = training.points.between(1)
        # Ages past the horizon are the thinnest, and their noise would swamp a mean of percentages.
        in_sample = _errors(training, fitted.between(1, max(horizon, fitted.periods[0])))
        known = Points.pooled(cohorts.cells).between(1, horizon)
        split, last = int(fitted.periods[-1]), int(known.periods.max(initial=0))
        held_out = {}
        if last > split:
            held_out = _errors(training, known.between(split + 1))
        elif len(known) > _LEAST_FITTED_POINTS:
            split = max(last // 3, int(known.periods[_LEAST_FITTED_POINTS - 1]))
            with suppress(NotEnoughDataError):
                early = Training.of(cohorts, split, "survival" if training.survival else "active")
                held_out = _errors(early, known.between(split + 1))
        return cls(in_sample, held_out, split, last)


@dataclass(frozen=True)
class CurveCautions:
    """`zeros_skipped` counts the periods that a trendline could not take the log of."""

    reaches_far: bool
    is_overdispersed: bool
    has_little_data: bool
    rises: bool
    zeros_skipped: int

    @classmethod
    def of(cls, training: Training, model: RetentionModel) -> Self:
        points, formula = training.points.between(1), FORMULAS.get(model.name)
        rises, zeros = False, 0
        if formula:
            last, following = formula.at(model.whole.parameters, points.periods[-1] + np.arange(2))
            rises = bool(following > last)
            zeros = int((training.points.active == 0).sum()) if formula.trendline else 0
        return cls(
            reaches_far=model.horizon > _FAR * model.fitted_through,
            is_overdispersed=BinnedPoints.of(points).overdispersion > _HIGH_OVERDISPERSION,
            has_little_data=len(points) == 2 or points.active.sum() < _FEW_RETURNS,
            rises=rises,
            zeros_skipped=zeros,
        )


def _errors(training: Training, points: Points) -> dict[str, CurveErrors]:
    last = int(points.periods[-1])
    models = (
        training.model(name, last, grouped=False, revenue=False)
        for name in (AUTO, *training.formula_fits)
    )
    size = training.points.size
    return {
        model.name: CurveErrors.of(with_sampling_noise(model.forecast(last), size), points)
        for model in models
    }
