"""The options of `compare`."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from ltvtool.errors import UsageError
from ltvtool.options.fields import OWN, Options, option
from ltvtool.options.ltv import DEFAULT_HORIZON, MAX_HORIZON, Horizons
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import BurnIn, StoreFee
from ltvtool.options.values import (
    By,
    Date,
    Listed,
    PositiveShare,
    parse_days,
    parse_rate,
    parsed_by,
    seed_option,
)

EXPERIMENT = "The experiment"

_LEAST_CONFIDENCE, _MOST_CONFIDENCE = 0.5, 0.999


def _as_text(given: Any) -> str:
    """An arm may be named 0, or true."""
    return str(given)


class Design(Options):
    by: By = option(EXPERIMENT, "NAMES", "The attribute that holds each user's arm.", ())
    control: Annotated[str, BeforeValidator(_as_text)] | None = option(
        EXPERIMENT, "ARM", "The arm to compare with. Default: one named control, A or 0."
    )
    start: Date | None = option(
        EXPERIMENT, "DATE", "The day on which existing users entered. Default: each at install."
    )
    assigned_col: str | None = option(EXPERIMENT, "NAME", "A column of each user's day of entry.")
    split: Listed = option(
        EXPERIMENT, "ARM=N", "The planned shares, as in control=90,offer=10. Default: equal.", ()
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.by:
            raise UsageError("Name the attribute that holds each user's arm, as in --by variant.")
        if self.start and self.assigned_col:
            raise UsageError("--start and --assigned-col both say when users entered: pass one.")
        self.planned()
        return self

    @property
    def has_existing_users(self) -> bool:
        return bool(self.start or self.assigned_col)

    def planned(self) -> list[tuple[str, float]]:
        pairs = [item.rpartition("=") for item in self.split]
        for arm, _, share in pairs:
            number = share.strip().removesuffix("%")
            if not arm or not number.replace(".", "", 1).isdecimal() or not float(number):
                raise UsageError(
                    f"--split {','.join(self.split)} does not give each arm a share above 0.",
                    hint="Write it as control=90,offer=10.",
                )
        return [(arm.strip(), float(share.strip().removesuffix("%"))) for arm, _, share in pairs]


class CompareOptions(StoreFee, BurnIn):
    design: Design
    confidence: Annotated[float, parsed_by(parse_rate, most=1)] = option(
        OWN, "RATE", "Of the intervals. Default: 95%.", 0.95
    )
    horizon: Annotated[int, parsed_by(parse_days, most=MAX_HORIZON)] = option(
        OWN, "DAYS", "LTV runs through this day after entry.", DEFAULT_HORIZON
    )
    retention_days: Horizons = option(OWN, "DAYS", "Compare retention on these.", (1, 7, 30))
    min_lift: PositiveShare = option(OWN, "RATE", "The least lift that matters. Default: 5%.", 0.05)
    covariate: By = option(OWN, "NAMES", "Further attributes that were known before entry.", ())
    seed: int = seed_option()
    reading: ReadOptions

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not _LEAST_CONFIDENCE <= self.confidence <= _MOST_CONFIDENCE:
            raise UsageError(f"--confidence {self.confidence:g} is not from 50% to 99.9%.")
        return self
