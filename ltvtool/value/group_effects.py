"""Random effects of attributes, so that totals are right for each channel or country.

    log factor(user, band) = sum over attributes of effects[level] . (1, log age when the revenue
                             comes, log age when the user is seen, recency of the install)

Each effect is shrunk toward none by empirical Bayes (Efron and Morris 1975). Its sampling noise is
summed user by user, since one user's snapshots and bands are not independent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray, SavedFloats, looked_up
from ltvtool.columnwise import filled
from ltvtool.fitting.boosting import Encoding
from ltvtool.fitting.glm import fit_glm
from ltvtool.value import constants
from ltvtool.value.smoothing import sums
from ltvtool.value.snapshots import TrainingSnapshots, ValueSnapshots

_N_LOADINGS = 4
_AGE_LOADINGS = 3  # The first: those that depend on the age and the band alone.
_MOST_ATTRIBUTES = 12
_SPREADS = np.array([0.02, 0.05, 0.08, 0.12, 0.18, 0.27, 0.5, 1.0])  # Equally likely beforehand.
# A mixture of normals with tails about as heavy as Cauchy's.
_TAIL_SCALES, _TAIL_CHANCES = np.array([[1, 4, 16], [0.7, 0.22, 0.08]])
_RECENT_INSTALL_DAYS = 60
_LARGEST_STEP = 2.5


@dataclass(frozen=True)
class GroupEffects:
    """`effects[name]` has a row for each of `levels[name]`, and a last one for any other."""

    levels: Mapping[str, tuple[str, ...]]
    effects: Mapping[str, SavedFloats]

    def __post_init__(self) -> None:
        shapes = {name: (len(known) + 1, _N_LOADINGS) for name, known in self.levels.items()}
        if shapes != {name: effects.shape for name, effects in self.effects.items()}:
            raise ValueError("the attributes' effects do not match their levels")

    @classmethod
    def fit(cls, training: TrainingSnapshots, multiples: FloatArray) -> Self:
        """What the attributes add to a member's `multiples` on the training set."""
        snapshots = training.snapshots
        levels = dict(list(Encoding.of(snapshots.attributes).levels.items())[:_MOST_ATTRIBUTES])
        if not levels:
            return cls({}, {})
        weight = training.recency(constants.RULE_HALF_LIFE)
        expected = multiples * training.exposure
        earned, expected = training.winsorised(expected) * weight, expected * weight
        loadings, effects, plain = _loadings(snapshots, training.edges), {}, expected
        for name, known in levels.items():
            group = _codes(snapshots, name, known)
            effects[name], expected = fit_effects(
                earned, expected, loadings, group, training.user, len(known) + 1
            )
        by_age = loadings[:_AGE_LOADINGS]
        effects[name][:, :_AGE_LOADINGS] += _restoring(plain, expected, by_age, snapshots.age)
        return cls(levels, effects)

    def factors(self, snapshots: ValueSnapshots, edges: IntArray) -> FloatArray:
        if not self.levels:
            return np.ones((1, 1))
        own = reduce(
            np.add,
            (
                looked_up(self.effects[name], _codes(snapshots, name, known))
                for name, known in self.levels.items()
            ),
        )
        _, when_paid, when_seen, recency = _loadings(snapshots, edges)
        logs = own[:, 1:2] * when_paid
        logs += own[:, :1] + own[:, 2:3] * when_seen + own[:, 3:] * recency
        return np.asarray(np.exp(logs.clip(-10, 10, out=logs), out=logs))


def fit_effects(
    earned: FloatArray,
    expected: FloatArray,
    loadings: Sequence[FloatArray],
    group: IntArray,
    user: IntArray,
    n_groups: int,
) -> tuple[FloatArray, FloatArray]:
    """One attribute's effects, as groups by loadings, and what is expected with them.

    The amounts are rows by bands, and the first loading is 1.
    """
    effects = np.zeros((n_groups, len(loadings)))
    for index, loading in enumerate(loadings):
        step, centre = _step(earned, expected, loading, group, user, n_groups, index > 0)
        moved = expected * np.exp(step[group, None] * (loading - centre[group, None]))
        kept = expected.sum() / moved.sum()  # The overall total is not theirs to change.
        effects[:, index] += step
        effects[:, 0] += np.log(kept) - step * centre
        expected = moved * kept
    return effects, expected


