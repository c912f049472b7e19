"""A fitted P(alive) model: what it saves, and what it says of each user."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from ltvtool.alive.blend import MAX_HORIZON_DAYS, Blend
from ltvtool.alive.calendar import VisitCalendar
from ltvtool.alive.histories import Histories, VisitForecast
from ltvtool.alive.spend import Spend
from ltvtool.arrays import FloatArray
from ltvtool.days import DAYS_PER_PERIOD, Period, day_number, parse_duration
from ltvtool.economics.net_revenue import discount_factors
from ltvtool.errors import UsageError
from ltvtool.features.rfm import Counting
from ltvtool.modelfile import Model
from ltvtool.value.valuation import Valuation

KIND = "p-alive"
MAX_DISCOUNT_RATE = 1.0

_DISCOUNT_STEPS = 8


@dataclass(frozen=True)
class AliveModel(Model):
    """`name` is the `--model` that was asked for, and `horizon` counts periods.

    Revenue is the `valuation`'s, where there is one and a log to score; else the `streams`'.
    """

    kind = KIND

    name: str
    counting: Counting
    horizon: int
    blend: Blend
    streams: Annotated[tuple[Spend, ...], Field(max_length=2)]
    discount_rate: Annotated[float, Field(ge=0, le=MAX_DISCOUNT_RATE)]
    trained_through: date | None
    calendar: VisitCalendar | None = None
    valuation: Valuation | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.horizon <= MAX_HORIZON_DAYS / DAYS_PER_PERIOD[self.counting.period]:
            raise ValueError("the horizon is out of range")
        last_day = self.trained_through and day_number(self.trained_through)
        if self.calendar and self.calendar.rate.as_of != last_day:
            raise ValueError("its calendar is of another log")

    def pace(self, as_of: date | None, horizon: int) -> float:
        """The calendar's factor on the visits of so many periods after that day."""
        if self.calendar is None or as_of is None:
            return 1.0
        return self.calendar.pace(day_number(as_of), self.counting, horizon)

    def forecast(self, histories: Histories, horizon: int, as_of: date | None) -> VisitForecast:
        # A table in fractional weeks still counts active days, of which a week can hold seven.
        per_period = 1 if histories.is_discrete else DAYS_PER_PERIOD[self.counting.period]
        return self.blend.forecast(histories, horizon, per_period, partial(self.pace, as_of))

    def discounts(self, histories: Histories, horizon: int, rate: float) -> FloatArray:
        """The mean discount factor over each history's expected visits."""
        if not rate:
            return np.ones(len(histories))
        # Steps are shorter early on, where most visits fall.
        edges = np.unique(np.round(horizon * np.linspace(0, 1, _DISCOUNT_STEPS + 1) ** 2))
        days = (edges[:-1] + edges[1:]) / 2 * DAYS_PER_PERIOD[self.counting.period]
        factors = discount_factors(days, rate)
        plain = Blend(self.blend.members)
        so_far = [plain.forecast(histories, int(edge), np.inf).expected for edge in edges[1:]]
        visits = np.diff(so_far, axis=0, prepend=0).clip(1e-300)
        return np.asarray(factors @ visits / visits.sum(axis=0))


def parse_horizon(given: int | str, period: Period, flag: str = "--horizon") -> int:
    periods = parse_duration(given, flag, period)
    if periods * DAYS_PER_PERIOD[period] > MAX_HORIZON_DAYS:
        raise UsageError(f"{flag} {given} is past the limit of 10 years.")
    return periods
