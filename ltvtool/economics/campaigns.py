"""The campaign table: each group's LTV per install, and what the spend on it returns.

It knows no model. A `Valuation` turns any set of installs into the totals of their groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.economics.returns import max_bid, payback_ages, roas
from ltvtool.economics.spend import MatchedSpend, match_spend
from ltvtool.features.costs import Costs
from ltvtool.groups import GROUP, numbered_groups

# Networks and logs count installs differently. A gap of over a fifth points to lost attribution.
_TOLERATED_INSTALL_GAP = 0.2


@dataclass(frozen=True)
class GroupValue:
    """A row per group, of totals that are net of any store fee.

    `curves` are cumulative revenue at `ages`, of which the last is the horizon. Of the total at
    the horizon, `interval` has the 80% interval, and `outcomes` has equally likely values.
    """

    installs: IntArray
    observed: FloatArray
    ages: list[int]
    curves: FloatArray
    interval: FloatArray
    outcomes: FloatArray

    @property
    def total(self) -> FloatArray:
        return self.curves[:, -1]


# Takes rows of installs whose GROUP counts from 0, and the store fee.
Valuation = Callable[[pl.DataFrame, float], GroupValue]


@dataclass(frozen=True)
class CampaignTerms:
    """How the installs are grouped and priced."""

    by: Sequence[str] = ()
    costs: Costs | None = None
    store_fee: float = 0.0
    target_roas: float = 1.0

    @property
    def cost_columns(self) -> tuple[str, ...]:
        return self.costs.columns if self.costs else ()

    def for_installs(self, attributes: Sequence[str], since: date | None) -> Self:
        """With the costs from that day on. Without `by`, their columns are the groups."""
        by = self.by or [name for name in self.cost_columns if name in attributes]
        costs = self.costs.since(since) if self.costs and since else self.costs
        return replace(self, by=by, costs=costs)


@dataclass(frozen=True)
class SpendFigures:
    """Of all the spend that was matched to installs. `roas` is None if that is nothing.

    `unmatched` is the rest, by source and reason. Where `is_blended`, organic installs count as
    bought, as nothing tells them apart.
    """

    spend: float
    roas: float | None
    unmatched: pl.DataFrame
    is_blended: bool

    @property
    def unmatched_spend(self) -> float:
        return float(self.unmatched["spend"].sum())


@dataclass(frozen=True)
class Campaigns:
    """`rows` has a row per GROUP, and `curves` one per GROUP and age, per install."""

    terms: CampaignTerms
    horizon: int
    rows: pl.DataFrame
    curves: pl.DataFrame
    spending: SpendFigures | None = None

    @property
    def table(self) -> pl.DataFrame:
        """As `--campaigns` writes it."""
        return self.rows.drop(GROUP)

    def uncosted(self) -> pl.DataFrame:
        """The groups in which the cost of some installs is unknown, with only those counted."""
        unknown = pl.col("installs") - pl.col("costed_installs").fill_null(0)
        return self.rows.with_columns(installs=unknown).filter(pl.col("installs") > 0)

    def miscounted(self) -> pl.DataFrame:
        """The groups of which the costs report far more or fewer installs than the log has."""
        reported = pl.col("reported_installs")
        gap = (pl.col("costed_installs") - reported).abs()
        return self.rows.filter(gap > _TOLERATED_INSTALL_GAP * reported)


def value_campaigns(
    installs: pl.DataFrame, attributes: Sequence[str], terms: CampaignTerms, valuation: Valuation
) -> Campaigns:
    """`installs` has install_date, the columns of `by`, and the attributes that the costs name."""
    installs = numbered_groups(installs, terms.by)
    value = valuation(installs, terms.store_fee)
    groups = installs.select(GROUP, *terms.by).unique(GROUP).sort(GROUP)
    rows = groups.with_columns(_ltv_columns(value, terms.target_roas))
    spending = None
    if terms.costs is not None:
        matched = match_spend(terms.costs, installs, terms.by, attributes)
        costed = installs.filter(matched.has_cost).with_columns(pl.col(GROUP).rank("dense") - 1)
        returns = _returns(matched.by_group, valuation(costed, terms.store_fee))
        rows = rows.join(returns, on=GROUP, how="left", maintain_order="left")
        spending = _spending(returns, matched)
    return Campaigns(terms, value.ages[-1], rows, _curves(value), spending)


def _ltv_columns(value: GroupValue, target_roas: float) -> pl.DataFrame:
    ltv = value.total / value.installs
    lower, upper = value.interval.T / value.installs
    return pl.DataFrame(
        {
            "installs": value.installs,
            "observed_per_install": value.observed / value.installs,
            "ltv_per_install": ltv,
            "lower": lower,
            "upper": upper,
            "max_bid": max_bid(ltv, target_roas),
        }
    )


def _returns(spent: pl.DataFrame, value: GroupValue) -> pl.DataFrame:
    """A row per group with spend. `value` is of only the installs whose cost is known."""
    spend = spent["spend"].to_numpy()
    lower, upper = roas(value.interval.T, spend)
    returns = {
        "costed_installs": value.installs,
        "cpi": spend / value.installs,
        "roas": roas(value.total, spend),
        "roas_lower": lower,
        "roas_upper": upper,
        "payback_day": payback_ages(value.ages, value.curves, spend),
        "p_payback": (value.outcomes >= spend[:, None]).mean(axis=1),
    }
    return spent.hstack(pl.DataFrame(returns, nan_to_null=True).cast({"payback_day": pl.Int32}))


def _spending(returns: pl.DataFrame, matched: MatchedSpend) -> SpendFigures:
    paid = returns.filter(pl.col("spend") > 0)
    overall = float(np.average(paid["roas"], weights=paid["spend"])) if paid.height else None
    spend = float(returns["spend"].sum())
    return SpendFigures(spend, overall, matched.unmatched, matched.is_blended)


def _curves(value: GroupValue) -> pl.DataFrame:
    """The interval at each age is the horizon's, in proportion to the revenue not yet observed."""
    total, observed = value.total[:, None], value.observed[:, None]
    unobserved = (value.curves - observed).clip(0) / (total - observed).clip(1e-12)
    lower, upper = (value.curves + unobserved * (end[:, None] - total) for end in value.interval.T)
    group, age = np.meshgrid(np.arange(len(total)), value.ages, indexing="ij")
    lines = {"ltv": value.curves, "lower": lower, "upper": upper}
    per_install = {name: (line / value.installs[:, None]).ravel() for name, line in lines.items()}
    return pl.DataFrame({GROUP: group.ravel(), "age": age.ravel(), **per_install})
