"""How good churn predictions were."""

from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.evaluation.classification import scorecard
from ltvtool.evaluation.family import Metrics
from ltvtool.groups import COHORT


@dataclass(frozen=True, kw_only=True)
class ChurnMetrics(Metrics):
    """`mape` is over the cohorts of `--by`, or else over deciles of risk."""

    pr_auc: float | None
    brier: float
    lift: float | None
    churn_rate: float
    predicted_rate: float


def churn_metrics(rows: pl.DataFrame) -> ChurnMetrics:
    if not rows["p_churn"].is_between(0, 1).all():
        raise InputError("p_churn must be a chance from 0 to 1.")
    card = scorecard(rows["churned"], rows["p_churn"])
    return ChurnMetrics(
        **{key: card[key] for key in ("auc", "pr_auc", "brier", "bias", "lift")},
        mape=_cohort_error(rows) if COHORT in rows.columns else card["mape"],
        churn_rate=card["actual"],
        predicted_rate=card["predicted"],
    )


def _cohort_error(rows: pl.DataFrame) -> float | None:
    totals = rows.group_by(COHORT).agg(pl.col("p_churn", "churned").sum().round(6)).sort(COHORT)
    totals = totals.filter(pl.col("churned") > 0)
    errors = (totals["p_churn"] / totals["churned"] - 1).abs().to_numpy()
    return float(errors.mean()) if len(errors) else None
