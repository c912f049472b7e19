"""Sales, price changes and the like, as `--calendar` declares them."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

Day = Annotated[int, Field(ge=-100_000, le=100_000)]


@dataclass(frozen=True)
class CalendarEvent:
    """Every run of one kind of event, which all move revenue alike.

    A span is its first and last day; without a last day, it lasts. `effect` is the change in
    revenue that the user states, as in 0.3 for 30% more.
    """

    name: str
    spans: tuple[tuple[Day, Day | None], ...]
    effect: Annotated[float, Field(gt=-1, le=100)] | None = None

    @property
    def first_day(self) -> int:
        return min(first for first, _ in self.spans)
