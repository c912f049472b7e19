"""A delivery is one file as it stood when it was read. Here: what it holds, and which is newer."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

MINUTE, HOUR, DAY = 60, 3_600, 86_400

# Copying, unpacking or checking out a folder stamps its files within seconds, in any order.
_SAME_ARRIVAL_SECONDS = 60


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
    keyed_by: str | None = None  # The typed column that tells one order from another.
    labels: dict[str, str] = field(default_factory=dict)  # What holds for every row.
    series: str | None = None  # Of a vendor's files in one series, only the top `edition` counts.
    edition: float = 0
    update: int = 0  # Which update of a store brought it.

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

    def may_repeat(self, other: "Delivery") -> bool:
        """Whether the two share some time and some kind of event."""
        grain = max(self.grain, other.grain)
        return (
            self.first // grain <= other.last // grain
            and other.first // grain <= self.last // grain
            and not (self.events and other.events and set(self.events).isdisjoint(other.events))
            and all(other.labels.get(name, value) == value for name, value in self.labels.items())
        )


def joined(stretches: Iterable[Delivery]) -> dict[str, Delivery]:
    """Each file's delivery, by path."""
    whole: dict[str, Delivery] = {}
    for part in stretches:
        whole[part.path] = whole[part.path].with_more(part) if part.path in whole else part
    return whole


def oldest_first(deliveries: Sequence[Delivery]) -> list[int]:
    """Positions, by when the files were written; of those written together, by where they end.

    A file that starts inside one written before it is a patch, and keeps its place after that one.
    A copy without the money columns never stands for the original.
    """
    arrivals: list[list[int]] = []
    previous = -float("inf")
    for at in sorted(range(len(deliveries)), key=lambda at: _stamp(deliveries[at])):
        if deliveries[at].modified - previous > _SAME_ARRIVAL_SECONDS:
            arrivals.append([])
        arrivals[-1].append(at)
        previous = deliveries[at].modified
    order = []
    for arrival in arrivals:
        reach: dict[int, tuple[int, int]] = {}
        ends: dict[tuple[int, int], int] = {}  # The last day reached, by update and first day.
        for at in arrival:
            one = deliveries[at]
            first, last = one.first // DAY, one.last // DAY
            around = (
                end for (run, start), end in ends.items() if run == one.update and start < first
            )
            reach[at] = one.update, max(last, max(around, default=last))
            ends[one.update, first] = max(last, ends.get((one.update, first), last))
        order += sorted(arrival, key=reach.__getitem__)
    return sorted(order, key=lambda at: deliveries[at].has_money)


def _stamp(delivery: Delivery) -> tuple[float, str]:
    """Of equal times, `part-10` comes after `part-9`."""
    return delivery.modified, re.sub(r"\d+", lambda digits: digits[0].zfill(20), delivery.path)


def superseded(deliveries: Sequence[Delivery]) -> set[int]:
    """The positions of a vendor's drafts for which there is a later edition."""
    top: dict[str | None, float] = {}
    for one in deliveries:
        top[one.series] = max(one.edition, top.get(one.series, 0))
    return {at for at, one in enumerate(deliveries) if one.edition < top[one.series]}


def sharing_time(deliveries: Sequence[Delivery]) -> list[set[int]]:
    """For each delivery, the positions of those that it may repeat."""
    others: list[set[int]] = [set() for _ in deliveries]
    open_: list[int] = []
    for at in sorted(range(len(deliveries)), key=lambda at: deliveries[at].first):
        one = deliveries[at]
        open_ = [other for other in open_ if deliveries[other].last // DAY >= one.first // DAY]
        for other in open_:
            if one.may_repeat(deliveries[other]):
                others[at].add(other)
                others[other].add(at)
        open_.append(at)
    return others
