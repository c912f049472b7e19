"""A user as seen on one day: exponentially decayed sums of their money, payments and visits.

Each sum is taken net of the calendar's level and season, so that a buyer at Christmas does not
look like a better customer. Divided by what an average user of that cohort and age would show, it
is the user's experience ratio, as an actuary would call it.

Arrays of many rows by a few columns are kept column by column, as numpy is several times faster
along the long side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray, looked_up
from ltvtool.value import constants
from ltvtool.value.baseline import Rates
from ltvtool.value.histories import RevenueHistories
from ltvtool.value.whales import winsorised_by_size

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MONEY, PAYMENTS, VISITS = range(3)
LIFETIME = -1  # The half-life that forgets nothing.

Chosen = IntArray | slice  # Users, by position.
EVERYONE = slice(None)

_HALF_LIVES = np.array(constants.HALF_LIVES)
_UNSEEN_WEIGHT = 0.1  # Of the average user's figure, on the part of a life that the log lacks.
_LOWEST_SEASON = 0.5  # A payment in a dead week counts double at most.
_MOST_REFUNDED = 0.6  # Of an average user's sum, which is divided by.
_RECENT_SKEW = 1.5  # Half of a user's snapshots lean this much toward the latest days.
_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True)
class ValueSnapshots:
    """A row per user and day seen, with days as positions in `rates`.

    `sums` and `ratios` are MONEY, PAYMENTS and VISITS by rows by half-lives.
    """

    rates: Rates
    cohort: IntArray
    seen: IntArray
    sums: FloatArray
    ratios: FloatArray
    is_veteran: BoolArray
    attributes: pl.DataFrame

    @classmethod
    def of(
        cls, users: RevenueHistories, rates: Rates, seen: IntArray, user: Chosen = EVERYONE
    ) -> Self:
        """Each `user`, as they were at the end of the position `seen`."""
        baseline, n_ticks = rates.baseline, len(rates.ticks)
        cohort = rates.position(users.install_day)[user]
        observed = rates.observed(users.coverage)
        index = (
            rates.calendar.level * rates.calendar.season.clip(_LOWEST_SEASON) / baseline.usual_level
        )
        fading = np.pad(_fading(n_ticks + 1)[::-1], [(0, n_ticks - 1), (0, 0)])

        def decayed(
            days: RevenueHistories, power: float, *measures: FloatArray | BoolArray | float
        ) -> list[FloatArray]:
            by_lead = _Days(days, rates, user, seen)
            scales = np.append(observed, observed / index**power)
            scale = scales[by_lead.position + n_ticks * (days.age > 0)]
            return [(by_lead.matrix(scale * values) @ fading).T for values in measures]

        paying = users.paying(baseline.stream)
        amount = baseline.amounts(paying)
        money = decayed(paying, 1.0, amount, amount > 0)
        sums = np.array([*money, *decayed(users.visiting, baseline.paying_share, 1.0)])
        sums = sums.clip(0, out=sums).swapaxes(1, 2)
        expected = _expected(rates, cohort, seen - cohort)
        if not observed[cohort.min(initial=n_ticks) : seen.max(initial=0) + 1].all():
            share = _observed_share(observed, cohort, seen).round(9)
            unseen = _UNSEEN_WEIGHT * (1 - share)
            sums = (sums + unseen * expected) / (share + unseen)
        attributes = users.attributes[user] if users.attributes.width else users.attributes
        return cls(rates, cohort, seen, sums, sums / expected, users.is_veteran[user], attributes)

    def __len__(self) -> int:
        return len(self.seen)

    @cached_property
    def age(self) -> IntArray:
        return self.seen - self.cohort

    @cached_property
    def mean_payment(self) -> FloatArray:
        """Pulled toward everyone's, which is 1, by a pseudo-count of one payment."""
        return np.asarray(
            (self.sums[MONEY, :, LIFETIME] + 1) / (self.sums[PAYMENTS, :, LIFETIME] + 1)
        )

    def presence(self) -> FloatArray:
        """From 0 to 1: the last two weeks' rate of visits against the lifetime's."""
        steady = _decayed(np.ones(len(self.rates.ticks)))
        recent, lifetime = (
            self.sums[VISITS, :, it] / steady[:, it].take(self.age) for it in (1, LIFETIME)
        )
        return np.asarray((recent / lifetime.clip(1e-9)).clip(0, 1))

    def by_age(self, of_age: Callable[[IntArray], FloatArray]) -> FloatArray:
        """Rows by columns, of a function that is worked out once for each age."""
        return looked_up(of_age(np.arange(self.age.max(initial=0) + 1)), self.age)


