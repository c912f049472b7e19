"""A row per customer: frequency, recency and age, as lifetimes summarises them."""

from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from ltvtool.days import MAX_DURATION_DAYS
from ltvtool.errors import InputError, UsageError
from ltvtool.features.rfm import Counting, Summary
from ltvtool.features.rfm_table import RfmTable
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.ingest.tables.kinds import RFM, Kind
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions

MAX_FREQUENCY = 100_000

_MAX_AMOUNT = 1e15

_SPELLINGS = {
    "frequency": ("frequency", "frequency_cal", "x"),
    "recency": ("recency", "recency_cal", "t_x"),
    "age": ("T", "T_cal", "periods", "n_periods", "n", "age"),
}
_MONEY = ("monetary_value", "monetary_value_cal", "monetary", "zbar")
_WEIGHT = ("weights", "weight", "n_custs")
_MEANINGS = (
    "frequency counts visits after the first, recency runs from the first visit to the last, "
    "and T from the first visit to the end of the data."
)


@dataclass(frozen=True)
class RfmReader:
    counting: Counting
    kind: ClassVar[Kind] = RFM

    def read(self, source: Inputs, options: ReadOptions) -> RfmTable:
        if self.counting.events:
            raise UsageError("--event needs a log, and this input is a summary table.")
        table, notes = read_table(source, options).without_totals()
        unit = (
            f"Read as a summary table whose unit of time is the {self.counting.period} (--period)."
        )
        return RfmTable(Summary(_summary_rows(table, options)), options.as_of, [Note(unit), *notes])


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
