"""Pareto/NBD (Schmittlein, Morrison and Colombo 1987).

A user visits at a steady rate ~ Gamma(r, alpha), and may leave at any moment, at a rate
~ Gamma(s, beta). Let A(t) be the likelihood of the x visits with the user still there at t, and
D(t) the chance that such a user leaves before another visit. Then

    L = A(t_x) D(t_x) + A(T) (1 - D(T))

has only positive terms, and the costly D is needed once for each distinct (x, t).
"""

from dataclasses import dataclass

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast, distinct
from ltvtool.arrays import FloatArray, IntArray
from ltvtool.fitting.likelihood import LogLikelihood, Parameter
from ltvtool.fitting.special import beta_quadrature, rising

_NODES, _WEIGHTS = (part[:, 0] for part in beta_quadrature(1.0, np.ones(1), 28))
# Integrals stop where the chance of being still there and still silent is below exp(-this).
_NEGLIGIBLE = 30.0


@dataclass(frozen=True)
class ParetoNbd:
    label: str = "Pareto/NBD"

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(name) for name in ("r", "alpha", "s", "beta")]

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        return None

    def starts(self, histories: Histories) -> list[list[float]]:
        rate = histories.visit_rate
        return [[0.7, 1 / rate, 0.5, 1 / rate], [3.0, 3 / rate, 1.0, 30 / rate]]

    def likelihood(self, histories: Histories) -> LogLikelihood:
        points = _Points.of(histories)
        weight = histories.weight
        users = histories.users_by_frequency

        def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
            r, alpha, s, beta = values
            x, t = points.frequency, points.time
            leaves, leaves_by = _leaves_first(values, x, t, t.max())
            there = _log_still_there(values, x, t)
            stayed, ratio = points.likelihood_ratio(there, leaves)
            log_r, by_r = rising(r, len(users) - 1)
            total = users @ (log_r - np.arange(len(users)) * np.log(alpha))
            total += weight @ (there[points.last_seen] + np.log(ratio))

            # Each point's A / L, summed over the users whose silence starts or ends there.
            starting = np.bincount(points.last_seen, weight / ratio, len(t))
            ending = np.bincount(points.now, weight * stayed / ratio, len(t))
            there_by = np.array(
                [
                    by_r[x] - np.log1p(t / alpha),
                    r / alpha - (r + x) / (alpha + t),
                    -np.log1p(t / beta),
                    s / beta - s / (beta + t),
                ]
            )
            mass = starting * leaves + ending * (1 - leaves)
            return float(total), there_by @ mass + leaves_by @ (starting - ending)

        return log_likelihood

    def forecast(self, values: FloatArray, histories: Histories, horizon: float) -> VisitForecast:
        r, alpha, s, beta = values
        points = _Points.of(histories)
        x, t = points.frequency, points.time
        there = _log_still_there(values, x, t)
        stayed, ratio = points.likelihood_ratio(there, _leaves_first(values, x, t, t.max())[0])
        p_alive = stayed / ratio

        not_silent = -np.expm1(_log_still_there(values, x, t + horizon) - there)
        returns = np.maximum(not_silent - _leaves_first(values, x, t, t + horizon)[0], 0)
        span = np.log1p(horizon / (beta + t))
        lifetime = (beta + t) * (span if s == 1 else -np.expm1((1 - s) * span) / (s - 1))
        visits = (r + x) / (alpha + t) * lifetime
        return VisitForecast(p_alive, p_alive * returns[points.now], p_alive * visits[points.now])


@dataclass(frozen=True)
class _Points:
    """The distinct (x, t_x) and (x, T), and where each history's two are among them."""

    frequency: IntArray
    time: FloatArray
    last_seen: IntArray
    now: IntArray

    @classmethod
    def of(cls, histories: Histories) -> "_Points":
        frequency = np.tile(histories.frequency, 2)
        time = np.append(histories.recency, histories.age)
        rows, places = distinct(frequency, time)
        return cls(frequency[rows], time[rows], *np.split(places, 2))

    def likelihood_ratio(
        self, there: FloatArray, leaves: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """A(T) and L, each over A(t_x)."""
        stayed = np.exp(there[self.now] - there[self.last_seen])
        return stayed, stayed + np.maximum(leaves[self.last_seen] - stayed * leaves[self.now], 0)


def _log_still_there(values: FloatArray, x: IntArray, t: FloatArray) -> FloatArray:
    """ln A(t), less the part that does not depend on t."""
    r, alpha, s, beta = values
    return np.asarray(-(r + x) * np.log1p(t / alpha) - s * np.log1p(t / beta))


def _leaves_first(
    values: FloatArray, x: IntArray, t: FloatArray, end: FloatArray | float
) -> tuple[FloatArray, FloatArray]:
    """D(t), counting only departures before `end`, and its gradient.

    Gauss-Legendre in log time, in which the integrand is smooth at every scale.
    """
    r, alpha, s, beta = values
    shape, visit_scale, leave_scale = r + x, alpha + t, beta + t
    length = np.minimum(end - t, visit_scale * np.expm1(np.minimum(_NEGLIGIBLE / shape, 100)))
    length = np.minimum(length, leave_scale * np.expm1(min(_NEGLIGIBLE / s, 100)))
    scale = np.minimum(visit_scale, leave_scale)
    span = np.log1p(length / scale)
    sums = np.zeros((5, len(t)))
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        wait = scale * np.expm1(node * span)
        visit_log, leave_log = np.log1p(wait / visit_scale), np.log1p(wait / leave_scale)
        leave_rate = 1 / (leave_scale + wait)
        density = weight * (scale + wait) * leave_rate * np.exp(-shape * visit_log - s * leave_log)
        sums[0] += density
        sums[1] += density * visit_log
        sums[2] += density * wait / (visit_scale + wait)
        sums[3] += density * leave_log
        sums[4] += density * leave_rate
    chance, by_r, by_alpha, by_s, by_beta = sums * (s * span)
    gradient = [
        -by_r,
        by_alpha * shape / visit_scale,
        chance / s - by_s,
        chance * s / leave_scale - (s + 1) * by_beta,
    ]
    return chance, np.array(gradient)
