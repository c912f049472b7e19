"""How well probabilities foretold a yes-or-no outcome. Tied scores never favour a row order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray

_SMALLEST_CHANCE = 1e-12


@dataclass(frozen=True)
class Ranking:
    """Each distinct score, highest first, with the rows and the positives at or above it."""

    scores: FloatArray
    rows: FloatArray
    positives: FloatArray

    @classmethod
    def of(cls, outcomes: ArrayLike, scores: ArrayLike) -> "Ranking":
        distinct, group = np.unique(-_floats(scores), return_inverse=True)
        rows = np.bincount(group).astype(np.float64)
        return cls(-distinct, rows.cumsum(), np.bincount(group, _floats(outcomes)).cumsum())

    @property
    def has_both_outcomes(self) -> bool:
        return len(self.rows) > 0 and bool(0 < self.positives[-1] < self.rows[-1])

    @property
    def precision(self) -> FloatArray:
        return self.positives / self.rows

    @property
    def recall(self) -> FloatArray:
        return self.positives / (self.positives[-1] or 1.0)

    def positives_in_top(self, shares: ArrayLike) -> FloatArray:
        """The positives among the highest-scored share of rows; a tie is shared out evenly."""
        rows = _floats(shares) * self.rows[-1]
        return _floats(np.interp(rows, np.r_[0, self.rows], np.r_[0, self.positives]))


def auc(outcomes: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a positive outscores a negative. None unless there are both."""
    ranking = Ranking.of(outcomes, scores)
    if not ranking.has_both_outcomes:
        return None
    negatives = ranking.rows - ranking.positives
    return float(np.trapezoid(np.r_[0, ranking.recall], np.r_[0, negatives / negatives[-1]]))


def average_precision(outcomes: ArrayLike, scores: ArrayLike) -> float | None:
    """The area under the precision-recall curve, in steps. Guessing scores the base rate."""
    ranking = Ranking.of(outcomes, scores)
    if not ranking.has_both_outcomes:
        return None
    return float((np.diff(ranking.recall, prepend=0) * ranking.precision).sum())


def brier(outcomes: ArrayLike, chances: ArrayLike) -> float:
    return float(np.mean((_floats(chances) - _floats(outcomes)) ** 2))


def log_loss(outcomes: ArrayLike, chances: ArrayLike) -> float:
    chance_of_truth = np.where(_floats(outcomes) > 0, _floats(chances), 1 - _floats(chances))
    return float(-np.log(chance_of_truth.clip(_SMALLEST_CHANCE)).mean())


def deciles(outcomes: ArrayLike, chances: ArrayLike) -> pl.DataFrame:
    """Tenths from the highest chance down: decile, users, predicted, actual, lift, captured."""
    ranking = Ranking.of(outcomes, chances)
    n_rows = int(ranking.rows[-1])
    edges = np.unique(np.linspace(0, n_rows, 11).round().astype(np.int64))
    users = np.diff(edges)
    expected = np.r_[0, np.sort(_floats(chances))[::-1].cumsum()][edges]
    found = ranking.positives_in_top(edges / n_rows)
    total = found[-1] or np.nan
    columns = {
        "decile": np.arange(1, len(edges)),
        "users": users,
        "predicted": np.diff(expected) / users,
        "actual": np.diff(found) / users,
        "lift": np.diff(found) / users / (total / n_rows),
        "captured": found[1:] / total,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def scorecard(outcomes: ArrayLike, chances: ArrayLike) -> dict[str, Any]:
    """The usual measures at once. `mape` is the mean absolute bias of the deciles."""
    tenths = deciles(outcomes, chances)
    predicted, actual = float(_floats(chances).mean()), float(_floats(outcomes).mean())
    with_positives = tenths.filter(pl.col("actual") > 0)
    return {
        "users": len(_floats(outcomes)),
        "predicted": predicted,
        "actual": actual,
        "bias": predicted / actual - 1 if actual else None,
        "mape": (with_positives["predicted"] / with_positives["actual"] - 1).abs().mean(),
        "auc": auc(outcomes, chances),
        "pr_auc": average_precision(outcomes, chances),
        "brier": brier(outcomes, chances),
        "log_loss": log_loss(outcomes, chances),
        "lift": tenths["lift"][0],
    }


def _floats(values: ArrayLike) -> FloatArray:
    return np.asarray(values, dtype=np.float64)
