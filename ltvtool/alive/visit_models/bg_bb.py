"""BG/BB (Fader, Hardie and Shang 2010), for users who can visit at most once a period.

Before each period a user leaves with a chance ~ Beta(gamma, delta); one who stays visits with a
chance ~ Beta(alpha, beta). With x visits in n periods, the last in period t_x:

    L = V(n) B(gamma, delta + n) / B(gamma, delta)
        + sum over t = t_x .. n - 1 of V(t) B(gamma + 1, delta + t) / B(gamma, delta)
    V(t) = B(alpha + x, beta + t - x) / B(alpha, beta)

The sum is over the periods after which the user might have left. It is shared between users through
one table, by period and frequency, so its cost does not grow with users times periods.
"""

from dataclasses import dataclass

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast, summed
from ltvtool.arrays import FloatArray, IntArray
from ltvtool.fitting.likelihood import LogLikelihood, Parameter
from ltvtool.fitting.special import rising

MAX_TABLE_CELLS = 12_000_000


@dataclass(frozen=True)
class BgBb:
    label: str = "BG/BB"

    @property
    def parameters(self) -> list[Parameter]:
        return [Parameter(name) for name in ("alpha", "beta", "gamma", "delta")]

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        if not histories.is_discrete:
            return "it needs whole periods, with frequency no greater than recency"
        n_frequencies = np.count_nonzero(histories.users_by_frequency)
        if (histories.age.max() + horizon) * n_frequencies > MAX_TABLE_CELLS:
            return (
                f"periods times distinct frequencies pass the limit of {MAX_TABLE_CELLS:,} "
                "(--period week has fewer)"
            )
        return None

    def starts(self, histories: Histories) -> list[list[float]]:
        rate = min(histories.visit_rate, 0.9)
        return [[0.7, 1 / rate, 0.5, 1 / rate], [3 * rate, 3 * (1 - rate), 1.0, 30 / rate]]

    def likelihood(self, histories: Histories) -> LogLikelihood:
        table = _Table(histories)
        weight, x, age = histories.weight, histories.frequency, table.age
        users = histories.users_by_frequency
        last = table.n_periods - 1

        def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
            alpha, beta, gamma, delta = values
            leaves, silent = table.steps(values)
            there, stayed, ratio = table.likelihood_ratio(values, _backward(leaves, silent))
            log_alpha, by_alpha = rising(alpha, len(users) - 1)
            total = users @ log_alpha + weight @ (there + np.log(ratio))

            # The gradient is that of the complete data, averaged over when each user left.
            alive = weight * stayed / ratio
            size = silent.size
            inflow = summed(table.last_seen, weight / ratio, size)
            inflow -= summed(table.now, alive, size)
            left = _forward(inflow.reshape(silent.shape), silent) * leaves
            left_at = left.sum(axis=1)
            by_periods = left_at + np.bincount(age, alive, last + 1)
            by_misses = np.bincount(table.misses.ravel(), left.ravel(), last + 1)
            by_misses += np.bincount(age - x, alive, last + 1)
            visit_total = by_periods @ rising(alpha + beta, last)[1]
            leave_total = (
                by_periods @ rising(gamma + delta, last)[1] + left_at @ leaves[:, 0] / gamma
            )
            gradient = [
                users @ by_alpha - visit_total,
                by_misses @ rising(beta, last)[1] - visit_total,
                left_at.sum() / gamma - leave_total,
                by_periods @ rising(delta, last)[1] - leave_total,
            ]
            return float(total), np.array(gradient)

        return log_likelihood

    def forecast(self, values: FloatArray, histories: Histories, horizon: float) -> VisitForecast:
        """P(alive) is that of the next period, as the paper tabulates it."""
        alpha, beta, gamma, delta = values
        ahead = int(horizon)
        table = _Table(histories, ahead)
        x, age = histories.frequency, table.age
        leaves, silent = table.steps(values)
        leaves_first = _backward(leaves, silent)
        _, stayed, ratio = table.likelihood_ratio(values, leaves_first)
        p_here = stayed / ratio

        there = table.log_still_there(values, age)
        stays_silent = np.exp(table.log_still_there(values, age + ahead) - there)
        later = leaves_first.take(table.now + ahead * silent.shape[1])
        returns = 1 - stays_silent * (1 - later) - leaves_first.take(table.now)

        remaining = _backward(1 - leaves, 1 - leaves)[:, 0]
        survival = rising(delta, table.n_periods)[0] - rising(gamma + delta, table.n_periods)[0]
        beyond = np.exp(survival[age + ahead] - survival[age]) * remaining[age + ahead]
        visits = (alpha + x) / (alpha + beta + age) * (remaining[age] - beyond)
        p_alive = p_here * (1 - leaves[age, 0])
        return VisitForecast(p_alive, p_here * np.maximum(returns, 0), p_here * visits)


class _Table:
    """A grid of periods by distinct frequencies, and each history's two cells in it."""

    def __init__(self, histories: Histories, ahead: int = 0) -> None:
        self.frequency = histories.frequency
        self.recency = histories.recency.astype(np.int64)
        self.age = histories.age.astype(np.int64)
        self.n_periods = int(self.age.max()) + ahead + 1
        counts, column = np.unique(self.frequency, return_inverse=True)
        self.periods = np.arange(self.n_periods)[:, None]
        self.misses = np.maximum(self.periods - counts, 0)
        self.last_seen = self.recency * len(counts) + column
        self.now = self.age * len(counts) + column

    def steps(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """From each cell, the chance of leaving next, and that of staying without a visit."""
        alpha, beta, gamma, delta = values
        leaves = gamma / (gamma + delta + self.periods)
        return leaves, (beta + self.misses) * ((1 - leaves) / (alpha + beta + self.periods))

    def log_still_there(self, values: FloatArray, period: IntArray) -> FloatArray:
        """The log-likelihood of each history with its user there at `period`, less a constant."""
        alpha, beta, gamma, delta = values
        log_beta, visit_total, log_delta, leave_total = (
            rising(base, self.n_periods)[0] for base in (beta, alpha + beta, delta, gamma + delta)
        )
        by_period = log_delta - leave_total - visit_total
        return np.asarray(log_beta[period - self.frequency] + by_period[period])

    def likelihood_ratio(
        self, values: FloatArray, leaves_first: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """log_still_there at the last visit; and, relative to it, being there now, and L."""
        there = self.log_still_there(values, self.recency)
        stayed = np.exp(self.log_still_there(values, self.age) - there)
        left = leaves_first.take(self.last_seen) - stayed * leaves_first.take(self.now)
        return there, stayed, stayed + np.maximum(left, 0)


def _forward(inflow: FloatArray, kept: FloatArray) -> FloatArray:
    """y[j] = inflow[j] + kept[j - 1] y[j - 1], in place."""
    for before, share, row in zip(inflow, kept, inflow[1:], strict=False):
        row += share * before
    return inflow


def _backward(gain: FloatArray, kept: FloatArray) -> FloatArray:
    """y[j] = gain[j] + kept[j] y[j + 1]."""
    totals: FloatArray = np.broadcast_to(gain, kept.shape).copy()
    _forward(totals[::-1], kept[-2::-1])
    return totals
