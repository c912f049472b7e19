"""The input of `p-alive`: a log, or a table that is already summarised as lifetimes does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.alive.histories import Histories, IntArray
from ltvtool.days import MAX_DURATION_DAYS
from ltvtool.errors import InputError, UsageError
from ltvtool.features.rfm import Counting, Summary, require_events, summarise
from ltvtool.ingest.reader import read_events
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.ingest.tables.user_table import UserTable, peek_columns, read_table
from ltvtool.names import find_name
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

MAX_FREQUENCY = 100_000

_BYTES_PER_USER = 250
_MAX_AMOUNT = 1e15

_SPELLINGS = {
    "frequency": ("frequency", "frequency_cal", "x"),
    "recency": ("recency", "recency_cal", "t_x"),
    "age": ("T", "T_cal", "periods", "n_periods", "n", "age"),
}
_MONEY = ("monetary_value", "monetary_value_cal", "monetary", "zbar")
_TOTAL = r"(?i)^(grand )?(totals?|sum):?$"
_WEIGHT = ("weights", "weight", "n_custs")
_MEANINGS = (
    "frequency counts visits after the first, recency runs from the first visit to the last, "
    "and T from the first visit to the end of the data."
)


@dataclass(frozen=True)
class Source:
    """`activity` is None for a summary table."""

    summary: Summary
    counting: Counting
    as_of: date | None
    activity: Activity | None = None
    notes: Sequence[Note] = ()

    @classmethod
    def of_log(cls, activity: Activity, counting: Counting) -> "Source":
        summary, notes = summarise(activity, counting), list(activity.notes)
        if counting.events and (left_out := activity.n_users - summary.users.height):
            events = " or ".join(counting.events)
            notes.append(Note(f"Left out {counted(left_out, 'user')}: no {events} event."))
        return cls(summary, counting, activity.as_of_date, activity, notes)

    @cached_property
    def grouped(self) -> tuple[Histories, IntArray]:
        return Histories.from_summary(self.summary).grouped()

    def log_for(self, flag: str) -> Activity:
        if self.activity is None:
            raise UsageError(f"{flag} needs an event log, and this input is a summary table.")
        return self.activity


def read_source(events: Any, counting: Counting, reading: dict[str, Any]) -> Source:
    options = ReadOptions.of(reading)
    if not _is_summary(events, options):
        needs = Needs(attributes=False, event_counts=bool(counting.events), numerics=False)
        activity = read_events(events, needs=needs, **reading)
        require_events(activity, counting)
        activity.check_fits(_BYTES_PER_USER * activity.n_users, "A row for each user")
        return Source.of_log(activity, counting)
    if counting.events or options.where or options.users is not None:
        raise UsageError("--event, --where and --users need a log; this input is a summary table.")
    table = read_table(events, options)
    notes = [
        Note(f"Read as a summary table whose unit of time is the {counting.period} (--period).")
    ]
    is_total = table.text(table.columns[0]).str.contains(_TOTAL).fill_null(False)
    if is_total.any():
        notes.append(Note(f"Left out {table.place(is_total.arg_true()[0])}: a row of totals."))
    users = _summary_rows(table.filter(~is_total), options)
    return Source(Summary(users), counting, options.as_of, notes=notes)


def _is_summary(events: Any, options: ReadOptions) -> bool:
    if isinstance(events, Activity) or options.time_col:
        return False
    columns = peek_columns(events, options)
    return all(find_name(columns, _SPELLINGS[name]) for name in ("frequency", "recency"))


def _summary_rows(table: UserTable, options: ReadOptions) -> pl.DataFrame:
    def refuse(is_bad: pl.Series, fault: str, hint: str | None = None) -> None:
        if is_bad.any():
            place = table.place(is_bad.arg_true()[0])
            raise InputError(f"{place}: {fault} ({is_bad.sum():,} of {len(is_bad):,} rows).", hint)

    def within(column: str, most: float) -> pl.Series:
        values = table.numbers(column)
        is_bad = ~values.is_between(0, most).fill_null(False)
        refuse(is_bad, f"{column!r} is not a number from 0 to the limit of {most:,}")
        return values

    names = {name: table.require(*spellings) for name, spellings in _SPELLINGS.items()}
    frequency = within(names["frequency"], MAX_FREQUENCY)
    recency, age = (within(names[name], MAX_DURATION_DAYS) for name in ("recency", "age"))
    refuse(frequency != frequency.floor(), "frequency is not a whole number", _MEANINGS)
    refuse(recency > age, "recency is greater than T", _MEANINGS)
    refuse((frequency == 0) & (recency > 0), "recency is above 0 with no repeat visit", _MEANINGS)
    if not (frequency == 0).any():
        refuse((frequency == 1) & (recency == 0), "frequency counts the first visit", _MEANINGS)

    ids = _ids(table, options, taken={*names.values(), table.find(*_MONEY), table.find(*_WEIGHT)})
    refuse(ids.is_null(), "the user id is blank")
    if_a_log = "A summary has a row per user. If this is a log, pass --time-col."
    refuse(~ids.is_first_distinct(), "the user id is on an earlier row too", if_a_log)
    columns = {
        "user_id": ids,
        "frequency": frequency.cast(pl.Int32),
        "recency": recency,
        "age": age,
    }
    if (money := table.find(*_MONEY)) and table.text(money).count():
        mean = table.numbers(money)
        refuse(mean.is_null() & (frequency > 0), f"{money!r} is blank for a repeat user")
        amount = mean.fill_null(0) * frequency * options.revenue_scale
        refuse(amount.abs() > _MAX_AMOUNT, f"{money!r} adds up past the limit of {_MAX_AMOUNT:g}")
        columns |= {"purchase_periods": columns["frequency"], "purchase_amount": amount}
    if weight := table.find(*_WEIGHT):
        columns["weight"] = within(weight, 10**10)
    return pl.DataFrame(columns).sort("user_id")


def _ids(table: UserTable, options: ReadOptions, taken: set[str | None]) -> pl.Series:
    """The named column, a usual one, a saved index, or else the row numbers."""
    if options.user_col:
        return table.ids(table.require(options.user_col))
    column = table.find(*USUAL["user"], "id") or table.columns[0]
    if column not in taken:
        return table.ids(column)
    rows = pl.int_range(1, table.height + 1, eager=True)
    return rows.cast(pl.String).str.zfill(len(str(table.height)))
