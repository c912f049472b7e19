"""Opening any supported file as a table under the user's own column names."""

import codecs
import csv
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files import delimited
from ltvtool.ingest.files.delimited import Layout, rewound
from ltvtool.ingest.files.sources import Content, Source, spooled
from ltvtool.options.reading import ReadOptions

MAX_COLUMNS = 5_000

_LARGE_PARQUET_BYTES = 20_000_000

READ_ERRORS = (
    OSError,
    EOFError,
    csv.Error,
    zlib.error,
    zipfile.BadZipFile,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@dataclass(frozen=True)
class File:
    """Delimited text has a `layout` and its `content`; any other format is a lazy frame."""

    source: Source
    content: Content | pl.LazyFrame
    schema: pl.Schema
    first_line: int = 1
    layout: Layout | None = None
    partition: Mapping[str, str | None] = field(default_factory=dict)  # Columns from its path.

    @property
    def text(self) -> tuple[Content, Layout]:
        assert self.layout is not None
        assert not isinstance(self.content, pl.LazyFrame)
        return self.content, self.layout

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
    except READ_ERRORS as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{name} cannot be read: {cause}.", hint="It may be damaged or cut short."
        ) from None


def open_file(source: Source, options: ReadOptions) -> File:
    with reading(source.name):
        file = _open(source, options)
    if len(file.schema) > MAX_COLUMNS:
        raise InputError(f"{source.name} has over {MAX_COLUMNS:,} columns, which is the limit.")
    partition = {key: value for key, value in source.partition.items() if key not in file.schema}
    if not partition:
        return file
    schema = pl.Schema({**file.schema, **dict.fromkeys(partition, pl.String())})
    return replace(file, schema=schema, partition=partition)


def _open(source: Source, options: ReadOptions) -> File:
    if source.frame is not None:
        return _typed_file(source, source.frame.lazy())
    content = source.content()
    with delimited.unpacked(content) as raw:
        magic = raw.read(8)
        needs_unpacking = not isinstance(raw, io.BufferedReader) and magic.startswith(b"PAR1")
    if needs_unpacking:
        with delimited.unpacked(content) as raw:
            content = spooled(raw)
    if magic.startswith(b"PAR1"):
        rows = pl.scan_parquet(rewound(content), glob=False, hive_partitioning=False)
        if source.size > _LARGE_PARQUET_BYTES and 0 < (options.memory_limit or 0) < 10**9:
            raise UsageError(
                f"{source.name} needs a --memory-limit of at least 1GB: Parquet is decoded in "
                "whole row groups."
            )
        return _typed_file(source, rows)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheet(source, content)
    if source.name.lower().endswith(".parquet") and magic:
        raise InputError(f"{source.name} is not a Parquet file.", hint="It may be damaged.")
    try:
        encoding = codecs.lookup(options.encoding).name.removesuffix("-sig")
    except LookupError:
        raise UsageError(f"--encoding {options.encoding} is not a known encoding.") from None
    lines = delimited.first_lines(source.name, content, encoding)
    opening = "".join(lines).lstrip()
    if not opening:
        return File(source, pl.LazyFrame(), pl.Schema())
    if opening[0] in "[{" and opening.lstrip("[{ \t\r\n").startswith('"'):
        return _json(source, content, is_array=opening[0] == "[")
    layout = delimited.find_layout(lines, options.separator)
    body = "".join(lines[layout.header_line :])
    is_plain = (
        encoding == "utf-8"
        and not any(line.endswith("\r") for line in lines)
        and f'{layout.separator} "' not in body
    )
    if not is_plain:
        content = delimited.tidy_copy(source.name, content, layout, encoding)
    else:
        delimited.check_ending(source.name, content, layout)
    schema = pl.Schema(dict.fromkeys(delimited.distinct_names(layout.header), pl.String()))
    return File(source, content, schema, layout.header_line + 1, layout)


def _typed_file(source: Source, rows: pl.LazyFrame, first_line: int = 1) -> File:
    """Nested fields become columns with dotted names, such as `geo.country`."""

    def leaves(column: pl.Expr, name: str, dtype: object) -> Iterator[pl.Expr]:
        if isinstance(dtype, pl.Struct):
            for part in dtype.fields:
                yield from leaves(column.struct.field(part.name), f"{name}.{part.name}", part.dtype)
        else:
            yield column.alias(name)

    schema = rows.collect_schema()
    if any(dtype == pl.Struct for dtype in schema.values()):
        fields = enumerate(schema.items())
        rows = rows.select(leaf for i, (n, dtype) in fields for leaf in leaves(pl.nth(i), n, dtype))
        schema = rows.collect_schema()
    return File(source, rows, schema, first_line)


def _json(source: Source, content: Content, is_array: bool) -> File:
    # Types are inferred from every line, since a field such as revenue may first appear late.
    if is_array:
        with delimited.unpacked(content) as raw:
            return _typed_file(source, pl.read_json(raw.read(), infer_schema_length=None).lazy())
    if isinstance(content, Path) and set("*?[") & set(str(content)):
        content = spooled(content.open("rb"))  # scan_ndjson would take the name for a glob.
    schema = pl.scan_ndjson(rewound(content), infer_schema_length=None).collect_schema()
    return _typed_file(source, pl.scan_ndjson(rewound(content), schema=schema))


def _sheet(source: Source, content: Content) -> File:
    import fastexcel

    try:
        with delimited.unpacked(content) as raw:
            book = fastexcel.read_excel(raw.read())
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise OSError(str(error)) from None
    tables = []
    for cells in sheets.values():
        if cells.height:
            at = delimited.header_row(cells.head(50).rows())
            names = delimited.distinct_names(cells.row(at))
            tables.append(
                (cells[at + 1 :].rename(dict(zip(cells.columns, names, strict=True))), at)
            )
    if not tables:
        return File(source, pl.LazyFrame(), pl.Schema())
    # A long log continues on further sheets with the same header; other sheets are not the table.
    largest, at = max(tables, key=lambda table: table[0].height)
    rows = pl.concat(table for table, _ in tables if table.columns == largest.columns)
    return _typed_file(source, rows.lazy(), first_line=at + 2)
