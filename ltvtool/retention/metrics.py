"""How wrong a retention forecast turned out, from rows that have its OUTCOME."""

from dataclasses import dataclass

import polars as pl

from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.regression import bias, mape, weighted_mape

OUTCOME = "observed"


@dataclass(frozen=True, kw_only=True)
class RetentionMetrics(Metrics):
    weighted_mape: float | None
    coverage: float | None


def retention_metrics(rows: pl.DataFrame) -> RetentionMetrics:
    """Period 0 is left out, as it is not a forecast. Periods weigh as many users as they count."""
    rows = rows.filter(pl.col("period") > 0)
    users = _users(rows)
    actual, predicted = rows[OUTCOME] * users, rows["predicted"] * users
    coverage = None
    if {"lower", "upper"} <= set(rows.columns):
        coverage = rows.select(pl.col(OUTCOME).is_between("lower", "upper").mean()).item()
    return RetentionMetrics(
        bias=bias(actual, predicted),
        mape=mape(actual, predicted),
        weighted_mape=weighted_mape(actual, predicted),
        coverage=coverage,
    )


def pooled_curve(rows: pl.DataFrame) -> pl.DataFrame:
    """The predicted and observed retention of all groups together, from period 1."""
    users = pl.col("users")
    return (
        rows.with_columns(users=_users(rows))
        .filter(pl.col("period") > 0)
        .group_by("period")
        .agg((pl.col("predicted", OUTCOME) * users).sum() / users.sum())
        .sort("period")
    )


def _users(rows: pl.DataFrame) -> pl.Series | int:
    return rows["users"].fill_null(1) if "users" in rows.columns else 1
