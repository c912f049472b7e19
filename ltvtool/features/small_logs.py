"""Scoring a log so small that it may lack, by chance, something that a model learned from.

A handful of users may buy nothing and pass no level. In a larger log the same gap means that a
column was not exported, and every score would be wrong in one direction.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from ltvtool.activity import Activity, Shard, Shards, Tables
from ltvtool.notes import Note

T = TypeVar("T")

MAX_ACTIVE_DAYS = 500  # Summed over users.


def is_small(activity: Activity) -> bool:
    return activity.calendar["active_users"].sum() <= MAX_ACTIVE_DAYS


def gap_note(names: Sequence[str]) -> Note:
    return Note(
        f"This small log has no {' or '.join(names)}, which the model uses. Its users are scored "
        "as having had none; if that is untrue, so are the scores.",
        problem=True,
    )


def with_blank_numerics(activity: Activity, numerics: Sequence[str]) -> Activity:
    """A small log with an empty column for each of these that it lacks. Any other, as it is."""
    missing = tuple(name for name in numerics if name not in activity.numerics)
    if not missing or not is_small(activity):
        return activity
    return replace(
        activity,
        shards=_WithBlanks(activity.shards, missing),
        numerics=(*activity.numerics, *missing),
        notes=[*activity.notes, gap_note([repr(name) for name in missing])],
    )


@dataclass(frozen=True)
class _WithBlanks:
    shards: Shards
    numerics: tuple[str, ...]

    def map(self, work: Callable[[Shard], T], tables: Tables) -> Iterator[T]:
        return self.shards.map(partial(_after_blanks, work, self.numerics), tables)


def _after_blanks(work: Callable[[Shard], T], numerics: Sequence[str], shard: Shard) -> T:
    names = [f"{summary}:{name}" for name in numerics for summary in ("max", "sum")]
    days = shard.days.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names)
    return work(replace(shard, days=days))
