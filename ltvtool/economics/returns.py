"""Revenue against what it cost to acquire: ROAS, payback and bids."""

import numpy as np
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray


def roas(revenue: ArrayLike, spend: ArrayLike) -> FloatArray:
    """Return on ad spend, where 1 is break-even. NaN where nothing was spent."""
    paid = np.asarray(spend, float)
    return np.asarray(np.asarray(revenue) / np.where(paid > 0, paid, np.nan))


def max_bid(ltv_per_install: ArrayLike, target_roas: float) -> FloatArray:
    """The cost per install at which ROAS is the target."""
    return np.asarray(np.maximum(np.asarray(ltv_per_install) / target_roas, 0))


def payback_ages(ages: ArrayLike, curves: FloatArray, costs: ArrayLike) -> FloatArray:
    """The first whole age at which each row of cumulative revenue reaches its cost, or NaN.

    Between `ages`, revenue is linear in the square root of age, as payback curves nearly are.
    """
    known, cost = np.asarray(ages), np.asarray(costs, float)
    reached = curves >= cost[:, None]
    after = reached.argmax(axis=1)
    before = (after - 1).clip(0)
    rows, roots = np.arange(len(cost)), np.sqrt(known)
    low, high = curves[rows, before], curves[rows, after]
    part = np.divide(cost - low, high - low, out=np.zeros_like(low), where=high > low)
    age = np.ceil(((roots[before] + part * (roots[after] - roots[before])) ** 2).round(6))
    return np.where(reached.any(axis=1), age.clip(known[before] + 1, known[after]), np.nan)


def payback_period(ltv: FloatArray, cpi: float) -> int | None:
    """The same of one curve, with a value for every period from 0."""
    (period,) = payback_ages(np.arange(len(ltv)), ltv[None], [cpi])
    return None if np.isnan(period) else int(period)
