"""The default model: a mixture of Gaussian processes, one around each shape of the prior.

With h the log cumulative hazard at the knots, m a shape, K the prior covariance around it, and
y = A h + noise the observed points, whose noise has covariance N:

    V = A K A' + N
    weight of m       Normal(y; A m, V), the marginal likelihood
    posterior of h    mean m + K A' V^-1 (y - A m), covariance K - K A' V^-1 A K

The forecast is the mixture's mean and variance. So it follows the data where there is data, and
beyond that does what the shapes that look alike go on to do. These are the formulas of Gaussian
process regression: Rasmussen and Williams, Gaussian Processes for Machine Learning, chapter 2.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.retention import hyperparameters as hyper
from ltvtool.retention.curve import KNOTS, CurveForecast, HazardCurve
from ltvtool.retention.observations import BinnedPoints, Points
from ltvtool.retention.prior import loyal_shapes, usual_shapes

LINEARISATIONS = 3  # Each is at the curve that the last one gave.

_NEGLIGIBLE_WEIGHT = 1e-3  # Of the largest.


@dataclass(frozen=True)
class ShapePosteriors:
    """A row of `means` for each of `log_weights`. All have the same `variance` at each knot."""

    log_weights: FloatArray
    means: FloatArray
    variance: FloatArray


def forecast_retention(active: ArrayLike, users: ArrayLike, horizon: int) -> CurveForecast:
    """Forecast from counts by period, from period 0; `users` is 0 where a period is unknown."""
    retained, counted = np.asarray(active, float), np.asarray(users, float)
    known = counted > 0
    points = Points(np.flatnonzero(known).astype(float), retained[known], counted[known])
    return fit_curve(points).through(horizon, points.start)


def fit_curve(points: Points, *, sized: bool = True) -> HazardCurve:
    """Where the users are assumed, not `sized`, smooth points may show that there are more."""
    check_enough(points)
    bins = BinnedPoints.of(points)
    regimes = list(product(hyper.JITTER_SDS, (1,) if sized else hyper.ASSUMED_USERS_TIMES))
    shapes = np.vstack([usual_shapes(), loyal_shapes()])
    expected = shapes @ bins.design.T
    guess = bins.raw_log_hazards
    for _ in range(LINEARISATIONS):
        observed, sampling_noise = bins.linearised(guess)
        residuals = observed - expected
        posteriors = []
        for jitter, times in regimes:
            prior = _prior_covariance(bins, jitter)
            noise = sampling_noise / times + np.diag(
                (jitter / bins.sensitivity) ** 2 / bins.lengths
            )
            posteriors.append(posterior(shapes, residuals, prior, noise, bins.design))
        curve = mixture(posteriors, (hyper.JITTER_SDS[jitter] for jitter, _ in regimes))
        guess = bins.design @ curve.log_hazard
    calibrated = HazardCurve(curve.log_hazard, hyper.STANDARD_ERROR_SCALE * curve.standard_error)
    return calibrated.falling_from(points.periods[-1])


def check_enough(points: Points) -> None:
    later = points.between(1)
    if len(later) < 2:
        raise NotEnoughDataError(
            f"A retention curve needs two finished periods after period 0, and has {len(later)}.",
            hint="Give a longer log or more points, a shorter --period or a later --fit-through.",
        )
    if not later.active.any():
        raise NotEnoughDataError("Nobody came back after period 0, so there is no curve to fit.")


def posterior(
    shapes: FloatArray,
    residuals: FloatArray,
    prior: FloatArray,
    noise: FloatArray,
    design: FloatArray,
) -> ShapePosteriors:
    """Of each shape, given its residuals y - A m. `prior` is K, `noise` N and `design` A."""
    cross_covariance = design @ prior
    precision = np.linalg.inv(cross_covariance @ design.T + noise)
    solved = residuals @ precision
    log_weights = (np.linalg.slogdet(precision)[1] - np.einsum("ij,ij->i", solved, residuals)) / 2
    kept = log_weights >= log_weights.max() + np.log(_NEGLIGIBLE_WEIGHT)
    explained = np.einsum("ij,ij->j", cross_covariance, precision @ cross_covariance)
    return ShapePosteriors(
        log_weights[kept],
        shapes[kept] + solved[kept] @ cross_covariance,
        np.maximum(np.diag(prior) - explained, 0),
    )


def mixture(posteriors: Sequence[ShapePosteriors], probabilities: Iterable[float]) -> HazardCurve:
    """The mean and standard deviation over all of them, given each set's prior probability."""
    pairs = zip(posteriors, probabilities, strict=True)
    log_weights = np.concatenate([one.log_weights + np.log(prior) for one, prior in pairs])
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    means = np.vstack([one.means for one in posteriors])
    within = np.vstack([np.broadcast_to(one.variance, one.means.shape) for one in posteriors])
    mean = weights @ means
    return HazardCurve(mean, np.sqrt(weights @ ((means - mean) ** 2 + within)))


def _prior_covariance(bins: BinnedPoints, jitter: float) -> FloatArray:
    """Of a curve's departure from its shape, which is least near the last point."""
    age = np.log(KNOTS) - bins.log_ages[-1]
    nearer, farther = np.minimum.outer(abs(age), abs(age)), np.maximum.outer(abs(age), abs(age))
    # A slope that takes a random walk, forward and back: an integrated Wiener process.
    walk = (np.outer(age, age) > 0) * nearer**2 * (farther / 2 - nearer / 6)
    autoregressive = np.exp(-abs(age[:, None] - age) / hyper.JITTER_LENGTH_SCALE)
    in_shape = (
        hyper.SLOPE_SD**2 * np.outer(age, age)
        + hyper.SLOPE_WALK_SD**2 * walk
        + jitter**2 * autoregressive
    )
    covariance = hyper.LEVEL_SD**2 + in_shape / bins.sensitivity**2
    covariance[0, 0] += hyper.FIRST_PERIOD_SD**2
    return np.asarray(covariance)
