"""Variance reduction: taking out of an outcome what was predictable before assignment.

This is CUPED (Deng, Xu, Kohavi and Walker 2013) with several covariates. The regression never sees
the arm, and predicts each user from other users, so that no whale explains away their own lift.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FOLDS = 5
_MOST_LEVELS = 20
_PSEUDO_USERS = 50  # With no effect, at each level: a rare one cannot show its own.
_LEAST_GAIN = 0.02  # Of variance. For less, a difference stays that of the plain means.


def levels_of(attribute: pl.Series) -> IntArray:
    """A number's quantiles, or the commonest values and then one level for the rest."""
    if attribute.dtype.is_numeric():
        quantile = attribute.rank("min").cast(pl.Int64) * (_MOST_LEVELS - 1) // len(attribute)
        return quantile.fill_null(_MOST_LEVELS).to_numpy().astype(np.int64)
    value = attribute.rank("dense").fill_null(0).to_numpy()
    place = np.argsort(np.argsort(-np.bincount(value), kind="stable"))
    return np.asarray(place.clip(0, _MOST_LEVELS)[value])


@dataclass(frozen=True)
class Covariates:
    """`design` is users by columns, of which the first is constant."""

    design: "csr_array"
    penalty: FloatArray
    weight: FloatArray
    fold: IntArray

    @classmethod
    def of(cls, history: FloatArray, levels: Sequence[IntArray], draw: FloatArray) -> Self:
        """`history` is users by amounts that are never negative; `draw` is uniform, by user."""
        from scipy.sparse import csr_array, hstack

        n_users, ones = len(draw), np.ones(len(draw))
        history = history / history.mean(axis=0).clip(1e-300)
        parts = [csr_array(np.column_stack([ones, history]))]
        parts += [csr_array((ones, (np.arange(n_users), level))) for level in levels]
        design = csr_array(hstack(parts))
        penalty = np.full(design.shape[1], float(_PSEUDO_USERS))
        penalty[0] = 1e-9
        # Outcomes vary the more, the more a user did before, so such users count for less.
        weight = 1 / (1 + history.sum(axis=1) / max(history.shape[1], 1))
        return cls(design, penalty, weight, (draw * _FOLDS).astype(np.int64))

    def residuals(self, outcome: FloatArray) -> FloatArray:
        """With the outcome's own mean. NaN stays so, and the outcome itself where little is won."""
        is_known = ~np.isnan(outcome)
        known, weight = np.nan_to_num(outcome), self.weight * is_known
        folds = [np.flatnonzero(self.fold == fold) for fold in range(_FOLDS)]
        parts = [self.design[rows] for rows in folds]
        grams, moments = [], []
        for rows, part in zip(folds, parts, strict=True):
            grams.append((part.T @ part.multiply(weight[rows, None])).toarray())
            moments.append(part.T @ (weight * known)[rows])
        gram, moment = sum(grams) + np.diag(self.penalty), sum(moments)
        residual = outcome.copy()
        for rows, part, own_gram, own_moment in zip(folds, parts, grams, moments, strict=True):
            residual[rows] -= part @ np.linalg.solve(gram - own_gram, moment - own_moment)
        if np.nanvar(residual) >= (1 - _LEAST_GAIN) * np.nanvar(outcome):
            return outcome
        return np.asarray(residual - np.nanmean(residual) + np.nanmean(outcome))
