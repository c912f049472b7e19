"""One stream of revenue, purchases or ads: the baseline, and three views of how a user differs.

    E[revenue of a user on day t] = baseline(cohort, t) * sum over members of weight * multiple

    chain ladder  multiple = revenue to date over an average user's (Mack 1993)
    credibility   a fitted rule between that and 1, which weighs recent days apart
    trees         boosted trees on the same history, with the attributes

The chance of paying is logistic in the log of the payments expected, so it grows with the horizon.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ltvtool.arrays import FloatArray, SavedFloats, SavedInts
from ltvtool.features.calendar_events import CalendarEvent
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.special import sigmoid
from ltvtool.value import constants
from ltvtool.value.baseline import Baseline
from ltvtool.value.baseline_fit import fit_baseline
from ltvtool.value.clock import Clock
from ltvtool.value.credibility import CredibilityRule
from ltvtool.value.group_effects import GroupEffects
from ltvtool.value.histories import RevenueHistories, Stream
from ltvtool.value.snapshots import LIFETIME, MONEY, PAYMENTS, TrainingSnapshots, ValueSnapshots
from ltvtool.value.trees import TotalTrees

MEMBERS = tuple(constants.PRIOR_WEIGHTS)

_CHANCE_TERMS = 8
_SLOPES = 3
_CHANCE_RIDGE = 2.0  # Toward odds that equal the payments expected, as for a geometric count.
_LEAST_SLOPE = 0.02


@dataclass(frozen=True)
class StreamModel:
    """Bands of lead lie between `edges`, and the last goes on for ever.

    `ad_share` is the part of the stream that is from ads.
    """

    baseline: Baseline
    edges: SavedInts
    rule: CredibilityRule
    rule_effects: GroupEffects
    trees: TotalTrees | None
    tree_effects: GroupEffects
    chance: SavedFloats
    ad_share: Annotated[float, Field(ge=0, le=1)]

    def __post_init__(self) -> None:
        n_bands = len(self.rule.coefficients)
        if self.edges.tolist() != list(constants.LEAD_EDGES[: n_bands + 1]) or not n_bands:
            raise ValueError("its bands do not match")
        if self.chance.shape != (_CHANCE_TERMS,):
            raise ValueError("its chance of paying is not whole")

    @classmethod
    def fit(
        cls,
        users: RevenueHistories,
        stream: Stream,
        clock: Clock,
        events: Sequence[CalendarEvent],
        seed: int,
        n_rows: int,
    ) -> Self:
        baseline = fit_baseline(users, stream, clock, events)
        first_day = min(users.coverage.first_day, int(users.install_day.min()))
        training = TrainingSnapshots.of(users, baseline.rates(first_day, users.as_of), n_rows)
        snapshots, edges = training.snapshots, training.edges
        rule = CredibilityRule.fit(training)
        multiples = rule.multiples(snapshots)
        rule_effects = GroupEffects.fit(training, multiples)
        multiples = multiples * rule_effects.factors(snapshots, edges)
        trees = TotalTrees.fit(training, multiples, seed)
        tree_effects = GroupEffects({}, {})
        if trees and rule_effects.levels:
            tree_effects = GroupEffects.fit(training, trees.multiples(snapshots, edges, multiples))
        weight = users.weight[users.user]
        ad_share = weight @ users.ad_revenue / (weight @ users.revenue or 1.0)
        return cls(
            baseline,
            edges,
            rule,
            rule_effects,
            trees,
            tree_effects,
            _fit_chance(training, multiples),
            float(np.clip(ad_share, 0, 1) if stream == "revenue" else stream == "ads"),
        )

    def members(self, snapshots: ValueSnapshots) -> list[FloatArray]:
        """Each of MEMBERS' multiples, as rows by bands. Without trees, the rule stands in."""
        by_group = self.rule_effects.factors(snapshots, self.edges)
        rule = self.rule.multiples(snapshots) * by_group
        credibility = trees = rule * self.rule.recent_factors(snapshots, self.edges)
        if self.trees:
            trees = self.trees.multiples(snapshots, self.edges, rule)
            trees = trees * self.tree_effects.factors(snapshots, self.edges)
        to_date = snapshots.ratios[MONEY, :, LIFETIME, None]
        return [np.broadcast_to(to_date * by_group, rule.shape), credibility, trees]

    def chance_of_paying(self, snapshots: ValueSnapshots, expected: FloatArray) -> FloatArray:
        """Of any payment in a span from which this much money is expected."""
        terms = _chance_terms(snapshots, expected / self.baseline.unit / self.baseline.excess)
        return np.asarray(sigmoid(terms @ self.chance) * (expected > 0))


def _chance_terms(snapshots: ValueSnapshots, expected: FloatArray) -> FloatArray:
    """Three pieces of the log of the payments expected; then what shifts the odds."""
    payments, amount = snapshots.sums[PAYMENTS], snapshots.mean_payment
    count = np.log((expected / amount).clip(1e-12))
    has_paid = payments[:, LIFETIME] > 0.1
    shifts = (np.log(amount), np.log1p(payments[:, 2]), np.log(snapshots.age + 2) / 3)
    few, many = count.clip(None, 0), count.clip(0)  # Renewals add payments, but no more payers.
    return np.array([few * has_paid, few * ~has_paid, many, has_paid, ~has_paid, *shifts]).T


def _fit_chance(training: TrainingSnapshots, multiples: FloatArray) -> FloatArray:
    """Each snapshot is followed through one of its bands, drawn at random."""
    n_rows, n_bands = training.earned.shape
    through = np.arange(n_rows), (training.draw * n_bands).astype(np.int64)
    expected = (multiples * training.exposure).cumsum(axis=1)[through]
    has_paid = training.payments.cumsum(axis=1)[through] > 0
    terms = _chance_terms(training.snapshots, expected)
    prior = np.where(np.arange(_CHANCE_TERMS) < _SLOPES, 1.0, 0.0)
    fitted = prior + fit_glm(
        terms,
        has_paid * 1.0,
        "logistic",
        weights=training.weight * (expected > 0),
        offset=terms @ prior,
        ridge=_CHANCE_RIDGE,
    )
    fitted[:_SLOPES] = fitted[:_SLOPES].clip(_LEAST_SLOPE)
    return np.asarray(fitted)
