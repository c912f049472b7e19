"""The options of `forecast`, and of the other jobs where they serve it."""

from typing import Any

from ltvtool.days import Period
from ltvtool.options.fields import OWN, Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import BurnIn, Discounting, Grouping, MapeGates, StoreFee
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.values import Duration, calendar_option, seed_option

DEFAULT_HORIZON = 90
MAX_HORIZON = 3_653


class PeriodOptions(BurnIn):
    period: Period = option(
        OWN, "", "A row for each, by the calendar. Weeks start on Monday.", "month"
    )


class OutlookOptions(Discounting, StoreFee, Grouping, PeriodOptions):
    horizon: Duration | None = option(
        OWN, "N", f"How far ahead: 90d, or a number of periods. Default: {DEFAULT_HORIZON}d."
    )
    installs: Any = option(
        OWN,
        "FILE",
        "A plan: installs a period (500), a list (900,700), or a table. Default: forecast them.",
    )


class ForecastOptions(Options):
    outlook: OutlookOptions
    calendar: Any = calendar_option()
    gates: MapeGates
    seed: int = seed_option()
    renewals: RenewalOptions
    reading: ReadOptions
