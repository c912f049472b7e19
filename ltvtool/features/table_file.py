"""The features table as one flat frame that describes itself.

A row per user and finished window. Columns that start with `actual_` hold the future.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from ltvtool.features.table import FeatureTable
from ltvtool.outages import MONEY_STREAMS

FORMAT_VERSION = 1

REVENUE_LISTS = {
    "age": ("actual_revenue_ages", pl.Int32),
    "revenue": ("actual_revenue_by_age", pl.Float64),
    "ad_revenue": ("actual_ad_revenue_by_age", pl.Float64),
    "purchases": ("actual_purchases_by_age", pl.Int32),
}
VISIT_LISTS = {"age": ("actual_active_ages", pl.Int32)}


@dataclass(frozen=True)
class About:
    """What the columns cannot say. It stands on every row, so that CSV and filtering keep it."""

    format: int
    horizons: tuple[int, ...] = ()
    text_attributes: tuple[str, ...] = ()
    numeric_attributes: tuple[str, ...] = ()
    numerics: tuple[str, ...] = ()
    outages: tuple[int, ...] = ()
    reading: dict[str, Any] = field(default_factory=dict)
    # Where a money stream is not listed, it lost the days of `outages`.
    money_outages: dict[str, tuple[int, ...]] = field(default_factory=dict)


def to_frame(table: FeatureTable) -> pl.DataFrame:
    spec = table.spec
    about = About(
        FORMAT_VERSION,
        spec.horizons,
        spec.text_attributes,
        spec.numeric_attributes,
        spec.numerics,
        table.outages.activity.days,
        dict(table.reading),
        {it: table.outages.missing(it).days for it in MONEY_STREAMS if table.outages.missing()},
    )
    about_text = json.dumps({key: it for key, it in vars(about).items() if it}, separators=",:")  # type: ignore[arg-type]
    who = table.users.select("user_id", install_date=pl.col("install_day").cast(pl.Date))
    outcomes = table.users.select(
        "veteran",
        *(table.actual(age).alias(f"actual_ltv_d{age}") for age in spec.horizons[:-1]),
        table.actual(spec.horizon),
        *_packed(table.revenue, REVENUE_LISTS, table.users.height),
        *_packed(table.visits, VISIT_LISTS, table.users.height),
    )

    def rows_of(window: int, features: pl.DataFrame) -> pl.DataFrame:
        user = features["user"] if features.height < who.height else slice(None)
        return pl.concat([who[user], features, outcomes[user]], how="horizontal").with_columns(
            table.in_outage(window, features["user"]),
            window=pl.lit(window, pl.Int32),
            horizon=pl.lit(spec.horizon, pl.Int32),
            as_of=table.as_of_date,
            about=pl.lit(about_text, pl.Enum([about_text])),
        )

    rows = pl.concat(rows_of(window, features) for window, features in table.features.items())
    return (rows.sort("user", "window") if len(spec.windows) > 1 else rows).drop("user")


def _packed(rows: pl.DataFrame, lists: dict[str, Any], n_users: int) -> list[pl.Series]:
    """For each column, every user's values as one list."""
    sizes = np.bincount(rows["user"].to_numpy() + 1, minlength=n_users + 1)
    ends = pl.Series(sizes.cumsum()).to_arrow()  # Given numpy's array, pyarrow would import pandas.
    return [
        pl.Series(name, pyarrow.LargeListArray.from_arrays(ends, rows[column].to_arrow()))
        for column, (name, _) in lists.items()
    ]
