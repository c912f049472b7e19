"""Installs summed into cells: all that the campaign table knows of any model.

A cell's users share an install date, the attributes that group them, and the `size_class` of their
LTV, so that a whale is never averaged with others. Its amounts are totals, net of any store fee:

    users
    observed            revenue within the model's window
    to_date             revenue so far, through the horizon at most
    ltv, ltv_dAGE       revenue through the horizon and each earlier age: logged, then forecast
    predicted_future    the part of `ltv` that is uncertain
    future_variance     its sampling noise, which is independent between users
    shared_error        its standard error that all users share

`logged_dAGE` says, for each of ROAS_AGES, whether the log has that date's revenue through the age.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import polars.selectors as cs

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.groups import GROUP

ROAS_AGES = (1, 7, 30)
SIZE_CLASS = "size class"
SIZE_STEP = 4  # Classes are powers of this. Finer ones make more cells, and no better estimate.

_CURVE = r"^ltv_d\d+$"
MONEY = cs.by_name("observed", "to_date", "ltv", "predicted_future", "shared_error")
MONEY |= cs.matches(_CURVE)
AMOUNTS = MONEY | cs.by_name("users", "future_variance")

# From cells, their groups and some levels, to those quantiles of each group's `predicted_future`.
Quantiles = Callable[[pl.DataFrame, IntArray, Sequence[float]], FloatArray]

_SMALLEST_SIZE = 1 / 16  # Less money than this is as good as none.


def size_class(ltv: FloatArray) -> IntArray:
    steps = np.log2(ltv.clip(_SMALLEST_SIZE / 2)) / np.log2(SIZE_STEP)
    return np.asarray(np.floor(steps).astype(np.int64))


def curve_column(age: int) -> str:
    return f"ltv_d{age}"


def logged_column(age: int) -> str:
    return f"logged_d{age}"


def curve_ages(cells: pl.DataFrame) -> list[int]:
    return sorted(int(name.removeprefix("ltv_d")) for name in cells.select(_CURVE).columns)


def group_of(cells: pl.DataFrame) -> IntArray:
    return cells[GROUP].to_numpy().astype(np.int64)


def group_sums(cells: pl.DataFrame, column: str, n_groups: int = 0) -> FloatArray:
    return np.bincount(group_of(cells), cells[column].to_numpy(), n_groups).astype(np.float64)
