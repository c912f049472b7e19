"""Predictions for subscribers, as `evaluate` sees them."""

from typing import ClassVar

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.errors import UsageError
from ltvtool.evaluation.classification import auc
from ltvtool.evaluation.family import ColumnTypes, Family, Metrics, Trainer
from ltvtool.features.subscriptions.billing_log import BillingLog
from ltvtool.features.subscriptions.periods import Billing
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import COHORT
from ltvtool.options.fields import FamilyOptions
from ltvtool.subscriptions.churn import churned
from ltvtool.subscriptions.lifetime import last_day_of
from ltvtool.subscriptions.saved import KIND, MARK

OUTCOME = "actual"
# The column of each job's table that `actual` is the outcome of.
PREDICTED = {"churn": "p_churn", "ltv": "updated_ltv"} | dict.fromkeys(
    ("p-alive", "forecast"), "expected_revenue"
)


class SubscriptionFamily(Family):
    name = KIND
    columns: ClassVar[ColumnTypes] = {
        MARK: pl.String,
        "next_renewal": pl.Date,
        "horizon": pl.Int32,
        **dict.fromkeys((*PREDICTED.values(), OUTCOME, "store_fee", "discount_rate"), pl.Float64),
    }
    key = ("user_id", "as_of")
    outcome = OUTCOME
    default_horizon = 365

    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer:
        raise UsageError("This input shows no subscriptions.", "If it has some, pass --billing.")

    def needs(self, predictions: pl.DataFrame) -> Needs:
        return Needs(attributes=False, numerics=False)

    def outcomes(self, predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
        billing = Billing.of(activity.reading.get("billing", ()))
        return with_outcomes(predictions, BillingLog.of(activity, billing))

    def metrics(self, rows: pl.DataFrame) -> Metrics:
        """`mape` is over the cohorts of `--by`, or else over deciles of the prediction."""
        job = _job_of(rows)
        predicted, actual = rows[PREDICTED[job]].to_numpy(), rows[OUTCOME].to_numpy()
        if actual.sum() <= 0:
            return Metrics()
        rank = rows[PREDICTED[job]].rank("ordinal").to_numpy().astype(np.int64) - 1
        part = rows[COHORT].rank("dense") if COHORT in rows.columns else rank * 10 // rows.height
        return Metrics(
            bias=float(predicted.sum() / actual.sum() - 1),
            mape=float(np.abs(np.bincount(part, predicted - actual)).sum() / actual.sum()),
            auc=auc(actual, predicted) if job == "churn" else None,
        )


def with_outcomes(predictions: pl.DataFrame, data: Subscriptions) -> pl.DataFrame:
    job = _job_of(predictions)
    if job == "churn":
        return predictions.with_columns(churned(predictions, data).cast(pl.Float64).alias(OUTCOME))
    if "discount_rate" in predictions.columns:
        raise UsageError("Discounted revenue cannot be compared with a log's.")
    kept = 1 - pl.coalesce(pl.col("^store_fee$"), 0)
    return predictions.with_columns((kept * _revenue(predictions, data, job)).alias(OUTCOME))


def _job_of(rows: pl.DataFrame) -> str:
    job = str(rows[MARK][0]) if rows.height else "churn"
    if PREDICTED.get(job) not in rows.columns or rows[MARK].n_unique() > 1:
        raise UsageError(
            "Of subscribers' tables, `evaluate` judges one of churn, LTV, p-alive or forecast.",
            hint="`backtest` checks the renewal model itself.",
        )
    return job


def _revenue(rows: pl.DataFrame, data: Subscriptions, job: str) -> pl.Series:
    """Over the horizon, which for LTV counts from the install. Null until it is over."""
    first = rows["install_date" if job == "ltv" else "as_of"].cast(pl.Int64).to_numpy()
    horizon = int(rows["horizon"][0])
    first, last = (
        (first, last_day_of(first, horizon)) if job == "ltv" else (first + 1, first + horizon)
    )
    asked = rows.select("user_id", first=first, last=last).with_row_index("row")
    others = asked.join(data.one_offs(), on="user_id").filter(
        pl.col("day").is_between("first", "last")
    )
    sums = np.bincount(others["row"], others["revenue"], rows.height).astype(float)
    # A user has a row for each date that they were scored on.
    for part in asked.with_columns(nth=pl.cum_count("row").over("user_id")).partition_by("nth"):
        own = data.rows.select("user_id").join(
            part, on="user_id", how="left", maintain_order="left"
        )
        row, since, through = (own[it].fill_null(0).to_numpy() for it in ("row", "first", "last"))
        billed = (data.billed(through) - data.billed(since - 1)) * own["row"].is_not_null()
        sums += np.bincount(row, billed, rows.height)
    return pl.Series(np.where(last <= data.as_of, sums.round(6), np.nan), nan_to_null=True)
