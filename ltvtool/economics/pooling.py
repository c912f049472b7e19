"""Ratios pooled over a hierarchy of groups, by as much as each group's evidence requires.

    count of a group ~ Poisson(exposure * product over factors of effect[the group's level])
    effect ~ Gamma(mean 1, standard deviation spread[factor])

This is hierarchical credibility (Jewell 1975) with multiplicative effects, backfitted where factors
cross, as channel and country do. A spread is not fixed at its best value but averaged over its
posterior, so that a few groups cannot by chance pass for identical.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.fitting.special import log_gamma

# Equally likely beforehand: from groups that are the same to groups that differ several times over.
_SPREADS = np.geomspace(0.02, 1.5, 16)
_SWEEPS = 4  # Chosen: enough to fill an empty cell of a crossed table to within 5%.
_NO_EVIDENCE = 1e-9


class Pooled(NamedTuple):
    """By group: the posterior mean, its variance over its square, and the weight of the prior."""

    mean: FloatArray
    relative_variance: FloatArray
    borrowed: FloatArray


class _Effect(NamedTuple):
    """By level. `kept` is the share of an error in the coarser effects that it does not correct."""

    mean: FloatArray
    relative_variance: FloatArray
    kept: FloatArray
    spread: float


def pooled_ratios(counts: FloatArray, exposure: FloatArray, factors: Sequence[IntArray]) -> Pooled:
    """Counts per exposure. They need not be whole: an amount over its dispersion will do.

    Each factor numbers the groups' levels from 0. Every group also has an effect of its own.
    """
    counts = counts.clip(0)
    levels = _coarsest_first([np.zeros(len(counts), np.int64), *factors, np.arange(len(counts))])
    inside = [[_is_within(fine, coarse) for fine in levels] for coarse in levels]
    overall = max(counts.sum(), _NO_EVIDENCE) / exposure.sum()
    effects = [_Effect(one, one, one, 0.0) for one in (np.ones(it.max() + 1) for it in levels)]
    for _ in range(_SWEEPS):
        for index, level in enumerate(levels):
            expected, weight = exposure * overall, np.ones(len(counts))
            for other in range(len(levels)):
                if not inside[index][other]:
                    expected = expected * effects[other].mean[levels[other]]
            # A finer level's own effect limits what it can say about this one.
            for finer in range(len(levels) - 1, index, -1):
                if inside[index][finer]:
                    volume = np.bincount(levels[finer], weight * expected)[levels[finer]]
                    weight = weight / (1 + effects[finer].spread ** 2 * volume)
            seen, due = (np.bincount(level, weight * it).astype(float) for it in (counts, expected))
            if index:
                above = max(coarser for coarser in range(index) if inside[coarser][index])
                parent = np.zeros(len(seen), np.int64)
                parent[level] = levels[above]
                effects[index] = _effect(seen, due, parent, effects[above].spread)
            else:
                seen = seen.clip(_NO_EVIDENCE)
                effects[index] = _Effect(seen / due, 1 / seen, np.zeros(1), np.inf)
    mean, variance = np.full(len(counts), overall), np.zeros(len(counts))
    for index, (level, effect) in enumerate(zip(levels, effects, strict=True)):
        mean *= effect.mean[level]
        finer_ones = [one for one in range(index + 1, len(levels)) if inside[index][one]]
        kept = np.prod([effects[one].kept[levels[one]] for one in finer_ones], axis=0)
        variance += effect.relative_variance[level] * kept**2
    return Pooled(mean, variance, effects[-1].kept[levels[-1]])


def _effect(seen: FloatArray, due: FloatArray, parent: IntArray, parent_spread: float) -> _Effect:
    shape = _SPREADS[:, None] ** -2
    posterior_shape, posterior_rate = shape + seen, shape + due
    negative_binomial = (
        log_gamma(posterior_shape)
        - log_gamma(shape)
        + shape * np.log(shape)
        - posterior_shape * np.log(posterior_rate)
    )
    # As in REML: the parents were fitted to the same counts, which hides some of the spread.
    information = np.array([np.bincount(parent, row) for row in due * shape / posterior_rate])
    hidden = np.log(information + max(parent_spread**-2, _NO_EVIDENCE)).sum(axis=1) / 2
    log_likelihood = negative_binomial.sum(axis=1) - hidden
    chance = np.exp(log_likelihood - log_likelihood.max())
    chance /= chance.sum()
    means = posterior_shape / posterior_rate
    mean = chance @ means
    variance = chance @ (means / posterior_rate + (means - mean) ** 2)
    spread = float(np.sqrt(chance @ _SPREADS**2))
    return _Effect(mean, variance / mean**2, chance @ (shape / posterior_rate), spread)


def _coarsest_first(factors: Sequence[IntArray]) -> list[IntArray]:
    """Less any that splits the groups just as an earlier one does."""
    distinct: list[IntArray] = []
    for factor in factors:
        if not any(_is_within(factor, one) and _is_within(one, factor) for one in distinct):
            distinct.append(np.unique(factor, return_inverse=True)[1])
    return sorted(distinct, key=np.max)


def _is_within(fine: IntArray, coarse: IntArray) -> bool:
    return len(np.unique(fine * (coarse.max() + 1) + coarse)) == len(np.unique(fine))
