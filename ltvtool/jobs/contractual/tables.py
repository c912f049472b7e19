"""What the views' tables of predictions have in common."""

import polars as pl

from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.subscriptions.grouping import with_attributes_of_users
from ltvtool.subscriptions.saved import MARK, SubscriptionModel


def stamped(
    rows: pl.DataFrame, model: SubscriptionModel, data: Subscriptions, horizon: int
) -> pl.DataFrame:
    """With what `evaluate` needs later, and for a table of users their attributes."""
    rows = rows.with_columns(
        pl.lit(model.job).alias(MARK),
        as_of=data.as_of_date,
        horizon=pl.lit(horizon, pl.Int32),
        model_id=pl.lit(model.model_id),
        in_sample=data.as_of < model.renewals.as_of,
    )
    reserved = ("actual", "churned", "veteran", "in_outage", "discount_rate")
    return with_attributes_of_users(rows, data, reserved) if "user_id" in rows.columns else rows
