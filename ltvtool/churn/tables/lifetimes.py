"""Expected remaining life, by proportional hazards (Cox 1972) with a stepped baseline.

    hazard at tenure t = baseline(t) * exp(trees(features))
    expected remaining life = the area under survival from a customer's tenure, up to a cap

A churner's tenure is a whole life, and anyone else's a life so far (censored). The trees are fitted
by Poisson likelihood with each customer's cumulative baseline as exposure, and the baseline given
the trees is Breslow's. The last step of the baseline lasts for ever.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import BoolArray, FloatArray
from ltvtool.fitting.boosting import Booster, Examples, Matrix, train

Amounts = Annotated[tuple[Annotated[float, Field(ge=0, le=1e30)], ...], Field(max_length=100)]

_MOST_STEPS = 12
_CHURNERS_PER_STEP = 50
_CAP_QUANTILE = 0.99
_ROUNDS = 2  # The first baseline knows nothing of who is left at a long tenure.
_PARAMS = {
    "objective": "poisson",
    "num_iterations": 400,
    "learning_rate": 0.15,
    "num_leaves": 4,
    "min_data_in_leaf": 30,
    "lambda_l2": 10,
    "max_bin": 63,
}
# A running total grows in proportion to tenure, and a customer's fixed trait hardly at all.
_GROWTH_OF_TOTALS = 0.5
_CORRELATION_OF_CLOCKS = 0.7


@dataclass(frozen=True)
class RemainingLife:
    """`hazards[i]` holds from the tenure `starts[i]`. Time is in the unit of the tenure column."""

    starts: Amounts
    hazards: Amounts
    cap: Annotated[float, Field(gt=0, le=1e30)]
    trees: Booster | None

    def __post_init__(self) -> None:
        is_rising = self.starts[:1] == (0,) and bool((np.diff(self.starts) > 0).all())
        if not is_rising or len(self.starts) != len(self.hazards):
            raise ValueError("there must be a hazard for each step of tenure")

    @classmethod
    def fit(
        cls,
        traits: pl.DataFrame,
        tenure: FloatArray,
        churned: BoolArray,
        held_out: BoolArray,
        seed: int,
    ) -> Self:
        """Some churners' tenures must be above 0. The trees stop early on those `held_out`."""
        # Those who left in their first period were at risk for some of it.
        tenure = np.where(churned & (tenure == 0), tenure[tenure > 0].min() / 2, tenure)
        n_steps = int(np.clip(churned.sum() // _CHURNERS_PER_STEP, 1, _MOST_STEPS))
        ends = np.quantile(tenure[churned], np.arange(1, n_steps) / n_steps, method="lower")
        starts = np.unique(np.append(0, ends[ends < tenure[churned].max()]))
        exposure = np.clip(tenure[:, None] - starts, 0, np.diff(starts, append=np.inf))
        leavers = np.bincount(np.searchsorted(starts, tenure[churned]) - 1, minlength=len(starts))
        hazards, trees = leavers / exposure.sum(axis=0), None
        matrix = Matrix.of(traits)
        can_learn = traits.width and churned[held_out].any() and churned[~held_out].any()
        for _ in range(_ROUNDS if can_learn else 0):
            offset = np.log(exposure @ hazards + 1e-9)
            learnt, validation = (
                Examples(matrix[rows], churned[rows], init_score=offset[rows])
                for rows in (~held_out, held_out)
            )
            trees = train(learnt, _PARAMS, validation=validation, seed=seed)
            hazards = leavers / (trees.predict(matrix) @ exposure)
        cap = float(np.quantile(tenure[tenure > 0], _CAP_QUANTILE, method="higher"))
        return cls(tuple(starts.tolist()), tuple(hazards.round(12).tolist()), cap, trees)

    def predict(self, features: pl.DataFrame, tenure: FloatArray) -> FloatArray:
        """NaN where the tenure is."""
        risk = self.trees.predict(features) if self.trees else np.ones(len(tenure))
        life, surviving = np.zeros(len(tenure)), np.ones(len(tenure))
        ends = (*self.starts[1:], np.inf)
        for start, end, hazard in zip(self.starts, ends, self.hazards, strict=True):
            span = (np.minimum(end, tenure + self.cap) - np.maximum(start, tenure)).clip(0)
            rate = np.maximum(hazard * risk, 1e-30)
            life -= surviving * np.expm1(-rate * span) / rate
            surviving *= np.exp(-rate * span)
        return life


def clocks(features: pl.DataFrame, tenure: pl.Series) -> list[str]:
    """The columns that tell the time served, such as total charges. They would give lives away."""
    return [it.name for it in features if it.dtype.is_numeric() and _tells_time(it, tenure)]


def _tells_time(values: pl.Series, tenure: pl.Series) -> bool:
    both = pl.DataFrame({"value": values, "tenure": tenure}).drop_nulls()
    if both["value"].n_unique() <= 2 or both["tenure"].n_unique() < 2:
        return False
    correlation = both.select(pl.corr("value", "tenure", method="spearman")).item()
    if abs(correlation) > _CORRELATION_OF_CLOCKS:
        return True
    is_late = pl.col("tenure") > pl.col("tenure").mean()
    early, late = (both.filter(half).to_numpy() for half in (~is_late, is_late))
    if both["value"].lt(0).any() or not (early.mean(axis=0) > 0).all():
        return False
    value_ratio, tenure_ratio = late.mean(axis=0) / early.mean(axis=0)
    return bool(value_ratio > tenure_ratio**_GROWTH_OF_TOTALS)
