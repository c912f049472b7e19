"""What is saved of any job that was done for subscribers."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from ltvtool.churn.selection import Selection
from ltvtool.days import MAX_DURATION_DAYS
from ltvtool.modelfile import Model
from ltvtool.options.ltv import DEFAULT_WINDOW, MAX_WINDOW
from ltvtool.subscriptions.churn import UsageEffect
from ltvtool.subscriptions.model import Renewals

KIND = "subscriptions"
# The column by which tables of predictions for subscribers are known. It holds the `job`.
MARK = "contractual"

Job = Literal["forecast", "ltv", "churn", "p-alive", "retention"]
Unit = Literal["day", "week", "month", "year"]


@dataclass(frozen=True)
class SubscriptionModel(Model):
    """`predict` does the same `job` on later data. `horizon` is counted in `unit`."""

    kind = KIND

    job: Job
    renewals: Renewals
    horizon: Annotated[int, Field(ge=1, le=MAX_DURATION_DAYS)]
    unit: Unit = "day"
    window: Annotated[int, Field(ge=0, le=MAX_WINDOW)] = DEFAULT_WINDOW
    by: tuple[str, ...] = ()
    discount_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    usage: UsageEffect | None = None
    selection: Selection = field(default_factory=Selection)
