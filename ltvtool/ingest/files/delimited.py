"""Delimited text: where the header is, what separates fields, and a scan of the rows as text."""

import bz2
import csv
import gzip
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, cast

import polars as pl

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.engine.holding import nameless_file
from ltvtool.ingest.files.sources import Content
from ltvtool.ingest.rows.spellings import is_usual_heading

MAX_LINE_BYTES = 1 << 20
OVERFLOW = "\0overflow"  # Holds what a row has beyond the header's last column.

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Layout:
    separator: str
    header: tuple[str, ...]
    header_line: int  # Counted from 1.


@contextmanager
def unpacked(content: Content) -> Iterator[IO[bytes]]:
    """The bytes of a file from its start, decompressed where they are compressed."""
    with _opened(content) as raw:
        magic = raw.read(4)
        raw.seek(0)
        if magic.startswith(_GZIP):
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw))
        elif re.match(rb"BZh[1-9]", magic):
            yield bz2.BZ2File(raw)
        elif magic == _ZSTD:
            import pyarrow

            yield io.BufferedReader(pyarrow.CompressedInputStream(raw, "zstd"))
        else:
            yield raw


def rewound(content: Content) -> Content:
    if not isinstance(content, Path):
        content.seek(0)
    return content


def _opened(content: Content) -> IO[bytes]:
    """A handle that can be closed without closing a temporary file for good."""
    if isinstance(content, Path):
        return content.open("rb")
    copy = os.fdopen(os.dup(content.fileno()), "rb")
    copy.seek(0)
    return copy


def first_lines(name: str, content: Content, encoding: str) -> list[str]:
    with unpacked(content) as raw, io.TextIOWrapper(raw, encoding, newline="") as text:
        lines = list(islice(iter(lambda: text.readline(MAX_LINE_BYTES), ""), _HEADER_SEARCH_ROWS))
    if any(len(line) >= MAX_LINE_BYTES for line in lines) and not lines[0].startswith("["):
        raise InputError(f"{name} has a line of over 1 MB, which is past the limit.")
    return [line.removeprefix("\ufeff") for line in lines]


def find_layout(lines: Sequence[str], separator: str | None) -> Layout:
    """Of the usual separators, the one that gives the most convincing header."""
    separators = _SEPARATORS
    if separator is not None:
        separators = {"tab": "\t", "\\t": "\t"}.get(separator, separator)
        if len(separators.encode()) != 1:
            raise UsageError(f"--separator {separator!r} is not one character.", "Try ';' or tab.")
    for candidate in separators:  # The usual case, quickly: a log can be thousands of files.
        top = list(islice(csv.reader(lines, delimiter=candidate, skipinitialspace=True), 3))
        is_even = len({len(row) for row in top}) == 1 and lines[0].count('"') % 2 == 0
        if is_even and 2 * _conviction(top[0])[0] > len(top[0]) > 1:
            return Layout(candidate, tuple(top[0]), 1)
    layouts = {}
    for candidate in separators:
        reader = csv.reader(lines, delimiter=candidate, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in reader]
        row, line = rows[header_row([row for row, _ in rows])]
        like_it = sum(len(other) == len(row) > 1 for other, _ in rows)
        named, filled = _conviction(row)
        layouts[Layout(candidate, tuple(row), line)] = named, like_it, filled
    return max(layouts, key=layouts.__getitem__)


def header_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The header's index: titles and notes above a table are narrower, or name no columns."""
    rows = rows[:_HEADER_SEARCH_ROWS]
    widths = Counter(len(row) for row in rows if _filled(row) > 1)
    usual = widths.most_common(1)[0][0] if widths else 1
    named = [_conviction(row)[0] if 2 * len(row) > usual else 0 for row in rows]
    if max(named) >= 2:
        return next(index for index, count in enumerate(named) if count >= max(2, max(named) / 2))
    fullest = max(map(_filled, rows))
    return next(index for index, row in enumerate(rows) if _filled(row) > 0.6 * fullest - 0.1)


def _filled(row: Iterable[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def _conviction(row: Sequence[str | None]) -> tuple[int, int]:
    return sum(is_usual_heading(cell) for cell in set(row) if cell), _filled(row)


def distinct_names(header: Iterable[str | None]) -> list[str]:
    """Names without stray spaces; a blank or repeated one gets its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = (cell or "").strip() or f"unnamed {position}"
        names[f"{name} (column {position})" if name in names else name] = None
    return list(names)


def blocks(content: Content, layout: Layout, size: int) -> Iterator[bytes]:
    """The rows below the header, about `size` bytes at a time, cut only between rows.

    Polars would read a whole file ahead of its use, and hold it in memory.
    """
    with unpacked(content) as raw:
        for _ in range(layout.header_line):
            raw.readline()
        while block := raw.read(size + _to_line_end(raw, size)):
            quotes = block.count(b'"') if b'"' in block else 0
            rest = bytearray()
            is_whole = block.endswith(b"\n") and quotes % 2 == 0
            while not is_whole and (line := raw.readline(MAX_LINE_BYTES)):
                rest += line
                quotes += line.count(b'"')
                is_whole = quotes % 2 == 0
                if len(rest) >= MAX_LINE_BYTES:
                    raise csv.Error("a row is over 1 MB long, which is past the limit")
            yield block + rest if rest else block


def _to_line_end(raw: IO[bytes], ahead: int) -> int:
    """Where looking ahead is free, a block is read to a line's end and so need not be copied."""
    if not isinstance(getattr(raw, "raw", None), io.FileIO):
        return 0
    return os.pread(raw.fileno(), 4_096, raw.tell() + ahead).find(b"\n") + 1


def parse(block: bytes, layout: Layout) -> pl.LazyFrame:
    """All columns as text: a guessed type would merge the ids 007 and 7."""
    names = [*distinct_names(layout.header), OVERFLOW]
    return pl.scan_csv(
        block,
        has_header=False,
        separator=layout.separator,
        schema={f"column_{index}": pl.String for index in range(len(names))},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    ).rename({f"column_{index}": name for index, name in enumerate(names)})


def tidy_copy(name: str, content: Content, layout: Layout, encoding: str) -> IO[bytes]:
    """The same table as strict UTF-8 CSV, for files that only a lenient reader takes."""
    copy = nameless_file()
    out = io.TextIOWrapper(copy, "utf-8", newline="")
    with unpacked(content) as raw, io.TextIOWrapper(raw, encoding, newline="") as text:
        out.write("\n" * sum(1 for _ in islice(text, layout.header_line)))
        rows = csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True)
        try:
            csv.writer(out, delimiter=layout.separator).writerows(rows)
        except csv.Error as error:
            raise InputError(
                f"{name}, line {layout.header_line + rows.line_num:,}: {error}.",
                hint="A quote here or above is not closed, or the file is cut short.",
            ) from None
    out.flush()
    return out.detach()


def check_ending(name: str, content: Content, layout: Layout) -> None:
    """Refuse a plain file whose last line stops short, as an interrupted download's does."""
    with _opened(content) as file:
        if file.read(4).startswith((_GZIP, _ZSTD, b"BZh")):
            return  # These mark their own end.
        file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 16)))
        *earlier, last = file.read().decode(errors="replace").split("\n")
    if len(earlier) < 2 or not last.strip("` \r") or last.count('"') % 2:
        return
    before, final = (
        len(next(csv.reader([line], delimiter=layout.separator), []))
        for line in (earlier[-1], last)
    )
    if final < min(before, len(layout.header)):
        raise InputError(
            f"{name} is cut short: its last line has {final} of {before} fields.",
            hint="Export or copy it again.",
        )
