"""Values as people read them: the same rounding in sentences, tables and charts."""

import math
import re
from datetime import date
from typing import Literal

# Renderers round by unit. Values stay unrounded, and rates are fractions.
# "change" is a signed rate such as a bias; "score" is an index such as AUC; "times" is 2.4x.
# "chance" is a probability, in whole percent.
Unit = Literal[
    "text", "count", "number", "money", "percent", "chance", "change", "score", "times", "days"
]
Value = str | int | float | bool | date | None

UNKNOWN = "-"

# Control codes, marks that reorder the text around them, and bytes that were not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def shown(value: Value, unit: Unit = "number") -> str:
    """A value, rounded for its unit. Money has no sign: it is in the log's own currency."""
    if value is None:
        return UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str | date) or unit == "text":
        return printable(str(value))
    if not math.isfinite(value):
        return UNKNOWN
    return _number(value, unit)


def printable(text: str) -> str:
    """The text with anything that a terminal would obey spelled out, as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    """As in "1 user" and "1,200 users"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _number(value: float, unit: Unit) -> str:
    size = abs(value)
    match unit:
        case "count":
            return f"{value:z,.0f}"
        case "money":
            return f"{value:z,.{0 if size >= 1000 else 3 if 0 < size < 0.1 else 2}f}"
        case "percent":
            return f"{value:z,.{0 if size >= 10 else 2 if 0 < size < 0.01 else 1}%}"
        case "chance":
            return f"{value:z.0%}"
        case "change":
            return f"{value:+z,.{0 if size >= 10 else 1}%}"
        case "score":
            return f"{value:z.3f}"
        case "times":
            return f"{value:z,.{1 if size >= 10 else 2}f}x"
        case "days":
            return f"{value:z,.{0 if size >= 100 or value == int(value) else 1}f}"
        case _:
            return f"{value:z,.0f}" if size >= 1000 else f"{value:z.4g}"
