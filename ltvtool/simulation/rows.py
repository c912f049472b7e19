"""Rows of a log, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ltvtool.simulation.players import AnyFloats, AnyIntegers

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class Rows:
    """Events as columns. Revenue and level are 0 where the event has none."""

    player: AnyIntegers
    second: AnyIntegers
    event: AnyIntegers
    revenue: AnyFloats
    level: AnyIntegers

    @classmethod
    def of(
        cls,
        player: AnyIntegers,
        second: AnyIntegers,
        event: int | AnyIntegers,
        revenue: float | AnyFloats = 0.0,
        level: int | AnyIntegers = 0,
    ) -> "Rows":
        count = len(player)
        return cls(
            player,
            second,
            np.full(count, event, dtype=np.int16),
            np.full(count, revenue, dtype=np.float64),
            np.full(count, level, dtype=np.int32),
        )

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))

    def in_time_order(self) -> "Rows":
        # Row numbers in the low bits break ties, and sorting values is far quicker than argsort.
        keys = (self.second % SECONDS_PER_DAY) << 32 | np.arange(len(self.second))
        order = np.sort(keys) & 0xFFFFFFFF
        return Rows(*(column[order] for column in vars(self).values()))
