"""The options of `fit-revenue`."""

from typing import Annotated, Any, ClassVar, Literal

from ltvtool.days import Period
from ltvtool.options.fields import OWN, Options, option
from ltvtool.options.ltv import DEFAULT_HORIZON, MAX_HORIZON
from ltvtool.options.reading import TABLE_OPTIONS, WITHOUT_A_LOG, ReadOptions
from ltvtool.options.shared import ECONOMICS, Discounting, MapeGates, Reference, StoreFee
from ltvtool.options.values import By, Share, parse_days, parsed_by

TABLE = "Input: the cohort table"
REVENUE_TABLE_OPTIONS = ("revenue_col", "revenue_scale", "rate")


class RevenueColumns(Options):
    values: Literal["total", "per-install", "roas", "roas-percent"] | None = option(
        TABLE, "", "What its cells hold. Default: recognise."
    )
    period: Period | None = option(TABLE, "", "How long a cohort is. Default: from its dates.")
    age_unit: Period | None = option(TABLE, "", "What its ages count. Default: recognise.")
    installs_col: str | None = option(TABLE, "NAME", "Its column of installs.")
    cost_col: str | None = option(TABLE, "NAME", "Its column of spend.")


class NetRevenueOptions(Discounting, StoreFee):
    ad_share: Share | None = option(
        ECONOMICS, "RATE", "The part of revenue that is from ads. Default: the table's, or 0."
    )


class FitRevenueOptions(Reference):
    only: ClassVar = {"reading": ("as_of", *REVENUE_TABLE_OPTIONS, *TABLE_OPTIONS, *WITHOUT_A_LOG)}

    horizon: Annotated[int, parsed_by(parse_days, most=MAX_HORIZON)] = option(
        OWN, "DAYS", "LTV through this day of a user's life.", DEFAULT_HORIZON
    )
    by: By = option(
        OWN, "NAMES", "Sum the report by these groups, or install_month. Default: the coarsest.", ()
    )
    calendar: Any = option(OWN, "FILE", "Sales and price changes, past and planned.")
    columns: RevenueColumns
    net: NetRevenueOptions
    gates: MapeGates
    reading: ReadOptions
