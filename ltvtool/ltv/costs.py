"""A costs file, and the matching of its spend to the installs that were scored."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from ltvtool.errors import InputError
from ltvtool.evaluation.groups import group_label, with_groups
from ltvtool.ingest.tables.user_table import read_table
from ltvtool.names import snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

UNSCORED_DAYS = "no installs scored on those days"
_UNKNOWN_SOURCE = "no such installs"

_DATE_NAMES = ("date", "day", "install_date", "cohort_date", "week", "month")
_SPEND_NAMES = ("spend", "cost", "costs", "amount_spent", "spend_usd", "cost_usd")
_INSTALLS_NAMES = ("installs", "install_count")


@dataclass(frozen=True)
class Costs:
    """`rows` has date (one day), spend, reported_installs (null if not given) and `columns`."""

    rows: pl.DataFrame
    columns: tuple[str, ...]
    label: str
    notes: Sequence[Note] = ()

    def since(self, first: datetime.date) -> "Costs":
        return replace(self, rows=self.rows.filter(pl.col("date") >= first))


@dataclass(frozen=True)
class Matched:
    """`spend` has a row per group; `has_cost` marks the users whose day and source have a row."""

    spend: pl.DataFrame
    has_cost: pl.Series
    unmatched: pl.DataFrame


def read_costs(source: Any, options: ReadOptions) -> Costs:
    table = read_table(source, options)
    date, spend = table.require(*_DATE_NAMES), table.require(*_SPEND_NAMES)
    installs = table.find(*_INSTALLS_NAMES)
    columns = {
        snake_case(name): name for name in table.columns if name not in (date, spend, installs)
    }
    rows = pl.DataFrame({"date": table.dates(date), "spend": table.numbers(spend)}).with_columns(
        *(table.text(header).alias(_own(name)) for name, header in columns.items()),
        reported_installs=table.numbers(installs) if installs else pl.lit(None, pl.Float64),
    )
    known = rows.drop_nulls(["date", "spend"])
    if known.is_empty():
        raise InputError(f"{table.name} has no row with a date and a spend.")
    notes = []
    if blank := rows.height - known.height:
        text = (
            f"{table.name}: a blank date or spend is unknown, not free ({counted(blank, 'row')})."
        )
        notes.append(Note(text))
    if length := _period_length(known["date"]):
        known = _spread(known, length)
        period = "month" if length == "1mo" else "week"
        notes.append(Note(f"{table.name} is by {period}: each spend is spread over its {period}."))
    return Costs(known, tuple(columns), table.name, notes)


def _own(column: str) -> str:
    return f"cost:{column}"


def _period_length(dates: pl.Series) -> str | None:
    """A week's spend, set against the installs of its first day, would overstate CPI sevenfold."""
    distinct = dates.unique().sort()
    if len(distinct) < 2:
        return None
    if (distinct.dt.day() == 1).all():
        return "1mo"
    return "1w" if distinct.dt.weekday().n_unique() == 1 else None


def _spread(rows: pl.DataFrame, length: str) -> pl.DataFrame:
    days = pl.date_ranges("date", pl.col("date").dt.offset_by(length), closed="left")
    shared = pl.col("spend", "reported_installs") / days.list.len()
    return rows.with_columns(shared, date=days).explode("date")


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
        *(_key(_own(name), name) for name in shared), install_date=pl.col("date")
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
    source = group_label([_own(name) for name in shared]) if shared else pl.lit("all")
    is_by_source = pl.col("reason") == _UNKNOWN_SOURCE
    return (
        rows.filter(pl.col("reason").is_not_null() & (pl.col("spend") != 0))
        .group_by("reason", source=pl.when(is_by_source).then(source).otherwise(pl.lit("any")))
        .agg(pl.col("spend").sum().round(6), first=pl.min("date"), last=pl.max("date"))
        .sort("spend", "source", descending=[True, False])
    )
