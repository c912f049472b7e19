"""How a costs file and a customer summary are read, for the commands that take one."""

from typing import Literal

from ltvtool.options.fields import Options, option
from ltvtool.options.values import Names

COSTS = "Input: the costs file"
SUMMARY = "Input: a customer summary"

Monetary = Literal["mean", "total"]


class CostColumns(Options):
    cost_col: str | None = option(COSTS, "NAME", "Its column of spend.")
    cost_date_col: str | None = option(COSTS, "NAME", "Its column of dates.")
    cost_installs_col: str | None = option(COSTS, "NAME", "Its column of installs.")
    cost_attribute: Names = option(
        COSTS, "COL=NAME", "Match a column to an attribute, as in Network=channel.", ()
    )


class SummaryOptions(Options):
    monetary: Monetary | None = option(SUMMARY, "", "What its money column holds.")
