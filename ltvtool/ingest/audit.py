"""What reading saw and left out. Audits of separate files, or machines, add up."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

import polars as pl
from pydantic import TypeAdapter

from ltvtool.activity import MONEY_SCALE
from ltvtool.ingest.overlap.deliveries import Delivery

ANONYMOUS = "no user id"
UNREADABLE = "unreadable"
AFTER_AS_OF = "after the as-of day"
PASSED_OVER = "passed over"  # In `columns`, the part of a file that was not read.
MAILING = "mailing"  # In `columns`, the part of an event that turned out not to be activity.

_EXAMPLES = 3


@dataclass
class Audit:
    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # Rows, by reason.
    dropped_money: Counter[str] = field(default_factory=Counter)  # Their net millionths.
    uncounted: Counter[str] = field(default_factory=Counter)  # Rows kept, but not their money.
    turnover: float = 0.0  # The millionths that were kept, whatever their sign.
    remarks: Counter[str] = field(default_factory=Counter)  # Rows kept, by what was done to them.
    dropped_users: Counter[str] = field(default_factory=Counter)
    unreadable: list[str] = field(default_factory=list)  # The first few, with their place.
    slots: Counter[int] = field(default_factory=Counter)  # Rows by quarter-hour.
    numbers: Counter[str] = field(default_factory=Counter)  # Cells of numeric columns that are...
    words: Counter[str] = field(default_factory=Counter)  # ...and are not numbers.
    spellings: Counter[str] = field(default_factory=Counter)  # See letter_case.py.
    event_first_days: dict[str, int] = field(default_factory=dict)
    columns: set[tuple[str, str]] = field(default_factory=set)  # A part, and the column with it.
    session_events: set[str] = field(default_factory=set)  # A preset's own.
    # A column of events or statuses, a meaning, and a value with it on a row with money.
    priced: set[tuple[str, str, str]] = field(default_factory=set)
    downloads: Counter[str] = field(default_factory=Counter)  # Rows of files that may be cut off.
    untested: Counter[str] = field(default_factory=Counter)  # Rows without a --where's column.
    currencies: set[str] = field(default_factory=set)
    currencies_left_out: set[str] = field(default_factory=set)
    links: list[Any] = field(default_factory=list)  # See guests.py. Never stored.
    specimens: list[Any] = field(default_factory=list)  # By kind: see specimens.py. Stored apart.
    too_varied: set[str] = field(default_factory=set)  # Text columns with too many values.
    deliveries: list[Delivery] = field(default_factory=list)  # Stretches of files, as they came.

    def add(self, other: "Audit") -> None:
        self.rows += other.rows
        self.links += other.links
        self.specimens += other.specimens
        self.turnover += other.turnover
        self.deliveries += other.deliveries
        self.note_unreadable(other.unreadable)
        for name, day in other.event_first_days.items():
            self.event_first_days[name] = min(day, self.event_first_days.get(name, day))
        for part in fields(self):
            if isinstance(mine := getattr(self, part.name), Counter | set):
                mine.update(getattr(other, part.name))

    def leave_out(self, reason: str, rows: pl.DataFrame) -> None:
        """Record typed rows that will not count, with their money."""
        if rows.height:
            self.dropped[reason] += rows.height
            for amounts in rows.select(pl.col("^(revenue|ad_revenue)$")):
                self.dropped_money[reason] += int(amounts.cast(pl.Int128).sum())

    def without(self, rows: pl.DataFrame, unwanted: pl.Series, reason: str) -> pl.DataFrame:
        """The typed rows but for the unwanted ones, which are recorded as left out."""
        if not unwanted.any():
            return rows
        self.leave_out(reason, rows.filter(unwanted))
        return rows.filter(~unwanted.fill_null(False))

    def money_left_out(self, reason: str) -> float:
        return self.dropped_money[reason] / MONEY_SCALE

    def note_unreadable(self, examples: list[str]) -> None:
        self.unreadable = (self.unreadable + examples)[:_EXAMPLES]

    def played(self, part: str) -> set[str]:
        """The names recorded under this part, in any file.

        A part is mostly a column's role, such as "user". Others list presets, files or events.
        """
        return {column for role, column in self.columns if role == part}

    def to_json(self) -> dict[str, Any]:
        return {
            name: sorted(value) if isinstance(value, set) else value
            for name, value in vars(self).items()
            if name not in ("links", "specimens")
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Audit":
        return _reader().validate_python(saved)


@cache
def _reader() -> TypeAdapter[Audit]:
    return TypeAdapter(Audit)
