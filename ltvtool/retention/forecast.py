"""The default forecast: an average of many plausible curves, weighted by how well each fits.

No formula is taken to be exact. Each shape may also be shifted, tilted and gently bent toward the
points (a Gaussian process around it), so the average follows the data where there is data, and
beyond it does what the shapes that look alike go on to do. Their disagreement is the doubt.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.retention.evidence import Evidence
from ltvtool.retention.points import Points
from ltvtool.retention.shapes import KNOTS, at_periods, loyal_shapes, plausible_shapes, retention_of

ERRORS_FOR_80_PERCENT = 1.2816
PASSES = 3  # Each takes the noise at the last one's curve.

# How far a curve may depart from its shape, as standard deviations of the loss.
_SHIFT = 0.2
_TILT = 0.02
_BEND = 0.02
_FIRST_PERIOD = 0.05  # Trials and first impressions make it unlike the rest.
# Weekdays, seasons and promotions move whole cohorts, and some products have far more of them.
_JITTERS = {0.008: 0.75, 0.032: 0.25}  # Each with its chance.
_JITTER_MEMORY = 0.7  # In log age.
_TIMES_THE_ASSUMED_USERS = (1, 25)
_NEGLIGIBLE_WEIGHT = 1e-3
# The shapes vary more than measured curves do: their 80% range held nearly 90% of those.
_NARROWING = 0.85


@dataclass(frozen=True)
class Forecast:
    """Retention from period 0 on, and the range that holds it four times in five."""

    predicted: FloatArray
    lower: FloatArray
    upper: FloatArray

    def mapped(self, change: Callable[[FloatArray], FloatArray]) -> "Forecast":
        """A running total, say. A curve that is low in one period is low in all, so ends add up."""
        predicted, *ends = map(change, (self.predicted, self.lower, self.upper))
        return Forecast(predicted, np.min([predicted, *ends], 0), np.max([predicted, *ends], 0))

    def at(self, period: int) -> tuple[float, float, float]:
        return float(self.predicted[period]), float(self.lower[period]), float(self.upper[period])


@dataclass(frozen=True)
class Curve:
    """A curve's loss at each knot, and the standard deviation of that."""

    loss: FloatArray
    doubt: FloatArray

    def widened(self, spread: float) -> "Curve":
        return Curve(self.loss, np.hypot(self.doubt, spread))

    def falling_from(self, period: float) -> "Curve":
        """The same curve, but never rising after that period."""
        first = max(int(np.searchsorted(KNOTS, period, side="right")) - 1, 0)
        loss = np.concatenate([self.loss[:first], np.maximum.accumulate(self.loss[first:])])
        return Curve(loss, self.doubt)

    def through(self, horizon: int, start: float = 1.0, knots: FloatArray = KNOTS) -> Forecast:
        periods = np.arange(1.0, horizon + 1)
        loss, doubt = (at_periods(values, periods, knots) for values in (self.loss, self.doubt))
        reach = ERRORS_FOR_80_PERCENT * doubt
        return Forecast(
            *(np.append(start, retention_of(line)) for line in (loss, loss + reach, loss - reach))
        )


@dataclass(frozen=True)
class Updated:
    """Candidate curves after they have met the data: a row of `losses` for each `log_weights`."""

    log_weights: FloatArray
    losses: FloatArray
    variance: FloatArray


def forecast_retention(active: ArrayLike, users: ArrayLike, horizon: int) -> Forecast:
    """Forecast from counts by period, from period 0; `users` is 0 where a period is unknown."""
    retained, counted = np.asarray(active, float), np.asarray(users, float)
    known = counted > 0
    points = Points(np.flatnonzero(known).astype(float), retained[known], counted[known])
    return fit_curve(points).through(horizon, points.start)


