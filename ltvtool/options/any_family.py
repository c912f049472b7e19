"""The options of the jobs that serve several model families."""

from typing import Literal, Self

from pydantic import InstanceOf, model_validator

from ltvtool.errors import UsageError
from ltvtool.options.alive import PredictAliveOptions, VisitOptions
from ltvtool.options.churn import BacktestChurnOptions, ChurnOptions, PredictChurnOptions
from ltvtool.options.fields import OWN, FamilyOptions, Options, option
from ltvtool.options.forecast import OutlookOptions, PeriodOptions
from ltvtool.options.ltv import AgeOptions, PredictLtvOptions, WindowOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.options.retention import CurveOptions, PredictRetentionOptions
from ltvtool.options.shared import BacktestGates, EvaluationGates, Grouping
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.values import Date, Days, Duration, seed_option

DEFAULT_DATES = 6
MAX_DATES = 120

_OTHER = "Another model's table"


class _Predicting(FamilyOptions):
    ltv = PredictLtvOptions
    churn = PredictChurnOptions
    p_alive = PredictAliveOptions
    retention = PredictRetentionOptions
    forecast = OutlookOptions


class PredictOptions(Options):
    family: InstanceOf[_Predicting]
    reading: ReadOptions


class _Featuring(FamilyOptions):
    ltv = AgeOptions
    churn = ChurnOptions


class FeaturesOptions(Options):
    for_: Literal["ltv", "churn"] = option(OWN, "", "The model that they are for.", "ltv")
    family: InstanceOf[_Featuring]
    reading: ReadOptions


class _Backtesting(FamilyOptions):
    ltv = WindowOptions
    churn = BacktestChurnOptions
    p_alive = VisitOptions
    retention = CurveOptions
    forecast = PeriodOptions


class BacktestOptions(Grouping):
    for_: str = option(OWN, "FAMILY", "ltv, forecast, clv, churn, p-alive or retention.", "ltv")
    horizon: Duration | None = option(OWN, "N", "Days or periods ahead. Default: the family's.")
    every: Days = option(OWN, "DAYS", "Time between retrainings.", 30)
    dates: int | None = option(
        OWN,
        "N",
        f"How many dates. Default: {DEFAULT_DATES}, or all from --start.",
        ge=1,
        le=MAX_DATES,
    )
    start: Date | None = option(OWN, "DATE", "The first date. Default: as late as can be judged.")
    baselines: bool = option(OWN, "", "Also replay the baselines and a frozen model.", True)
    family: InstanceOf[_Backtesting]
    gates: BacktestGates
    seed: int = seed_option()
    renewals: RenewalOptions
    reading: ReadOptions


class OtherModel(Options):
    """The columns of a table of predictions that does not use ltvtool's names."""

    predicted: str | None = option(_OTHER, "COL", "Its predicted LTV.")
    actual: str | None = option(_OTHER, "COL", "Its actual LTV.")
    observed: str | None = option(_OTHER, "COL", "The part of both already seen.")


class EvaluateOptions(Grouping):
    in_sample: bool = option(OWN, "", "Also evaluate rows that the model was trained on.", False)
    other: OtherModel
    gates: EvaluationGates
    reading: ReadOptions

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.in_sample and self.gates.given():
            raise UsageError("Gates test out-of-sample rows only, so cannot go with --in-sample.")
        return self
