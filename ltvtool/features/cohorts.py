"""Cohort tables from a log: of the users who have finished each period of life, who was active."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import MONEY_SCALE, Activity, Needs, Shard, as_amount
from ltvtool.days import DAYS_PER_PERIOD, Period
from ltvtool.features.installs import Installs
from ltvtool.groups import UNKNOWN_GROUP, check_group_count, check_group_names, install_period
from ltvtool.notes import Note
from ltvtool.outages import MONEY_STREAMS, Outages, Stream

IntArray = NDArray[np.int64]
Group = tuple[str, ...]

MAX_PERIOD = 3_660  # Later periods are forecast, but not counted.
MONEY = ("purchase_revenue", "ad_revenue")


@dataclass(frozen=True)
class Cohorts:
    """Cells: a row per `cohort` and finished `period`, with `users` and how many were `active`.

    From a log they also have each of MONEY, brought by the `MONEY_active` users for whose period
    its feed was whole, and `squared_purchases`: summed through any period, that is
    the sum of the squares of what each user had spent.
    `groups` has cells for each group of `by`.
    Where not `sized`, the source gave only rates and the users are assumed.
    """

    cells: pl.DataFrame
    unit: str
    by: tuple[str, ...] = ()
    groups: Mapping[Group, pl.DataFrame] = field(default_factory=dict)
    sized: bool = True
    as_of: date | None = None
    notes: Sequence[Note] = ()
    reading: Mapping[str, object] = field(default_factory=dict)
    is_shop: bool = False

    @property
    def is_log(self) -> bool:
        return "squared_purchases" in self.cells.columns


@dataclass(frozen=True)
class Scope:
    """Which cells to count: of installs in a range of days, less those that a fit has seen."""

    installed_after: float = -np.inf
    installed_through: float = np.inf
    seen_by_day: float = -np.inf
    seen_through_period: float = np.inf


def cohorts_of(
    activity: Activity, installs: Installs, period: Period, by: Sequence[str] = ()
) -> Cohorts:
    """Cohorts are install weeks, or install months where the period is a month."""
    cells = count_cells(activity, installs, period, [_default_span(period)])
    cells = cells.rename({_default_span(period): "cohort"})
    groups = split(count_cells(activity, installs, period, by), by) if by else {}
    notes = [*activity.notes, *installs.notes]
    if activity.missing("activity"):
        notes.append(Note("Retention on the days that the log lost counts as unknown, not zero."))
    return Cohorts(
        cells,
        period,
        tuple(by),
        groups,
        is_shop=activity.is_shop,
        as_of=activity.as_of_date,
        notes=notes,
        reading=activity.reading,
    )


def count_cells(
    activity: Activity,
    installs: Installs,
    period: Period,
    by: Sequence[str],
    scope: Scope = Scope(),
) -> pl.DataFrame:
    """A row for each value of `by` and period that some of its users have finished."""
    attributes = activity.attributes
    check_group_names(["install_date", *attributes], by, [*attributes, "cohort"])
    labels = [_label(name, period, attributes) for name in by] or [pl.lit("").alias("all")]
    names = [label.meta.output_name() for label in labels]
    calendar = _Calendar(period, activity.as_of, activity.outages, scope)
    pieces = list(activity.map(partial(_count_shard, installs, calendar, labels)))
    counted = pl.concat(pieces).group_by(*names, "period").sum().sort(*names, "period")
    return counted.with_columns(
        as_amount(pl.col(MONEY)),
        pl.col("users", "active", *(f"{name}_active" for name in MONEY)).cast(pl.Float64),
        pl.col("squared_purchases").cast(pl.Float64) / MONEY_SCALE**2,
    ).drop([] if by else names)


def split(cells: pl.DataFrame, by: Sequence[str]) -> dict[Group, pl.DataFrame]:
    """The cells of each group, in the order of their names."""
    check_group_count(cells.select(by).n_unique(), by)
    return dict(sorted(cells.partition_by(by, as_dict=True).items()))


def period_start(install_days: IntArray, periods: IntArray, period: Period) -> IntArray:
    """A period's first day. Months run between anniversaries, as subscriptions renew."""
    if period != "month":
        return install_days + periods * int(DAYS_PER_PERIOD[period])
    month = _month_of(install_days)
    day_of_month = install_days - _first_day_of(month)
    last_day = _first_day_of(month + periods + 1) - 1
    return np.asarray(np.minimum(_first_day_of(month + periods) + day_of_month, last_day))


