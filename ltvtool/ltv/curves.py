"""Each user's expected revenue by age, read off the `predicted_ltv_d30` columns of a table."""

import re

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray


def age_column(age: int) -> str:
    return f"predicted_ltv_d{age}"


def updated_column(age: int) -> str:
    return f"updated_ltv_d{age}"


def listed_ages(columns: list[str]) -> list[int]:
    found = (re.fullmatch(r"predicted_ltv_d(\d{1,5})", name) for name in columns)
    return sorted(int(match[1]) for match in found if match)


def expected_by(rows: pl.DataFrame, age: pl.Series) -> FloatArray:
    """Cumulative revenue expected by each row's `age`, from the window to the horizon.

    Between the table's ages it is linear in the square root of age, as payback curves nearly are.
    """
    window, horizon = rows["window"].to_numpy(), rows["horizon"].to_numpy()
    wanted = np.sqrt(age.to_numpy().clip(window, horizon))
    knots = [(np.clip(at, window, horizon), age_column(at)) for at in listed_ages(rows.columns)]
    start, value = np.sqrt(window), rows["observed_revenue"].to_numpy()
    expected = value.copy()
    for at, column in [*knots, (horizon, "predicted_ltv")]:
        end = np.sqrt(at)
        is_step = (end > start) & rows[column].is_not_null().to_numpy()
        lived = ((wanted - start) / np.where(is_step, end - start, 1)).clip(0, 1)
        reached = np.where(is_step, rows[column].to_numpy(), value)
        expected += lived * (reached - value)
        start, value = np.where(is_step, end, start), reached
    return np.asarray(expected)
