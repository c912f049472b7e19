"""Customers whose features, and whether they churned, were worked out before ltvtool saw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Literal

import polars as pl

from ltvtool.features.snapshot_spec import Described
from ltvtool.notes import Note

ColumnType = Literal["number", "text", "date"]


@dataclass(frozen=True)
class TableSpec:
    """The parts that a table's columns play. `target` is as `--target` gave it."""

    target: str
    columns: Mapping[str, ColumnType] = field(default_factory=dict)
    tenure: str | None = None
    revenue: str | None = None
    usage: ClassVar[None] = None

    @property
    def features(self) -> list[Described]:
        return [Described(name, f"attribute:{name}", name) for name in self.columns]


@dataclass(frozen=True)
class LabelledTable:
    """A row per customer, in order of id. `values` has the spec's columns, with dates as numbers.

    `churned` is null where it is not known, and `churn_is` says in words what counted as churn.
    Without `has_ids`, the ids are row numbers. `asked_for` are the columns of `--attribute`.
    """

    name: str
    spec: TableSpec
    user_ids: pl.Series
    has_ids: bool
    values: pl.DataFrame
    churned: pl.Series
    churn_is: str
    as_of: date | None = None
    asked_for: frozenset[str] = frozenset()
    reading: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[Note] = ()
