"""Delimited text to rows, by pyarrow's streaming reader.

Polars parses somewhat faster, but holds 400 MB ahead of its use and any line however long, and
takes neither a stray quote nor another encoding.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import pyarrow
import pyarrow.csv

from ltvtool.errors import InputError
from ltvtool.ingest.files.layout import Layout, distinct_names
from ltvtool.ingest.files.sources import Content, spooled
from ltvtool.ingest.files.unpacking import (
    MAX_LINE_BYTES,
    arrow_stream,
    compression_of,
    count_line_ends,
    last_line,
    line_too_long,
    unpacked,
)
from ltvtool.threads import read_ahead

OVERFLOW = "\0overflow"  # Holds what a row has beyond the header's last column.

_BLOCK_BYTES = MAX_LINE_BYTES  # Pyarrow refuses a row that fills a whole block.
_USUAL_BLOCK_ROWS = 20_000
_LABEL = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())


@dataclass(frozen=True)
class Wishes:
    """A batch's size, and the text columns that may come in another type where that is cheaper."""

    batch_rows: int
    labels: Mapping[str, pl.Categorical]
    types: Mapping[str, pl.DataType]  # Of columns that seem to be in ISO form or plain numbers.


@dataclass(frozen=True)
class Delimited:
    name: str
    content: Content
    layout: Layout
    encoding: str

    @cached_property
    def _utf8(self) -> Content:
        """Pyarrow reads ahead on a thread that must not call Python, or an exit could abort."""
        if self.encoding == "utf-8" and compression_of(self.content) != "xz":
            return self.content
        with unpacked(self.content) as raw:
            stream = pyarrow.input_stream(raw)
            return spooled(pyarrow.transcoding_input_stream(stream, self.encoding, "utf-8"))

    def batches(self, columns: Sequence[str], skip: int, wishes: Wishes) -> Iterator[pl.DataFrame]:
        """Every row after the first `skip`. A guessed type would merge the ids 007 and 7."""
        if not self.layout.usual_fields:
            return
        header = distinct_names(self.layout.header)
        places = {name: header.index(name) for name in columns}
        # A line end may hide in any cell. Counting them all is cheaper than looking at the unused
        # columns, unless it takes unpacking the file twice.
        is_counted = len(header) > len(places) and not compression_of(self._utf8)
        rows = _Rows(self, places, skip, wishes, skips_unused=is_counted)
        try:
            yield from rows.read(arrow_stream(self._utf8))
        except pyarrow.ArrowInvalid as error:
            if "straddl" in str(error):
                raise line_too_long(self.name) from None
            if "invalid UTF8" in str(error) or "columns, got" in str(error):
                raise UnicodeError("some of its bytes are not UTF-8") from None
            raise
        unended = last_line(self._utf8)
        is_hidden = is_counted and count_line_ends(self._utf8) + bool(unended) != rows.n_lines
        if is_hidden or rows.has_line_ends_in_cells or unended.count(b'"') % 2:
            self._check_quotes()
        if unended:
            rows.check_last_is_whole()

    def _check_quotes(self) -> None:
        """Pyarrow takes a quote that was left open for the start of a long cell, rows and all."""
        with (
            unpacked(self.content) as raw,
            io.TextIOWrapper(raw, self.encoding, newline="") as text,
        ):
            for _ in range(self.layout.header_line):
                text.readline()
            rows = _strictly(text, self.layout)
            try:
                deque(rows, maxlen=0)
            except csv.Error as error:
                raise _open_quote(self.name, self.layout.header_line + rows.line_num) from error


