"""A table with a row per user, put together from pieces without breaking `--memory-limit`."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import polars as pl

from ltvtool.features.streaming import streamed
from ltvtool.ingest.engine.holding import Holder
from ltvtool.output.tables import Frame

Sums = TypeVar("Sums")

_DEFAULT_MEMORY = 4e9


def gathered(
    pieces: Iterable[tuple[pl.DataFrame, Sums]], memory: float | None
) -> tuple[Frame, list[Sums]]:
    """The rows as one table, and the sums. Rows beyond a quarter of the memory wait on disk."""
    budget = (memory or _DEFAULT_MEMORY) / 4
    holder = Holder(budget)
    held, totals, size = [], [], 0.0
    for rows, sums in pieces:
        held.append(holder.hold(rows))
        totals.append(sums)
        size += rows.estimated_size()

    def loaded() -> Iterator[pl.DataFrame]:
        return (piece.load() for piece in held)

    if not held:
        return pl.DataFrame(), totals
    return pl.concat(loaded()) if size <= budget else streamed(loaded), totals
