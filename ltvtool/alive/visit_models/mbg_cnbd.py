"""MBG/CNBD-k (Reutterer, Platzer and Schroeder 2021): MBG/NBD for users who come regularly.

The gaps between a user's visits are Gamma(k, rate), with rate ~ Gamma(r, alpha). k = 1 is MBG/NBD,
and gaps vary by 1 / sqrt(k) of their mean. The paper's k is a whole number up to 12; here it is
fitted like the other parameters. With x repeat visits, the last at t_x, and an age of T:

    L = prod(gap^(k - 1)) / Gamma(k)^x * B(a, b + x + 1) / B(a, b)
        * Gamma(r + k x) / Gamma(r) * alpha^r / (alpha + t_x)^(r + k x) * (a / (b + x) + S)
    S = I((alpha + t_x) / (alpha + T); r + k x, k), the chance of so long a gap
    P(alive) = S / (a / (b + x) + S)

I is the regularised incomplete beta function, which for a whole k is the paper's finite sum.
"""

from dataclasses import dataclass

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast
from ltvtool.arrays import FloatArray
from ltvtool.fitting.likelihood import LogLikelihood, Parameter
from ltvtool.fitting.special import (
    beta_cdf,
    beta_quantile,
    digamma,
    log_beta,
    log_gamma,
    rising,
)

# Gaps that vary by a tenth. Any steadier, and coming a day late would be taken for having left.
_MOST_REGULAR = 100.0
# Gaps about a tenth steadier than chance. Below that, the forecasts are MBG/NBD's.
_NOTICEABLY_REGULAR = 1.25
_MOST_ALIKE = 1e4  # An r at which users' rates differ by 1%.
_NUDGE = 1e-7
_NODES = 6
_NEGLIGIBLE = 1e-5
_MOST_VISITS = 1e6


@dataclass(frozen=True)
class MbgCnbd:
    label: str = "MBG/CNBD-k"

    @property
    def parameters(self) -> list[Parameter]:
        shared = [Parameter(name) for name in ("alpha", "a", "b")]
        return [
            Parameter("r", high=_MOST_ALIKE),
            *shared,
            Parameter("k", low=1, high=_MOST_REGULAR),
        ]

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        return None

    def starts(self, histories: Histories) -> list[list[float]]:
        k = float(np.clip(histories.gaps().regularity if histories.gaps else 2, 1.5, _MOST_REGULAR))
        return [[k, 1 / histories.visit_rate, 0.7, 4.0, k]]

    def likelihood(self, histories: Histories) -> LogLikelihood:
        x, weight, recency = histories.frequency, histories.weight, histories.recency
        users, timing = histories.users_by_frequency, _timing(histories)
        counts, silence = np.arange(len(users)), histories.age - recency

        def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
            r, alpha, a, b, k = values
            shape, scale, left = r + k * x, alpha + recency, a / (b + x)
            late, by_shape, by_k, by_scale = _late_with_slopes(silence, shape, scale, k)
            share = weight / (left + late)
            exposure = np.log1p(recency / alpha)
            log_b, by_b = rising(b, len(users))
            log_ab, by_ab = rising(a + b, len(users))
            shapes = r + k * counts
            total = users @ (log_gamma(shapes) - log_gamma(r) - k * counts * np.log(alpha))
            total += users @ (log_b - log_ab)[1:] + weight @ (
                np.log(left + late) - shape * exposure
            )
            by_each_shape = weight * (digamma(shapes)[x] - exposure) + share * by_shape
            of_timing, timing_by_k = timing(np.array([k]))
            gradient = [
                by_each_shape.sum() - users.sum() * digamma(r),
                users.sum() * r / alpha - weight @ (shape / scale) + share @ by_scale,
                share @ left / a - users @ by_ab[1:],
                users @ (by_b - by_ab)[1:] - share @ (left / (b + x)),
                x @ by_each_shape - users @ counts * np.log(alpha) + share @ by_k + timing_by_k[0],
            ]
            return float(total + of_timing), np.array(gradient)

        return log_likelihood

    def forecast(self, values: FloatArray, histories: Histories, horizon: float) -> VisitForecast:
        """The next visit ends the present gap, and each later one a new gap."""
        r, alpha, a, b, k = values
        x, silence = histories.frequency, histories.age - histories.recency
        shape, scale = r + k * x, alpha + histories.recency
        late, later = (_late(gap, shape, scale, k) for gap in (silence, silence + horizon))
        p_alive, p_active = np.array([late, (late - later).clip(0)]) / (late + a / (b + x))
        visits, rows = np.ones(len(x)), np.flatnonzero(p_active > _NEGLIGIBLE)
        for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
            chance = later[rows] + (late - later)[rows] * (node + 1) / 2
            ends = scale[rows] / beta_quantile(shape[rows], k, chance).clip(1e-300)
            remaining = (alpha + histories.age[rows] + horizon - ends).clip(0, horizon)
            more = _renewals(remaining / ends, shape[rows] + k, k, a, b + x[rows] + 1)
            visits[rows] += weight / 2 * more
        return VisitForecast(p_alive, p_active, p_active * visits)


