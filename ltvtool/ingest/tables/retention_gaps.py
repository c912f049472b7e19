"""Zeros and gaps in a retention table: which mean that nobody came, and which mean not yet.

Cells here have `cohort`, `start` (null unless a date), `period`, `users` and `active`.
"""

from typing import cast

import numpy as np
import polars as pl

from ltvtool.days import DAYS_PER_PERIOD
from ltvtool.features.cohorts import period_start
from ltvtool.ingest.tables.retention_cells import grain_of

# Where so many returns are expected, none has a chance of 1 in 22,000.
_TOO_MANY_TO_MISS = 10
# A table with this share of its periods lists them all; checkpoints (1, 3, 7) have fewer.
_DENSE = 0.75
_MOST_CELLS = 5_000_000
# The newest cells are short if they hold under this share of those expected, by 4 standard errors.
_SHORTFALL = 0.7


def without_padding(cells: pl.DataFrame, unit: str) -> pl.DataFrame:
    """Some exports fill the future with zeros. One that leaves it out has only true zeros."""
    period, active = pl.col("period"), pl.col("active")
    if cells.group_by("cohort").agg(period.max())["period"].n_unique() > 1:
        return cells
    reach = period.filter(active > 0).max().fill_null(-1)
    cells = cells.with_columns(reach=reach.over("cohort"), day=_days(cells, unit))
    if not cells["start"].has_nulls():  # A cohort has come as far as any younger one.
        by_start = cells.group_by("start").agg(pl.max("reach")).sort("start")
        reached = by_start.with_columns(pl.col("reach").cum_max(reverse=True))
        cells = cells.drop("reach").join(reached, on="start", maintain_order="left")
    is_open = period > pl.col("reach")
    pooled = active.filter(~is_open).sum() / pl.col("users").filter(~is_open).sum()
    expected = pl.col("users") * pooled.over("period").fill_nan(0)
    stopped_dead = cells.filter(is_open, expected > _TOO_MANY_TO_MISS)["reach"]
    is_future = (pl.col("day") > pl.col("day").filter(active > 0).max()).fill_null(False)
    has_future = (is_future & (pl.col("start") > pl.col("start").min())).any()
    is_padding = is_open if stopped_dead.n_unique() >= 2 else is_future & has_future
    return cells.filter(~is_padding).drop("reach", "day")


def unlisted_zeros(cells: pl.DataFrame, listed: pl.DataFrame, unit: str) -> pl.DataFrame:
    """The cells that GROUP BY and pivots leave out because nobody came. `listed` are the file's."""
    periods = cells["period"].unique().sort()
    if is_dense(periods):
        periods = pl.int_range(periods[0], periods[-1] + 1, eager=True).alias("period")
    cohorts = cells.group_by("cohort", maintain_order=True).agg(
        pl.exclude("period").last(), last=pl.max("period")
    )
    if cohorts.height * len(periods) > _MOST_CELLS:
        return cells.clear()
    grid = cohorts.join(periods.to_frame(), how="cross")
    grid = grid.join(listed, on=["cohort", "period"], how="anti")
    period, last_day = pl.col("period"), pl.lit(_days(cells, unit).max(), pl.Int64)
    is_past = (pl.lit(_days(grid, unit, cells)) <= last_day).fill_null(False)
    grid = grid.filter(period > 0, (period < pl.col("last")) | is_past)
    rates = periods.to_frame().join(_pooled(cells), on="period", how="left").sort("period")
    expected = grid.join(rates.with_columns(pl.col("pooled").backward_fill()), on="period")
    returns = pl.col("users") * pl.col("pooled")
    # A period that no cohort lists may not have been asked for, so all must have missed it.
    is_nowhere = ~period.is_in(cells["period"].unique().implode())
    returns = pl.when(is_nowhere).then(returns.sum().over("period")).otherwise(returns)
    zeros = expected.filter(returns <= _TOO_MANY_TO_MISS).with_columns(active=0.0)
    return zeros.select(cells.columns)


def unfinished_day(cells: pl.DataFrame, unit: str) -> int | None:
    """The first day of the table's last period, if its cells are far too low to be whole."""
    cells = cells.with_columns(day=_days(cells, unit)).filter(pl.col("period") > 0)
    last = cast(int | None, cells["day"].max())
    if last is None:
        return None
    earlier = _pooled(cells.filter(pl.col("day") < last))
    newest = cells.filter(day=last).join(earlier, on="period")
    seen, expected = (
        float(newest["active"].sum()),
        float(newest["users"].dot(newest["pooled"]) or 0),
    )
    is_short = seen < _SHORTFALL * expected and expected - seen > 4 * np.sqrt(expected)
    return last if newest.height >= 3 and is_short else None


def _pooled(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.group_by("period").agg(pooled=pl.sum("active") / pl.sum("users"))


def is_dense(periods: pl.Series) -> bool:
    distinct = periods.unique().sort()
    return len(distinct) >= _DENSE * int(distinct[-1] - distinct[0] + 1)


def _days(cells: pl.DataFrame, unit: str, table: pl.DataFrame | None = None) -> pl.Series:
    """Each cell's first day, where that can be told. Unnamed periods are as long as cohorts are."""
    table = cells if table is None else table
    starts = table["start"]
    if unit == "period" and starts.n_unique() > 1 and is_dense(table["period"]):
        unit = grain_of(starts)
    if starts.has_nulls() or unit not in DAYS_PER_PERIOD:
        return pl.repeat(None, cells.height, dtype=pl.Int64, eager=True)
    first_days = cells["start"].cast(pl.Int64).to_numpy()
    return pl.Series(period_start(first_days, cells["period"].to_numpy(), unit))
