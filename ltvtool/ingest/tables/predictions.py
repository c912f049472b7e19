"""Reading the prediction tables that `evaluate` judges: ltvtool's own, or another model's."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files.sources import Frame, Inputs, as_list
from ltvtool.ingest.tables.kinds import PREDICTIONS
from ltvtool.ingest.tables.typed_columns import typed_column
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.modelfile import is_model_file
from ltvtool.names import listed, snake_case
from ltvtool.options.any_family import OtherModel
from ltvtool.options.reading import ReadOptions

ColumnTypes = Mapping[str, type[pl.DataType]]

_CURVE_PREFIX = "predicted_ltv_d"
_SHARED_TYPES: dict[str, type[pl.DataType]] = {
    "user_id": pl.String,
    "as_of": pl.Date,
    "install_date": pl.Date,
    "in_sample": pl.Boolean,
}
_NEVER_BLANK = {"observed_revenue", "future_variance", "shared_error"}
_OUR_OWN = ("predicted_", "actual_ltv", "future_variance", "shared_error")
_USUAL_NAMES = {
    "user_id": ("user_id", "user", "customer_id", "player_id", "id"),
    "install_date": ("install_date", "install_day", "signup_date", "cohort_date", "first_seen"),
}


def read_predictions(
    sources: Any, other: OtherModel, options: ReadOptions, types_of: Callable[[str], ColumnTypes]
) -> tuple[str, dict[str, pl.DataFrame]]:
    """The family that they belong to, and each table by a name for it.

    `types_of` gives the types of a family's columns. Any others are read as they are stored.
    """
    tables: dict[str, pl.DataFrame] = {}
    kinds = set()
    is_other_found = not other.given()
    for number, source in enumerate(as_list(sources), start=1):
        label = f"table {number}" if isinstance(source, Frame) else str(source)
        if label in tables:
            raise UsageError(f"{label} is named twice.")
        if not isinstance(source, Frame) and is_model_file(source):
            raise InputError(
                f"{label} is a model.", "Judge the table that `predict -o` writes with it."
            )
        # The reading options describe the user's files, not those that ltvtool wrote.
        table = read_table(source, options if other.given() else ReadOptions())
        headers = {snake_case(header): header for header in table.columns}
        if _is_others(table, other):
            headers, is_other_found = _renamed(table, headers, other, options), True
        kind = _family_of(headers, label)
        kinds.add(kind)
        tables[label] = _typed(table, headers, kind, types_of(kind))
    if not tables:
        raise UsageError("No prediction table was given.")
    if not is_other_found:
        raise InputError(
            f"No table has the column {other.predicted or other.actual or other.observed!r}."
        )
    if len(kinds) > 1:
        subjects = " and ".join(sorted(PREDICTIONS[kind].subject for kind in kinds))
        raise InputError(f"Predictions of {subjects} cannot be compared with each other.")
    return kinds.pop(), tables


def read_flagged_users(source: Inputs) -> pl.Series:
    """The ids that an earlier table of churn predictions marked at_risk."""
    table = read_table(source)
    return table.ids(table.require("user_id")).filter(table.flags(table.require("at_risk")))


def _is_others(table: UserTable, other: OtherModel) -> bool:
    """False for one of our own tables that stands beside it for comparison."""
    named = other.predicted or other.actual or other.observed
    return named is not None and bool(table.find(named) or not table.find("predicted_ltv"))


def _family_of(headers: Mapping[str, str], label: str) -> str:
    for family, predicted in PREDICTIONS.items():
        if predicted.marks <= set(headers):
            return family
    raise InputError(
        f"{label} is not a table of ltvtool's predictions (its columns: {listed(headers)}).",
        hint="To judge another model's table, pass --predicted COL --actual COL.",
    )


def _renamed(
    table: UserTable, headers: dict[str, str], other: OtherModel, options: ReadOptions
) -> dict[str, str]:
    """Headers by our names. Any curve or interval in the table belongs to another prediction."""
    named = {
        "user_id": options.user_col,
        "install_date": options.install_col,
        "predicted_ltv": other.predicted or "predicted_ltv",
        "actual_ltv": other.actual or table.find("actual_ltv"),
        "observed_revenue": other.observed,
    }
    usual = {name: table.find(*spellings) for name, spellings in _USUAL_NAMES.items()}
    return (
        {name: header for name, header in headers.items() if not name.startswith(_OUR_OWN)}
        | {name: header for name, header in usual.items() if header}
        | {name: table.require(header) for name, header in named.items() if header}
    )


def _typed(table: UserTable, headers: dict[str, str], kind: str, own: ColumnTypes) -> pl.DataFrame:
    types = {**_SHARED_TYPES, **own}
    types |= {name: pl.Float64 for name in headers if name.startswith(_CURVE_PREFIX)}
    rows = pl.DataFrame(
        (
            typed_column(table, header, types[name]) if name in types else _as_stored(table, header)
        ).alias(name)
        for name, header in headers.items()
        if name in types or not table.frame[header].dtype.is_nested()
    )
    for name in sorted((PREDICTIONS[kind].marks | _NEVER_BLANK) & set(headers)):
        is_blank = rows[name].is_null()
        if is_blank.any():
            raise InputError(
                f"{table.place(is_blank.arg_true()[0])}: {headers[name]!r} has no usable value.",
                hint="Fill such rows in, or remove them.",
            )
    return rows


def _as_stored(table: UserTable, header: str) -> pl.Series:
    cells = table.frame[header]
    return table.text(header) if cells.dtype == pl.String else cells
