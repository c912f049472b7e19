"""Sales, price changes and the like, as `--calendar` declares them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ltvtool.errors import InputError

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


def require_known_effects(events: Sequence[CalendarEvent], as_of: int) -> None:
    for event in events:
        if event.effect is None and event.first_day > as_of:
            raise InputError(
                f"--calendar: {event.name!r} has never run, so its effect cannot be learned.",
                hint="State it in the column effect, as +30%, or name it as an earlier event.",
            )
