"""Generalised linear models (McCullagh and Nelder 1989), with row weights.

    logistic      E[y] = sigmoid(offset + X b)
    poisson       E[y] = exp(offset + X b)
    non-negative  E[y] = exposure * X b, with X >= 0 and b >= 0: Poisson with the identity link

Only the mean is modelled (quasi-likelihood), so y may be a share or an amount of money.
No intercept is added: give X a column of ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.fitting.special import softplus

Family = Literal["logistic", "poisson"]

_MAX_NEWTON_STEPS = 100
_MAX_HALVINGS = 50
_TOLERANCE = 1e-10  # Of the gain that a step promises, relative to the log-likelihood.


@dataclass(frozen=True)
class _Distribution:
    """An exponential family: the log-likelihood of y is y * eta - cumulant(eta)."""

    cumulant_and_mean: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    variance: Callable[[FloatArray], FloatArray]


_DISTRIBUTIONS: dict[Family, _Distribution] = {
    "logistic": _Distribution(softplus, lambda mean: mean * (1 - mean)),
    "poisson": _Distribution(lambda eta: (np.exp(eta),) * 2, lambda mean: mean),
}


def fit_glm(
    design: FloatArray,
    labels: FloatArray,
    family: Family,
    *,
    weights: FloatArray | float = 1.0,
    offset: FloatArray | float = 0.0,
    ridge: FloatArray | float = 0.0,
) -> FloatArray:
    """The b that maximises the weighted log-likelihood less sum(ridge * b^2) / 2.

    `ridge` is one number or one per column: 1 / sd^2 of a normal prior around zero.
    The search is Newton's method (IRLS), with a step halved until it gains.
    """
    distribution = _DISTRIBUTIONS[family]
    penalty = np.eye(design.shape[1]) * ridge

    def evaluate(coefficients: FloatArray) -> tuple[float, FloatArray]:
        eta = offset + design @ coefficients
        with np.errstate(over="ignore", invalid="ignore"):
            cumulant, mean = distribution.cumulant_and_mean(eta)
            log_likelihood = np.sum(weights * (labels * eta - cumulant))
        return float(log_likelihood - coefficients @ penalty @ coefficients / 2), mean

    coefficients = np.zeros(design.shape[1])
    objective, mean = evaluate(coefficients)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = design.T @ (weights * (labels - mean)) - penalty @ coefficients
        scaled = design * np.sqrt(weights * distribution.variance(mean))[:, None]
        # Least squares shares a coefficient among collinear columns, where solving would fail.
        step = np.linalg.lstsq(scaled.T @ scaled + penalty, gradient, rcond=None)[0]
        if gradient @ step <= _TOLERANCE * abs(objective):
            return np.asarray(coefficients + step)
        for _ in range(_MAX_HALVINGS):
            reached, mean = evaluate(coefficients + step)
            if reached >= objective:
                break
            step /= 2
        coefficients, objective = coefficients + step, reached
    return coefficients


def fit_non_negative(
    design: FloatArray,
    labels: FloatArray,
    *,
    weights: FloatArray | float = 1.0,
    exposure: FloatArray | float = 1.0,
    pseudo_counts: float = 0.0,
    steps: int = 100,
) -> FloatArray:
    """The b >= 0 of the identity link, whose fitted total is that of the positive labels.

    Each step of expectation-maximisation (Shepp and Vardi 1982) shares every label among the
    columns. The start is equal shares, and `pseudo_counts` is the weight, in positive labels, of
    a prior that keeps them so.
    """
    positive = labels > 0
    volume = np.broadcast_to(weights * exposure, labels.shape) @ design
    used = volume > 0
    coefficients = np.zeros(design.shape[1])
    if not positive.any() or not used.any():
        return coefficients
    design, labels = design[positive][:, used] / volume[used], (weights * labels)[positive]
    credibility = len(labels) / (len(labels) + pseudo_counts)
    totals = equal = np.full(used.sum(), labels.sum() / used.sum())
    for _ in range(steps):
        attributed = totals * ((labels / (design @ totals).clip(1e-300)) @ design)
        totals = credibility * attributed + (1 - credibility) * equal
    coefficients[used] = totals / volume[used]
    return coefficients
