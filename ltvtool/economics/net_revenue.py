"""What revenue is worth to whoever earns it: after the store's fee, and in today's money."""

from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray

DAYS_PER_YEAR = 365.25

Amount = TypeVar("Amount", float, FloatArray, pl.Expr)


def net_of_fee(purchases: Amount, ads: Amount, store_fee: float) -> Amount:
    """A store takes its cut of purchases, and never of ad revenue."""
    return purchases * (1 - store_fee) + ads


def kept_share(revenue: FloatArray, from_ads: FloatArray, store_fee: float) -> FloatArray:
    """Net over gross, of revenue of which `from_ads` is a part."""
    ad_share = np.divide(from_ads, revenue, out=np.zeros_like(revenue), where=revenue != 0)
    return net_of_fee(1 - ad_share, ad_share, store_fee)


def discount_factors(days_ahead: ArrayLike, yearly_rate: float) -> FloatArray:
    """Today's value of 1 that is earned so many days from now: (1 + rate) ** -years."""
    return np.asarray((1 + yearly_rate) ** -(np.asarray(days_ahead) / DAYS_PER_YEAR))
