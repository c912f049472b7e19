"""BG/NBD (Fader, Hardie and Lee 2005) and its two fixes for users seen only once.

A user visits at a steady rate ~ Gamma(r, alpha), and after each repeat visit leaves with a chance
~ Beta(a, b). With x repeat visits, the last at t_x, and an age of T:

    L = Gamma(r + x) / Gamma(r) * alpha^r / (alpha + T)^(r + x) * B(a, b + x) / B(a, b) * (1 + odds)
    odds = a / (b + x - 1) * ((alpha + T) / (alpha + t_x))^(r + x), or 0 where x = 0
    P(alive) = 1 / (1 + odds)

MBG/NBD offers the chance to leave after the first visit too, so b + x becomes b + x + 1. The
zero-inflated form has a share pi who leave at once.
"""

from dataclasses import dataclass

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast, distinct
from ltvtool.arrays import FloatArray
from ltvtool.fitting.likelihood import LogLikelihood, Parameter
from ltvtool.fitting.special import beta_quadrature, rising, sigmoid, softplus

_NODE_COUNTS = np.array([10, 16, 32, 64, 128, 256, 512])


@dataclass(frozen=True)
class BgNbd:
    label: str
    first_tries: int = 0
    zero_inflated: bool = False

    @property
    def parameters(self) -> list[Parameter]:
        shared = [Parameter(name) for name in ("r", "alpha", "a", "b")]
        return [*shared, Parameter.probability("pi")] if self.zero_inflated else shared

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        return None

    def starts(self, histories: Histories) -> list[list[float]]:
        rate = histories.visit_rate
        pi = [0.3] if self.zero_inflated else []
        return [[0.5, 1 / rate, 0.7, 2.0, *pi], [3.0, 3 / rate, 1.0, 20.0, *pi]]

    def likelihood(self, histories: Histories) -> LogLikelihood:
        return lambda values: self.evaluate(values, histories)[:2]

    def evaluate(
        self, values: FloatArray, histories: Histories
    ) -> tuple[float, FloatArray, FloatArray, FloatArray]:
        """The log-likelihood, its gradient, and its slopes by each row's recency and age."""
        r, alpha, a, b = values[:4]
        x, weight = histories.frequency, histories.weight
        log_odds, silence = self._log_odds_of_leaving(values, histories)
        log_ratio, p_left = softplus(log_odds)
        left = weight * p_left
        exposure = np.log1p(histories.age / alpha)
        shape = r + x
        by_recency = shape * left / (-alpha - histories.recency)
        by_age = shape * (left - weight) / (alpha + histories.age)

        # The gamma and beta functions depend on frequency alone.
        users, leavers = histories.users_by_frequency, np.bincount(x, left)
        counts = np.arange(len(users))
        tries = counts + self.first_tries
        log_r, by_r = rising(r, counts[-1])
        log_b, by_b = rising(b, tries[-1])
        log_ab, by_ab = rising(a + b, tries[-1])
        total = users @ (log_r - counts * np.log(alpha) + (log_b - log_ab)[tries])
        total += weight @ (log_ratio - shape * exposure)
        tried = tries > 0
        gradient = [
            users @ by_r - weight @ exposure + left @ silence,
            users.sum() * r / alpha + by_recency.sum() + by_age.sum(),
            leavers[tried].sum() / a - users @ by_ab[tries],
            users @ (by_b - by_ab)[tries] - leavers[tried] @ (1 / (b + (tries[tried] - 1))),
        ]
        if self.zero_inflated:
            pi = values[4]
            total += users.sum() * np.log1p(-pi)
            gradient.append((leavers[0] / pi - users.sum()) / (1 - pi))
        return float(total), np.array(gradient), by_recency, by_age

    def forecast(
        self, values: FloatArray, histories: Histories, horizon: float | FloatArray
    ) -> VisitForecast:
        """The horizon may differ with age."""
        r, alpha, a, b = values[:4]
        p_alive = sigmoid(-self._log_odds_of_leaving(values, histories)[0])
        rows, groups = distinct(histories.frequency, histories.age)
        x = histories.frequency[rows]
        reach = (horizon / (alpha + histories.age))[rows]
        returns = -np.expm1(-(r + x) * np.log1p(reach))
        visits = _visits_if_alive(r + x, reach, a, b + x + self.first_tries)
        return VisitForecast(p_alive, p_alive * returns[groups], p_alive * visits[groups])

    def _log_odds_of_leaving(
        self, values: FloatArray, histories: Histories
    ) -> tuple[FloatArray, FloatArray]:
        """The log-odds of having left at the last visit, and the log length of silence since."""
        r, alpha, a, b = values[:4]
        x = histories.frequency
        prior = np.log(a / (b + np.arange(x.max(initial=0) + self.first_tries)))
        if not self.first_tries:
            at_once = np.log(values[4] / (1 - values[4])) if self.zero_inflated else -np.inf
            prior = np.append(at_once, prior)
        silence = np.log1p((histories.age - histories.recency) / (alpha + histories.recency))
        return prior[x] + (r + x) * silence, silence


def _visits_if_alive(shape: FloatArray, reach: FloatArray, a: float, b: FloatArray) -> FloatArray:
    """The mean of (1 - (1 + p reach)^-shape) / p over p ~ Beta(a, b).

    The papers' hypergeometric form overflows, cancels near a = 1 and changes sign below a + b = 1.
    This integrand is smooth and positive. The nodes it needs grow as the root of its steepness.
    """
    steepness = reach * np.maximum(1, shape / (a + b))
    tiers = np.searchsorted(_NODE_COUNTS[:-1], 8 * np.sqrt(1 + 1.5 * steepness))
    visits = np.zeros(len(shape))
    for tier in np.unique(tiers):
        rows = np.flatnonzero(tiers == tier)
        distinct_b, which = np.unique(b[rows], return_inverse=True)
        nodes, weights = beta_quadrature(a, distinct_b, _NODE_COUNTS[tier])
        for node, weight in zip(nodes, weights / nodes, strict=True):
            stays = -shape[rows] * np.log1p(node[which] * reach[rows])
            visits[rows] -= weight[which] * np.expm1(stays)
    return visits
