"""A table's columns as dates, numbers and row tests, each column keeping one spelling."""

import operator
from collections.abc import Iterable
from functools import partial

import polars as pl

from ltvtool.errors import UsageError
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import (
    SLOTS_PER_DAY,
    DateReader,
    check_zone,
    floor_divided,
    iso_type,
    looks_like_dates,
)
from ltvtool.ingest.cells.enums import Encoder, Tidy, encode, is_marked, values_of
from ltvtool.ingest.cells.numbers import NumberReader, Numbers
from ltvtool.ingest.files.batches import RawTable
from ltvtool.ingest.rows.roles import RowTest

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class Cells:
    def __init__(self, table: RawTable, times_are_utc: bool = False) -> None:
        self._table = table
        self._times_are_utc = times_are_utc
        self._dates: dict[tuple[str, bool], DateReader] = {}
        self._numbers: dict[str, NumberReader] = {}
        self._encoders: dict[tuple[str, Tidy], Encoder] = {}

    def where(self, column: str) -> str:
        return f"{self._table.name}, column {column!r}"

    def slots(self, cells: pl.Series) -> pl.Series:
        return self._date_reader(cells.name, to_utc=False).read(cells)

    def instants(self, cells: pl.Series) -> pl.Series:
        """Microseconds since 1970 in UTC, however the time is spelt; null where it is no date."""
        is_local = check_zone(self._table.options.timezone) != "UTC"
        return self._date_reader(cells.name, to_utc=is_local).times(cells)

    def _date_reader(self, name: str, to_utc: bool) -> DateReader:
        options = self._table.options
        if (name, to_utc) not in self._dates:
            self._dates[name, to_utc] = DateReader(
                self.where(name),
                partial(self._table.column, name),
                options.timezone,
                options.date_order,
                self._times_are_utc,
                to_utc,
            )
        return self._dates[name, to_utc]

    def days(self, cells: pl.Series) -> pl.Series:
        return floor_divided(self.slots(cells), SLOTS_PER_DAY)

    def numbers(self, cells: pl.Series, is_money: bool = True) -> Numbers:
        return self._number_reader(cells.name, is_money).read(cells)

    def plain_types(
        self, times: Iterable[str], money: Iterable[str], numbers: Iterable[str]
    ) -> dict[str, pl.DataType]:
        """Those of these columns of delimited text that are cheaper to cast as they are read."""
        if self._table.separator is None:
            return {}
        sample = self._table.sample
        types = {name: iso_type(sample[name]) for name in times}
        for names, is_money in ((money, True), (numbers, False)):
            types |= {it: self._number_reader(it, is_money).plain_type(sample[it]) for it in names}
        return {name: dtype for name, dtype in types.items() if dtype is not None}

    def _number_reader(self, name: str, is_money: bool) -> NumberReader:
        """Only money is worth stopping for: elsewhere the separator settles `1,234`."""
        table = self._table
        if name not in self._numbers:
            self._numbers[name] = NumberReader(
                self.where(name),
                partial(table.column, name) if name in table.schema else list,
                table.options.decimal,
                table.separator,
                must_be_sure=is_money,
            )
        return self._numbers[name]

    def coded(self, cells: pl.Series, tidy: Tidy = labels.tidy_text) -> pl.Series:
        encoder = self._encoders.get((cells.name, tidy)) or Encoder(tidy)
        text = cells if isinstance(cells.dtype, pl.Categorical) else labels.as_text(cells)
        return self._encoders.setdefault((cells.name, tidy), encoder).encode(text)

    def passing(self, cells: pl.Series, test: RowTest) -> pl.Series:
        """Text matches in any letter case; `<` and `>` compare numbers or dates."""
        if test.operator in _COMPARISONS:
            bound = pl.Series([test.value])
            if looks_like_dates(bound):
                order = self._table.options.date_order
                limit = DateReader("--where", lambda: [bound], order=order).read(bound)
                values, bound = self.days(cells), limit // SLOTS_PER_DAY
            else:
                values, bound = self.numbers(cells).values, bound.cast(pl.Float64, strict=False)
            if not bound.count():
                raise UsageError(f"--where {test.text}: {test.value!r} is not a number or a date.")
            return pl.Series(_COMPARISONS[test.operator](values, bound.item())).fill_null(False)
        wanted = [value.strip().lower() for value in test.value.split(",")]
        coded = encode(labels.as_text(cells), labels.tidy_text)
        text = values_of(coded.dtype).str.to_lowercase().str.replace(r"^(-?[0-9]+)\.0+$", "$1")
        matches = is_marked(coded, text.is_in(wanted).to_list()) | (
            coded.is_null() & ("" in wanted)
        )
        return matches if test.operator == "=" else ~matches
