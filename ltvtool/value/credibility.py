"""A credibility rule (Buhlmann and Gisler 2005): how far a user's past foretells each band ahead.

    multiple(user, band) = sum over terms j of b[band, j](age) * term_j(user),   b >= 0

The terms are 1 and the user's experience ratios, so the rule lies between the mean curve, which
trusts none of a user's past, and the chain ladder, which trusts all of it. It is fitted by Poisson
likelihood with the identity link. Each band's prior is the band before it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray, SavedFloats
from ltvtool.value import constants
from ltvtool.value.snapshots import (
    LIFETIME,
    MONEY,
    PAYMENTS,
    VISITS,
    TrainingSnapshots,
    ValueSnapshots,
    hats,
)

_N_TERMS = 12
_POOLED_BANDS = 3  # The first bands lean on the fit of all bands as well.


@dataclass(frozen=True)
class CredibilityRule:
    """`coefficients` is bands by terms by age knots.

    `recent` is, by the age at which revenue comes, what the latest weeks brought against the rule.
    It follows a change that falls on some ages only, which the calendar's level cannot.
    """

    coefficients: SavedFloats
    recent: SavedFloats

    def __post_init__(self) -> None:
        n_knots = len(constants.AGE_KNOTS)
        if self.coefficients.shape[1:] != (_N_TERMS, n_knots) or self.recent.shape != (n_knots,):
            raise ValueError("the credibility rule's arrays do not match")

    @classmethod
    def fit(cls, training: TrainingSnapshots) -> Self:
        snapshots, earned, exposure = training.snapshots, training.earned, training.exposure
        terms, by_age = _terms(snapshots), hats(snapshots.age)
        weight = training.recency(constants.RULE_HALF_LIFE)
        pseudo_count = (
            constants.RULE_PSEUDO_COUNTS
            * snapshots.rates.baseline.dispersion
            / constants.SNAPSHOTS_PER_USER
        )
        equal = np.full((_N_TERMS, by_age.shape[1]), 1 / _N_TERMS)
        pooled = _fit(
            terms, by_age, earned.sum(1), exposure.sum(1), weight.mean(1), equal, pseudo_count
        )
        bands = [pooled]
        for band in range(earned.shape[1]):
            prior = (pooled + bands[-1]) / 2 if band < _POOLED_BANDS else bands[-1]
            labels = earned[:, band], exposure[:, band], weight[:, band]
            bands.append(_fit(terms, by_age, *labels, prior, 3 * pseudo_count))
        coefficients = np.array(bands[1:])

        n_ticks = len(training.observed)
        lately = training.recency(n_ticks * constants.RECENT_HALF_LIFE)
        age = (training.middles - snapshots.cohort[:, None]).ravel()
        actual, fitted = (
            np.bincount(age, (amounts * lately).ravel(), n_ticks) @ hats(np.arange(n_ticks))
            for amounts in (earned, _applied(coefficients, terms, by_age) * exposure)
        )
        return cls(coefficients, (actual.clip(0) + pseudo_count) / (fitted + pseudo_count))

    def multiples(self, snapshots: ValueSnapshots) -> FloatArray:
        """Rows by bands, before `recent`."""
        return _applied(self.coefficients, _terms(snapshots), hats(snapshots.age)).clip(1e-9)

    def recent_factors(self, snapshots: ValueSnapshots, edges: IntArray) -> FloatArray:
        ahead = (edges[:-1] + edges[1:]) // 2
        by_age = hats(np.arange(snapshots.age.max(initial=0) + ahead[-1] + 1)) @ self.recent
        return snapshots.by_age(lambda age: by_age[age[:, None] + ahead])


def _terms(snapshots: ValueSnapshots) -> FloatArray:
    ratios = snapshots.ratios
    return np.vstack(
        [
            np.ones(len(snapshots)),
            ratios[MONEY, :, 1:].T,
            ratios[PAYMENTS, :, 1:4].T,
            ratios[VISITS, :, :3].T * np.sqrt(snapshots.mean_payment),
            ratios[MONEY, :, LIFETIME] * snapshots.presence() ** 2,
        ]
    ).T


def _applied(coefficients: FloatArray, terms: FloatArray, by_age: FloatArray) -> FloatArray:
    multiples = np.zeros((len(coefficients), len(terms)))
    for knot in np.flatnonzero(by_age.any(axis=0)):
        multiples += (coefficients[..., knot] @ terms.T) * by_age[:, knot]
    return multiples.T


def _fit(
    terms: FloatArray,
    by_age: FloatArray,
    earned: FloatArray,
    exposure: FloatArray,
    weight: FloatArray,
    prior: FloatArray,
    pseudo_count: float,
) -> FloatArray:
    """Terms by knots, by expectation-maximisation under a gamma prior for each coefficient.

    The prior is scaled so that, at each knot, its total is the mean curve's.
    """
    volume = (terms * (exposure * weight)[:, None]).T @ by_age
    prior = prior * (volume[0] + pseudo_count) / ((volume + pseudo_count) * prior).sum(axis=0)
    paid = np.flatnonzero(earned > 0)
    terms, by_age = terms.T.take(paid, axis=1), by_age.T.take(paid, axis=1)
    labels, coefficients = earned[paid] * weight[paid], prior
    for _ in range(constants.RULE_STEPS):
        fitted = np.einsum("kr,kr->r", coefficients.T @ terms, by_age)
        attributed = coefficients * (terms @ (by_age * (labels / fitted)).T)
        coefficients = (attributed + pseudo_count * prior) / (volume + pseudo_count)
    return np.asarray(coefficients)
