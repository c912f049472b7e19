"""The ARPDAU method: LTV(T) = the sum over t <= T of retention(t) * revenue per active user(t).

Revenue per active user is stated, or measured in the log in steps of age. A group's is the whole's
times 1 + Z (own / expected - 1), with Bühlmann's credibility Z = between / (between + sampling),
of the variances between groups and of the group's own estimate.

By default a log's whole takes the value model's revenue instead, and the groups keep their ratios.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.economics.net_revenue import net_of_fee
from ltvtool.features.cohorts import MONEY
from ltvtool.retention import hyperparameters as hyper
from ltvtool.retention.curve import MAX_HORIZON, Z_80, CurveForecast

_Money = Annotated[float, Field(ge=-1e15, le=1e15)]


@dataclass(frozen=True)
class Arpdau:
    """Revenue per active user and period, in steps: each holds from its age until the next.

    `purchase_error` is a relative standard error. Revenue was seen through `known_through`.
    """

    ages: tuple[Annotated[int, Field(ge=0, le=MAX_HORIZON)], ...]
    purchases: tuple[_Money, ...]
    ads: tuple[_Money, ...]
    purchase_error: Annotated[float, Field(ge=0, le=10)] = 0.0
    known_through: Annotated[int, Field(ge=1, le=MAX_HORIZON)] = MAX_HORIZON

    def __post_init__(self) -> None:
        if self.ages[:1] != (0,) or any(age >= later for age, later in pairwise(self.ages)):
            raise ValueError("its revenue ages do not rise from 0")
        if not len(self.ages) == len(self.purchases) == len(self.ads):
            raise ValueError("its revenue does not match its ages")

    @classmethod
    def stated(cls, amount: float, ad_share: float) -> Self:
        return cls((0,), (amount * (1 - ad_share),), (amount * ad_share,))

    @classmethod
    def measured(cls, cells: pl.DataFrame) -> Self | None:
        """In steps that double in length, as old users are few and their revenue is lumpy."""
        if not (cells.select(MONEY).to_numpy() > 0).any():
            return None
        periods = cells["period"].to_numpy()
        seen = {name: cells[f"{name}_active"].to_numpy() for name in MONEY}
        active = np.minimum(*seen.values())  # The steps must suit the stream that was seen least.
        last = int(periods.max())
        starts = 2 ** np.arange(last.bit_length())
        beyond = np.array([active[periods >= start].sum() for start in starts])
        ages = np.append(0, starts[beyond >= hyper.LEAST_LAST_STEP_SHARE * beyond[0]])
        step = _step_of(ages, periods)
        visits = {name: np.bincount(step, seen[name], len(ages)).clip(1) for name in MONEY}
        purchases, ads = (
            tuple((np.bincount(step, cells[name].to_numpy(), len(ages)) / visits[name]).tolist())
            for name in MONEY
        )
        return cls(tuple(ages.tolist()), purchases, ads, _purchase_error(cells), last)

    def of_group(self, cells: pl.DataFrame, all_visits: float) -> Self:
        """The same steps, scaled toward a group's own revenue as far as its size can justify."""
        step = _step_of(self.ages, cells["period"].to_numpy())
        visits = max(float(cells["active"].sum()), 1)

        def scaled(rates: tuple[float, ...], column: str, error: float) -> tuple[float, ...]:
            expected = np.array(rates)[step] @ cells[f"{column}_active"].to_numpy()
            own = max(float(cells[column].sum()), 0) / expected if expected > 0 else 1
            return tuple(float(rate * (1 + _credibility(error) * (own - 1))) for rate in rates)

        # From everyone's spending: a small group that has seen no whale yet looks too steady.
        error = self.purchase_error * np.sqrt(all_visits / visits)
        return replace(
            self,
            purchases=scaled(self.purchases, "purchase_revenue", error),
            ads=scaled(self.ads, "ad_revenue", hyper.AD_VISIT_CV / np.sqrt(visits)),
            purchase_error=max(self.purchase_error, float(error * np.sqrt(_credibility(error)))),
        )

    def in_place_of(self, whole: Self, rates: FloatArray, error: float) -> Self:
        """Stands to `rates`, of purchases and of ads by period, as this one does to `whole`."""
        ratios = [
            sum(own) / sum(usual) if sum(usual) else 1.0
            for own, usual in ((self.purchases, whole.purchases), (self.ads, whole.ads))
        ]
        purchases, ads = (rates.T * ratios).T.tolist()
        return replace(
            self,
            ages=tuple(range(len(ads))),
            purchases=tuple(purchases),
            ads=tuple(ads),
            purchase_error=max(self.purchase_error, error),
        )

    def ad_share(self, retention: FloatArray) -> float:
        """Of all that users on this curve earn."""
        by_period = self._by_period(len(retention))
        purchases, ads = (max(float(rates @ retention), 0) for rates in by_period)
        return ads / (purchases + ads) if ads else 0

    def ltv(self, retention: CurveForecast, store_fee: float = 0.0) -> CurveForecast:
        """Revenue per install so far. Its interval covers retention and revenue per active user."""
        ages = np.arange(len(retention.predicted))
        purchases, ads = self._by_period(len(ages))
        revenue = net_of_fee(purchases, ads, store_fee)
        ltv = retention.mapped(lambda line: np.cumsum(line * revenue))
        unseen = np.log(np.maximum(ages / self.known_through, 1))
        errors = np.hypot(
            self.purchase_error * np.cumsum(retention.predicted * (revenue - ads)),
            hyper.ARPDAU_DRIFT_CV * np.cumsum(retention.predicted * revenue * unseen),
        )
        # A share up or down, not an amount, as revenue has a floor and no ceiling.
        size = np.abs(ltv.predicted)
        margin = np.minimum(Z_80 * errors / np.maximum(size, 1e-12), 10)
        return CurveForecast(
            ltv.predicted,
            ltv.predicted - np.hypot(ltv.predicted - ltv.lower, size * np.expm1(-margin)),
            ltv.predicted + np.hypot(ltv.upper - ltv.predicted, size * np.expm1(margin)),
        )

    def _by_period(self, n_periods: int) -> tuple[FloatArray, FloatArray]:
        """Purchases and ads per active user, in each period from 0."""
        step = _step_of(self.ages, np.arange(n_periods))
        return np.array(self.purchases)[step], np.array(self.ads)[step]


def _purchase_error(cells: pl.DataFrame) -> float:
    spent, squares = (
        float(cells[name].sum()) for name in ("purchase_revenue", "squared_purchases")
    )
    return min(float(np.sqrt(max(squares, 0))) / spent, 1) if spent > 0 else 0


def _credibility(relative_error: float) -> float:
    return hyper.ARPDAU_GROUP_CV**2 / (hyper.ARPDAU_GROUP_CV**2 + relative_error**2)


def _step_of(ages: ArrayLike, periods: ArrayLike) -> NDArray[np.intp]:
    return np.asarray(np.searchsorted(ages, periods, side="right") - 1)
