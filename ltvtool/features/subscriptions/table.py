"""The typed table of subscriptions, which both shapes of input become."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.days import date_of
from ltvtool.notes import Note

# How a subscription began. A veteran's began before the data, so its age is unknown.
NEW, FROM_TRIAL, WIN_BACK, SWITCH, VETERAN = "new", "trial", "win-back", "switch", "veteran"
ORIGIN = pl.Enum([NEW, FROM_TRIAL, WIN_BACK, SWITCH, VETERAN])

SAMPLED = 100_000

IS_RUNNING = pl.col("end").is_null()
IS_STARTER = pl.col("origin").is_in([NEW, FROM_TRIAL, WIN_BACK])


@dataclass(frozen=True)
class Retries:
    """How late renewals are paid.

    `recovery[d]` is the share of those still unpaid `d` days after the due date that were paid
    in the end. Past its last day, the grace period is over. `drift` is the mean days late.
    """

    recovery: tuple[float, ...] = ()
    drift: float = 0.0

    @property
    def grace(self) -> int:
        return len(self.recovery)

    def chance(self, days_late: pl.Expr) -> pl.Expr:
        chances = dict(enumerate(self.recovery))
        return days_late.replace_strict(chances, default=0.0, return_dtype=pl.Float64)


@dataclass(frozen=True, kw_only=True)
class Subscriptions(ABC):
    """All that is known through `as_of`. Days are day numbers, and money is in floats.

    rows, one per paid subscription, sorted by user_id and start:
        user_id, plan, period (see `periods`), origin, and `attribute:NAME`
        signup, start           the day of its trial if any, and that of its first payment
        payments, due           how many have been made, and when the next is or was due
        first_price, price      of the first payment, and of the next
        end, switched           null while it runs; whether it ended by becoming another plan
        notice, cancelled       the day it was known not to renew; whether it still runs after that
    trials, one per free trial:
        user_id, start, due (its end), converted, notice, cancelled and `attribute:NAME`
        plan, period, price     where they are known

    No lapse before `first_day` can be seen. `kept` is the share of billing that is not refunded.
    Without `has_prices`, every payment counts 1.
    """

    rows: pl.DataFrame
    trials: pl.DataFrame
    as_of: int
    first_day: int
    has_prices: bool = True
    retries: Retries = field(default_factory=Retries)
    trial_retries: Retries = field(default_factory=Retries)
    kept: float = 1.0
    notes: Sequence[Note] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)

    @property
    def as_of_date(self) -> date:
        return date_of(self.as_of)

    @property
    def attributes(self) -> list[str]:
        prefix = "attribute:"
        return [name.removeprefix(prefix) for name in self.rows.columns if name.startswith(prefix)]

    @property
    def main_period(self) -> float:
        return float(self.rows["period"].mode().sort()[0])

    @property
    def open_trials(self) -> pl.DataFrame:
        is_open = pl.col("due") + self.trial_retries.grace > self.as_of
        return self.trials.filter(~pl.col("converted"), is_open)

    @property
    def ends_on_notice(self) -> bool:
        """Whether one ends on the day it is cancelled, rather than when its paid period does."""
        return False

    @abstractmethod
    def cut(self, day: int, /) -> Self:
        """As it would have been read on that day."""

    @abstractmethod
    def sample(self) -> Self:
        """About SAMPLED users, chosen by id: enough for checks on past dates."""

    @abstractmethod
    def billed(self, through: IntArray | int) -> pl.Series:
        """What each of `rows` had paid by the end of a day, or of its own, net of refunds."""

    @abstractmethod
    def lifetimes(self, rows: pl.DataFrame, unit: float) -> tuple[FloatArray, BoolArray]:
        """How many `unit`s each was seen to last, and whether it then lapsed."""

    @abstractmethod
    def users(self) -> pl.DataFrame:
        """Everyone, subscriber or not: user_id, install_day and `attribute:NAME`, sorted by id."""

    def one_offs(self) -> pl.DataFrame:
        """All other revenue: user_id, day, revenue and, of that, ad_revenue."""
        money = dict.fromkeys(["revenue", "ad_revenue"], pl.Float64)
        return pl.DataFrame(schema={"user_id": pl.String, "day": pl.Int64, **money})
