"""Rolling-origin splits (Tashman 2000): train as of a past day, and test on what followed."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar


class Dated(Protocol):
    @property
    def as_of(self) -> int: ...

    def cut(self, day: int, /) -> Self:
        """The data as it stood on that day."""


Data = TypeVar("Data", bound=Dated)


@dataclass(frozen=True)
class Split(Generic[Data]):
    """`past` is all that training may see. The holdout period is after `origin`, through `end`."""

    data: Data
    origin: int
    end: int

    @cached_property
    def past(self) -> Data:
        return self.data.cut(self.origin)


def rolling_origins(
    data: Data,
    horizon: int,
    step: int = 1,
    n: int = 1,
    *,
    earliest: int | None = None,
    shift: Callable[[int, int], int] = operator.add,
) -> Iterator[Split[Data]]:
    """The `n` latest splits whose horizon is over, `step` apart and oldest first.

    No origin is before the day `earliest`. `horizon` and `step` count days, unless `shift` moves
    a day by some other period.
    """
    for back in reversed(range(horizon, horizon + n * step, step)):
        origin = shift(data.as_of, -back)
        if earliest is None or origin >= earliest:
            yield Split(data, origin, shift(origin, horizon))
