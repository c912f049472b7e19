"""A holdout period of the stacking: users as they stood before it, and what they did in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ltvtool.activity import Activity
from ltvtool.alive.histories import Histories, VisitForecast, summed
from ltvtool.arrays import FloatArray, IntArray
from ltvtool.evaluation import classification, regression
from ltvtool.evaluation.splits import Split
from ltvtool.features.rfm import (
    Counting,
    missing_visits,
    observed_shares,
    summarise,
    visits_between,
)


@dataclass(frozen=True)
class VisitHoldout:
    """`histories` are grouped; `groups` and `visits` have a value for each user."""

    histories: Histories
    groups: IntArray
    visits: IntArray
    logged_periods: int

    @classmethod
    def of(cls, split: Split[Activity], counting: Counting, periods: int) -> "VisitHoldout":
        activity, cut = split.data, split.origin
        summary = summarise(split.past, counting, with_money=False)
        later = visits_between(activity, counting, cut, periods)
        later = summary.users.select("user_id").join(later, on="user_id", maintain_order="left")
        return cls(
            *Histories.from_summary(summary).grouped(),
            later["visits"].to_numpy(),
            logged_periods(activity, counting, cut, periods),
        )

    @property
    def returners_by_group(self) -> FloatArray:
        return summed(self.groups, self.visits > 0)

    @property
    def visits_by_group(self) -> FloatArray:
        return summed(self.groups, self.visits)

    def bias(self, forecast: VisitForecast) -> float:
        """Of the total of visits, in a period that had some."""
        return float(self.histories.weight @ forecast.expected / self.visits.sum() - 1)

    def scores(self, forecast: VisitForecast) -> dict[str, Any]:
        """How a forecast for the groups did."""
        each, returned = forecast.rows(self.groups), self.visits > 0
        return {
            "predicted": float(each.expected.sum()),
            "actual": int(self.visits.sum()),
            "bias": regression.bias(self.visits, each.expected),
            "auc": classification.auc(returned, each.p_active),
            "brier": classification.brier(returned, each.p_active),
        }


def logged_periods(activity: Activity, counting: Counting, after: int, periods: int) -> int:
    """How many periods' worth of days were logged, of the periods after a day."""
    ends = counting.last_days(after, np.arange(periods + 1))
    return round(float(observed_shares(missing_visits(activity, counting), ends).sum()))
