"""What some users will bring in one stream, summed by user or by day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray, looked_up
from ltvtool.value import constants
from ltvtool.value.baseline import Rates
from ltvtool.value.histories import RevenueHistories
from ltvtool.value.snapshots import LIFETIME, MONEY, ValueSnapshots, hats
from ltvtool.value.stream import StreamModel

_NO_END = 10**6


@dataclass(frozen=True)
class Outlook:
    """`multiples` is users by bands of lead, from the day on which each user was seen.

    Revenue is net of refunds, and may be negative, unless `is_net` is turned off.
    """

    model: StreamModel
    snapshots: ValueSnapshots
    multiples: FloatArray

    @classmethod
    def by_member(
        cls, model: StreamModel, rates: Rates, users: RevenueHistories, seen_on: IntArray | int
    ) -> list[Self]:
        seen = np.broadcast_to(rates.position(seen_on), len(users))
        snapshots = ValueSnapshots.of(users, rates, seen)
        return [cls(model, snapshots, multiples) for multiples in model.members(snapshots)]

    @classmethod
    def of(
        cls,
        model: StreamModel,
        rates: Rates,
        users: RevenueHistories,
        seen_on: IntArray | int,
        weights: FloatArray,
    ) -> Self:
        """The members' blend. `weights` is WEIGHT_AGE_KNOTS by members."""
        members = cls.by_member(model, rates, users, seen_on)
        shares = members[0].snapshots.by_age(
            lambda age: hats(age, constants.WEIGHT_AGE_KNOTS) @ weights
        )
        blend = sum(shares[:, index, None] * one.multiples for index, one in enumerate(members))
        return replace(members[0], multiples=np.asarray(blend))

    @property
    def rates(self) -> Rates:
        return self.snapshots.rates

    def through(
        self, last_day: IntArray | int, by_tick: FloatArray | float = 1.0, is_net: bool = True
    ) -> FloatArray:
        """Each user's revenue after the day seen and through `last_day`, each tick weighted."""
        seen = self.snapshots.seen
        last = np.maximum(self.rates.position(last_day), seen)
        edges = np.minimum(seen[:, None] + open_ended(self.model.edges), last[:, None])
        sums = self.rates.between(
            self.snapshots.cohort, edges, self.rates.calendar.mean * by_tick, is_net
        )
        return np.asarray((self.multiples * sums).sum(axis=1) * self._money)

    def chance(self, gross: FloatArray) -> FloatArray:
        """Of any payment in a span that should bring this much before refunds."""
        return self.model.chance_of_paying(self.snapshots, gross)

    def by_age(
        self,
        install_day: IntArray,
        ages: Sequence[int],
        by_tick: FloatArray | float = 1.0,
        is_net: bool = True,
    ) -> FloatArray:
        """Users by ages: `through` each of them. All who installed on one day were seen on one."""
        days, first, nth = np.unique(install_day, return_index=True, return_inverse=True)
        cohort, seen = self.snapshots.cohort[first], self.snapshots.seen[first, None]
        last = np.maximum(self.rates.position(days[:, None] + ages), seen)
        edges = np.minimum((seen + open_ended(self.model.edges))[:, None], last[..., None])
        sums = self.rates.between(
            cohort.repeat(len(ages)),
            edges.reshape(-1, edges.shape[-1]),
            self.rates.calendar.mean * by_tick,
            is_net,
        ).reshape(len(days), len(ages), -1)
        totals = [
            np.einsum("ub,ub->u", self.multiples, looked_up(own, nth))
            for own in sums.swapaxes(0, 1)
        ]
        return np.asarray(np.column_stack(totals) * self._money[:, None])

    def missed(self, users: RevenueHistories, ages: Sequence[int]) -> FloatArray:
        """Users by ages: what each probably brought on lost days, beyond what the log shows."""
        rates, snapshots = self.rates, self.snapshots
        stream = rates.baseline.stream
        lost = np.isin(rates.ticks, rates.baseline.clock.tick(users.coverage.missing(stream).days))
        if not lost.any():
            return np.zeros((len(users), len(ages)))
        last = np.minimum(
            snapshots.seen[:, None], rates.position(users.install_day[:, None] + ages)
        )
        edges = np.column_stack([snapshots.cohort, last])
        by_tick = rates.calendar.mean * lost
        later = rates.between(snapshots.cohort, edges, by_tick, is_net=True).cumsum(axis=1)
        first = (rates.first_day.mean * lost)[snapshots.cohort] * rates.baseline.unit
        expected = (later * self._money[:, None] + first[:, None]) * snapshots.ratios[
            MONEY, :, LIFETIME, None
        ]
        thinned = users.amount(stream) * lost[rates.position(users.day)]
        shown = np.column_stack([users.per_user(thinned * (users.age <= age)) for age in ages])
        return np.asarray((expected - shown).clip(0))

    def by_tick(
        self,
        group: IntArray,
        n_groups: int,
        weight: FloatArray | float = 1.0,
        last_age: int | None = None,
    ) -> FloatArray:
        """Groups by the ticks after the one day on which all were seen, to the end of `rates`."""
        from scipy.sparse import csr_array

        rates = self.rates
        seen = int(self.snapshots.seen[0])
        n_ticks = len(rates.ticks) - seen - 1
        cohorts, nth = np.unique(self.snapshots.cohort, return_inverse=True)
        edges = np.minimum(open_ended(self.model.edges), n_ticks)
        is_listed = np.arange(len(rates.age)) <= (last_age or _NO_END)
        by_age = rates.net_age * is_listed
        sums = np.zeros((n_groups, n_ticks))
        for band, multiples in enumerate(self.multiples.T):
            ahead = np.arange(edges[band], edges[band + 1])
            if len(ahead):
                totals = csr_array(
                    (multiples * self._money * weight, (group, nth)), (n_groups, len(cohorts))
                )
                sums[:, ahead] = totals @ by_age[seen + 1 + ahead - cohorts[:, None]]
        return np.asarray(sums * rates.calendar.mean[seen + 1 :])

    @property
    def _money(self) -> FloatArray:
        baseline = self.rates.baseline
        return np.asarray(
            self.rates.cohort[self.snapshots.cohort] * baseline.unit * baseline.excess
        )


def open_ended(edges: IntArray) -> IntArray:
    return np.append(edges[:-1], _NO_END)
