"""The matching of spend to the installs that were scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError, NotEnoughDataError
from ltvtool.features.costs import Costs, cost_column
from ltvtool.groups import GROUP, group_label, with_groups

UNSCORED_DAYS = "no installs scored on those days"
_UNKNOWN_SOURCE = "no such installs"


@dataclass(frozen=True)
class MatchedSpend:
    """`by_group` has a row per GROUP with spend, and `unmatched` has the rest of it.

    `has_cost` marks the installs whose day and source have a row in the costs. Where `is_blended`,
    the costs name sources and the installs have none.
    """

    by_group: pl.DataFrame
    has_cost: pl.Series
    unmatched: pl.DataFrame
    is_blended: bool


def match_spend(
    costs: Costs, installs: pl.DataFrame, by: Sequence[str], attributes: Sequence[str]
) -> MatchedSpend:
    """Spend counts where its day was scored and its source is known, even if it bought no one.

    `installs` has install_date, the attributes and GROUP, which numbers the values of `by`.
    """
    shared = [name for name in costs.columns if name in attributes]
    if lacking := [name for name in by if name not in shared and installs[name].dtype != pl.Date]:
        raise InputError(
            f"{costs.label} has no column {lacking[0]!r}, so its spend cannot be split by it.",
            hint=f"Its other columns: {', '.join(costs.columns) or 'none'}. Change --by to match.",
        )
    periods = [name for name in by if name not in shared and name != "install_date"]
    installs = installs.select(
        GROUP, "install_date", *periods, *(_key(name, name) for name in shared)
    )
    rows = costs.rows.with_columns(
        *(_key(cost_column(name), name) for name in shared), install_date=pl.col("date")
    )
    rows = with_groups(rows, periods, ())
    cell = ["install_date", *shared]
    priced = rows.select(cell).unique().with_columns(has_cost=True)
    has_cost = installs.join(priced, on=cell, how="left", maintain_order="left")[
        "has_cost"
    ].is_not_null()
    if not has_cost.any():
        raise _nothing_matches(costs, installs["install_date"])
    groups = installs.filter(has_cost).select(GROUP, *by).unique()
    rows = (
        rows.join(groups, on=by, how="left", maintain_order="left")
        if by
        else rows.with_columns(pl.lit(0, pl.UInt32).alias(GROUP))
    )

    def is_scored(name: str) -> pl.Expr:
        return pl.col(name).is_in(installs[name].unique().implode())

    is_known = pl.all_horizontal(pl.col(GROUP).is_not_null(), *map(is_scored, shared))
    rows = rows.with_columns(
        reason=pl.when(~is_scored("install_date"))
        .then(pl.lit(UNSCORED_DAYS))
        .when(~is_known)
        .then(pl.lit(_UNKNOWN_SOURCE))
    )
    is_blended = bool(costs.columns) and not shared
    return MatchedSpend(_spend_by_group(rows), has_cost, _unmatched(rows, shared), is_blended)


def _nothing_matches(costs: Costs, installed: pl.Series) -> NotEnoughDataError:
    return NotEnoughDataError(
        f"No spend in {costs.label} matches a scored install; those run from "
        f"{installed.min()!s} to {installed.max()!s}.",
        hint="Its dates must be install dates, and its sources spelt as the users' attributes are.",
    )


def _key(column: str, name: str) -> pl.Expr:
    """A network's "Search " is the log's "search"."""
    text = pl.col(column).cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.fill_null("").alias(name)


def _spend_by_group(rows: pl.DataFrame) -> pl.DataFrame:
    reported = pl.col("reported_installs")
    return (
        rows.filter(pl.col("reason").is_null())
        .group_by(GROUP)
        .agg(
            pl.col("spend").sum().round(6),
            pl.when(reported.is_not_null().all()).then(reported.sum().round(6)),
        )
        .sort(GROUP)
    )


def _unmatched(rows: pl.DataFrame, shared: Sequence[str]) -> pl.DataFrame:
    """Spend on unscored days is one line. The rest is listed by source, as the file spells it."""
    source = group_label([cost_column(name) for name in shared])
    is_by_source = pl.col("reason") == _UNKNOWN_SOURCE
    return (
        rows.filter(pl.col("reason").is_not_null() & (pl.col("spend") != 0))
        .group_by("reason", source=pl.when(is_by_source).then(source).otherwise(pl.lit("any")))
        .agg(pl.col("spend").sum().round(6), first=pl.min("date"), last=pl.max("date"))
        .sort("spend", "source", descending=[True, False])
    )
