"""A row per customer: as lifetimes summarises them, or with first and last order dates."""

from dataclasses import dataclass
from datetime import date
from typing import ClassVar, cast

import numpy as np
import polars as pl

from ltvtool.days import DAYS_PER_PERIOD, MAX_DURATION_DAYS, day_number
from ltvtool.errors import InputError, UsageError
from ltvtool.features.rfm import Counting, Summary
from ltvtool.features.rfm_table import RfmTable
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.personal import personal_detail
from ltvtool.ingest.tables.kinds import RFM, Kind
from ltvtool.ingest.tables.rfm_headings import SummaryColumns
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.options.tables import Monetary
from ltvtool.wording import counted

MAX_FREQUENCY = 100_000

_MAX_AMOUNT = 1e15
# Against the log of the visits, the log of a total has a slope of about 1 and that of a mean about
# 0. Frequent buyers do spend somewhat more each time, so the line is drawn past the middle.
_SLOPE_OF_TOTALS = 0.6
_MEANINGS = (
    "frequency counts visits after the first, recency runs from the first visit to the last, "
    "and T from the first visit to the end of the data."
)


@dataclass(frozen=True)
class RfmReader:
    counting: Counting
    monetary: Monetary | None = None
    kind: ClassVar[Kind] = RFM

    def read(self, source: Inputs, options: ReadOptions) -> RfmTable:
        if self.counting.events:
            raise UsageError("--event needs a log, and this input is a summary table.")
        table, notes = read_table(source, options).without_totals()
        found = SummaryColumns.of(table.columns)
        as_of = options.as_of
        if found.has_dates:
            table = _buyers(table, found, notes)
            users, as_of = _from_dates(table, found, self.counting, as_of, notes)
        else:
            users = _from_lifetimes(table, found)
            unit = f"whose unit of time is the {self.counting.period} (--period)"
            notes.append(Note(f"Read as a summary table {unit}."))
        users = users.with_columns(user_id=_ids(table, found, options))
        if found.money and table.text(found.money).count():
            amount = _repeat_amounts(table, found, users, self.monetary, options.revenue_scale)
            users = users.with_columns(purchase_periods="frequency", purchase_amount=amount)
        if found.weight:
            users = users.with_columns(weight=_within(table, found.weight, 10**10))
        users = users.select("user_id", pl.exclude("user_id", "orders")).sort("user_id")
        return RfmTable(Summary(users), as_of, notes)


def _from_lifetimes(table: UserTable, found: SummaryColumns) -> pl.DataFrame:
    if not (found.frequency and found.recency and found.age):
        raise InputError(
            f"{table.name} has no column 'T', so it does not say when each customer first came.",
            hint=f"Give first and last order dates and a count of orders, or else: {_MEANINGS}",
        )
    frequency = _counts(table, found.frequency)
    recency, age = (_within(table, name, MAX_DURATION_DAYS) for name in (found.recency, found.age))
    table.refuse(recency > age, "recency is greater than T", _MEANINGS)
    is_idle = (frequency == 0) & (recency > 0)
    table.refuse(is_idle, "recency is above 0 with no repeat visit", _MEANINGS)
    if not (frequency == 0).any():
        is_first = (frequency == 1) & (recency == 0)
        table.refuse(is_first, "frequency counts the first visit", _MEANINGS)
    columns = {"frequency": frequency, "recency": recency, "age": age, "orders": frequency + 1}
    return pl.DataFrame(columns)


def _buyers(table: UserTable, found: SummaryColumns, notes: list[Note]) -> UserTable:
    """A shop's list of customers also holds those who only signed up."""
    is_buyer = ~table.is_blank(str(found.first)) | (table.numbers(str(found.orders)) > 0)
    is_buyer = is_buyer.fill_null(False)
    if not is_buyer.any():
        raise InputError(f"{table.name} has no customer with an order.")
    if n_others := int((~is_buyer).sum()):
        notes.append(Note(f"Left out {counted(n_others, 'customer')} with no order."))
    return table.filter(is_buyer)


