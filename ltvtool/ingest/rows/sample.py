"""Some of a table's rows, from whose values the parts of its columns are settled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import polars as pl

from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY, DateReader, looks_like_dates
from ltvtool.ingest.cells.numbers import NumberReader, Numbers, looks_numeric
from ltvtool.ingest.files.batches import RawTable

NUMERIC_SHARE = 0.95  # A column with more words than this allows is text.
ROWS_SEARCHED = 200_000  # About one batch, so that looking further costs a few hundredths.

_ENOUGH_ROWS = 20
_MOST_ROWS = 2_500


@dataclass(frozen=True)
class Sample:
    table: RawTable
    rows: pl.DataFrame
    _numbers: dict[str, Numbers | None] = field(default_factory=dict)

    @classmethod
    def of(cls, table: RawTable) -> "Sample":
        return cls(table, table.sample)

    def further(self, columns: Sequence[str]) -> "Sample":
        """Many more rows of these columns, each with its FILE."""
        return Sample(self.table, self.table.head(columns, ROWS_SEARCHED))

    def with_amounts(self, amounts: Sequence[str]) -> "Sample":
        """Rows with a number other than zero in any of these columns. A game has few such rows."""
        found = self._nonzero(amounts)
        if found.height < _ENOUGH_ROWS and self.rows.height >= _MOST_ROWS:
            found = self.further(self.rows.columns)._nonzero(amounts)
        return Sample(self.table, found.head(_MOST_ROWS))

    def _nonzero(self, columns: Sequence[str]) -> pl.DataFrame:
        return self.rows.filter(pl.any_horizontal(False, *(self.amounts(c) != 0 for c in columns)))

    def text(self, column: str) -> pl.Series:
        return labels.tidy_text(labels.as_text(self.rows[column])).alias(column)

    def values(self, column: str) -> list[str]:
        return self.text(column).drop_nulls().unique(maintain_order=True).to_list()

    def days(self, column: str) -> pl.Series:
        options = self.table.options
        where = f"{self.table.name}, column {column!r}"
        whole = partial(self.table.column, column)
        reader = DateReader(where, whole, options.timezone, options.date_order)
        return reader.read(self.rows[column]) // SLOTS_PER_DAY

    def has_text(self, column: str) -> bool:
        return isinstance(self.rows[column].dtype, pl.String | pl.Categorical | pl.Enum | pl.Null)

    def has_dates(self, column: str) -> bool:
        cells = self.rows[column]
        return cells.dtype in (pl.Date, pl.Datetime) or (
            cells.dtype == pl.String and looks_like_dates(self.text(column))
        )

    def numbers(self, column: str) -> Numbers | None:
        """None for a column of words, dates or flags. A blank column counts as numbers."""
        if column not in self._numbers:
            self._numbers[column] = self._read(column)
        return self._numbers[column]

    def _read(self, column: str) -> Numbers | None:
        cells, table = self.rows[column], self.table
        if isinstance(cells.dtype, pl.Categorical | pl.Enum):
            cells = cells.cast(pl.String)
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Null)):
            return None
        reader = NumberReader("", list, table.options.decimal, table.separator, must_be_sure=False)
        read = reader.read(cells)
        return read if read.unreadable.sum() <= read.values.count() else None

    def amounts(self, column: str) -> pl.Series:
        """Zero wherever there is no number."""
        read = self.numbers(column)
        return read.values.fill_null(0.0) if read else pl.zeros(self.rows.height, eager=True)


def first_values(table: RawTable, column: str) -> pl.Series:
    """Some of a column's values, however far into the file the first one is."""
    cells = pl.Series(dtype=pl.String)
    for batch in chain([table.sample[column]], table.column(column, with_peers=False)):
        found = batch.drop_nulls().cast(pl.String).unique(maintain_order=True).head(_MOST_ROWS)
        cells = found if len(found) else cells
        if len(looks_numeric(found)):
            break
    return cells


def is_numeric(cells: pl.Series) -> bool:
    """Blanks such as `NA` do not count, and one slip of the pen is allowed."""
    is_number = looks_numeric(cells.drop_nulls().unique())
    allowed = (1 - NUMERIC_SHARE) * len(is_number) + (len(is_number) > 4)
    return bool(is_number.any()) and (~is_number).sum() <= allowed
