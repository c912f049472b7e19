"""What `--by` means: attributes, or the period of the install."""

from collections.abc import Sequence

import polars as pl

from ltvtool.errors import InputError

# The column through which `evaluate` and `backtest` tell a family the cohorts of `--by`.
COHORT = "judged_cohort"
MAX_GROUPS = 5_000

INSTALL_PERIODS = {"install_day": "1d", "install_week": "1w", "install_month": "1mo"}
_SHORTHAND = {
    "day": "install_day",
    "week": "install_week",
    "month": "install_month",
    "cohort": "install_week",
}


def install_period(name: str, dates: str = "install_date") -> pl.Expr:
    """The first day of each date's day, week (from Monday) or month."""
    return pl.col(dates).dt.truncate(INSTALL_PERIODS[_SHORTHAND.get(name, name)]).alias(name)


def unknown_groups(rows: pl.DataFrame, by: Sequence[str]) -> list[str]:
    """The names that are neither a column of the rows nor a period of their install dates."""
    periods = [*INSTALL_PERIODS, *_SHORTHAND] if "install_date" in rows.columns else []
    return [name for name in by if name not in rows.columns and name not in periods]


def with_groups(rows: pl.DataFrame, by: Sequence[str], offered: Sequence[str]) -> pl.DataFrame:
    """The rows with a column for each name. `offered` is what an error should suggest."""
    if unknown := unknown_groups(rows, by):
        choices = ", ".join(
            [*offered, *(INSTALL_PERIODS if "install_date" in rows.columns else ())]
        )
        hint = "Other attributes can come from the events, or from --users."
        raise InputError(
            f"--by {unknown[0]}: there is no such column.",
            hint=f"Choose from {choices}. {hint}" if choices else hint,
        )
    rows = rows.with_columns(install_period(name) for name in by if name not in rows.columns)
    if by and (n_groups := rows.select(by).n_unique()) > MAX_GROUPS:
        raise InputError(
            f"--by {','.join(by)} makes {n_groups:,} groups; the limit is {MAX_GROUPS:,}."
        )
    return rows


def group_heading(by: Sequence[str]) -> str:
    return " / ".join(by).replace("_", " ").capitalize() or "Group"


def group_label(by: Sequence[str]) -> pl.Expr:
    """As in "search / DE"."""
    values = (pl.col(name).cast(pl.String).fill_null("(unknown)") for name in by)
    return pl.concat_str(values, separator=" / ")
