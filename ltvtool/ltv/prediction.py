"""The table that `predict` writes for LTV: a row per user."""

from collections.abc import Sequence

import polars as pl

from ltvtool.days import date_of
from ltvtool.features.table import FeatureTable
from ltvtool.ltv.models.windowed import WindowedModel


def prediction_table(
    model: WindowedModel,
    table: FeatureTable,
    ages: Sequence[int] = (),
    explain: bool = False,
    updated_curve: bool = False,
) -> pl.DataFrame:
    """A row per user, with all that `evaluate` needs to judge it later without the model."""
    scored = model.predict(table, sorted({*ages, *model.checkpoints}), explain, updated_curve)
    return with_context(scored, table).with_columns(
        trained_through=date_of(model.trained_through),
        model_id=pl.lit(model.model_id, pl.Enum([model.model_id])),
    )


def with_context(scored: pl.DataFrame, table: FeatureTable) -> pl.DataFrame:
    """A model's predictions, with what the table knows of the same users."""
    user = scored["user"]
    ads = pl.concat(
        rows.select("user", observed_ad_revenue="ad_revenue", window=pl.lit(window, pl.Int32))
        for window, rows in table.features.items()
    )
    return (
        scored.join(ads, on=["user", "window"], how="left", maintain_order="left")
        .with_columns(
            table.users["veteran"].gather(user),
            as_of=table.as_of_date,
            horizon=pl.lit(table.spec.horizon, pl.Int32),
        )
        .drop("user")
    )
