"""Writing a table that comes in pieces, holding one piece at a time."""

from collections.abc import Iterable
from itertools import chain
from typing import IO

import polars as pl


def write_pieces(pieces: Iterable[pl.DataFrame], file_format: str, file: IO[bytes]) -> None:
    if file_format == "parquet":
        _write_parquet(pieces, file)
        return
    for index, piece in enumerate(pieces):
        piece.write_csv(
            file,
            include_header=index == 0,
            datetime_format="%Y-%m-%d %H:%M:%S",
            compression="gzip" if file_format == "csv.gz" else "uncompressed",
            check_extension=False,
        )


def _write_parquet(pieces: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    tables = (piece.to_arrow() for piece in pieces)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)