@dataclass(frozen=True)
class TrainingSnapshots:
    """Snapshots at every age, with what followed each in the bands between `edges` of lead.

    `earned`, `payments` and `exposure` are rows by bands, over the days that the log shows,
    and before refunds.
    `exposure` is what an average user of the cohort would have brought on them.
    """

    snapshots: ValueSnapshots
    edges: IntArray
    user: IntArray
    weight: FloatArray
    draw: FloatArray
    last: IntArray
    observed: FloatArray
    earned: FloatArray
    payments: FloatArray
    exposure: FloatArray

    @classmethod
    def of(cls, users: RevenueHistories, rates: Rates, n_rows: int) -> Self:
        n_ticks, observed = len(rates.ticks), rates.observed(users.coverage)
        reach = min(0.75 * observed.sum(), users.coverage.last_age or n_ticks)
        edges = np.array(constants.LEAD_EDGES)
        edges = edges[: max(int(np.searchsorted(edges, reach)), 1) + 1]
        first = rates.position(np.maximum(users.install_day, users.coverage.first_day))
        user, seen, weight, draw = _chosen(
            users, rates, first, _last_known(users, rates) - 1, n_rows
        )
        made = cls.following(users, ValueSnapshots.of(users, rates, seen, user), edges, user)
        return replace(made, weight=weight, draw=draw)

    @classmethod
    def following(
        cls,
        users: RevenueHistories,
        snapshots: ValueSnapshots,
        edges: IntArray,
        user: Chosen = EVERYONE,
    ) -> Self:
        """What followed these snapshots, which are of `user`."""
        rates, seen, last = (
            snapshots.rates,
            snapshots.seen,
            _last_known(users, snapshots.rates)[user],
        )
        n_ticks, observed = len(rates.ticks), rates.observed(users.coverage)
        lead = np.arange(2 * n_ticks)[:, None] - n_ticks
        in_band = ((lead > edges[:-1]) & (lead <= edges[1:])) * 1.0
        paying = users.paying(rates.baseline.stream)
        days = _Days(paying, rates, user, seen)
        amount = rates.baseline.amounts(paying).clip(0) * observed[days.position]
        ends = np.minimum(seen[:, None] + edges, last[:, None])
        exposure = rates.between(snapshots.cohort, ends, rates.calendar.mean * observed)
        return cls(
            snapshots,
            edges,
            np.arange(len(users))[user],
            users.weight[user],
            users.draw[user],
            last,
            observed,
            earned=days.matrix(amount) @ in_band,
            payments=days.matrix(amount > 0) @ in_band,
            exposure=exposure * rates.cohort[snapshots.cohort, None],
        )

    def winsorised(self, expected: FloatArray) -> FloatArray:
        """`earned`, with the largest amounts of each band winsorised."""
        bands = zip(self.earned.T, expected.T, strict=True)
        share = constants.ROW_WINSORISED_SHARE
        return np.column_stack([winsorised_by_size(*band, self.weight, share) for band in bands])

    @property
    def ends(self) -> IntArray:
        """Rows by edges: the position of each edge, or of the last day known."""
        return np.asarray(np.minimum(self.snapshots.seen[:, None] + self.edges, self.last[:, None]))

    @property
    def middles(self) -> IntArray:
        """Rows by bands: the position in the middle of the band, or the last known."""
        middles = self.snapshots.seen[:, None] + (self.edges[:-1] + self.edges[1:]) // 2
        return np.minimum(middles, self.last[:, None])

    def recency(self, half_life: float) -> FloatArray:
        """Rows by bands: the row's weight, faded by how long ago the band was lived."""
        ago = (self.last.max() - np.arange(len(self.observed))).clip(0)
        fading = 0.5 ** (ago / max(half_life, constants.SHORTEST_HALF_LIFE))
        return np.asarray(self.weight[:, None] * fading[self.middles])


def hats(age: IntArray, knots: tuple[int, ...] = constants.AGE_KNOTS) -> FloatArray:
    """Ages by knots: the weights of linear interpolation in log age, which add up to 1."""
    x, at = np.log(np.arange(age.max(initial=0) + 1) + 2), np.log(np.add(knots, 2))
    by_age = np.column_stack([np.interp(x, at, unit) for unit in np.eye(len(knots))])
    return looked_up(by_age, age)


class _Days:
    """The days of each snapshot's user, as sparse rows. Column len(ticks) is the day seen."""

    def __init__(self, users: RevenueHistories, rates: Rates, user: Chosen, seen: IntArray) -> None:
        lengths = np.diff(users.starts)[user]
        self.position = rates.position(users.day)
        self.starts = np.append(0, lengths.cumsum())
        self.rows = user
        if not isinstance(user, slice):
            shift = np.repeat(users.starts[user] - self.starts[:-1], lengths)
            self.rows = np.arange(self.starts[-1]) + shift
        self.columns = self.position[self.rows] + np.repeat(len(rates.ticks) - seen, lengths)
        self.shape = len(seen), 2 * len(rates.ticks)

    def matrix(self, values: FloatArray | BoolArray) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((values[self.rows], self.columns, self.starts), shape=self.shape)


