"""What a group's installs are worth, and whether they repay what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.ltv.costs import Matched
from ltvtool.ltv.curves import FloatArray, age_column, listed_ages
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.ltv.metrics import INTERVAL

_PERCENTILES = tuple(np.linspace(0.005, 0.995, 100))


@dataclass(frozen=True)
class Worth:
    """Totals of each group, net of the store's fee. `curve[group]` is cumulative, at `ages`."""

    installs: NDArray[np.int64]
    observed: FloatArray
    percentiles: FloatArray
    ages: list[int]
    curve: FloatArray

    @classmethod
    def of(cls, users: pl.DataFrame, store_fee: float) -> "Worth":
        """`users` are predictions, each row summed over `users` of one `group`, counted from 0."""
        group = users["group"].to_numpy().astype(np.int64)

        def total(column: str) -> FloatArray:
            return np.asarray(np.bincount(group, users[column].to_numpy()), dtype=np.float64)

        def kept_share(revenue: FloatArray, from_ads: FloatArray) -> FloatArray:
            ad_share = np.divide(from_ads, revenue, out=np.zeros_like(revenue), where=revenue != 0)
            return np.asarray(1 - store_fee * (1 - ad_share))

        observed, future = total("observed_revenue"), total("predicted_future")
        kept_observed = kept_share(observed, total("observed_ad_revenue"))[:, None]
        kept_future = kept_share(future, total("predicted_future_ads"))[:, None]

        def net(gross: FloatArray) -> FloatArray:
            early = np.minimum(gross, observed[:, None])
            return np.asarray(early * kept_observed + (gross - early) * kept_future)

        horizon = int(users["horizon"][0])
        ages = [age for age in listed_ages(users.columns) if age < horizon]
        curve = np.column_stack([*(total(age_column(age)) for age in ages), total("predicted_ltv")])
        quantiles = observed[:, None] + group_quantiles(users, group, (*INTERVAL, *_PERCENTILES))
        return cls(
            total("users").astype(np.int64),
            observed * kept_observed[:, 0],
            net(quantiles),
            [*ages, horizon],
            net(curve),
        )

    @property
    def total(self) -> FloatArray:
        return self.curve[:, -1]

    @property
    def interval(self) -> FloatArray:
        return self.percentiles[:, : len(INTERVAL)]

    def chance_of(self, amount: FloatArray) -> FloatArray:
        """The chance that each group's total reaches the amount, to the nearest percent."""
        return np.asarray((self.percentiles[:, len(INTERVAL) :] >= amount[:, None]).mean(axis=1))

    def day_reaching(self, amount: FloatArray) -> FloatArray:
        """The first day on which each group's curve reaches the amount; NaN if it never does."""
        reached = self.curve >= amount[:, None]
        after = reached.argmax(axis=1)
        before = (after - 1).clip(0)
        rows, roots = np.arange(len(amount)), np.sqrt(self.ages)
        low, high = self.curve[rows, before], self.curve[rows, after]
        part = np.divide(amount - low, high - low, out=np.zeros_like(low), where=high > low)
        day = np.ceil(((roots[before] + part * (roots[after] - roots[before])) ** 2).round(6))
        return np.where(reached.any(axis=1), day, np.nan)


def numbered(users: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """With `group`, which numbers the values of `by` in order, from 0."""
    if not by:
        return users.with_columns(group=pl.lit(0, pl.UInt32))
    groups = users.select(by).unique().sort(by, nulls_last=True).with_row_index("group")
    return users.join(groups, on=by, how="left", nulls_equal=True, maintain_order="left")


def worth_table(
    users: pl.DataFrame, by: Sequence[str], worth: Worth, target_roas: float
) -> pl.DataFrame:
    """A row per group: LTV per install with its 80% interval, and the bid that meets the target."""
    lower, upper = worth.interval.T / worth.installs
    return (
        users.select("group", *by)
        .unique("group")
        .sort("group")
        .with_columns(
            installs=worth.installs,
            observed_per_install=worth.observed / worth.installs,
            ltv_per_install=worth.total / worth.installs,
            lower=lower,
            upper=upper,
            max_bid=(worth.total / worth.installs / target_roas).clip(0),
        )
    )


def returns_table(users: pl.DataFrame, matched: Matched, store_fee: float) -> pl.DataFrame:
    """A row per group with spend, of only the installs whose cost is known."""
    spent = matched.spend.sort("group")
    costed = users.filter(matched.has_cost)
    worth = Worth.of(costed.with_columns(pl.col("group").rank("dense") - 1), store_fee)
    spend = spent["spend"].to_numpy()
    paid = np.where(spend > 0, spend, np.nan)
    returns = {
        "costed_installs": worth.installs,
        "cpi": spend / worth.installs,
        "roas": worth.total / paid,
        "roas_lower": worth.interval[:, 0] / paid,
        "roas_upper": worth.interval[:, 1] / paid,
        "payback_day": worth.day_reaching(spend),
        "p_payback": worth.chance_of(spend),
    }
    table = spent.hstack(pl.DataFrame(returns, nan_to_null=True))
    return table.with_columns(pl.col("payback_day").cast(pl.Int32))