@dataclass(frozen=True)
class _Calendar:
    period: Period
    as_of: int
    outages: Outages
    scope: Scope

    def known(self, install_days: IntArray) -> NDArray[np.bool_]:
        """For each install day and period, whether it is over, in the log and in scope."""
        installed, edges = install_days[:, None], self._edges(install_days)
        periods = np.arange(edges.shape[1])
        last_days = edges[:, 1:] - 1
        scope = self.scope
        return np.asarray(
            (last_days <= self.as_of)
            & self.outages.activity.covers(edges[:, :-1], last_days)
            & (installed > scope.installed_after)
            & (installed <= scope.installed_through)
            & ((last_days > scope.seen_by_day) | (periods[:-1] > scope.seen_through_period))
        )

    def has_money(self, install_days: IntArray, stream: Stream) -> NDArray[np.bool_]:
        edges = self._edges(install_days)
        return self.outages.missing(stream).covers(edges[:, :-1], edges[:, 1:] - 1)

    def _edges(self, install_days: IntArray) -> IntArray:
        oldest = self.as_of - install_days.min(initial=self.as_of)
        periods = np.arange(min(int(oldest / DAYS_PER_PERIOD[self.period]) + 1, MAX_PERIOD) + 2)
        return period_start(install_days[:, None], periods, self.period)

    def period_of(self, install_days: IntArray, days: IntArray) -> IntArray:
        if self.period != "month":
            return (days - install_days) // int(DAYS_PER_PERIOD[self.period])
        months = _month_of(days) - _month_of(install_days)
        return np.asarray(months - (days < period_start(install_days, months, "month")))


def _count_shard(
    installs: Installs, calendar: _Calendar, labels: Sequence[pl.Expr], shard: Shard
) -> pl.DataFrame:
    shard = replace(shard, event_counts=shard.event_counts.clear()).keep_users(installs.is_new())
    groups, group = _groups(shard, labels)
    installed = shard.users["install_day"].to_numpy().astype(np.int64)
    install_days, row = np.unique(installed, return_inverse=True)
    known = calendar.known(install_days)
    n_periods = known.shape[1]
    sizes = np.zeros((groups.height, len(install_days)))
    np.add.at(sizes, (group, row), 1)
    users = (sizes @ known).astype(np.int64).ravel()

    user = shard.days["user"].to_numpy()
    age = calendar.period_of(installed[user], shard.days["day"].to_numpy().astype(np.int64))
    place = row[user] * n_periods + np.minimum(age, n_periods - 1)
    is_known = (age < n_periods) & known.take(place)
    days = shard.days.select(
        *("user", "events", "revenue", "ad_revenue"),
        **{
            f"{name}_active": calendar.has_money(install_days, stream).take(place)
            if calendar.outages.alone(stream)
            else True
            for name, stream in zip(MONEY, MONEY_STREAMS, strict=True)
        },
    )
    visits = _visits(days.with_columns(cell=group[user] * n_periods + age).filter(is_known))

    cell = np.flatnonzero(users)
    cells = pl.DataFrame({"cell": cell, "period": cell % n_periods, "users": users[cell]})
    counted = cells.join(visits, on="cell", how="left", maintain_order="left").fill_null(0)
    return counted.drop("cell").hstack(groups[cell // n_periods])


def _groups(shard: Shard, labels: Sequence[pl.Expr]) -> tuple[pl.DataFrame, IntArray]:
    """The groups' labels, and each user's row among them."""
    # As known on day 0: an attribute that only a return visit reveals would select returners.
    attributes = shard.attributes(known_by=pl.col("install_day")).get_columns()
    users = shard.users.select("install_day").with_columns(attributes).with_columns(labels)
    users = users.select(label.meta.output_name() for label in labels)
    groups = users.unique()
    check_group_count(groups.height, users.columns)
    numbered = groups.with_row_index("\0row")
    rows = users.join(numbered, on=users.columns, how="left", maintain_order="left")["\0row"]
    return groups, rows.to_numpy().astype(np.int64)


def _visits(days: pl.DataFrame) -> pl.DataFrame:
    """Totals by cell. Days are in order, so a user's days in one period are neighbours."""
    user, cell = pl.col("user"), pl.col("cell")
    is_first = user.ne_missing(user.shift()) | cell.ne_missing(cell.shift())
    has_money = [f"{name}_active" for name in MONEY]
    active = days.select(user, cell, *has_money).filter(days["events"] > 0).filter(is_first)
    paid = days.filter((pl.col("revenue") != 0) | (pl.col("ad_revenue") != 0))
    paid = paid.with_columns(purchase_revenue=pl.col("revenue") - pl.col("ad_revenue"))
    paid = paid.with_columns(pl.col(name) * pl.col(f"{name}_active") for name in MONEY)
    spent = pl.col("purchase_revenue").cast(pl.Int128)
    squares = paid.filter(spent != 0).select(
        cell, squared_purchases=spent * (2 * spent.cum_sum().over(user) - spent)
    )
    totals = [
        active.group_by(cell).agg(pl.col(has_money).sum(), active=pl.len().cast(pl.Int64)),
        paid.group_by(cell).agg(pl.col(MONEY).sum()),
        squares.group_by(cell).sum(),
    ]
    return pl.concat(totals, how="align")


def _label(name: str, period: Period, attributes: Sequence[str]) -> pl.Expr:
    if name in attributes:
        return pl.col(name).cast(pl.String).fill_null(UNKNOWN_GROUP)
    span = _default_span(period) if name == "cohort" else name
    return install_period(span, pl.col("install_day").cast(pl.Date)).cast(pl.String).alias(name)


def _default_span(period: Period) -> str:
    return "install_month" if period == "month" else "install_week"


def _month_of(days: IntArray) -> IntArray:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _first_day_of(months: IntArray) -> IntArray:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def cohort_needs(by: Sequence[str]) -> Needs:
    return Needs(attributes=bool(by), event_counts=False, numerics=False)