def _last_known(users: RevenueHistories, rates: Rates) -> IntArray:
    last_listed = users.install_day + (users.coverage.last_age or 10**6)
    return rates.position(np.minimum(last_listed, users.as_of))


@lru_cache(maxsize=16)
def _fading(n_days: int) -> FloatArray:
    """Days ago by half-lives: the share that is left."""
    left = np.asarray(0.5 ** (np.arange(n_days)[:, None] / _HALF_LIVES))
    left.flags.writeable = False  # Every caller gets this one.
    return left


def _decayed(daily: FloatArray) -> FloatArray:
    """Days by half-lives: the decayed sum through each day."""
    n, fading = len(daily), _fading(len(daily))
    sums, step = np.repeat(daily[:, None], len(_HALF_LIVES), axis=1), 1
    while step < n:  # A prefix scan, doubling its reach.
        sums[step:] += sums[:-step] * fading[step]
        step *= 2
    return sums


def _expected(rates: Rates, cohort: IntArray, age: IntArray) -> FloatArray:
    """The sums of an average user."""
    baseline, n_ticks = rates.baseline, len(rates.ticks)
    left_of_first = looked_up(_fading(n_ticks), age)
    quality = rates.cohort * baseline.usual_level
    of_visits = (quality**baseline.paying_share).take(cohort)[:, None]
    quality = quality.take(cohort)[:, None]
    parts: tuple[tuple[FloatArray, FloatArray, FloatArray | float], ...] = (
        (rates.age, quality, rates.first_day.level[cohort, None]),
        (baseline.payments.rates(n_ticks), quality, baseline.first_counts[0]),
        (baseline.visits.rates(n_ticks), of_visits, baseline.first_counts[1]),
    )
    sums = np.empty((len(parts), len(_HALF_LIVES), len(age))).swapaxes(1, 2)
    for own, (curve, size, first) in zip(sums, parts, strict=True):
        np.multiply(looked_up(_decayed(curve), age), size, out=own)
        own += first * left_of_first
    if (refunds := rates.age - rates.net_age).any():
        refunded = looked_up(_decayed(refunds), age) * quality
        sums[MONEY] -= np.minimum(refunded, _MOST_REFUNDED * sums[MONEY])
    return sums.clip(1e-9, out=sums)


def _observed_share(observed: FloatArray, cohort: IntArray, seen: IntArray) -> FloatArray:
    """Rows by half-lives: the decayed share of the user's life that the log shows."""
    shown = np.vstack([np.zeros(len(_HALF_LIVES)), _decayed(observed)])
    before = shown[cohort] * 0.5 ** ((seen - cohort + 1)[:, None] / _HALF_LIVES)
    return np.asarray(
        ((shown[seen + 1] - before) / _decayed(np.ones(len(observed)))[seen - cohort]).clip(0, 1)
    )


def _chosen(
    users: RevenueHistories, rates: Rates, first: IntArray, last: IntArray, n_rows: int
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Snapshots from each user's `first` position to their `last`: user, position, weight, draw.

    Half are even in log age, where users change fastest, and half lean toward the latest days.
    Past about `n_rows`, those who came back and paid get more of them, with less weight each.
    """
    paying = users.paying(rates.baseline.stream)
    paid = paying.per_user(np.abs(rates.baseline.amounts(paying)) * (paying.age > 0))
    signs = np.array(
        [np.ones(len(users)), np.diff(users.visiting.starts), paid > 0, np.sqrt(paid), paid]
    )
    signs = signs * users.weight * (last >= first)
    interest = (signs / signs.sum(axis=1, keepdims=True).clip(1e-300)).mean(axis=0)
    wanted = np.minimum(n_rows * interest, constants.SNAPSHOTS_PER_USER)
    draw = (users.draw * 1e3) % 1  # Its later digits owe nothing to being sampled.
    counts = np.floor(wanted + draw).astype(np.int64)
    user = np.repeat(np.arange(len(users)), counts)
    nth = np.arange(len(user)) - np.repeat(counts.cumsum() - counts, counts)
    place = 2 * (nth + (draw[user] * 1e3) % 1) / counts[user]
    span = (last - first)[user]
    lived = np.where(
        place < 1, (span + 3) ** place - 1, span * (1 - (place - 1).clip(0) ** _RECENT_SKEW)
    )
    weight = users.weight / np.where(wanted < 1, wanted, counts).clip(1e-300)
    seen = first[user] + np.minimum(lived.astype(np.int64), span)
    return user, seen, weight[user], (draw[user] * 1e6 + nth * _GOLDEN_RATIO) % 1
