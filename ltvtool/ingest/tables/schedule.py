"""Planned installs, as `--installs` gives them: a number, a list or a table."""

import math
import re
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.days import DAYS_PER_PERIOD, MAX_DURATION_DAYS
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files.frames import ArrowFrame
from ltvtool.ingest.tables.user_table import read_table

Installs = float | str | PathLike[str] | Sequence[float] | ArrowFrame | None

_MOST_INSTALLS = 1e12


def read_installs(given: Installs, unit: str) -> float | tuple[float, ...] | None:
    """The same number in every period, or a schedule from period 0."""
    if given is None:
        return None
    if _is_typed(given):
        given = _typed_installs(str(given))
    elif _is_table(given):
        given = _scheduled_installs(given, unit)
    numbers = np.asarray(given, float)
    if not numbers.size or not ((numbers >= 0) & (numbers <= _MOST_INSTALLS)).all():
        raise UsageError("--installs takes numbers from 0 to a trillion.")
    return tuple(numbers.tolist()) if numbers.ndim else float(numbers)


def read_dated_installs(given: Any, unit: str) -> float | tuple[float, ...] | pl.DataFrame | None:
    """As `read_installs`, but a table with dates keeps them: a row per `day`, with `installs`."""
    if _is_table(given):
        table = read_table(given)
        if column := table.find("date", "period_start", "start", "install_date"):
            installs = table.numbers(table.require("installs", "new_users")).fill_null(0)
            plan = pl.DataFrame({"day": table.starts(column).cast(pl.Int64), "installs": installs})
            if plan["day"].has_nulls():
                raise InputError(
                    f"--installs: {column!r} in {table.name} must have a date in every row."
                )
            read_installs(installs.to_list(), unit)  # Checks the numbers.
            return plan.group_by("day").sum().sort("day")
        given = table.frame
    return read_installs(given, unit)


def _is_typed(given: Any) -> bool:
    return isinstance(given, str) and bool(re.fullmatch(r"[-+\d\s.,e]+|nan|inf", given.lower()))


def _is_table(given: Any) -> bool:
    is_column = len(getattr(given, "shape", ())) == 1
    return isinstance(given, str | PathLike | ArrowFrame) and not is_column and not _is_typed(given)


def _typed_installs(text: str) -> float | list[float]:
    hint = "Write one number, as 1500, or a schedule, as 2000,1500,800."
    if re.fullmatch(r"\d{1,2},\d{3}|\d{1,3}(,\d{3})*,0\d\d(,\d{3})*", text.strip()):
        raise UsageError(f"--installs {text} could be one number or a schedule.", hint)
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise UsageError(f"--installs {text} is not a number or a schedule.", hint) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _scheduled_installs(source: Any, unit: str) -> list[float]:
    """A table's `installs`, by `period` or `date` where it has one, else a row a period."""
    table = read_table(source)
    installs = table.numbers(table.require("installs", "new_users")).fill_null(0).to_numpy()
    if column := table.find("period", unit):
        periods = table.numbers(column).fill_null(math.nan).to_numpy()
    elif column := table.find("date"):
        days = table.dates(column).cast(pl.Int64).cast(pl.Float64).fill_null(math.nan).to_numpy()
        periods = _periods_of(days, unit)
    else:
        return list(installs)
    if not ((periods >= 0) & (periods <= MAX_DURATION_DAYS) & (periods == periods.round())).all():
        raise InputError(
            f"--installs: {column!r} in {table.name} must have a value in every row, and span "
            f"whole periods from 0 to at most {MAX_DURATION_DAYS:,}."
        )
    return list(np.bincount(periods.astype(np.int64), installs))


def _periods_of(days: NDArray[np.float64], unit: str) -> NDArray[np.float64]:
    if unit not in DAYS_PER_PERIOD:
        raise UsageError(
            "--installs by date needs the length of a period.", "Give it with --period."
        )
    # Two days' grace, so that the first of a month after a short one still starts a period.
    grace = 2 if unit == "month" else 0
    return np.asarray(np.floor((days - days.min() + grace) / DAYS_PER_PERIOD[unit]))
