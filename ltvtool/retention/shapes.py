"""The shapes that a retention curve may take, before any data is seen.

A curve is held as its loss, ln(-ln retention), at KNOTS. Any loss maps back to a retention between
0 and 1, and against the log of age it is nearly straight, so a few knots describe a curve well.
"""

from functools import cache

import numpy as np

from ltvtool.arrays import FloatArray

# Every period up to 12, then steps of a fifth, to past 100 years of days.
KNOTS = np.concatenate([np.arange(1.0, 12), 12 * 1.2 ** np.arange(45)])

MAX_HORIZON = 36_525

_SHAPES_PER_FAMILY = 10_000
_LOYAL_SHAPES = 1_000
_LOWEST, _HIGHEST = 1e-12, 1 - 1e-7


def loss_of(retention: FloatArray) -> FloatArray:
    return np.asarray(np.log(-np.log(np.clip(retention, _LOWEST, _HIGHEST))))


def retention_of(loss: FloatArray) -> FloatArray:
    return np.asarray(np.exp(-np.exp(np.minimum(loss, np.log(-np.log(_LOWEST))))))


def at_periods(values: FloatArray, periods: FloatArray, knots: FloatArray = KNOTS) -> FloatArray:
    """Values at the knots, read off at periods from 1 on."""
    return np.asarray(np.interp(np.log(periods), np.log(knots), values))


@cache
def plausible_shapes() -> FloatArray:
    """A fixed sample of losses, a row per curve. Real curves lie in or between the two families."""
    rng = np.random.default_rng(0)
    return loss_of(np.vstack([_bent_power_laws(rng), _mixed_lifetimes(rng)]))


@cache
def loyal_shapes() -> FloatArray:
    """Curves that hardly fall, as for contracts and tools used at work: Weibulls from 90% up.

    They are few, so they count only where the points rule out the plausible shapes.
    """
    rng = np.random.default_rng(0)
    first = rng.uniform(np.log(1e-6), np.log(0.1), (_LOYAL_SHAPES, 1))
    ageing = rng.uniform(-0.2, 1.3, first.shape).clip(0)
    return loss_of(retention_of(first + ageing * np.log(KNOTS)))


def _bent_power_laws(rng: np.random.Generator) -> FloatArray:
    """Curves that are nearly straight on log-log paper, and most of which steepen slowly.

    A bend of 0 is the power trendline; above 0 the curve is a Weibull's.
    """
    first = 1 / (1 + _around(rng, 3, 1.3))
    slope = _around(rng, 0.55, 0.6)
    bend = rng.normal(0.125, 0.08, slope.shape)
    stretched = (KNOTS / 4) ** bend / bend  # So that `slope` is that of period 4.
    return np.asarray(first * np.exp(-slope * (stretched - stretched[:, :1])))


def _mixed_lifetimes(rng: np.random.Generator) -> FloatArray:
    """The share still alive, times the share of those who show up in any one period.

    Lifetimes are Weibull with a rate that differs between users, as in sBG and BdW. Half the
    curves have a core of users who last far longer, and all lose a few users whatever their age.
    """
    tail, ageing, scale = _around(rng, 1.3, 0.7), _around(rng, 0.9, 0.3), _around(rng, 4, 1.6)
    core_odds = _around(rng, 0.1, 1) * (rng.random(tail.shape) < 0.5)
    core_scale = scale * _around(rng, 20, 1)
    most, core = ((1 + (KNOTS / life) ** ageing / tail) ** -tail for life in (scale, core_scale))
    alive = (most + core_odds * core) / (1 + core_odds) * np.exp(-KNOTS / _around(rng, 400, 1.5))
    # Subscribers always show up, players often, and shoppers seldom.
    rarity = rng.choice([0, 0.7, 2], tail.shape, p=[0.15, 0.65, 0.2])
    return np.asarray(alive * rng.random(tail.shape) ** rarity)


def _around(rng: np.random.Generator, median: float, log_spread: float) -> FloatArray:
    return rng.lognormal(np.log(median), log_spread, (_SHAPES_PER_FAMILY, 1))
