"""Opening any supported file as a table under the user's own column names."""

import codecs
import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files.delimited import Delimited
from ltvtool.ingest.files.json_lines import JsonLines, read_array
from ltvtool.ingest.files.layout import HEADER_SEARCH_ROWS, Layout, distinct_names, find_layout
from ltvtool.ingest.files.nested import MAX_COLUMNS, flattened, too_many_columns
from ltvtool.ingest.files.sources import Content, Source, spooled
from ltvtool.ingest.files.unpacking import MAX_LINE_BYTES, compression_of, line_too_long, unpacked
from ltvtool.options.reading import ReadOptions

_LARGE_PARQUET_BYTES = 20_000_000

_READ_ERRORS = (
    OSError,
    EOFError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pyarrow.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@dataclass(frozen=True)
class File:
    source: Source
    content: Delimited | JsonLines | pl.LazyFrame
    schema: pl.Schema
    first_line: int = 1
    partition: Mapping[str, str | None] = field(default_factory=dict)  # Columns from its path.

    @property
    def layout(self) -> Layout | None:
        return self.content.layout if isinstance(self.content, Delimited) else None

    def place(self, row: int) -> str:
        word = "row" if self.layout is None else "line"
        return f"{self.source.name}, {word} {self.first_line + row:,}"


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file into an error that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the encoding expected ({error}).",
            hint="Save it as UTF-8, or name its encoding, as in --encoding cp1252 or utf-16.",
        ) from None
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{name} cannot be opened: {error.strerror or error}.") from None
    except _READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{name} cannot be read: {cause}.", hint="It may be damaged or cut short."
        ) from None


def open_file(source: Source, options: ReadOptions) -> File:
    with reading(source.name):
        file = _open(source, options)
    if len(file.schema) > MAX_COLUMNS:
        raise too_many_columns(source.name)
    partition = {key: value for key, value in source.partition.items() if key not in file.schema}
    if not partition:
        return file
    schema = pl.Schema({**file.schema, **dict.fromkeys(partition, pl.String())})
    return replace(file, schema=schema, partition=partition)


def _open(source: Source, options: ReadOptions) -> File:
    if source.frame is not None:
        return _typed_file(source, source.frame.lazy())
    content = source.content()
    with unpacked(content) as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        return _parquet(source, content, options)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from ltvtool.ingest.files.sheets import read_workbook

        with unpacked(content) as raw:
            rows, first_line = read_workbook(raw.read())
        return _typed_file(source, rows.lazy(), first_line)
    if source.name.lower().endswith(".parquet") and magic:
        raise InputError(f"{source.name} is not a Parquet file.", hint="It may be damaged.")
    return _text_file(source, content, options)


def _typed_file(source: Source, rows: pl.LazyFrame, first_line: int = 1) -> File:
    rows = flattened(rows)
    return File(source, rows, rows.collect_schema(), first_line)


def _parquet(source: Source, content: Content, options: ReadOptions) -> File:
    if source.size > _LARGE_PARQUET_BYTES and 0 < (options.memory_limit or 0) < 10**9:
        raise UsageError(
            f"{source.name} needs a --memory-limit of at least 1GB: Parquet is decoded in "
            "whole row groups."
        )
    if compression_of(content):
        with unpacked(content) as raw:
            content = spooled(raw)
    if not isinstance(content, Path):
        content.seek(0)
    return _typed_file(source, pl.scan_parquet(content, glob=False, hive_partitioning=False))


def _text_file(source: Source, content: Content, options: ReadOptions) -> File:
    encoding = _text_encoding(options.encoding)
    with unpacked(content) as raw, io.TextIOWrapper(raw, encoding, newline="") as text:
        read = iter(lambda: text.readline(MAX_LINE_BYTES), "")
        lines = [line.removeprefix("\ufeff") for line in islice(read, HEADER_SEARCH_ROWS + 1)]
    opening = "".join(line[:100] for line in lines).lstrip()
    if not opening:
        return File(source, pl.LazyFrame(), pl.Schema())
    if opening[0] in "[{" and opening.lstrip("[{ \t\r\n").startswith('"'):
        if opening[0] == "[":
            return _typed_file(source, read_array(source.name, content))
        objects = JsonLines.open(source.name, content)
        return File(source, objects, objects.schema)
    if any(len(line) >= MAX_LINE_BYTES for line in lines):
        raise line_too_long(source.name)
    layout = find_layout(lines, options.separator)
    schema = pl.Schema(dict.fromkeys(distinct_names(layout.header), pl.String()))
    rows = Delimited(source.name, content, layout, encoding)
    return File(source, rows, schema, layout.header_line + 1)


def _text_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Unlike a lookup, this refuses codecs such as hex.
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {name} is not a known encoding of text.") from None
    return codecs.lookup(name).name.removesuffix("-sig")
