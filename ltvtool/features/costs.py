"""What was spent on acquiring users, by day and source."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from ltvtool.notes import Note


@dataclass(frozen=True)
class Costs:
    """`rows` has date (one day), spend, reported_installs (null if not given) and `columns`."""

    rows: pl.DataFrame
    columns: tuple[str, ...]
    label: str
    notes: Sequence[Note] = ()

    def since(self, first: datetime.date) -> "Costs":
        return replace(self, rows=self.rows.filter(pl.col("date") >= first))


def cost_column(name: str) -> str:
    """Where `Costs.rows` holds one of `Costs.columns`, clear of its other names."""
    return f"cost:{name}"
