"""Users' attributes, beside a table that has a row per user."""

from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from ltvtool.activity import Activity, Shard

INSTALL_DATE = "install_date"


def with_attributes(
    rows: pl.DataFrame, activity: Activity, names: Sequence[str], reserved: Collection[str] = ()
) -> pl.DataFrame:
    """With those attributes, or INSTALL_DATE. One whose name is taken gains `attribute_`."""
    if not names:
        return rows
    taken = {*rows.columns, *reserved}
    columns = {f"attribute_{name}" if name in taken else name: name for name in names}
    found = activity.reduce(partial(_attributes, columns), tables=())
    return rows.join(found, on="user_id", how="left", maintain_order="left")


def _attributes(columns: dict[str, str], shard: Shard) -> pl.DataFrame:
    def values(name: str) -> pl.Expr:
        is_date = name == INSTALL_DATE
        return pl.col("install_day").cast(pl.Date) if is_date else pl.col(f"attribute:{name}")

    return shard.users.select("user_id", **{key: values(name) for key, name in columns.items()})
