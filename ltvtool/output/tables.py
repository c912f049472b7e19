"""A table in the format that its file's extension names."""

import os
import re
from functools import partial
from pathlib import Path
from typing import IO, Literal

import polars as pl
import polars.selectors as cs

from ltvtool.errors import UsageError
from ltvtool.escapes import escape_formulas
from ltvtool.output.files import Destination, Outputs, Writer, is_stream

Frame = pl.DataFrame | pl.LazyFrame
Compression = Literal["uncompressed", "gzip", "zstd"]

_TEXT_FORMATS = (".csv", ".tsv", ".jsonl", ".ndjson")
_BINARY_FORMATS = (".parquet", ".pq", ".xlsx")
_COMPRESSIONS: dict[str, Compression] = {".gz": "gzip", ".zst": "zstd"}

_COMPRESSION_LEVEL = 3  # Gzip's usual 6 takes half as long again, for a file 1% smaller.
_PARQUET_LEVEL = 1  # Zstandard's usual 3 takes a fifth longer, for a file 4% smaller.


def write_table(table: Frame, path: Destination) -> None:
    with Outputs() as outputs:
        outputs.write(path, table_writer(table, path))


def table_format(path: Destination) -> tuple[str, Compression]:
    """The format's extension and the compression. Standard output and devices take CSV."""
    name = Path(str(path).lower())
    compression = _COMPRESSIONS.get(name.suffix, "uncompressed")
    if compression == "uncompressed" and name.suffix in (*_TEXT_FORMATS, *_BINARY_FORMATS):
        return name.suffix, compression
    if compression != "uncompressed" and Path(name.stem).suffix in _TEXT_FORMATS:
        return Path(name.stem).suffix, compression
    if path == "-" or is_stream(path):
        return ".csv", "uncompressed"
    raise UsageError(
        f"The name {path} does not say which format to write.",
        hint="End it in .csv, .csv.gz, .tsv, .parquet, .jsonl or .xlsx.",
    )


def table_writer(table: Frame, path: Destination) -> Writer:
    """What fills an open file with the table."""
    return partial(_write, table.lazy(), *table_format(path))


def _write(
    rows: pl.LazyFrame,
    extension: str,
    compression: Compression,
    file: IO[bytes],
) -> None:
    level = None if compression == "uncompressed" else _COMPRESSION_LEVEL
    try:
        match extension:
            case ".csv" | ".tsv":
                _escaped(_flat(rows)).sink_csv(
                    file,
                    separator="," if extension == ".csv" else "\t",
                    compression=compression,
                    compression_level=level,
                )
            case ".jsonl" | ".ndjson":
                rows.sink_ndjson(file, compression=compression, compression_level=level)
            case ".xlsx":
                from ltvtool.output.xlsx import write_xlsx

                write_xlsx(_flat(rows), file)
            case _:
                rows.sink_parquet(file, compression_level=_PARQUET_LEVEL)
    except (OSError, pl.exceptions.PolarsError) as error:
        # Polars keeps only the text of a full disk or a closed pipe.
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def _flat(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A cell holds one value, so a list becomes its items with spaces between."""
    return rows.with_columns(cs.list().cast(pl.List(pl.String)).list.join(" "))


def _escape(text: pl.Series) -> pl.Series:
    return pl.select(escape_formulas(pl.lit(text))).to_series()


def _escaped(rows: pl.LazyFrame) -> pl.LazyFrame:
    schema = rows.collect_schema()
    names = schema.names()
    header = _escape(pl.Series(names))
    # An Enum's few values are looked at once, rather than on every row.
    harmless = [
        name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.Enum) and _escape(dtype.categories).equals(dtype.categories)
    ]
    text = ((cs.string(include_categorical=True) | cs.enum()) - cs.by_name(harmless)).cast(
        pl.String
    )
    return rows.with_columns(escape_formulas(text)).rename(dict(zip(names, header, strict=True)))
