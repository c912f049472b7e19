"""The files of a log that comes in pieces."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import polars as pl


def without_ads(pieces: Iterable[pl.DataFrame], ads: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each piece's ads go to `ads`, a row per user and day, as a mediator reports them."""
    is_ad = pl.col("event") == "ad_impression"
    for piece in pieces:
        days = piece.filter(is_ad).group_by(pl.col("timestamp").dt.date().alias("date"), "user_id")
        sums = days.agg(impressions=pl.len(), ad_revenue=pl.sum("revenue").round(3))
        ads.append(sums.sort("date", "user_id"))
        yield piece.filter(~is_ad)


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
