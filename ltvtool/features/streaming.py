"""A table too large for memory, as a LazyFrame that is fed a piece at a time."""

from collections.abc import Callable, Iterator
from itertools import chain

import polars as pl
from polars.io.plugins import register_io_source


def streamed(make_pieces: Callable[[], Iterator[pl.DataFrame]]) -> pl.LazyFrame:
    """The pieces, stacked. They are made anew for each query."""
    rest = make_pieces()
    first = next(rest)
    started = [chain([first], rest)]  # For the schema's sake; the first query goes on from there.

    def pieces(
        columns: list[str] | None, keep: pl.Expr | None, n_rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for piece in started.pop() if started else make_pieces():
            if n_rows is not None:
                piece = piece.head(n_rows)
                n_rows -= piece.height
            piece = piece if keep is None else piece.filter(keep)
            yield piece if columns is None else piece.select(columns)
            if n_rows == 0:
                return

    return register_io_source(pieces, schema=first.schema)
