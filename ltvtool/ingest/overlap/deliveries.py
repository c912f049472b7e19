"""A delivery is one file as it stood when it was read: what it holds, and whose time it shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int32]  # In a list of deliveries.

MINUTE, HOUR, DAY = 60, 3_600, 86_400


@dataclass(frozen=True)
class Delivery:
    """Times are seconds since 1970 on the log's own clock, but for `modified`."""

    path: str
    modified: float
    rows: int
    first: int
    last: int
    grain: int  # What its times are rounded to: a second, a minute, an hour or a day.
    events: tuple[str, ...] = ()  # Empty where its rows do not say.
    has_money: bool = False
    keyed_by: tuple[str, ...] = ()  # The typed columns that tell orders and their lines apart.
    labels: dict[str, str] = field(default_factory=dict)  # What holds for every row.
    series: str | None = None  # Of a vendor's files in one series, only the top `edition` counts.
    edition: float = 0
    update: int = 0  # Which update of a store brought it.
    is_outdated: bool = False  # A store has found a newer export to repeat its own.

    def was_written_with(self, other: "Delivery") -> bool:
        return abs(self.modified - other.modified) < HOUR

    def is_as_long_as(self, other: "Delivery") -> bool:
        return abs(self.rows - other.rows) <= 1 + self.rows / 100

    def with_more(self, more: "Delivery") -> "Delivery":
        """Two stretches of one file as one."""
        return replace(
            self,
            rows=self.rows + more.rows,
            first=min(self.first, more.first),
            last=max(self.last, more.last),
            grain=min(self.grain, more.grain),
            events=tuple(sorted({*self.events, *more.events})),
        )


def joined(stretches: Iterable[Delivery]) -> dict[str, Delivery]:
    """Each file's delivery, by path."""
    whole: dict[str, Delivery] = {}
    for part in stretches:
        whole[part.path] = whole[part.path].with_more(part) if part.path in whole else part
    return whole


def superseded(deliveries: Sequence[Delivery]) -> set[int]:
    """The positions of a vendor's drafts for which there is a later edition."""
    top: dict[str | None, float] = {}
    for one in deliveries:
        top[one.series] = max(one.edition, top.get(one.series, 0))
    return {at for at, one in enumerate(deliveries) if one.edition < top[one.series]}


def sharing_time(deliveries: Sequence[Delivery]) -> list[Positions]:
    """For each delivery, the positions of those that share some time and event with it."""
    first, last, grains = (
        np.array([(it.first, it.last, it.grain) for it in deliveries]).reshape(-1, 3).T
    )
    numbers: dict[tuple[frozenset[str], frozenset[tuple[str, str]]], int] = {}
    described = ((frozenset(it.events), frozenset(it.labels.items())) for it in deliveries)
    kind_of = np.array([numbers.setdefault(kind, len(numbers)) for kind in described])
    kinds = list(numbers)

    @cache
    def are_alike(one: int, other: int) -> bool:
        (events, labels), (other_events, other_labels) = kinds[one], kinds[other]
        all_labels = labels | other_labels
        is_disjoint = events and other_events and events.isdisjoint(other_events)
        return not is_disjoint and len(dict(all_labels)) == len(all_labels)

    others = []
    for at, one in enumerate(deliveries):
        near = np.flatnonzero((first < one.last + DAY) & (last > one.first - DAY))
        grain = np.maximum(grains[near], one.grain)
        meets = (first[near] // grain <= one.last // grain) & (
            one.first // grain <= last[near] // grain
        )
        near = near[meets & (near != at)]
        alike = [it for it in set(kind_of[near].tolist()) if are_alike(int(kind_of[at]), it)]
        others.append(near[np.isin(kind_of[near], alike)].astype(np.int32))
    return others
