"""Groups of options that several families have."""

from typing import Annotated, Any

from ltvtool.options.fields import OWN, Options, option
from ltvtool.options.values import By, DaysFromZero, Rate, Share, parse_rate, parsed_by

ECONOMICS = "Costs and fees"
GATES = "Quality gates (exit 3)"


class Grouping(Options):
    by: By = option(
        OWN, "NAMES", "Group by attributes, or install_day, install_week or install_month.", ()
    )


class BurnIn(Options):
    burn_in: DaysFromZero | None = option(
        OWN, "DAYS", "Users first seen this early in the log are veterans. Default: detect."
    )


class Reference(Options):
    reference: Any = option(
        OWN, "FILE", "An older game's model, whose curve stands in for the ages not yet seen."
    )


class StoreFee(Options):
    store_fee: Annotated[float, parsed_by(parse_rate, most=0.99)] = option(
        ECONOMICS, "RATE", "The store's cut of purchases, never of ads, as in 30%.", 0
    )


class Discounting(Options):
    discount_rate: Share | None = option(
        ECONOMICS, "RATE", "Discount revenue by this a year, as in 10%."
    )


class Gates(Options):
    """Limits on the figures of `evaluation.gates`. A job has those that it can measure."""

    max_bias: Rate | None = option(GATES, "RATE", "Fail on a larger bias, up or down, as in 10%.")


class MapeGates(Gates):
    max_mape: Rate | None = option(GATES, "RATE", "Fail on a larger MAPE.")


class AucGates(Gates):
    min_auc: Share | None = option(GATES, "X", "Fail on a smaller AUC.")


class BacktestGates(AucGates, MapeGates):
    pass


class EvaluationGates(BacktestGates):
    max_drift: Rate | None = option(GATES, "PSI", "Fail if an LTV feature moved more, as in 0.25.")
