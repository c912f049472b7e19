"""The kinds of value that options take, each as people write it: `10%`, `26w`, `a,b`."""

import math
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from ltvtool.days import parse_duration
from ltvtool.errors import UsageError
from ltvtool.names import snake_case
from ltvtool.options.fields import GENERAL, OWN, flag_of, option

MAX_LISTED = 12


def parsed_by(parse: Callable[..., Any], **limits: Any) -> BeforeValidator:
    """`parse` takes the value and its flag, and refuses with a UsageError."""

    def validate(given: Any, info: ValidationInfo) -> Any:
        return partial(parse, **limits)(given, flag_of(info.field_name or ""))

    return BeforeValidator(validate)


def parse_rate(given: float | str, flag: str, most: float = 4.0, above_zero: bool = False) -> float:
    """A fraction from 0.1 or 10%. A bare 10 is refused: it is surely meant as a percentage."""
    text = str(given).strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= most:
        raise UsageError(
            f"{flag} {given} is not a rate from 0 to {most:.0%}.", hint="Write it as 0.1 or 10%."
        )
    if above_zero and not rate:
        raise UsageError(f"{flag} {given} must be above 0.")
    return rate


def parse_days(given: int | str, flag: str, least: int = 1, most: int | None = None) -> int:
    days = parse_duration(given, flag, least=least)
    if most is not None and days > most:
        raise UsageError(f"{flag} {given} is past the limit of {most:,} days.")
    return days


def parse_day_list(given: Any, flag: str, least: int, most: int) -> tuple[int, ...]:
    """Ascending and distinct, from `1,3,7`, `30,26w` or a sequence."""
    days = sorted({parse_days(item, flag, least, most) for item in _items(given) or [given]})
    if len(days) > MAX_LISTED:
        raise UsageError(f"{flag} lists {len(days)} values; the limit is {MAX_LISTED}.")
    return tuple(days)


def _parse_date(given: date | str, flag: str) -> date:
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise UsageError(f"{flag} {given} is not a date.", hint="Write it as 2025-03-31.") from None


def _each(given: Any) -> Any:
    if isinstance(given, Mapping):
        return tuple(f"{key}={value}" for key, value in given.items())
    return (given,) if isinstance(given, str) else given


def _items(given: Any) -> tuple[str, ...]:
    listed = str(given) if isinstance(given, int | float | str) else ",".join(map(str, given))
    return tuple(dict.fromkeys(item.strip() for item in listed.split(",") if item.strip()))


def _columns(given: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(snake_case, _items(given))))


def seed_option() -> Any:
    return option(GENERAL, "N", "Seed of all that is random.", 0, ge=0, le=2**31 - 1)


# A tuple of text is a flag that may be repeated.
Names = Annotated[tuple[str, ...], BeforeValidator(_each)]
Listed = Annotated[tuple[str, ...], BeforeValidator(_items)]  # Also split at commas.
By = Annotated[tuple[str, ...], BeforeValidator(_columns)]  # Spelt as headers are once read.

Rate = Annotated[float, parsed_by(parse_rate)]
Share = Annotated[float, parsed_by(parse_rate, most=1)]
PositiveShare = Annotated[float, parsed_by(parse_rate, most=1, above_zero=True)]
Days = Annotated[int, parsed_by(parse_days)]
DaysFromZero = Annotated[int, parsed_by(parse_days, least=0)]
Date = Annotated[date, parsed_by(_parse_date)]
Duration = int | str  # Counted in a period that only the input or the model settles.


def calendar_option() -> Any:
    return option(OWN, "FILE", "Sales and price changes, past and planned.")
