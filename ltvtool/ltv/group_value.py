"""From LTV predictions to what their groups are worth: the `Valuation` of the campaign table."""

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.economics.campaigns import GroupValue
from ltvtool.economics.net_revenue import kept_share
from ltvtool.groups import GROUP
from ltvtool.ltv.curves import age_column, listed_ages
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.ltv.metrics import INTERVAL

_PERCENTILES = tuple(np.linspace(0.005, 0.995, 100))  # So a probability is to the nearest percent.


def group_value(cells: pl.DataFrame, store_fee: float) -> GroupValue:
    """Each cell holds the summed predictions of so many `users`, all of one GROUP."""
    group = cells[GROUP].to_numpy().astype(np.int64)

    def total(column: str) -> FloatArray:
        return np.asarray(np.bincount(group, cells[column].to_numpy()), dtype=np.float64)

    observed, future = total("observed_revenue"), total("predicted_future")
    kept_observed = kept_share(observed, total("observed_ad_revenue"), store_fee)
    kept_future = kept_share(future, total("predicted_future_ads"), store_fee)

    def net(gross: FloatArray) -> FloatArray:
        early = np.minimum(gross, observed[:, None])
        return np.asarray(early * kept_observed[:, None] + (gross - early) * kept_future[:, None])

    horizon = int(cells["horizon"][0])
    ages = [age for age in listed_ages(cells.columns) if age < horizon]
    curves = np.column_stack([*(total(age_column(age)) for age in ages), total("predicted_ltv")])
    quantiles = net(observed[:, None] + group_quantiles(cells, group, (*INTERVAL, *_PERCENTILES)))
    return GroupValue(
        installs=total("users").astype(np.int64),
        observed=observed * kept_observed,
        ages=[*ages, horizon],
        curves=net(curves),
        interval=quantiles[:, : len(INTERVAL)],
        outcomes=quantiles[:, len(INTERVAL) :],
    )