def _from_dates(
    table: UserTable,
    found: SummaryColumns,
    counting: Counting,
    as_of: date | None,
    notes: list[Note],
) -> tuple[pl.DataFrame, date]:
    first, last = table.dates(str(found.first)), table.dates(str(found.last))
    orders = _counts(table, str(found.orders))
    table.refuse(first.is_null() | last.is_null(), "an order date is blank")
    table.refuse(last < first, f"{found.last!r} is before {found.first!r}")
    if (orders == 0).any() and ((orders == 0) == (first == last)).filter(orders == 0).all():
        orders += 1  # The column counts repeat orders.
    table.refuse((orders < 2) & (last > first), "the dates show more orders than are counted")
    if as_of is None:
        as_of = cast(date, last.max())
        notes.append(
            Note(f"As of the last order, {as_of}. If it was exported later, pass --as-of.")
        )
    table.refuse(
        last > as_of,
        f"the last order is after --as-of {as_of}",
        "A summary cannot be cut at an earlier day; only a log can.",
    )
    span = day_number(as_of) - first.cast(pl.Int64)
    table.refuse(span > MAX_DURATION_DAYS, "the first order is past the limit of 100 years")
    n_periods = int(span.to_numpy().max() / DAYS_PER_PERIOD[counting.period]) + 2
    ends = counting.last_days(day_number(as_of), np.arange(1 - n_periods, 1))
    age, idle = (n_periods - 1 - np.searchsorted(ends, it.cast(pl.Int64)) for it in (first, last))
    # Orders in one period are one visit. The table shows that only where they outnumber periods.
    frequency = np.minimum(orders.to_numpy() - 1, age - idle)
    columns = {"frequency": frequency, "recency": age - idle, "age": age, "orders": orders}
    return pl.DataFrame(columns).cast(pl.Int32), as_of


def _repeat_amounts(
    table: UserTable,
    found: SummaryColumns,
    users: pl.DataFrame,
    monetary: Monetary | None,
    scale: float,
) -> pl.Series:
    """What each customer spent after the first visit."""
    column, frequency = str(found.money), users["frequency"]
    money = table.numbers(column)
    table.refuse(money.is_null() & (frequency > 0), f"{column!r} is blank for a repeat user")
    money = money.fill_null(0)
    is_total = monetary == "total" or (monetary is None and found.money_is_total)
    if not is_total and monetary is None and _grows_with(money, users["orders"]):
        raise InputError(
            f"{table.name}: {column!r} grows in step with the orders, as a total does, where a "
            "mean per visit is expected.",
            hint="Pass --monetary total, or --monetary mean if it is one.",
        )
    total = money if is_total else money * users["orders"]
    once = money.filter(users["orders"] == 1)
    covers_first = not is_total or once.is_empty() or (once != 0).any()
    amount = total * (frequency / (frequency + 1) if covers_first else 1) * scale
    too_large = amount.abs() > _MAX_AMOUNT
    table.refuse(too_large, f"{column!r} adds up past the limit of {_MAX_AMOUNT:g}")
    return amount


def _grows_with(money: pl.Series, orders: pl.Series) -> bool:
    """Whether the slope is a total's, and three standard errors from zero."""
    pays_again = (money > 0) & (orders > 1)
    x, y = (np.log(it.filter(pays_again).to_numpy()) for it in (orders, money))
    if len(x) < 4 or np.ptp(x) == 0:
        return False
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    variance = ((y - slope * x) ** 2).sum() / (len(x) - 2) / (x @ x)
    return bool(slope > max(_SLOPE_OF_TOTALS, 3 * np.sqrt(variance)))


def _ids(table: UserTable, found: SummaryColumns, options: ReadOptions) -> pl.Series:
    """The named column, a usual one, a saved index, or else the row numbers."""
    column = table.require(options.user_col) if options.user_col else found.user
    index = table.columns[0]
    if column is None and index not in vars(found).values():
        column = None if personal_detail(index, table.frame[index]) else index
    if column is None:
        return table.row_numbers()
    ids = table.ids(column)
    table.refuse(ids.is_null(), "the user id is blank")
    if_a_log = "A summary has a row per user. If this is a log, pass --time-col."
    table.refuse(~ids.is_first_distinct(), "the user id is on an earlier row too", if_a_log)
    return ids


def _counts(table: UserTable, column: str) -> pl.Series:
    counts = _within(table, column, MAX_FREQUENCY)
    table.refuse(counts != counts.floor(), f"{column} is not a whole number", _MEANINGS)
    return counts.cast(pl.Int32)


def _within(table: UserTable, column: str, most: float) -> pl.Series:
    values = table.numbers(column)
    is_bad = ~values.is_between(0, most).fill_null(False)
    table.refuse(is_bad, f"{column!r} is not a number from 0 to the limit of {most:,}")
    return values
