"""The named formulas for retention S(t), and how each is fitted.

    exponential   exp(c0 + c1 t)                          least squares on ln S
    power         k t^e                                   least squares on ln S
    geometric     (1 - theta)^t                           the rest by maximum likelihood
    sbg           B(alpha, beta + t) / B(alpha, beta)
    bdw           B(alpha, beta + t^c) / B(alpha, beta)
    weibull       exp(-lambda t^c)

Those who stay from period s to period t are binomial, with probability S(t) / S(s).

sBG is from Fader and Hardie (2007), "How to Project Customer Retention", and BdW from its sequel
(Fader et al. 2018). Both are as in the manual of the R package foretell.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.fitting.likelihood import Parameter, maximise
from ltvtool.fitting.special import digamma, log_gamma
from ltvtool.retention.observations import Points

# Parameters and periods in; ln S and its derivative by each parameter out.
LogCurve = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]

_NEARLY_ALL = -1e-12  # The log of a share that still leaves some churn.


@dataclass(frozen=True)
class Trials:
    """Of those who `entered` at period `since`, so many `stayed` to period `until`.

    Survival counts each step between a cohort's observations, so a gap is one block. Activity
    counts each period from the start, as a user who misses one may be back in the next.
    """

    since: FloatArray
    until: FloatArray
    entered: FloatArray
    stayed: FloatArray

    @classmethod
    def of_activity(cls, points: Points) -> Self:
        points = points.between(1)
        return cls(np.zeros(len(points)), points.periods, points.users, points.active)

    @classmethod
    def of_survival(cls, cells: pl.DataFrame) -> Self:
        rate = pl.col("active") / pl.col("users")
        entered = pl.col("users") * rate.shift(fill_value=1).over("cohort")
        steps = (
            cells.filter(pl.col("period") > 0)
            .sort("cohort", "period")
            .select(
                since=pl.col("period").shift(fill_value=0).over("cohort"),
                until="period",
                entered=entered,
                stayed=pl.min_horizontal("active", entered),
            )
        )
        return cls(*steps.to_numpy().astype(float).T)

    def joined(self, other: "Trials") -> "Trials":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Trials(*map(np.concatenate, pairs))


@dataclass(frozen=True)
class FormulaFit:
    parameters: Mapping[str, float]
    log_likelihood: float
    standard_errors: Mapping[str, float | None]
    problem: str | None = None


@dataclass(frozen=True)
class Formula:
    """A `trendline` is drawn by least squares; the others are `searched` for by likelihood."""

    parameters: Sequence[str]
    log_curve: LogCurve
    searched: Sequence[Parameter] = ()
    starts: Sequence[Sequence[float]] = ()
    trendline: Callable[[Points], FloatArray] | None = None

    def allows(self, parameters: Mapping[str, float]) -> bool:
        """Whether they lie where the search may end, give or take rounding."""
        return all(
            0.99 * one.low <= parameters[one.name] <= 1.01 * one.high for one in self.searched
        )

    def at(self, parameters: Mapping[str, float], periods: FloatArray) -> FloatArray:
        values = np.array([parameters[name] for name in self.parameters])
        with np.errstate(all="ignore"):
            logs = self.log_curve(values, periods)[0]
        return np.asarray(np.exp(np.minimum(np.nan_to_num(logs, nan=-np.inf), 0)))

    def fit(self, points: Points, trials: Trials) -> FormulaFit:
        periods, places = np.unique(np.append(trials.since, trials.until), return_inverse=True)
        since, until = places.reshape(2, -1)
        left = trials.entered - trials.stayed

        def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
            logs, gradients = (
                np.insert(part, 0, 0, -1) for part in self.log_curve(values, periods[1:])
            )
            step = np.minimum(logs[until] - logs[since], _NEARLY_ALL)
            total = trials.stayed @ step + left @ np.log(-np.expm1(step))
            by_step = trials.stayed - left * np.exp(step) / -np.expm1(step)
            return float(total), (gradients[:, until] - gradients[:, since]) @ by_step

        if self.trendline is not None:
            values = self.trendline(points)
            parameters = dict(zip(self.parameters, values.tolist(), strict=True))
            return FormulaFit(parameters, log_likelihood(values)[0], {})
        fit = maximise(log_likelihood, self.searched, self.starts)
        return FormulaFit(fit.parameters, fit.log_likelihood, fit.standard_errors, fit.problem)


def _exponential(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    c0, c1 = values
    return c0 + c1 * t, np.array([np.ones_like(t), t])


def _power(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    k, e = values
    return np.log(k) + e * np.log(t), np.array([np.ones_like(t) / k, np.log(t)])


def _geometric(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    (theta,) = values
    return t * np.log1p(-theta), np.array([-t / (1 - theta)])


def _sbg(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    logs, gradients = _bdw(np.append(values, 1), t)
    return logs, gradients[:2]


def _bdw(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    alpha, beta, c = values
    aged = t**c
    own = beta + np.append(0, aged)
    arguments = np.array([own, alpha + own])
    gammas, digammas = log_gamma(arguments), digamma(arguments)
    logs, by_own = gammas[0] - gammas[1], digammas[0] - digammas[1]
    by_alpha = digammas[1, 0] - digammas[1, 1:]
    gradients = [by_alpha, by_own[1:] - by_own[0], by_own[1:] * aged * np.log(t)]
    return logs[1:] - logs[0], np.array(gradients)


def _weibull(values: FloatArray, t: FloatArray) -> tuple[FloatArray, FloatArray]:
    rate, c = values
    return -rate * t**c, np.array([-(t**c), -rate * t**c * np.log(t)])


def _exponential_trendline(points: Points) -> FloatArray:
    return _line_through_logs(points.periods, points.rates)


def _power_trendline(points: Points) -> FloatArray:
    points = points.between(1)
    intercept, slope = _line_through_logs(np.log(points.periods), points.rates)
    return np.array([np.exp(np.clip(intercept, -700, 700)), slope])


def _line_through_logs(x: FloatArray, rates: FloatArray) -> FloatArray:
    """Intercept and slope, as a spreadsheet finds them. Zeros have no log, and are left out."""
    if np.count_nonzero(rates) < 2:
        raise NotEnoughDataError(
            "A trendline needs two periods with retention above zero.", hint="Use --model auto."
        )
    return np.polyfit(x[rates > 0], np.log(rates[rates > 0]), 1)[::-1]


# The bounds and starts only steer the search.
_BETA = [Parameter("alpha", 1e-4, 1e4), Parameter("beta", 1e-4, 1e5)]
_AGEING = Parameter("c", 0.01, 3)

FORMULAS = {
    "exponential": Formula(("c0", "c1"), _exponential, trendline=_exponential_trendline),
    "power": Formula(("k", "e"), _power, trendline=_power_trendline),
    "geometric": Formula(("theta",), _geometric, [Parameter.probability("theta")], [[0.1]]),
    "sbg": Formula(("alpha", "beta"), _sbg, _BETA, [[0.7, 1]]),
    "bdw": Formula(("alpha", "beta", "c"), _bdw, [*_BETA, _AGEING], [[0.7, 1, 1], [5, 5, 0.4]]),
    "weibull": Formula(("lambda", "c"), _weibull, [Parameter("lambda"), _AGEING], [[0.5, 0.5]]),
}
