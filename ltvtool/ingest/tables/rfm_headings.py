"""Which column of a customer summary is which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.names import find_name, snake_case

_VISIT = "(order|purchase|transaction|txn|invoice|payment|sale|visit|booking|session)"
_DATE = "(date|dt|day|at|on|time|timestamp|ts|datetime)"
_MONEY = "(spen[dt]|revenue|sales|amount|value|monetary|paid|price|gmv)"
_UNIT = r"(_(usd|eur|gbp|inr))?"
_MEAN = "(avg|average|mean)"
_LIFETIMES_T = ("t", "t_cal")


def _dates(ends: str) -> list[str]:
    """Such as first_order_date, date_of_first_purchase, InvoiceDate_min and first_seen."""
    return [
        f"({_DATE}_(of_)?)?({ends})_?{_VISIT}d?(_?{_DATE})?",
        f"({_VISIT}_?)?{_DATE}_({ends})",
        f"({ends})_(seen|active|activity|{_DATE})(_{_DATE})?",
    ]


# Patterns for headings in snake case, best first.
_PATTERNS = {
    "frequency": ["frequency(_cal)?", "x"],
    "recency": ["recency(_cal)?", "t_?x"],
    "age": ["t(_cal)?", "(n_)?periods", "n", "age"],
    "first": _dates("first|earliest|min"),
    "last": _dates("last|latest|max|most_recent"),
    "orders": [
        f"((total|lifetime|n|no|nb|num|number|count)_?(of_)?)?(repeat_)?{_VISIT}s(_count)?",
        f"(total_)?{_VISIT}_?(id_|no_)?(count|cnt|frequency|nunique)",
        "(n_|num_)?active_days|frequency|count",
    ],
    "mean": [
        "monetary_value_cal|zbar",
        f"{_MEAN}_({_VISIT}_)?{_MONEY}(_per_{_VISIT})?{_UNIT}|aov|{_MONEY}_{_MEAN}",
    ],
    "total": [
        f"(total|lifetime|sum)_?(of_)?({_VISIT}_|net_|amount_)?{_MONEY}{_UNIT}",
        f"(total_?)?{_MONEY}_(total|sum)|(net_|amount_)?(spen[dt]|revenue|sales){_UNIT}",
    ],
    "monetary": ["monetary_?value", "monetary"],
    "weight": ["weights?", "n_custs"],
}


@dataclass(frozen=True)
class SummaryColumns:
    user: str | None
    frequency: str | None
    recency: str | None
    age: str | None
    first: str | None
    last: str | None
    orders: str | None
    money: str | None
    money_is_total: bool
    weight: str | None

    @classmethod
    def of(cls, columns: Sequence[str]) -> "SummaryColumns":
        found = {part: _matching(columns, patterns) for part, patterns in _PATTERNS.items()}
        mean, total, monetary = (found.pop(part) for part in ("mean", "total", "monetary"))
        # In lifetimes "monetary" is a mean, and beside order dates a total.
        if (
            found["frequency"]
            and found["recency"]
            and snake_case(found["age"] or "") in _LIFETIMES_T
        ):
            found["orders"] = None  # Whatever dates stand beside them.
        if found["first"] and found["last"] and found["orders"]:
            money, is_total = total or mean or monetary, bool(total or not mean)
        else:
            money, is_total = monetary or mean or total, not (monetary or mean)
        user = find_name(columns, [*USUAL["user"], "id"])
        return cls(user=user, money=money, money_is_total=is_total, **found)

    @property
    def has_dates(self) -> bool:
        return bool(self.first and self.last and self.orders)

    @property
    def is_summary(self) -> bool:
        return self.has_dates or bool(self.frequency and self.recency)


def _matching(columns: Sequence[str], patterns: Sequence[str]) -> str | None:
    found = (it for pattern in patterns for it in columns if re.fullmatch(pattern, snake_case(it)))
    return next(found, None)
