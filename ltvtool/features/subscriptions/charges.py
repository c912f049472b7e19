"""A log's purchases as charges, and whether enough of them renew to call it a billing log."""

import polars as pl

from ltvtool.activity import MONEY_SCALE, Activity, Shard, as_amount
from ltvtool.features.subscriptions.periods import (
    STATED,
    Billing,
)
from ltvtool.features.subscriptions.price_points import (
    ASSUMED,
    OBSERVED,
    is_habit,
    is_habit_in_coarse_dates,
    punctual_amount,
    with_periods,
)

_DAYS_JUDGED = 200_000  # Rows of user and day, so that asking costs the same on any log.
_CHARGES_JUDGED = 10_000
_MOST_REVENUE = 0.5
_PROVEN_REVENUE = 0.1  # What is only assumed to renew cannot make a log contractual by itself.
_PUNCTUAL_REVENUE = 0.03  # With less, that cannot be reached, and most logs need no closer look.
FEWEST_SUBSCRIBERS = 10


def is_contractual(activity: Activity, billing: Billing) -> bool:
    """Whether most of the revenue renews, going by the log's first users."""
    if billing.is_off or not activity.has_revenue:
        return False
    if billing.insists:
        return True
    days = next(activity.map(_first_days, ("days",)))
    charges = charges_of(days)
    gross = float(charges["amount"].sum()) + float(days["ad_revenue"].sum()) / MONEY_SCALE
    if not charges["stated"].count() and (
        punctual_amount(charges) <= _PUNCTUAL_REVENUE * gross or is_habit_in_coarse_dates(charges)
    ):
        return False
    renewing = with_periods(charges, activity.as_of, billing).filter(pl.col("period") > 0)
    proven = renewing.filter(pl.col("known_from") != ASSUMED)
    return (
        proven["user"].n_unique() >= FEWEST_SUBSCRIBERS
        and not (proven["known_from"].eq(OBSERVED).all() and is_habit(proven))
        and float(proven["amount"].sum()) >= _PROVEN_REVENUE * gross
        and float(renewing["amount"].sum()) >= _MOST_REVENUE * gross
    )


def _first_days(shard: Shard) -> pl.DataFrame:
    days = shard.days.head(_DAYS_JUDGED)
    return days.filter(pl.col("revenue") > 0, (pl.col("purchases") > 0).cum_sum() < _CHARGES_JUDGED)


def charges_of(days: pl.DataFrame) -> pl.DataFrame:
    """A day's largest purchase, and its others as one."""
    gross = pl.col("revenue") - pl.col("ad_revenue") - pl.col("refunds")
    largest = pl.col("largest_purchase") if "largest_purchase" in days.columns else gross
    is_stated = f"max:{STATED}" in days.columns
    stated = (pl.col(f"max:{STATED}") if is_stated else pl.lit(None)).cast(pl.Float64)
    keys = pl.col("user", "day").cast(pl.Int64)
    paid = days.filter(pl.col("purchases") > 0)
    parts = [
        paid.select(keys, amount=as_amount(largest), stated=stated),
        paid.select(keys, amount=as_amount(gross - largest), stated=pl.lit(None, pl.Float64)),
    ]
    return pl.concat(parts).filter(pl.col("amount") >= 0.01).sort("user", "day", "amount")
