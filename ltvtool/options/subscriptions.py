"""The options that bear on subscribers alone."""

from typing import Annotated

from ltvtool.options.fields import Options, option
from ltvtool.options.values import parse_rate, parsed_by

SUBSCRIPTIONS = "Subscriptions"


class RenewalOptions(Options):
    assume_renewal: Annotated[float, parsed_by(parse_rate, most=0.999, above_zero=True)] | None = (
        option(
            SUBSCRIPTIONS,
            "RATE",
            "The chance of renewing a plan that nobody has yet had to. Default: from other plans.",
        )
    )
