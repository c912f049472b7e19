"""What `--by` means: attributes, or the period of the install."""

from collections.abc import Sequence

import polars as pl

from ltvtool.errors import InputError

# The column through which `evaluate` and `backtest` tell a family the cohorts of `--by`.
COHORT = "evaluated_cohort"
GROUP = "group number"  # The column of `numbered_groups`. An attribute may well be named "group".
MAX_GROUPS = 5_000
UNKNOWN_GROUP = "(unknown)"

INSTALL_PERIODS = {"install_day": "1d", "install_week": "1w", "install_month": "1mo"}
_SHORTHAND = {
    "day": "install_day",
    "week": "install_week",
    "month": "install_month",
    "cohort": "install_week",
    "install_date": "install_day",
}
_INSTALL_DATE = pl.col("install_date")


def install_period(name: str, dates: pl.Expr = _INSTALL_DATE) -> pl.Expr:
    """The first day of each date's day, week (from Monday) or month."""
    return dates.dt.truncate(INSTALL_PERIODS[_SHORTHAND.get(name, name)]).alias(name)


def cohort_of(columns: Sequence[str]) -> pl.Expr:
    """Each row's cohort: the one of `--by`, or else its install week, or else everyone."""
    if COHORT in columns:
        return pl.col(COHORT)
    return install_period("install_week") if "install_date" in columns else pl.lit("all")


def unknown_groups(columns: Sequence[str], by: Sequence[str]) -> list[str]:
    """The names that are neither one of the columns nor a period of their install dates."""
    periods = [*INSTALL_PERIODS, *_SHORTHAND] if "install_date" in columns else []
    return [name for name in by if name not in columns and name not in periods]


def columns_for(by: Sequence[str], columns: Sequence[str], attributes: Sequence[str]) -> list[str]:
    """What a table of users must fetch from the log in order to be grouped."""
    lacking = unknown_groups(columns, by)
    is_dated = any(name in {*INSTALL_PERIODS, *_SHORTHAND} - {*attributes} for name in lacking)
    return [name for name in lacking if name in attributes] + ["install_date"] * is_dated


def check_group_names(columns: Sequence[str], by: Sequence[str], offered: Sequence[str]) -> None:
    """`offered` are the columns that the error should suggest."""
    if unknown := unknown_groups(columns, by):
        choices = ", ".join([*offered, *(INSTALL_PERIODS if "install_date" in columns else ())])
        hint = "Other attributes can come from the events, or from --users."
        raise InputError(
            f"--by {unknown[0]}: there is no such column.",
            hint=f"Choose from {choices}. {hint}" if choices else hint,
        )


def check_group_count(n_groups: int, by: Sequence[str]) -> None:
    if n_groups > MAX_GROUPS:
        raise InputError(f"--by {','.join(by)} makes more than the limit of {MAX_GROUPS:,} groups.")


def with_groups(rows: pl.DataFrame, by: Sequence[str], offered: Sequence[str]) -> pl.DataFrame:
    """The rows with a column for each name."""
    check_group_names(rows.columns, by, offered)
    rows = rows.with_columns(install_period(name) for name in by if name not in rows.columns)
    if by:
        check_group_count(rows.select(by).n_unique(), by)
    return rows


def numbered_groups(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """With GROUP, which numbers the values of `by` in order, from 0."""
    if not by:
        return rows.with_columns(pl.lit(0, pl.UInt32).alias(GROUP))
    groups = rows.select(by).unique().sort(by, nulls_last=True).with_row_index(GROUP)
    return rows.join(groups, on=by, how="left", nulls_equal=True, maintain_order="left")


def group_heading(by: Sequence[str]) -> str:
    return " / ".join(by).replace("_", " ").capitalize() or "Group"


def group_label(by: Sequence[str]) -> pl.Expr:
    """As in "search / DE"."""
    values = [pl.col(name).cast(pl.String).fill_null(UNKNOWN_GROUP) for name in by]
    return pl.concat_str(values, separator=" / ") if by else pl.lit("all")
