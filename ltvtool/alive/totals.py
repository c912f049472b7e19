"""What a table of P(alive) predictions adds up to."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ltvtool.alive.histories import summed
from ltvtool.alive.segments import SEGMENTS
from ltvtool.arrays import IntArray
from ltvtool.groups import GROUP, group_label, numbered_groups

_SUMMED = ("p_alive", "p_active", "expected_active_days", "expected_revenue")


def by_segment(table: pl.DataFrame) -> pl.DataFrame:
    """A row for every segment: its users, and the sums of their predictions."""
    segments = table["segment"].to_physical().to_numpy().astype(np.int64)
    return pl.DataFrame({"segment": SEGMENTS}).hstack(_sums(table, segments, len(SEGMENTS)))


def by_group(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    numbered = numbered_groups(table.select(by), by)
    labels = numbered.unique(GROUP).sort(GROUP).select(group=group_label(by))
    return labels.hstack(_sums(table, numbered[GROUP].to_numpy().astype(np.int64), labels.height))


def _sums(table: pl.DataFrame, groups: IntArray, n_groups: int) -> pl.DataFrame:
    """Summed in row order, so that the totals do not depend on the number of threads."""
    weight = table["weight"].to_numpy() if "weight" in table.columns else np.ones(table.height)
    columns = {name: table[name].to_numpy() for name in _SUMMED if name in table.columns}
    return pl.DataFrame(
        {
            name: summed(groups, weight * values, n_groups)
            for name, values in {"users": np.ones(1), **columns}.items()
        }
    )
