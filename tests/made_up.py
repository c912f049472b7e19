"""Small seeded logs with dates and no times, for tests that spoil them in known ways."""

from datetime import date

import numpy as np
import polars as pl

from ltvtool.days import day_number

START = date(2024, 1, 1)  # A Monday.
DAY = (pl.col("date") - START).dt.total_days()
IS_PURCHASE, IS_AD = (pl.col("event") == name for name in ("purchase", "ad_impression"))


def game(n_days=120, installs=40, seed=0, start=START):
    """Daily rows of players who leave for good at some age, with purchases and ads."""
    random = np.random.default_rng(seed)
    installed = np.repeat(np.arange(n_days), random.poisson(installs, n_days))
    lifetime = np.minimum(random.pareto(0.6, len(installed)) * 2 + 1, n_days - installed).astype(
        int
    )
    user = np.repeat(np.arange(len(installed)), lifetime)
    age = np.arange(len(user)) - np.repeat(lifetime.cumsum() - lifetime, lifetime)
    visits = pl.DataFrame({"user_id": user + 1, "day": installed[user] + age})
    visits = visits.filter((age == 0) | (random.random(len(user)) < 0.6))
    kinds = (("session_start", 1, 0.0), ("purchase", 0.05, 4.99), ("ad_impression", 0.4, 0.02))
    return pl.concat(
        visits.filter(random.random(visits.height) < share).select(
            "user_id", date=dated("day", start), event=pl.lit(event), revenue=revenue
        )
        for event, share, revenue in kinds
    )


def shop(daily_orders, customers=2_000, seed=0):
    """So many orders on each day, of customers drawn at random."""
    day = np.repeat(np.arange(len(daily_orders)), daily_orders)
    user = np.random.default_rng(seed).integers(1, customers, len(day))
    return pl.DataFrame({"user_id": user, "day": day}).select(
        "user_id", date=dated("day"), revenue=20.0
    )


def dated(column, start=START):
    return (pl.col(column) + day_number(start)).cast(pl.Date)


def keeping(share):
    """True for about that share of the users."""
    return pl.col("user_id") * 37 % 100 < 100 * share
