"""The columns of a table that ltvtool wrote, with the types that they had before."""

from collections.abc import Mapping

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.tables.user_table import UserTable
from ltvtool.names import squeezed

DataType = pl.DataType | type[pl.DataType]


def typed_columns(table: UserTable, types: Mapping[str, DataType]) -> pl.DataFrame:
    """Those columns, under those names. A missing one, or a cell that does not fit, is an error."""
    return pl.DataFrame(
        typed_column(table, name if name in table.columns else table.require(name), dtype).alias(
            name
        )
        for name, dtype in types.items()
    )


def typed_column(table: UserTable, name: str, dtype: DataType) -> pl.Series:
    cells = table.frame[name]
    try:
        if dtype == pl.String:
            is_id = squeezed(name) == "userid"
            return table.ids(name) if is_id else table.text(name)
        if dtype.is_float() and cells.dtype.is_float() and not cells.is_infinite().any():
            return cells.cast(dtype).fill_nan(None)
        if (cells.dtype == dtype and not dtype.is_float()) or (
            dtype == pl.List and cells.dtype == pl.List
        ):
            return cells.cast(dtype)
        if dtype == pl.List:
            return table.text(name).str.split(" ").cast(dtype)
        if dtype == pl.Date:
            return table.dates(name)
        return table.flags(name) if dtype == pl.Boolean else table.numbers(name).cast(dtype)
    except pl.exceptions.InvalidOperationError:
        raise InputError(f"{table.name}: the column {name!r} holds a value out of place.") from None
