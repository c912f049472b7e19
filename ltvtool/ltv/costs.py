"""The matching of spend to the installs that were scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.features.costs import Costs, cost_column
from ltvtool.groups import group_label, with_groups

UNSCORED_DAYS = "no installs scored on those days"
_UNKNOWN_SOURCE = "no such installs"


@dataclass(frozen=True)
class Matched:
    """`spend` has a row per group; `has_cost` marks the users whose day and source have a row."""

    spend: pl.DataFrame
    has_cost: pl.Series
    unmatched: pl.DataFrame


def match_costs(
    costs: Costs, users: pl.DataFrame, by: Sequence[str], attributes: Sequence[str]
) -> Matched:
    """Spend counts where its day was scored and its source is known, even if it bought no one.

    `users` has install_date, the attributes and `group`, which numbers the values of `by`.
    """
    shared = [name for name in costs.columns if name in attributes]
    if lacking := [name for name in by if name not in shared and users[name].dtype != pl.Date]:
        raise InputError(
            f"{costs.label} has no column {lacking[0]!r}, so its spend cannot be split by it.",
            hint=f"Its other columns: {', '.join(costs.columns) or 'none'}. Change --by to match.",
        )
    periods = [name for name in by if name not in shared and name != "install_date"]
    users = users.select("group", "install_date", *periods, *(_key(name, name) for name in shared))
    rows = costs.rows.with_columns(
        *(_key(cost_column(name), name) for name in shared), install_date=pl.col("date")
    )
    rows = with_groups(rows, periods, ())
    cell = ["install_date", *shared]
    priced = rows.select(cell).unique().with_columns(has_cost=True)
    has_cost = users.join(priced, on=cell, how="left", maintain_order="left")[
        "has_cost"
    ].is_not_null()
    groups = users.filter(has_cost).select("group", *by).unique()
    rows = (
        rows.join(groups, on=by, how="left", maintain_order="left")
        if by
        else rows.with_columns(group=groups["group"].max())
    )

    def is_scored(name: str) -> pl.Expr:
        return pl.col(name).is_in(users[name].unique().implode())

    is_known = pl.all_horizontal(pl.col("group").is_not_null(), *map(is_scored, shared))
    rows = rows.with_columns(
        reason=pl.when(~is_scored("install_date"))
        .then(pl.lit(UNSCORED_DAYS))
        .when(~is_known)
        .then(pl.lit(_UNKNOWN_SOURCE))
    )
    return Matched(_spend_by_group(rows), has_cost, _unmatched(rows, shared))


def _key(column: str, name: str) -> pl.Expr:
    """A network's "Search " is the log's "search"."""
    text = pl.col(column).cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.fill_null("").alias(name)


def _spend_by_group(rows: pl.DataFrame) -> pl.DataFrame:
    reported = pl.col("reported_installs")
    return (
        rows.filter(pl.col("reason").is_null())
        .group_by("group")
        .agg(
            pl.col("spend").sum().round(6),
            pl.when(reported.is_not_null().all()).then(reported.sum().round(6)),
        )
    )


def _unmatched(rows: pl.DataFrame, shared: Sequence[str]) -> pl.DataFrame:
    """Spend on unscored days is one line. The rest is listed by source, as the file spells it."""
    source = group_label([cost_column(name) for name in shared]) if shared else pl.lit("all")
    is_by_source = pl.col("reason") == _UNKNOWN_SOURCE
    return (
        rows.filter(pl.col("reason").is_not_null() & (pl.col("spend") != 0))
        .group_by("reason", source=pl.when(is_by_source).then(source).otherwise(pl.lit("any")))
        .agg(pl.col("spend").sum().round(6), first=pl.min("date"), last=pl.max("date"))
        .sort("spend", "source", descending=[True, False])
    )
