"""Random effects on the log cumulative hazard h: of cohorts, and of the groups of `--by`.

    a cohort's h = the whole's + Normal(0, tau^2)
    a group's h  = the whole's + Normal(0, level^2 + share^2 C)

C is the covariance of the prior's shapes. How common each (level, share) is among the groups is
estimated from them, by empirical Bayes. tau^2 is the moment estimate of DerSimonian and Laird
(1986), "Meta-analysis in clinical trials": (Q - (k - 1)) / (sum w - sum w^2 / sum w), for k cohorts
with inverse variances w and Cochran's Q.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.retention import hyperparameters as hyper
from ltvtool.retention.curve import HazardCurve
from ltvtool.retention.forecast import LINEARISATIONS, ShapePosteriors, mixture, posterior
from ltvtool.retention.observations import BinnedPoints, Points
from ltvtool.retention.prior import usual_shapes

_EM_ROUNDS = 50


def cohort_sd(cells: pl.DataFrame) -> float:
    """tau. Each period is taken alone, where noise is exactly binomial, and then all are summed."""
    users, active = pl.col("users"), pl.col("active")
    rate = active.sum() / users.sum()
    variance = rate * (1 - rate)
    weight_per_user = (rate * rate.log()) ** 2 / variance
    periods = (
        cells.filter(pl.col("period") > 0)
        .group_by("period")
        .agg(
            excess=(users * (active / users - rate) ** 2).sum() / variance - (pl.len() - 1),
            weight=(users.sum() - (users**2).sum() / users.sum()) * weight_per_user,
        )
        .filter(pl.col("excess").is_finite(), pl.col("weight").is_finite())
        .sort("period")
        .head(hyper.COHORT_SD_PERIODS)
    )
    excess, weight = (float(periods[name].sum()) for name in ("excess", "weight"))
    tau = float(np.sqrt(max(excess, 0) / weight)) if weight > 1e-6 else 0.0
    return min(tau, hyper.MAX_COHORT_SD)


def group_curves(groups: Sequence[Points], whole: HazardCurve) -> list[HazardCurve]:
    """Each group's curve: the whole's, moved as far as the group's own points can justify."""
    shapes = usual_shapes()
    shape_covariance = np.cov(shapes - shapes[:, :1], rowvar=False)  # Once they agree in period 1.
    grid = product(hyper.GROUP_LEVEL_SDS, hyper.GROUP_SHAPE_SHARES)
    priors = [level**2 + share**2 * shape_covariance for level, share in grid]
    posteriors = [_posteriors(BinnedPoints.of(points), whole, priors) for points in groups]
    log_likelihoods = np.array([[one.log_weights[0] for one in row] for row in posteriors])
    probabilities = _mixing_weights(log_likelihoods)
    return [
        mixture(row, probabilities)
        .widened(whole.standard_error)
        .falling_from(points.periods.max(initial=1))
        for points, row in zip(groups, posteriors, strict=True)
    ]


def _posteriors(
    bins: BinnedPoints, whole: HazardCurve, priors: Sequence[FloatArray]
) -> list[ShapePosteriors]:
    """The group's curve under each prior covariance."""
    expected = bins.design @ whole.log_hazard
    jitter = np.diag(hyper.GROUP_JITTER_SD**2 / bins.lengths)

    def given(guess: FloatArray, prior: FloatArray) -> ShapePosteriors:
        observed, noise = bins.linearised(guess)
        residuals = (observed - expected)[None]
        return posterior(whole.log_hazard[None], residuals, prior, noise + jitter, bins.design)

    # The noise is taken at one curve for all, so that their likelihoods can be compared.
    guess = bins.raw_log_hazards
    for _ in range(LINEARISATIONS):
        guess = bins.design @ given(guess, priors[-1]).means[0]
    return [given(guess, prior) for prior in priors]


def _mixing_weights(log_likelihoods: FloatArray) -> FloatArray:
    """How common each prior is among the groups, by EM. A pseudo-count keeps all possible."""
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    n_groups, n_priors = likelihoods.shape
    weights = np.full(n_priors, 1 / n_priors)
    for _ in range(_EM_ROUNDS):
        responsibilities = likelihoods * weights / (likelihoods @ weights)[:, None]
        weights = (responsibilities.sum(axis=0) + 1 / n_priors) / (n_groups + 1)
    return weights
