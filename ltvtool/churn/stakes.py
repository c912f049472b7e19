"""What a user's leaving would cost: the days they would stay, and the revenue they would bring.

expected_remaining_days = E[min(stay, cap)], with running stays completed by Kaplan-Meier
revenue_at_risk = p_churn * E[revenue over the horizon | the user stays]

The last is a regression on past stayers, S. Where leavers bring nothing, the value model says the
same by another road, V / (1 - p_churn), and knows the calendar. That ratio is unsteady for those
who are almost surely gone, so the two are joined as (V + k S) / (1 - p_churn + k).
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.churn.definition import Days
from ltvtool.churn.examples import TrainingSet
from ltvtool.features.snapshot_spec import REVENUE_HALF_LIVES
from ltvtool.fitting.boosting import Booster, Examples, Matrix, train
from ltvtool.fitting.glm import fit_non_negative

_RISK_BANDS = 10
_FOLLOWED_SHARE = 0.1  # Of snapshots that must have been followed as far as the cap.
_MOST_ROWS = 80_000
_REGRESSION_WEIGHT = 0.5  # k. On seven logs, 0.5 and 1 did better than 0.2, or than S alone.
_STAY_PARAMS = {
    "objective": "cross_entropy",
    "num_iterations": 40,
    "learning_rate": 0.15,
    "num_leaves": 12,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.4,
    "lambda_l2": 10,
    "max_bin": 63,
}

_REVENUE_COLUMNS = (
    *(f"revenue_decayed_{days}d" for days in REVENUE_HALF_LIVES),
    "revenue_30d",
    "mean_purchase",
    "visit_rate_14d",
)


@dataclass(frozen=True)
class RemainingDays:
    """Expected days until a user leaves, counting no stay as longer than `cap` days."""

    cap: Days
    booster: Booster

    @classmethod
    def fit(cls, examples: TrainingSet, risk: Booster, max_days: int, seed: int) -> Self | None:
        """None where the log is too short to have seen anyone stay."""
        examples = examples.filter(pl.row_index() % (1 + len(examples) // _MOST_ROWS) == 0)
        stayed, followed = examples["stayed"], examples["followed"]
        matrix = risk.encoding.encode(examples.features)
        cap = int(min(max_days, np.quantile(followed, 1 - _FOLLOWED_SHARE)))
        if cap < 1:
            return None
        scores = risk.raw(matrix)
        edges = np.quantile(scores, np.linspace(0, 1, _RISK_BANDS + 1)[1:-1])
        bands = np.searchsorted(edges, scores)
        days = np.zeros(len(matrix))
        for band in np.unique(bands):
            members = bands == band
            days[members] = completed_stays(stayed[members], followed[members], cap)
        if days.max() == 0 or days.min() == cap:
            return None
        stays = Examples(matrix, days / cap, examples["weight"])
        return cls(cap, train(stays, _STAY_PARAMS, seed=seed))

    def predict(self, matrix: Matrix) -> FloatArray:
        return self.cap * self.booster.predict(matrix)


def completed_stays(stayed: FloatArray, followed: FloatArray, cap: int) -> FloatArray:
    """Each stay up to `cap`; for one still running, what Kaplan-Meier expects of it from there.

    Their mean is the Kaplan-Meier restricted mean, so young snapshots shorten nobody's stay.
    """
    ended = (stayed <= followed) & (stayed < cap)
    seen = np.minimum(np.minimum(stayed, followed), cap).astype(np.int64)
    watched = np.bincount(seen, minlength=cap + 1)[::-1].cumsum()[::-1]
    hazard = np.bincount(seen[ended], minlength=cap + 1) / watched.clip(1)
    # beyond[d] is the expected stay of one known to have stayed more than d days.
    beyond = np.full(cap + 1, float(cap))
    for day in range(cap - 1, 0, -1):
        beyond[day - 1] = hazard[day] * day + (1 - hazard[day]) * beyond[day]
    return np.where(ended, seen, beyond[seen])


@dataclass(frozen=True)
class StayerRevenue:
    """Expected revenue over the horizon from a user who stays.

    It is a sum of past spending with weights that are never negative, so that it grows in step
    with a whale's spending where trees would level off. The last weight is a constant.
    """

    weights: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1e30)], ...],
        Field(min_length=len(_REVENUE_COLUMNS) + 1, max_length=len(_REVENUE_COLUMNS) + 1),
    ]

    @classmethod
    def fit(cls, examples: TrainingSet) -> Self:
        """By Poisson likelihood. The total is the stayers' net revenue."""
        stayers = examples.filter((pl.col("churned") == 0) & pl.col("later_revenue").is_not_null())
        terms, recency = _revenue_terms(stayers.features), stayers["weight"]
        gross = recency * stayers["later_revenue"].clip(min=0)
        net = max(float((recency * stayers["later_revenue"]).sum()), 0.0)
        weights = fit_non_negative(terms, stayers["later_revenue"], weights=recency)
        return cls(tuple((weights * net / (gross.sum() or 1.0)).tolist()))

    def predict(self, features: pl.DataFrame) -> FloatArray:
        return np.asarray((_revenue_terms(features) * np.array(self.weights)).sum(axis=1))


def with_value(
    at_risk: FloatArray, p_churn: FloatArray, expected_revenue: FloatArray
) -> FloatArray:
    """The regression's revenue at risk, drawn toward what the value model expects."""
    joined = p_churn * expected_revenue + _REGRESSION_WEIGHT * at_risk
    return joined / (1 - p_churn + _REGRESSION_WEIGHT)


def _revenue_terms(features: pl.DataFrame) -> FloatArray:
    columns = [features[name].to_numpy().clip(min=0) for name in _REVENUE_COLUMNS]
    return np.array([*columns, np.ones(features.height)]).T
