"""The options of `train-churn`, and of the other jobs where they serve churn."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from ltvtool.errors import UsageError
from ltvtool.options.boosting import ParamPairs
from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import AucGates, Grouping
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.values import (
    Names,
    PositiveShare,
    parse_days,
    parse_rate,
    parsed_by,
    seed_option,
)

DEFAULT_HORIZON = 14
MAX_DAYS = 1_830

CHURN = "Churn"
LIST = "Churn: the at-risk list"
TABLE = "Churn: a table with a row per customer"
FITTING = "Fitting"

ChurnDays = Annotated[int, parsed_by(parse_days, most=MAX_DAYS)]


class LabelOptions(Options):
    """Who is at risk, and what counts as their leaving."""

    active_within: ChurnDays | None = option(
        CHURN, "DAYS", "Users seen this lately are active. Default: the horizon."
    )
    lead: Annotated[int, parsed_by(parse_days, least=0, most=MAX_DAYS)] = option(
        CHURN, "DAYS", "Time to act before the horizon starts.", 0
    )
    min_active_days: int | None = option(
        CHURN, "N", "Leave out users with fewer active days so far.", ge=0, le=MAX_DAYS
    )
    churn_event: Names = option(CHURN, "NAME", "Churn is this cancellation event, not silence.", ())
    churn_date_col: str | None = option(
        CHURN, "NAME", "Churn is a cancellation on the date in this column."
    )
    resume_event: Names = option(
        CHURN, "NAME", "An event that resubscribes, as a purchase does. Default: recognise.", ()
    )
    usage_col: str | None = option(
        CHURN, "NAME", "Column of use, such as minutes. Default: count events."
    )

    @property
    def by_cancellation(self) -> bool:
        return bool(self.churn_event or self.churn_date_col)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.resume_event and not self.by_cancellation:
            raise UsageError("--resume-event needs --churn-event or --churn-date-col.")
        return self


class ChurnOptions(Options):
    horizon: ChurnDays = option(
        CHURN, "DAYS", "Predict churn within this many days.", DEFAULT_HORIZON
    )
    labels: LabelOptions


class ChurnMethod(Options):
    model: Literal["auto", "gbm", "forest", "ensemble"] = option(
        FITTING, "", "auto takes the one that checks best.", "auto"
    )


class ChurnRecipe(ChurnMethod):
    tune: int = option(FITTING, "TRIALS", "Try this many random tree settings.", 0, ge=0, le=200)
    oversample: Annotated[float, parsed_by(parse_rate, most=0.9, above_zero=True)] | None = option(
        FITTING, "SHARE", "Raise the rarer outcome to this share in training."
    )
    param: ParamPairs = option(
        FITTING, "KEY=VALUE", "A LightGBM parameter, as in num_leaves=15.", ()
    )
    max_days: ChurnDays = option(CHURN, "DAYS", "The cap on expected remaining days.", 180)
    seed: int = seed_option()


def _count_or_share(given: Any, flag: str) -> int | float:
    if str(given).isdecimal() and int(given) > 0:
        return int(given)
    return parse_rate(given, flag, most=1, above_zero=True)


class ListOptions(Options):
    """Where these say nothing, `predict` keeps the model's own rule."""

    precision: PositiveShare | None = option(
        LIST, "RATE", "Flag a list of which this share should churn."
    )
    recall: PositiveShare | None = option(
        LIST, "RATE", "Flag a list that holds this share of the churners."
    )
    top: Annotated[int | float, parsed_by(_count_or_share)] | None = option(
        LIST, "N|N%", "Flag this many users, or this share of them. Default: 10%."
    )
    rank_by: Literal["risk", "revenue"] | None = option(
        LIST, "", "Order --top by risk or revenue at risk."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(rule is not None for rule in (self.precision, self.recall, self.top)) > 1:
            raise UsageError("Give only one of --precision, --recall and --top.")
        return self


class TrainChurnOptions(ChurnOptions):
    target: str | None = option(
        TABLE, "COL[=VALUE]", "The column that says who churned. The input is then such a table."
    )
    tenure_col: str | None = option(
        TABLE, "NAME", "Column of time as a customer, for expected remaining life."
    )
    recipe: ChurnRecipe
    at_risk: ListOptions
    gates: AucGates
    renewals: RenewalOptions
    reading: ReadOptions

    def refuse_unused(self) -> None:
        """A table's labels leave nothing to define, and a log has its own tenures."""
        own, recipe = type(self).model_fields.keys(), ChurnRecipe.model_fields.keys()
        if self.target is None:
            self.refuse_all_but(own - {"tenure_col"}, "without --target")
            return
        self.refuse_all_but(own - {"horizon"}, "with --target")
        self.labels.refuse_all_but((), "with --target")
        self.recipe.refuse_all_but(recipe - {"max_days"}, "with --target")


class PredictChurnOptions(Grouping):
    at_risk: ListOptions
    previous: Any = option(LIST, "FILE", "An earlier list, to mark who is newly flagged.")


class BacktestChurnOptions(ChurnMethod):
    labels: LabelOptions