def is_regular(histories: Histories) -> bool:
    return histories.gaps is not None and histories.gaps().regularity > _NOTICEABLY_REGULAR


def _late(gap: FloatArray, shape: FloatArray, scale: FloatArray, k: float) -> FloatArray:
    """The chance of a longer gap, for a user whose rate is Gamma(shape, scale)."""
    return beta_cdf(shape, k, scale / (scale + gap))


def _late_with_slopes(
    gap: FloatArray, shape: FloatArray, scale: FloatArray, k: float
) -> tuple[FloatArray, ...]:
    """With its slopes by shape, k and scale. The first two have no closed form."""
    late = _late(gap, shape, scale, k)
    by_shape = (_late(gap, shape * (1 + _NUDGE), scale, k) - late) / (shape * _NUDGE)
    by_k = (_late(gap, shape, scale, k * (1 + _NUDGE)) - late) / (k * _NUDGE)
    density = np.exp(-shape * np.log1p(gap / scale) - log_beta(shape, k))
    return late, by_shape, by_k, density * (gap / (scale + gap)) ** k / scale


def _timing(histories: Histories) -> LogLikelihood:
    """The part of the likelihood that says when visits fell, as a function of k.

    A log gives every gap. A summary table gives only their sum, and so shows less of k.
    """
    repeated = histories.recency > 0
    x, users = histories.frequency[repeated].astype(np.float64), histories.weight[repeated]
    log_spans = users @ (x * np.log(histories.recency[repeated]))
    if histories.gaps:
        log_gaps = log_spans - users @ (x * np.log(x)) + histories.gaps().log_shortfall
        n_gaps = users @ x

        def of_every_gap(k: FloatArray) -> tuple[float, FloatArray]:
            total = (k - 1) * log_gaps - n_gaps * log_gamma(k)
            return float(total[0]), log_gaps - n_gaps * digamma(k)

        return of_every_gap

    def of_their_sum(k: FloatArray) -> tuple[float, FloatArray]:
        total = (k - 1) * log_spans - users @ (log_gamma(k * x) - log_gamma(x))
        return float(total[0]), np.array([log_spans - users @ (x * digamma(k * x))])

    return of_their_sum


def _renewals(
    reach: FloatArray, shape: FloatArray, k: float, a: float, b: FloatArray
) -> FloatArray:
    """The expected visits after one just made, in `reach` times the rate's scale.

    It is the sum over n of P(n gaps fit) P(staying n times). Far out, those terms change slowly
    with n, so one stands for several.
    """
    total, n, rows = np.zeros(len(reach)), np.ones(len(reach)), np.arange(len(reach))
    while len(rows):
        first = n[rows]
        spread = np.sqrt(first / k + first**2 / shape[rows])
        stride = np.floor(np.clip(spread / 2, first / 50, first / 6)).clip(1)
        middle = first + (stride - 1) / 2
        terms = beta_cdf(k * middle, shape[rows], reach[rows] / (1 + reach[rows]))
        terms *= stride * np.exp(log_beta(a, b[rows] + middle) - log_beta(a, b[rows]))
        total[rows] += terms
        n[rows] += stride
        rows = rows[(terms > _NEGLIGIBLE) & (first < _MOST_VISITS)]
    return total
