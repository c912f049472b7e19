"""Nested fields as columns with dotted names, such as `geo.country`."""

from collections.abc import Iterator

import polars as pl

from ltvtool.errors import InputError

MAX_COLUMNS = 5_000


def flattened(rows: pl.LazyFrame) -> pl.LazyFrame:
    schema = rows.collect_schema()
    if not any(dtype == pl.Struct for dtype in schema.values()):
        return rows
    fields = enumerate(schema.items())
    return rows.select(leaf for at, field in fields for leaf in _leaves(pl.nth(at), *field))


def too_many_columns(name: str) -> InputError:
    return InputError(f"{name} has over {MAX_COLUMNS:,} columns, which is the limit.")


def _leaves(column: pl.Expr, name: str, dtype: object) -> Iterator[pl.Expr]:
    if isinstance(dtype, pl.Struct):
        for part in dtype.fields:
            yield from _leaves(column.struct.field(part.name), f"{name}.{part.name}", part.dtype)
    else:
        yield column.alias(name)
