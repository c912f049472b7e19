"""What `--by` means for subscriptions: the plan, an attribute, or the period of the sign-up."""

from collections.abc import Collection, Sequence

import polars as pl

from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import with_groups


def with_group_columns(rows: pl.DataFrame, data: Subscriptions, by: Sequence[str]) -> pl.DataFrame:
    """install_date, and a column for each name, of rows with plan, signup and the attributes."""
    named = {name: f"attribute:{name}" for name in data.attributes if name in by} | {"plan": "plan"}
    described = rows.select(**named, install_date=pl.col("signup").cast(pl.Date))
    offered = list(dict.fromkeys(["plan", *data.attributes]))
    return with_groups(described, by, offered).select(*dict.fromkeys([*by, "install_date"]))


def with_attributes_of_users(
    table: pl.DataFrame, data: Subscriptions, reserved: Collection[str] = ()
) -> pl.DataFrame:
    """One whose name the table has taken gains `attribute_`."""
    if not data.attributes:
        return table
    taken = {*table.columns, *reserved}
    names = {f"attribute_{it}" if it in taken else it: f"attribute:{it}" for it in data.attributes}
    attributes = data.users().select("user_id", **names)
    return table.join(attributes, on="user_id", how="left", maintain_order="left")
