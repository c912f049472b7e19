"""The rows of a prediction table that make a fair test."""

from collections.abc import Mapping, Sequence

import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import InputError
from ltvtool.evaluation.family import Family
from ltvtool.features.attributes import with_attributes
from ltvtool.groups import COHORT, columns_for, group_label, with_groups


def without_marked(rows: pl.DataFrame, marks: Sequence[str]) -> tuple[pl.DataFrame, dict[str, int]]:
    """The rows with none of these marks, and how many each mark took out."""
    left_out = {}
    for mark in marks:
        if mark in rows.columns and (is_marked := rows[mark].fill_null(False)).any():
            left_out[mark] = int(is_marked.sum())
            rows = rows.filter(~is_marked)
    return rows, left_out


def count_repeats(rows: pl.DataFrame, family: Family) -> int:
    """Several nights' tables stacked into one would count a user once for each."""
    if not set(family.key) <= set(rows.columns):
        return 0
    return rows.height - rows.select(family.key).n_unique()


def on_shared_rows(tables: Mapping[str, pl.DataFrame], family: Family) -> dict[str, pl.DataFrame]:
    """Each table cut to the rows that all have: otherwise the easier users would win."""
    if len(tables) == 1:
        return dict(tables)
    key = [name for name in family.key if all(name in rows.columns for rows in tables.values())]
    if not key:
        raise InputError(f"To be compared, every table needs the column {family.key[0]!r}.")
    horizons = {
        label: frozenset(rows["horizon"].unique())
        for label, rows in tables.items()
        if "horizon" in rows.columns and rows.height
    }
    if len(set(horizons.values())) > 1:
        listed = ", ".join(f"{label}: {max(days)}" for label, days in horizons.items())
        raise InputError(f"The tables have different horizons ({listed}), so cannot be compared.")
    keys = pl.concat(rows.select(key).unique() for rows in tables.values())
    shared = keys.group_by(key).len().filter(len=len(tables))
    return {
        label: rows.join(shared, on=key, how="semi", nulls_equal=True, maintain_order="left")
        for label, rows in tables.items()
    }


def in_groups(
    rows: pl.DataFrame, by: Sequence[str], family: Family, activity: Activity | None
) -> pl.DataFrame:
    """With each row's COHORT. An attribute that the table lacks is taken from the log."""
    if not by:
        return rows
    texts = rows.select(pl.col(pl.String).exclude(*family.key, "model_id", "^reason_.*$")).columns
    logged: Sequence[str] = ()
    if activity and "user_id" in rows.columns:
        logged = activity.attributes
        rows = with_attributes(rows, activity, columns_for(by, rows.columns, logged))
    offered = list(dict.fromkeys([*texts, *logged]))
    return with_groups(rows, by, offered).with_columns(group_label(by).alias(COHORT))
