"""The shapes that a retention curve S(t) may take before any data is seen: a sample of the prior.

    bent power laws   S = S(1) exp(-slope ((t/4)^bend - (1/4)^bend) / bend)
    mixed lifetimes   S = attendance exp(-t / attrition) (L(scale) + odds L(core)) / (1 + odds)
                      L(s) = (1 + (t/s)^c / k)^-k
    loyal             S = exp(-first hazard t^c)

A bend of 0 is the power trendline, and above 0 a Weibull. L is a Weibull lifetime whose rate is
gamma distributed between users: the continuous form of sBG and BdW (see formulas.py).

The parameters' distributions are in hyperparameters.py. The sample is low-discrepancy points
(Halton 1960), which need no random generator, and so are the same under every version of numpy.
"""

from functools import cache

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.fitting.special import normal_quantile
from ltvtool.retention import hyperparameters as hyper
from ltvtool.retention.curve import KNOTS, log_hazard_of, retention_of

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23)


@cache
def usual_shapes() -> FloatArray:
    """Log cumulative hazards, a row per curve. Real curves lie in or between the two families."""
    return log_hazard_of(np.vstack([_bent_power_laws(), _mixed_lifetimes()]))


@cache
def loyal_shapes() -> FloatArray:
    """Curves that hardly fall, as for contracts and tools used at work.

    They are few, so they count only where the points rule out the usual shapes.
    """
    first, shape = _quantiles(2, hyper.LOYAL_CURVES)
    log_first = np.interp(first, (0, 1), np.log(hyper.LOYAL_FIRST_HAZARD))
    c = np.interp(shape, (0, 1), hyper.LOYAL_WEIBULL_SHAPE).clip(0)
    return log_hazard_of(retention_of(log_first + c * np.log(KNOTS)))


def _bent_power_laws() -> FloatArray:
    quantiles = iter(_quantiles(3, hyper.CURVES_PER_FAMILY))
    first = 1 / (1 + _log_normal(hyper.FIRST_CHURN_ODDS, next(quantiles)))
    slope = _log_normal(hyper.LOG_LOG_SLOPE, next(quantiles))
    bend = hyper.BEND_MEAN + hyper.BEND_SD * normal_quantile(next(quantiles))
    stretched = (KNOTS / hyper.SLOPE_PERIOD) ** bend / bend
    return np.asarray(first * np.exp(-slope * (stretched - stretched[:, :1])))


def _mixed_lifetimes() -> FloatArray:
    """The share still alive, times the share of those who show up in any one period.

    Some curves have a core of users who last far longer, and all lose a few whatever their age.
    """
    quantiles = iter(_quantiles(9, hyper.CURVES_PER_FAMILY))
    k, c, scale, core_odds = (
        _log_normal(prior, next(quantiles))
        for prior in (
            hyper.HETEROGENEITY_SHAPE,
            hyper.WEIBULL_SHAPE,
            hyper.LIFETIME_SCALE,
            hyper.CORE_ODDS,
        )
    )
    core_odds *= next(quantiles) < hyper.SHARE_WITH_CORE
    core_scale = scale * _log_normal(hyper.CORE_LASTS_TIMES, next(quantiles))
    attrition = np.exp(-KNOTS / _log_normal(hyper.ATTRITION_SCALE, next(quantiles)))
    most, core = ((1 + (KNOTS / life) ** c / k) ** -k for life in (scale, core_scale))
    alive = attrition * (most + core_odds * core) / (1 + core_odds)
    powers, probabilities = np.array(list(hyper.ATTENDANCE_POWERS.items())).T
    power = powers[np.searchsorted(probabilities.cumsum(), next(quantiles))]
    return np.asarray(alive * next(quantiles) ** power)


def _log_normal(prior: hyper.LogNormal, quantiles: FloatArray) -> FloatArray:
    return np.asarray(prior.median * np.exp(prior.log_sd * normal_quantile(quantiles)))


def _quantiles(n_parameters: int, n_curves: int) -> FloatArray:
    """For each parameter, a column with a row per curve: Halton's sequence, in which the curve's
    number is written in a prime base and mirrored about the point."""
    bases = np.array(_PRIMES[:n_parameters])[:, None, None]
    places = bases ** np.arange(n_curves.bit_length())
    digits = np.arange(1, n_curves + 1)[:, None] // places % bases
    return np.asarray((digits / places / bases).sum(axis=2, keepdims=True))
