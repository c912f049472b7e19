"""The options of `train-ltv`, and of the other jobs where they serve LTV."""

from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from ltvtool.errors import UsageError
from ltvtool.options.boosting import ParamPairs
from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import ECONOMICS, BurnIn, Grouping, MapeGates, Reference, StoreFee
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.tables import CostColumns
from ltvtool.options.values import (
    Date,
    Days,
    calendar_option,
    parse_day_list,
    parse_rate,
    parsed_by,
    seed_option,
)

DEFAULT_WINDOW = 7
DEFAULT_HORIZON = 180
MAX_WINDOW = 365
MAX_HORIZON = 3_653

LTV = "LTV"
FITTING = "Fitting"

Windows = Annotated[tuple[int, ...], parsed_by(parse_day_list, least=0, most=MAX_WINDOW)]
Horizons = Annotated[tuple[int, ...], parsed_by(parse_day_list, least=1, most=MAX_HORIZON)]
Loss = Literal["auto", "l2", "l1", "huber", "tweedie", "hurdle"]
Immature = Literal["auto", "td", "exposure", "off"]
FeatureSet = Literal["snapshot", "all"]


def check_ages(windows: tuple[int, ...], horizons: tuple[int, ...]) -> None:
    if horizons[-1] <= windows[-1]:
        raise UsageError(
            f"--horizon {horizons[-1]} leaves nothing to predict after --window {windows[-1]}.",
            hint="The horizon counts from the install, so it must be longer than the window.",
        )


class WindowOptions(BurnIn):
    window: Windows | None = option(
        LTV,
        "DAYS",
        f"The last day of a user's life that is seen, or several: 1,3,7. "
        f"Default: {DEFAULT_WINDOW}.",
    )


class AgeOptions(WindowOptions):
    """Where these say nothing, a saved features table keeps its own."""

    horizon: Horizons | None = option(
        LTV,
        "DAYS",
        f"Predict through this day of a user's life, or several: 30,90,180. "
        f"Default: {DEFAULT_HORIZON}.",
    )

    def settled(
        self,
        windows: tuple[int, ...] = (DEFAULT_WINDOW,),
        horizons: tuple[int, ...] = (DEFAULT_HORIZON,),
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The windows and horizons that were given, or else these."""
        ages = self.window or windows, self.horizon or horizons
        check_ages(*ages)
        return ages


class LtvRecipe(Options):
    loss: Loss = option(
        FITTING, "", "What the trees minimise; auto corrects the value model.", "auto"
    )
    immature: Immature = option(
        FITTING, "", "How to learn from users short of the horizon.", "auto"
    )
    features: FeatureSet = option(FITTING, "", "snapshot leaves out the dynamic features.", "all")
    huber_delta: float | None = option(
        FITTING,
        "MONEY",
        "Errors past this count linearly. Default: from the data.",
        gt=0,
        allow_inf_nan=False,
    )
    half_life: Days | None = option(
        FITTING, "DAYS", "Users who installed this much earlier weigh half."
    )
    calibrate: bool = option(FITTING, "", "Correct the totals that a loss leaves biased.", True)
    param: ParamPairs = option(
        FITTING, "KEY=VALUE", "A LightGBM parameter, as in num_leaves=15.", ()
    )
    seed: int = seed_option()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.huber_delta is not None and self.loss != "huber":
            raise UsageError("--huber-delta has no effect without --loss huber.")
        return self


class TrainLtvOptions(Reference):
    ages: AgeOptions
    calendar: Any = calendar_option()
    recipe: LtvRecipe
    gates: MapeGates
    renewals: RenewalOptions
    reading: ReadOptions


class CampaignOptions(CostColumns, StoreFee, Grouping):
    costs: Any = option(ECONOMICS, "FILE", "Spend by date and source: adds CPI and ROAS.")
    target_roas: Annotated[float, parsed_by(parse_rate, most=20, above_zero=True)] | None = option(
        ECONOMICS, "RATE", "The return that a bid must make, as in 120%. Default: 100%."
    )


class PredictLtvOptions(BurnIn):
    campaigns: CampaignOptions
    since: Date | None = option(LTV, "DATE", "Score only the installs from this day on.")
    recent: Days | None = option(
        LTV, "DAYS", "Score everyone, but report on the last DAYS of installs."
    )
    explain: bool = option(LTV, "", "Add each user's top reasons.", False)
