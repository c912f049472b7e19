"""Frame operations done a column at a time on the calling thread, for work on batches and shards.

Polars' own hand each call to its thread pool. Where our threads already fill the cores, that
waking and waiting costs more than the work itself.
"""

from collections.abc import Iterable

import polars as pl


def rows_at(rows: pl.DataFrame, positions: pl.Series) -> pl.DataFrame:
    return pl.DataFrame([column[positions] for column in rows.get_columns()])


def rows_where(rows: pl.DataFrame, keep: pl.Series) -> pl.DataFrame:
    return pl.DataFrame([column.filter(keep) for column in rows.get_columns()])


def chained(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Frames of one schema, end to end, with nothing copied."""
    first, *others = frames
    rows = first.clone()
    for other in others:
        rows.vstack(other, in_place=True)
    return rows


def contiguous(rows: pl.DataFrame) -> pl.DataFrame:
    """With each column in one piece, which numpy can then read without a copy."""
    return pl.DataFrame([column.rechunk() for column in rows.get_columns()])


def named(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Those of these columns that there are."""
    return pl.DataFrame([rows[name] for name in names if name in rows.columns])


def without(rows: pl.DataFrame, *names: str) -> pl.DataFrame:
    rows = rows.clone()
    for name in set(names).intersection(rows.columns):
        rows.drop_in_place(name)
    return rows


def with_series(rows: pl.DataFrame, /, **columns: pl.Series) -> pl.DataFrame:
    rows, names = rows.clone(), rows.columns
    for name, cells in columns.items():
        if name in names:
            rows.replace_column(names.index(name), cells.alias(name))
        else:
            rows.hstack([cells.alias(name)], in_place=True)
    return rows


def filled(cells: pl.Series, value: float) -> pl.Series:
    if not cells.has_nulls():
        return cells
    return cells.zip_with(cells.is_not_null(), pl.Series([value], dtype=cells.dtype))
