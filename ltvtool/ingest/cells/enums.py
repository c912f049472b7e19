"""Text as small integers. Every vocabulary is a sorted Enum, so codes compare as the text does."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import cast

import numpy as np
import polars as pl

from ltvtool.columnwise import filled

Tidy = Callable[[pl.Series], pl.Series]

_MOST_COMPARED = 8  # So many comparisons of whole columns take as long as one look-up a row.

# What a row means where its file lacks a column that another file has.
_WHEN_ABSENT = {"count": 1, "revenue": 0, "ad_revenue": 0, "is_ad": False}


class Encoder:
    """Turns a column's batches into Enums. Only distinct values are tidied, and only when new."""

    def __init__(self, tidy: Tidy) -> None:
        self._tidy = tidy
        # Polars forgets a Categorical's values once no Series has its type.
        self._coded = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self._is_seen = np.zeros(
            0, dtype=bool
        )  # A file's reader also codes rows that are left out.
        self._tidied = pl.Series(dtype=pl.Enum([]))

    def encode(self, cells: pl.Series) -> pl.Series:
        if not isinstance(cells.dtype, pl.Categorical | pl.Enum):
            cells = cells.cast(self._coded.dtype)
        if cells.dtype != self._coded.dtype:
            self._coded, self._is_seen = cells.clear(), self._is_seen[:0]
        codes = cells.to_physical()
        if cast(int, codes.max() or 0) >= len(self._is_seen) or not self._is_seen.all():
            self._learn(_vocabulary(cells.dtype), codes)
        return self._tidied[codes].alias(cells.name)

    def _learn(self, values: pl.Series, codes: pl.Series) -> None:
        is_seen = np.zeros(len(values), dtype=bool)
        is_seen[: len(self._is_seen)] = self._is_seen
        is_seen[codes.drop_nulls().to_numpy()] = True
        if is_seen.sum() > self._is_seen.sum():
            tidied = self._tidy(values.set(pl.Series(~is_seen), None))
            self._is_seen, self._tidied = is_seen, tidied.cast(enum_of([tidied]))


def _vocabulary(dtype: object) -> pl.Series:
    return dtype.categories.to_series() if isinstance(dtype, pl.Categorical) else values_of(dtype)


def encode(cells: pl.Series, tidy: Tidy) -> pl.Series:
    return Encoder(tidy).encode(cells)


def enum_of(vocabularies: Iterable[pl.Series]) -> pl.Enum:
    nothing = pl.Series(dtype=pl.String)
    return pl.Enum(pl.concat([nothing, *vocabularies]).drop_nulls().unique().sort())


def values_of(dtype: object) -> pl.Series:
    assert isinstance(dtype, pl.Enum)
    return dtype.categories


def is_marked(cells: pl.Series, marks: Sequence[bool]) -> pl.Series:
    """Whether each cell's value is marked; `marks` follows the vocabulary."""
    codes, marked = cells.to_physical(), np.flatnonzero(marks).tolist()
    if 0 < len(marked) <= _MOST_COMPARED:
        return filled(reduce(or_, (codes == code for code in marked)), False)
    return pl.Series(marks, dtype=pl.Boolean).gather(codes).fill_null(False)


def recode(cells: pl.Series, enum: pl.Enum) -> pl.Series:
    if cells.dtype == enum:
        return cells
    return values_of(cells.dtype).cast(enum)[cells.to_physical()].alias(cells.name)


def common_schema(schemas: Iterable[pl.Schema]) -> pl.Schema:
    """Every column of any schema, with vocabularies merged."""
    seen: dict[str, list[pl.DataType]] = {}
    for schema in schemas:
        for name, dtype in schema.items():
            if dtype not in seen.setdefault(name, []):
                seen[name].append(dtype)
    return pl.Schema(
        (name, dtypes[0] if len(dtypes) == 1 else enum_of(map(values_of, dtypes)))
        for name, dtypes in seen.items()
    )


def conform(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    if rows.schema == schema:
        return rows

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        if name in rows.columns:
            return recode(rows[name], dtype) if isinstance(dtype, pl.Enum) else rows[name]
        if name.startswith("sum:") and (single := f"max:{name[4:]}") in rows.columns:
            return rows[single].cast(dtype).alias(name)
        return pl.repeat(_WHEN_ABSENT.get(name), rows.height, dtype=dtype, eager=True).alias(name)

    return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()])


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    schema = common_schema(frame.schema for frame in frames)
    return pl.concat(conform(frame, schema) for frame in frames)
