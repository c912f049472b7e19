"""From LTV predictions to each user's amounts, as `economics.cells` names them."""

import numpy as np
import polars as pl

from ltvtool.economics.cells import (
    ROAS_AGES,
    SIZE_CLASS,
    curve_column,
    logged_column,
    size_class,
)
from ltvtool.economics.net_revenue import kept_share, net_of_fee
from ltvtool.features.table import FeatureTable
from ltvtool.ltv.curves import listed_ages, updated_column


def net_amounts(rows: pl.DataFrame, table: FeatureTable, store_fee: float) -> pl.DataFrame:
    """`rows` are the predictions for the table's users, in the same order, with updated curves."""
    horizon, install_day = table.spec.horizon, table.users["install_day"].to_numpy()
    lived = table.as_of - install_day
    ages = [age for age in listed_ages(rows.columns) if age < horizon]
    revenue, ads = (table.revenue[name].to_numpy() for name in ("revenue", "ad_revenue"))
    band = np.searchsorted(ages, table.revenue["age"].to_numpy())
    cell = band * rows.height + table.revenue["user"].to_numpy()
    earned = np.bincount(
        cell, net_of_fee(revenue - ads, ads, store_fee), (len(ages) + 1) * rows.height
    )
    *by_age, to_date = earned.reshape(-1, rows.height).cumsum(axis=0).astype(np.float64)

    logged = rows["revenue_to_date"].to_numpy()
    future = rows["updated_ltv"].to_numpy() - logged
    kept = kept_share(future, rows["updated_future_ads"].to_numpy(), store_fee)
    curve = {
        curve_column(age): net
        + kept * (rows[updated_column(age)].to_numpy() - table.logged("revenue", age))
        for age, net in zip(ages, by_age, strict=True)
    }
    lost = table.outages.missing("purchases", "ads")
    is_logged = {
        logged_column(age): (age <= np.minimum(lived, horizon))
        & lost.covers(install_day, install_day + age)
        for age in ROAS_AGES
    }
    observed_ads = rows["observed_ad_revenue"].to_numpy()
    return pl.DataFrame(
        {
            "observed": net_of_fee(
                rows["observed_revenue"].to_numpy() - observed_ads, observed_ads, store_fee
            ),
            "to_date": to_date,
            **curve,
            "ltv": to_date + kept * future,
            "predicted_future": kept * future,
            "future_variance": kept**2 * rows["updated_variance"].to_numpy(),
            "shared_error": kept * rows["updated_shared_error"].to_numpy(),
            **is_logged,
            SIZE_CLASS: size_class(to_date + kept * future),
        }
    )