def fit_curve(points: Points, *, sized: bool = True) -> Curve:
    """Where the users are assumed, not `sized`, smooth points may show that there are more."""
    check_enough(points)
    evidence = Evidence.of(points)
    regimes = list(product(_JITTERS, (1,) if sized else _TIMES_THE_ASSUMED_USERS))
    shapes = np.vstack([plausible_shapes(), loyal_shapes()])
    at_blocks = shapes @ evidence.reading.T
    guess = evidence.rough_losses
    for _ in range(PASSES):
        observed, luck = evidence.near(guess)
        misses = observed - at_blocks
        candidates = []
        for jitter, times in regimes:
            noise = luck / times + np.diag((jitter / evidence.steadiness) ** 2 / evidence.lengths)
            candidates.append(update(shapes, misses, _freedom(evidence, jitter), noise, evidence))
        curve = average(candidates, (_JITTERS[jitter] for jitter, _ in regimes))
        guess = evidence.reading @ curve.loss
    return Curve(curve.loss, _NARROWING * curve.doubt).falling_from(points.periods[-1])


def check_enough(points: Points) -> None:
    later = points.between(1)
    if len(later) < 2:
        raise NotEnoughDataError(
            f"A retention curve needs two finished periods after period 0, and has {len(later)}.",
            hint="Give a longer log or more points, a shorter --period or a later --fit-through.",
        )
    if not later.active.any():
        raise NotEnoughDataError("Nobody came back after period 0, so there is no curve to fit.")


def update(
    shapes: FloatArray,
    misses: FloatArray,
    freedom: FloatArray,
    noise: FloatArray,
    evidence: Evidence,
) -> Updated:
    """Weigh each shape by its misses, and move it toward the data as far as `freedom` allows."""
    linked = evidence.reading @ freedom
    precision = np.linalg.inv(linked @ evidence.reading.T + noise)
    pulls = misses @ precision
    log_weights = (np.linalg.slogdet(precision)[1] - np.einsum("ij,ij->i", pulls, misses)) / 2
    kept = log_weights >= log_weights.max() + np.log(_NEGLIGIBLE_WEIGHT)
    explained = np.einsum("ij,ij->j", linked, precision @ linked)
    return Updated(
        log_weights[kept],
        shapes[kept] + pulls[kept] @ linked,
        np.maximum(np.diag(freedom) - explained, 0),
    )


def average(candidates: Sequence[Updated], chances: Iterable[float]) -> Curve:
    """The mean and spread of all the candidates, given each set's chance before the data."""
    log_weights = np.concatenate(
        [one.log_weights + np.log(chance) for one, chance in zip(candidates, chances, strict=True)]
    )
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    losses = np.vstack([one.losses for one in candidates])
    within = np.vstack([np.broadcast_to(one.variance, one.losses.shape) for one in candidates])
    loss = weights @ losses
    return Curve(loss, np.sqrt(weights @ ((losses - loss) ** 2 + within)))


def with_sampling_noise(forecast: Forecast, users: float) -> Forecast:
    """The range of what so many users will be seen to do, which luck widens."""
    rate = forecast.predicted
    luck = ERRORS_FOR_80_PERCENT * np.sqrt(rate * (1 - rate) / users)
    lower = rate - np.hypot(rate - forecast.lower, luck)
    upper = rate + np.hypot(forecast.upper - rate, luck)
    return Forecast(rate, lower.clip(0, 1), upper.clip(0, 1))


def _freedom(evidence: Evidence, jitter: float) -> FloatArray:
    """The covariance of a curve's departure from its shape: least near the last point."""
    age = np.log(KNOTS) - evidence.log_ages[-1]
    nearer, farther = np.minimum.outer(abs(age), abs(age)), np.maximum.outer(abs(age), abs(age))
    # A slope that wanders at random, forward and back.
    bend = (np.outer(age, age) > 0) * nearer**2 * (farther / 2 - nearer / 6)
    waves = np.exp(-abs(age[:, None] - age) / _JITTER_MEMORY)
    wiggle = _TILT**2 * np.outer(age, age) + _BEND**2 * bend + jitter**2 * waves
    freedom = _SHIFT**2 + wiggle / evidence.steadiness**2
    freedom[0, 0] += _FIRST_PERIOD**2
    return np.asarray(freedom)
