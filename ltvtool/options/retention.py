"""The options of `fit-retention`, and of the other jobs where they serve retention."""

from typing import Any, Literal, Self

from pydantic import model_validator

from ltvtool.days import DAYS_PER_PERIOD, Period, parse_duration
from ltvtool.errors import UsageError
from ltvtool.options.fields import option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import BurnIn, Grouping, StoreFee
from ltvtool.options.subscriptions import RenewalOptions
from ltvtool.options.values import Duration, Share

CURVE = "Retention"
TABLES = "Retention: tables"
DECISIONS = "Retention: decisions"


def _amount(metavar: str, text: str) -> Any:
    return option(DECISIONS, metavar, text, ge=1e-12, le=1e12)


class DecisionOptions(StoreFee):
    arpdau: float | None = _amount(
        "MONEY", "Gross revenue per active user and period. Default: the log's, by age."
    )
    ad_share: Share | None = option(
        DECISIONS, "RATE", "The part of --arpdau that is from ads. Default: the log's, or 0."
    )
    cpi: float | None = _amount("MONEY", "Cost per install, for ROAS and payback.")
    installs: Any = option(
        DECISIONS,
        "FILE",
        "For a DAU forecast: installs a period (500), a list (900,700), or a table.",
    )
    target_dau: float | None = _amount("N", "Find the installs that reach this DAU by the horizon.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ad_share is not None and self.arpdau is None:
            raise UsageError("--ad-share is a share of --arpdau, so it needs that too.")
        return self


class CurveOptions(BurnIn):
    model: str = option(
        CURVE,
        "NAME",
        "auto averages many plausible curves. Or name one, such as power or sbg.",
        "auto",
    )
    period: Period | None = option(CURVE, "", "The unit of time. Default: day, or a table's own.")


class PredictRetentionOptions(BurnIn):
    horizon: Duration | None = option(
        CURVE, "N", "Forecast through this period. Default: 180d, 52w, 24m, or a saved model's."
    )
    values: Literal["counts", "fractions", "percents"] | None = option(
        TABLES, "", "What a retention table holds. Default: recognise."
    )
    decisions: DecisionOptions

    def horizon_in(self, unit: str) -> int | None:
        return _in_periods(self.horizon, "--horizon", unit)


class FitRetentionOptions(PredictRetentionOptions, Grouping, CurveOptions):
    period: Period | Literal["year"] | None = option(  # type: ignore[assignment]
        CURVE, "", "The unit of time; year is for subscriptions. Default: day, or the input's own."
    )
    points: Any = option(CURVE, "LIST", "In place of a file, as in 1=40%,2=31%,7=19%.")
    fit_through: Duration | None = option(
        CURVE, "N", "Fit periods up to this one, and test on the rest."
    )
    kind: Literal["active", "survival"] | None = option(
        TABLES, "", "Active in a period, or not yet gone. Default: survival if it never rises."
    )
    cohort_size: int | None = option(
        TABLES, "N", "Users behind rates that come without a size.", ge=1, le=10**10
    )
    revenue: bool = option(DECISIONS, "", "Work out LTV from the log's own revenue.", True)
    renewals: RenewalOptions
    reading: ReadOptions

    def fit_through_in(self, unit: str) -> int | None:
        return _in_periods(self.fit_through, "--fit-through", unit)


def _in_periods(given: int | str | None, flag: str, unit: str) -> int | None:
    """A duration in the curve's periods: a bare number, where their length is unknown."""
    if given is None:
        return None
    if unit in DAYS_PER_PERIOD:
        return parse_duration(given, flag, unit)
    if not str(given).strip().isdecimal():
        raise UsageError(
            f"{flag} {given} must be a bare number, as this table counts {unit}s.",
            hint="Say how long a period is with --period." if unit == "period" else None,
        )
    return parse_duration(given, flag)