class _Rows:
    """Pyarrow hands back any row with an unusual number of fields: these are put in their place."""

    def __init__(
        self, file: Delimited, places: dict[str, int], skip: int, wishes: Wishes, skips_unused: bool
    ) -> None:
        self._wishes, self._skips_unused = wishes, skips_unused
        self._file, self._layout, self._places = file, file.layout, places
        self._next_number = file.layout.header_line + skip + 1
        self.has_line_ends_in_cells = False
        self._uneven: deque[tuple[int, str]] = deque()
        self._last_widths: deque[tuple[int, int]] = deque(maxlen=2)

    @property
    def n_lines(self) -> int:
        """So far, if no cell holds a line end."""
        return self._next_number - 1

    def read(self, stream: Any) -> Iterator[pl.DataFrame]:
        layout, wishes = self._layout, self._wishes
        fields = [str(place) for place in range(layout.usual_fields)]
        labels = [str(at) for name, at in self._places.items() if name in wishes.labels]
        wanted = {*self._places.values(), *range(len(layout.header), len(fields))}
        used = [field for at, field in enumerate(fields) if at in wanted]
        types = dict.fromkeys(fields, pyarrow.binary()) | dict.fromkeys(used, pyarrow.string())
        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # Only then are uneven rows numbered.
                block_size=_BLOCK_BYTES,
                skip_rows=layout.header_line,
                skip_rows_after_names=self._next_number - layout.header_line - 1,
                column_names=fields,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=types | dict.fromkeys(labels, _LABEL),
                include_columns=used if self._skips_unused else fields,
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as reader:
            at_once = -(-wishes.batch_rows // _USUAL_BLOCK_ROWS)
            # Parsing is the one step that cannot be shared out, so its thread does nothing else.
            with closing(read_ahead(iter(lambda: list(islice(reader, at_once)), []))) as parsed:
                for blocks in parsed:
                    yield self._with_uneven(pyarrow.Table.from_batches(blocks))
        while self._uneven:
            yield self._with_uneven(pyarrow.Table.from_batches([], reader.schema))

    def check_last_is_whole(self) -> None:
        """Refuse a last line that stops short, as an interrupted download's does."""
        usual, last = self._layout.usual_fields, self.n_lines
        before, final = (dict(self._last_widths).get(number, usual) for number in (last - 1, last))
        if 0 < final < min(before, len(self._layout.header)):
            raise InputError(
                f"{self._file.name} is cut short: its last line has {final} of {before} fields.",
                hint="Export or copy it again.",
            )

    def _frame(self, table: Any, may_code: bool) -> pl.DataFrame:
        whole = {int(field): table[field].combine_chunks() for field in table.column_names}
        self.has_line_ends_in_cells |= any(map(_has_line_ends, whole.values()))
        blank = pl.Series([None], dtype=pl.String).new_from_index(0, table.num_rows)

        def column(name: str, at: int) -> pl.Series:
            if at not in whole:
                return blank
            cells = whole[at]
            if name in self._wishes.labels:
                values = self._unpadded(pl.Series(cells.dictionary))
                coded = values.cast(self._wishes.labels[name]) if may_code else values
                return coded[pl.Series(cells.indices.view(pyarrow.uint32()))]
            if may_code and name in self._wishes.types:
                cells = _in_type(cells, self._wishes.types[name])
            return self._unpadded(pl.Series(cells))

        beyond = range(len(self._layout.header), self._layout.usual_fields)
        columns = {name: column(name, at) for name, at in self._places.items()}
        columns[OVERFLOW] = reduce(
            pl.Series.fill_null, (column(OVERFLOW, at) for at in beyond), blank
        )
        return pl.DataFrame(columns)

    def _unpadded(self, cells: pl.Series) -> pl.Series:
        is_padded = self._layout.has_padded_quotes and cells.dtype == pl.String
        return cells.str.replace(r'(?s)^ +"(.*)"$', "$1") if is_padded else cells

    def _schema(self) -> dict[str, Any]:
        return dict.fromkeys([*self._places, OVERFLOW], pl.String)

    def _set_aside(self, row: Any) -> str:
        self._uneven.append((row.number, row.text))
        return "skip"

    def _with_uneven(self, table: Any) -> pl.DataFrame:
        first, taken = self._next_number, []
        self._next_number += table.num_rows
        while self._uneven and self._uneven[0][0] <= self._next_number:
            taken.append(self._uneven.popleft())
            self._next_number += 1
        even = self._frame(table, may_code=not taken)
        if not taken:
            return even
        uneven = pl.DataFrame([self._cells(*row) for row in taken], self._schema(), orient="row")
        is_uneven = np.zeros(self._next_number - first, dtype=bool)
        is_uneven[[number - first for number, _ in taken]] = True
        return pl.concat([even, uneven])[is_uneven.argsort(kind="stable").argsort()]

    def _cells(self, number: int, text: str) -> list[str | None]:
        try:
            cells: list[str] = next(_strictly([text], self._layout), [])
        except csv.Error:
            raise _open_quote(self._file.name, number) from None
        self._last_widths.append((number, len(cells) if text.strip("` ") else 0))
        n_columns = len(self._layout.header)
        padded = cells + [""] * n_columns
        return [
            *(padded[place] or None for place in self._places.values()),
            next(filter(None, cells[n_columns:]), None),
        ]


def _has_line_ends(cells: Any) -> bool:
    """In any cell, by the bytes of all: this also takes a tab for one, which costs only time."""
    cells = cells.dictionary if cells.type == _LABEL else cells
    return bool(np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) <= ord("\r"))


def _in_type(cells: Any, dtype: pl.DataType) -> Any:
    """Where every cell has the plain form, which takes half the time that polars does from text."""
    with suppress(pyarrow.ArrowInvalid):
        return cells.cast(pl.Series(dtype=dtype).to_arrow().type)
    return cells


def _strictly(lines: Any, layout: Layout) -> Any:
    return csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)


def _open_quote(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line:,}: a quote here or above is not closed, or the file is cut short.",
        hint='In a value that starts with a quote, any other quote must be doubled: "".',
    )
