"""An export is files that follow one another, share time, and do not repeat each other.

No part file need hold much of any older file, so only whole exports show if they repeat another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ltvtool.ingest.overlap.deliveries import Delivery
from ltvtool.ingest.overlap.marks import Stretch
from ltvtool.ingest.overlap.sketches import Kinds, Times, sketch


class Repeats(Protocol):
    def __call__(self, newer: list[int], older: list[int], at_a_glance: bool = False) -> bool: ...


@dataclass
class _Export:
    parts: list[int]
    paths: set[str]
    times: Times
    kinds: Kinds
    last_part: Delivery

    @classmethod
    def of(cls, at: int, one: Delivery, marks: list[Stretch]) -> "_Export":
        return cls([at], {one.path}, *sketch(one, marks), one)

    def may_go_on_with(self, more: "_Export") -> bool:
        return may_be_parts(self.times.whole, more.times.whole)

    def covers_the_same_time_as(self, other: "_Export") -> bool:
        return self.may_go_on_with(other) and not (
            self.times.reaches_past(other.times) or other.times.reaches_past(self.times)
        )

    def add(self, more: "_Export") -> None:
        self.parts += more.parts
        self.paths |= more.paths
        self.times = self.times.with_more(more.times)
        self.kinds.add(more.kinds)
        self.last_part = more.last_part


def exports(
    deliveries: Sequence[Delivery],
    marks: Sequence[list[Stretch]],
    oldest_first: Sequence[int],
    repeats: Repeats,
) -> list[list[int]]:
    """The positions of each export's parts, oldest first.

    Files that cover the same time are put together first, as one of them may show too little.
    Among them, those that were written together go first.
    """
    groups = [_Export.of(at, deliveries[at], marks[at]) for at in oldest_first]
    for written_together in (True, False):
        ungrouped, groups = groups, []
        for new in ungrouped:
            if group := _group_for(new, groups, repeats, written_together):
                group.add(new)
            else:
                groups.append(new)
    found = groups[:1]
    for group in groups[1:]:
        last = found[-1]
        is_alike = last.may_go_on_with(group) and last.paths.isdisjoint(group.paths)
        if is_alike and not repeats(group.parts, last.parts):
            last.add(group)
        else:
            found.append(group)
    return [it.parts for it in found]


def _group_for(
    new: _Export, groups: list[_Export], repeats: Repeats, written_together: bool
) -> _Export | None:
    """It may not repeat what was written since the group either, which would pass for newer."""
    fitting = (n for n in reversed(range(len(groups))) if groups[n].covers_the_same_time_as(new))
    if (latest := next(fitting, None)) is None:
        return None
    group, *since = groups[latest:]
    if new.times.whole.was_written_with(group.last_part) != written_together:
        return None
    is_repeat = (
        not group.paths.isdisjoint(new.paths)
        or (not group.kinds.are_apart_from(new.kinds) and repeats(new.parts, group.parts, True))
        or any(repeats(new.parts, it.parts) for it in since)
    )
    return None if is_repeat else group


def may_be_parts(one: Delivery, other: Delivery) -> bool:
    """Parts share time, and are written alike."""
    return one.first <= other.last and other.first <= one.last and _form(one) == _form(other)


def _form(one: Delivery) -> object:
    return one.grain, one.keyed_by, one.labels, one.has_money, one.is_outdated
