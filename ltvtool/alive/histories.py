"""What the models see of users (frequency, recency, age), and what they say of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.rfm import Gaps, Summary, VisitPeriods


@dataclass(frozen=True)
class Histories:
    """Rows of (x, t_x, T) in the papers' terms, each standing for `weight` users.

    `visit_ages` and `gaps` are the Summary's, and are of all users.
    """

    frequency: IntArray
    recency: FloatArray
    age: FloatArray
    weight: FloatArray
    visit_ages: IntArray | None = None
    gaps: Callable[[], Gaps] | None = None

    @classmethod
    def of(
        cls,
        frequency: ArrayLike,
        recency: ArrayLike,
        age: ArrayLike,
        weight: ArrayLike | None = None,
    ) -> "Histories":
        counts = np.asarray(frequency, dtype=np.int64)
        weights = np.ones(len(counts)) if weight is None else np.asarray(weight, dtype=float)
        return cls(counts, np.asarray(recency, dtype=float), np.asarray(age, dtype=float), weights)

    @classmethod
    def from_summary(cls, summary: Summary) -> "Histories":
        users = summary.users
        weight = users.get_column("weight", default=None)
        histories = cls.of(users["frequency"], users["recency"], users["age"], weight)
        histories = replace(histories, visit_ages=summary.visit_ages, gaps=summary.gaps)
        return histories.without_outages(summary.periods)

    def without_outages(self, periods: VisitPeriods | None, ago: IntArray | int = 0) -> "Histories":
        """With time stopped during outages. The histories end `ago` periods back."""
        if periods is None or not periods.has_lost:
            return self
        logged = periods.logged_since
        first, last = ago + self.age.astype(int), ago + (self.age - self.recency).astype(int)
        recency, silence = logged[first] - logged[last], logged[last] - logged[ago]
        recency = np.maximum(recency, self.frequency).astype(float)
        return replace(self, recency=recency, age=recency + silence)

    def __len__(self) -> int:
        return len(self.frequency)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether time is in whole periods, with at most one visit in each."""
        whole = _is_whole(self.recency) and _is_whole(self.age)
        return whole and bool((self.frequency <= self.recency).all())

    @cached_property
    def users_by_frequency(self) -> FloatArray:
        return summed(self.frequency, self.weight)

    @property
    def n_repeaters(self) -> int:
        return round(float(self.users_by_frequency[1:].sum()))

    @property
    def visit_rate(self) -> float:
        """Visits per period among those who came back: a scale for starting points."""
        return float((self.weight @ self.frequency + 1) / (self.weight @ self.recency + 1))

    def grouped(self) -> tuple["Histories", IntArray]:
        """Identical histories merged and sorted, and the merged row of each original one."""
        firsts, groups = distinct(self.frequency, self.recency, self.age)
        return self._rows(firsts, summed(groups, self.weight)), groups

    def thinned(self, n_rows: int) -> "Histories":
        """At most n_rows rows that stand for all users, picked at even steps of total weight."""
        if len(self) <= n_rows:
            return self
        ends = np.cumsum(self.weight)
        step = ends[-1] / n_rows
        picks = np.searchsorted(ends, (np.arange(n_rows) + 0.5) * step)
        rows, counts = np.unique(picks, return_counts=True)
        return self._rows(rows, counts * step)

    def _rows(self, rows: IntArray, weight: FloatArray) -> "Histories":
        columns = self.frequency[rows], self.recency[rows], self.age[rows]
        return Histories(*columns, weight, self.visit_ages, self.gaps)


@dataclass(frozen=True)
class VisitForecast:
    """For each history: the chances of not having left and of a visit, and expected visits."""

    p_alive: FloatArray
    p_active: FloatArray
    expected: FloatArray

    def rows(self, rows: IntArray) -> "VisitForecast":
        return VisitForecast(self.p_alive[rows], self.p_active[rows], self.expected[rows])


def distinct(*columns: IntArray | FloatArray) -> tuple[IntArray, IntArray]:
    """A row for each distinct tuple of non-negative values, and each row's place among them."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        top = column.max(initial=0)
        if top < 2**20 and _is_whole(column):
            key = key * (int(top) + 1) + column.astype(np.int64)
        else:
            codes = np.unique(column, return_inverse=True)[1]
            key = np.unique(key * len(key) + codes, return_inverse=True)[1]
    keys, groups = np.unique(key, return_inverse=True)
    rows = np.empty(len(keys), dtype=np.int64)
    rows[groups] = np.arange(len(key))
    return rows, groups


def summed(groups: IntArray, values: ArrayLike, n_groups: int = 0) -> FloatArray:
    return np.asarray(np.bincount(groups, values, n_groups), dtype=float)


def _is_whole(values: IntArray | FloatArray) -> bool:
    return values.dtype.kind == "i" or bool((values == np.floor(values)).all())
