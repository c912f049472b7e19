"""Delimited text to rows of text, by pyarrow's streaming reader.

Polars parses a quarter faster, but holds 400 MB ahead of its use and any line however long, and
takes neither a stray quote nor another encoding.
"""

import codecs
import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow
import pyarrow.csv

from ltvtool.errors import InputError
from ltvtool.ingest.files.layout import Layout, distinct_names
from ltvtool.ingest.files.sources import Content
from ltvtool.ingest.files.unpacking import MAX_LINE_BYTES, line_too_long, unpacked

OVERFLOW = "\0overflow"  # Holds what a row has beyond the header's last column.

_BLOCK_BYTES = MAX_LINE_BYTES  # Pyarrow refuses a row that fills a whole block.
_BLOCKS_PER_BATCH = 10


@dataclass(frozen=True)
class Delimited:
    name: str
    content: Content
    layout: Layout
    encoding: str

    def batches(self, columns: Sequence[str], skip: int) -> Iterator[pl.DataFrame]:
        """Every row after the first `skip`. A guessed type would merge the ids 007 and 7."""
        if not self.layout.usual_fields:
            return
        header = distinct_names(self.layout.header)
        places = {name: header.index(name) for name in columns}
        rows = _Rows(self, places, skip)
        with unpacked(self.content) as raw:
            counted = _CheckedText(raw, self.encoding)
            try:
                yield from rows.read(counted)
            except pyarrow.ArrowInvalid as error:
                raise line_too_long(self.name) if "straddl" in str(error) else error from None
        if not counted.ends_with_line_end:
            rows.check_last_is_whole()
        if counted.n_lines != rows.next_number - 1:
            self._check_quotes()

    def _check_quotes(self) -> None:
        """Some cells span lines. If a quote was left open, pyarrow has hidden rows in them."""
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

    def __init__(self, file: Delimited, places: dict[str, int], skip: int) -> None:
        self._file, self._layout, self._places, self._skip = file, file.layout, places, skip
        self.next_number = file.layout.header_line + skip + 1
        self._uneven: deque[tuple[int, str]] = deque()
        self._last_widths: deque[tuple[int, int]] = deque(maxlen=2)

    def read(self, stream: io.RawIOBase) -> Iterator[pl.DataFrame]:
        layout = self._layout
        fields = [str(place) for place in range(layout.usual_fields)]
        wanted = {name: str(place) for name, place in self._places.items()}
        beyond = fields[len(layout.header) :]
        included = [*wanted.values(), *beyond]
        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # Only then are uneven rows numbered.
                block_size=_BLOCK_BYTES,
                skip_rows=layout.header_line,
                skip_rows_after_names=self._skip,
                column_names=fields,
                encoding=self._file.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(included, pyarrow.string()),
                include_columns=included,
                include_missing_columns=True,
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        ) as reader:
            while blocks := list(islice(reader, _BLOCKS_PER_BATCH)):
                read = pl.DataFrame(pyarrow.Table.from_batches(blocks))
                if layout.has_padded_quotes:
                    read = read.select(pl.all().str.replace(r'(?s)^ +"(.*)"$', "$1"))
                even = {name: read[place] for name, place in wanted.items()}
                blank = pl.Series(dtype=pl.String).clear(read.height)
                even[OVERFLOW] = read.select(pl.coalesce(beyond)).to_series() if beyond else blank
                yield self._with_uneven(pl.DataFrame(even))
        while self._uneven:
            yield self._with_uneven(pl.DataFrame(schema=self._schema()))

    def check_last_is_whole(self) -> None:
        """Refuse a last line that stops short, as an interrupted download's does."""
        usual, last = self._layout.usual_fields, self.next_number - 1
        before, final = (dict(self._last_widths).get(number, usual) for number in (last - 1, last))
        if 0 < final < min(before, len(self._layout.header)):
            raise InputError(
                f"{self._file.name} is cut short: its last line has {final} of {before} fields.",
                hint="Export or copy it again.",
            )

    def _schema(self) -> dict[str, Any]:
        return dict.fromkeys([*self._places, OVERFLOW], pl.String)

    def _set_aside(self, row: Any) -> str:
        self._uneven.append((row.number, row.text))
        return "skip"

    def _with_uneven(self, even: pl.DataFrame) -> pl.DataFrame:
        first, taken = self.next_number, []
        self.next_number += even.height
        while self._uneven and self._uneven[0][0] <= self.next_number:
            taken.append(self._uneven.popleft())
            self.next_number += 1
        if not taken:
            return even
        uneven = pl.DataFrame([self._cells(*row) for row in taken], self._schema(), orient="row")
        is_uneven = np.zeros(self.next_number - first, dtype=bool)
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


class _CheckedText(io.RawIOBase):
    """The bytes as they are, with their lines counted and their encoding checked."""

    def __init__(self, raw: IO[bytes], encoding: str) -> None:
        self._raw = raw
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._n_line_ends = 0
        self.ends_with_line_end = False

    @property
    def n_lines(self) -> int:
        return self._n_line_ends + (not self.ends_with_line_end)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self._raw.read(size)
        self._decoder.decode(block, final=not block)
        if block:
            self._n_line_ends += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            self.ends_with_line_end = block.rstrip(b"\0").endswith((b"\n", b"\r"))
        return block


def _strictly(lines: Any, layout: Layout) -> Any:
    return csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)


def _open_quote(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line:,}: a quote here or above is not closed, or the file is cut short.",
        hint='In a value that starts with a quote, any other quote must be doubled: "".',
    )
