"""Curves of parts of the whole: how much cohorts differ, and groups pulled toward the whole."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.retention.evidence import Evidence
from ltvtool.retention.forecast import PASSES, Curve, Updated, average, update
from ltvtool.retention.points import Points
from ltvtool.retention.shapes import plausible_shapes

# How far groups may lie from the whole: in the level of the loss, and in shape, as a share of
# how far all plausible curves lie from each other. The groups themselves say which is likely.
_LEVELS = (0.005, 0.02, 0.06, 0.18, 0.54)
_SHAPES = (0.02, 0.08, 0.25, 0.75)
_JITTER = 0.005
_ROUNDS = 50
_SPREAD_PERIODS = 12  # The first, which have the most users.
_WIDEST = 1.0


def cohort_spread(cells: pl.DataFrame) -> float:
    """The standard deviation of cohorts' losses, net of luck (DerSimonian and Laird's estimate).

    Each period is taken alone, where luck is exactly binomial, and the periods are then summed.
    """
    users, active = pl.col("users"), pl.col("active")
    rate = active.sum() / users.sum()
    luck = rate * (1 - rate)
    periods = (
        cells.filter(pl.col("period") > 0)
        .group_by("period")
        .agg(
            excess=(users * (active / users - rate) ** 2).sum() / luck - (pl.len() - 1),
            weight=(users.sum() - (users**2).sum() / users.sum()) * (rate * rate.log()) ** 2 / luck,
        )
        .filter(pl.col("excess").is_finite(), pl.col("weight").is_finite())
        .sort("period")
        .head(_SPREAD_PERIODS)
    )
    excess, weight = (float(periods[name].sum()) for name in ("excess", "weight"))
    return min(float(np.sqrt(max(excess, 0) / weight)), _WIDEST) if weight > 1e-6 else 0.0


def group_curves(groups: Sequence[Points], whole: Curve) -> list[Curve]:
    """Each group's curve: the whole's, moved as far as the group's own points can justify."""
    shape = _shape_covariance()
    freedoms = [level**2 + share**2 * shape for level, share in product(_LEVELS, _SHAPES)]
    candidates = [_candidates(Evidence.of(points), whole, freedoms) for points in groups]
    chances = _chances(np.array([[one.log_weights[0] for one in row] for row in candidates]))
    curves = []
    for points, row in zip(groups, candidates, strict=True):
        own = average(row, chances)
        curve = Curve(own.loss, np.hypot(own.doubt, whole.doubt))
        curves.append(curve.falling_from(points.periods.max(initial=1)))
    return curves


def _shape_covariance() -> FloatArray:
    """How plausible curves differ once they agree in period 1."""
    shapes = plausible_shapes()
    return np.cov(shapes - shapes[:, :1], rowvar=False)


def _candidates(evidence: Evidence, whole: Curve, freedoms: Sequence[FloatArray]) -> list[Updated]:
    """The group's curve under each freedom."""
    expected = evidence.reading @ whole.loss
    jitter = np.diag(_JITTER**2 / evidence.lengths)

    def moved(guess: FloatArray, freedom: FloatArray) -> Updated:
        observed, noise = evidence.near(guess)
        misses = (observed - expected)[None]
        return update(whole.loss[None], misses, freedom, noise + jitter, evidence)

    # The noise is taken at one curve for all, so that their likelihoods can be compared.
    guess = evidence.rough_losses
    for _ in range(PASSES):
        guess = evidence.reading @ moved(guess, freedoms[-1]).losses[0]
    return [moved(guess, freedom) for freedom in freedoms]


def _chances(log_likelihoods: FloatArray) -> FloatArray:
    """How common each freedom is among the groups, by EM; one imagined group keeps all possible."""
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    n_groups, n_freedoms = likelihoods.shape
    chances = np.full(n_freedoms, 1 / n_freedoms)
    for _ in range(_ROUNDS):
        shares = likelihoods * chances / (likelihoods @ chances)[:, None]
        chances = (shares.sum(axis=0) + 1 / n_freedoms) / (n_groups + 1)
    return chances