def _restoring(
    plain: FloatArray, moved: FloatArray, loadings: Sequence[FloatArray], age: IntArray
) -> FloatArray:
    """The effects, for everyone, that bring the totals by age back to the plain ones.

    A good channel's old users already look good, so its lift would raise the total at old ages.
    """
    _, first, nth = np.unique(age, return_index=True, return_inverse=True)
    wanted, made = (np.concatenate([sums(nth, band) for band in it.T]) for it in (plain, moved))
    design = np.column_stack(
        [np.broadcast_to(one, moved.shape)[first].T.ravel() for one in loadings]
    )
    return fit_glm(design, wanted / made.clip(1e-300), "poisson", weights=made / made.sum())


def _codes(snapshots: ValueSnapshots, name: str, known: tuple[str, ...]) -> IntArray:
    if name not in snapshots.attributes.columns:
        return np.full(len(snapshots), len(known))
    cells = snapshots.attributes.get_column(name)
    codes = cells.cast(pl.String).cast(pl.Enum(known), strict=False).to_physical()
    return filled(codes.cast(pl.Int64), len(known)).to_numpy()


def _loadings(snapshots: ValueSnapshots, edges: IntArray) -> list[FloatArray]:
    baseline, ahead = snapshots.rates.baseline, (edges[:-1] + edges[1:]) // 2
    oldest = baseline.age.oldest_age  # No tilt is carried past the data.
    logs = np.log((np.arange(oldest + 1) + 7) / 30) / 3
    ago = (baseline.calendar.as_of - snapshots.rates.ticks).clip(0)
    return [
        np.ones((1, 1)),
        snapshots.by_age(lambda age: logs.take(age[:, None] + ahead, mode="clip")),
        logs.take(snapshots.age, mode="clip")[:, None],
        np.exp(-ago / _RECENT_INSTALL_DAYS).take(snapshots.cohort)[:, None],
    ]


def _step(
    earned: FloatArray,
    expected: FloatArray,
    loading: FloatArray,
    group: IntArray,
    user: IntArray,
    n_groups: int,
    is_slope: bool,
) -> tuple[FloatArray, FloatArray]:
    """Each group's shrunk Newton step along the loading, and the loading's mean in the group."""

    def by_group(values: FloatArray) -> FloatArray:
        return sums(group, values, n_groups)

    ones, weighted = np.ones(expected.shape[1]), expected * loading
    volume, moment, paid = expected @ ones, weighted @ ones, earned @ ones
    scale = max(paid.sum(), 1e-9) / volume.sum()
    centre = by_group(moment) / by_group(volume).clip(1e-300) * is_slope
    residual = (earned * loading) @ ones - scale * moment - centre[group] * (paid - scale * volume)
    spread = by_group((weighted * loading) @ ones) - centre**2 * by_group(volume)
    information = (scale * spread).clip(1e-12)
    # A group's own squares miss the whale that it has not met yet; everyone's do not.
    squares = np.bincount(group, residual * np.bincount(user, residual)[user], n_groups)
    noise = (squares + information * squares.sum() / information.sum()) / 2
    pull = np.bincount(group, residual, n_groups)
    pull = pull - information * pull.sum() / information.sum()
    step = pull / information if is_slope else np.log((1 + pull / information).clip(0.1))
    return _shrunk(step, noise / information**2).clip(-_LARGEST_STEP, _LARGEST_STEP), centre


def _shrunk(estimate: FloatArray, variance: FloatArray) -> FloatArray:
    """Posterior means, averaged over how far apart the groups may truly be.

    The prior has heavy tails, so that one odd group is not pulled back by many that are alike.
    """
    spread = np.square(_SPREADS[:, None, None] * _TAIL_SCALES[:, None])
    both = spread + variance.clip(1e-12)
    density = (
        _TAIL_CHANCES[:, None] * np.exp(-(estimate**2 / both).clip(0, 600) / 2) / np.sqrt(both)
    )
    kept = (density * spread / both).sum(axis=1) / density.sum(axis=1)
    evidence = np.log(density.sum(axis=1)).sum(axis=1)
    weight = np.exp(evidence - evidence.max())
    return np.asarray(estimate * (weight @ kept) / weight.sum())
