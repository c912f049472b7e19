"""An export is files that follow one another, share time, and do not repeat each other.

No part file need hold much of any older file, so only whole exports show if they repeat another.
"""

from dataclasses import dataclass
from typing import Protocol

from ltvtool.ingest.overlap.deliveries import Delivery
from ltvtool.ingest.overlap.marks import Stretch
from ltvtool.ingest.overlap.sketches import Kinds, Times, sketch


class Repeats(Protocol):
    def __call__(self, newer: list[int], older: list[int], at_a_glance: bool = False) -> bool: ...


@dataclass
class Export:
    """Or those of its parts that have been put together so far."""

    parts: list[int]
    paths: set[str]
    marks: list[Stretch]  # Of its first part.
    times: Times
    kinds: Kinds
    last_part: Delivery
    is_dealt: bool = False

    @classmethod
    def of(cls, at: int, one: Delivery, marks: list[Stretch]) -> "Export":
        return cls([at], {one.path}, marks, *sketch(one, marks), one)

    def may_go_on_with(self, more: "Export") -> bool:
        return may_be_parts(self.times.whole, more.times.whole)

    def covers_the_same_time_as(self, other: "Export") -> bool:
        return self.may_go_on_with(other) and not (
            self.times.reaches_past(other.times) or other.times.reaches_past(self.times)
        )

    def was_written_with(self, more: "Export") -> bool:
        return more.times.whole.was_written_with(self.last_part)

    def is_repeated_by(self, new: "Export", repeats: Repeats) -> bool:
        return not self.paths.isdisjoint(new.paths) or (
            not self.kinds.are_apart_from(new.kinds) and repeats(new.parts, self.parts, True)
        )

    def add(self, more: "Export") -> None:
        self.parts += more.parts
        self.paths |= more.paths
        self.times = self.times.with_more(more.times)
        self.kinds.add(more.kinds)
        self.last_part = more.last_part


def exports(groups: list[Export], repeats: Repeats) -> list[list[int]]:
    """The positions of each export's parts, oldest first, as the groups are.

    Files that cover the same time are put together first, as one of them may show too little.
    At each step, those that were written together go first.
    """
    for find in (_of_the_same_time, _carried_on):
        for written_together in (True, False):
            ungrouped, groups = groups, []
            for new in ungrouped:
                if group := find(new, groups, repeats, written_together):
                    group.add(new)
                else:
                    groups.append(new)
    return [it.parts for it in groups]


def _of_the_same_time(
    new: Export, groups: list[Export], repeats: Repeats, written_together: bool
) -> Export | None:
    """It may not repeat what was written since the group either, which would pass for newer."""
    fitting = (n for n in reversed(range(len(groups))) if groups[n].covers_the_same_time_as(new))
    if (latest := next(fitting, None)) is None:
        return None
    group, *since = groups[latest:]
    if group.was_written_with(new) != written_together or group.is_repeated_by(new, repeats):
        return None
    return None if any(repeats(new.parts, it.parts) for it in since) else group


def _carried_on(
    new: Export, groups: list[Export], repeats: Repeats, written_together: bool
) -> Export | None:
    if not groups or (last := groups[-1]).was_written_with(new) != written_together:
        return None
    # Late rows widen an export's time, but a file that ends before its last part is no sequel.
    is_next = last.may_go_on_with(new) and new.times.whole.last >= last.last_part.first
    is_alike = is_next and last.paths.isdisjoint(new.paths)
    return last if is_alike and not repeats(new.parts, last.parts) else None


def may_be_parts(one: Delivery, other: Delivery) -> bool:
    """Parts share time, and are written alike."""
    return one.first <= other.last and other.first <= one.last and form(one) == form(other)


def form(one: Delivery) -> object:
    return one.grain, one.keyed_by, frozenset(one.labels.items()), one.has_money, one.is_outdated
