"""Cohorts from a retention table, or from a few points typed in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, cast, get_args

import numpy as np
import polars as pl

from ltvtool.days import MAX_DURATION_DAYS, Period, day_number
from ltvtool.errors import InputError, UsageError
from ltvtool.features.cohorts import UNKNOWN_GROUP, Cohorts, period_start, split
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.tables.kinds import RETENTION, Kind
from ltvtool.ingest.tables.retention_cells import (
    RawCells,
    parse_points,
    raw_cells,
    with_plain_counts,
)
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

ASSUMED_USERS = 1_000
SCALES = ("counts", "fractions", "percents")

_MISSING_RETURNS = 10  # Expected, where a cohort shows none: too many for chance.


@dataclass(frozen=True)
class CohortLayout:
    """How to lay the input out in cohorts. `values` is one of SCALES; None means recognise."""

    period: str | None = None
    by: tuple[str, ...] = ()
    burn_in: int | str | None = None
    values: str | None = None
    cohort_size: int | None = None
    kind: ClassVar[Kind] = RETENTION

    def __post_init__(self) -> None:
        if self.period not in (None, *get_args(Period)):
            raise UsageError(f"--period {self.period} is not day, week or month.")
        if self.values not in (None, *SCALES):
            raise UsageError(f"--values {self.values} is not one of {', '.join(SCALES)}.")
        if self.cohort_size is not None and not 1 <= self.cohort_size <= 10**10:
            raise UsageError(f"--cohort-size {self.cohort_size} is not from 1 to ten billion.")

    def read(self, source: Inputs, options: ReadOptions) -> Cohorts:
        return _from_table(read_table(source, options), self, options)


def typed_cohorts(points: str | Mapping[int, float | str], layout: CohortLayout) -> Cohorts:
    if layout.by or layout.burn_in is not None or layout.values:
        raise UsageError("--by, --burn-in and --values cannot be used with --points.")
    users = pl.lit(layout.cohort_size or ASSUMED_USERS, pl.Float64)
    cells = parse_points(points).select(
        "period", cohort=pl.lit(""), users=users, active=users * pl.col("rate")
    )
    sized = layout.cohort_size is not None
    return Cohorts(cells, layout.period or "day", sized=sized, notes=_size_notes(sized))


def _from_table(whole: UserTable, layout: CohortLayout, options: ReadOptions) -> Cohorts:
    if layout.burn_in is not None:
        raise UsageError("--burn-in applies to logs, and this input is a table.")
    table, totals = (whole if options.decimal else with_plain_counts(whole)).without_totals()
    raw = raw_cells(table, layout.by)
    if layout.period and raw.unit not in (None, layout.period):
        raise UsageError(
            f"--period {layout.period}: {table.name} counts {raw.unit}s.",
            hint="Who was active in a longer or shorter period shows only in the event log.",
        )
    unit = raw.unit or layout.period or raw.unit_if_unstated
    cells = _as_rates(_labelled(raw, table, layout.by), raw, table, layout.values)
    sized = layout.cohort_size is not None or not cells["size"].has_nulls()
    users = pl.col("size").fill_null(layout.cohort_size or ASSUMED_USERS)
    cells = cells.with_columns(users=users, active=users * pl.col("rate"))
    finished = _without_padding(_finished(cells, raw, table, unit, options))
    notes = _size_notes(sized) + totals
    if n_open := cells.height - finished.height:
        why = "past --as-of, or zeros that pad young cohorts"
        notes.append(Note(f"Left out {counted(n_open, 'unfinished cell')} ({why})."))
    names = [f"by {name}" for name in layout.by]
    return Cohorts(
        finished.select("cohort", "period", "users", "active"),
        unit,
        layout.by,
        split(finished, names) if names else {},
        sized,
        options.as_of,
        notes,
        options.remembered(),
    )


def _size_notes(sized: bool) -> list[Note]:
    text = f"No cohort size is given, so {ASSUMED_USERS:,} users are assumed: set --cohort-size."
    return [] if sized else [Note(text)]


def _labelled(raw: RawCells, table: UserTable, by: Sequence[str]) -> pl.DataFrame:
    """The known cells, each with its series as `cohort`, and a column "by NAME" for each group."""
    labels = [
        table.text(name).fill_null(UNKNOWN_GROUP).gather(raw.cells["row"]) for name in raw.labels
    ]
    series = list({label.name: label for label in labels}.values())
    cells = raw.cells.with_columns(
        *(label.alias(f"by {name}") for name, label in zip(by, labels, strict=False)),
        cohort=pl.concat_str(series, separator=" / ") if series else pl.lit(""),
    ).filter(pl.col("value").is_not_null(), pl.col("size").ne_missing(0))
    if cells.is_empty():
        raise InputError(f"{table.name} has no finished cell.")
    _refuse(
        table,
        cells.filter(~pl.struct("cohort", "period").is_first_distinct()),
        "period {period} is given a second time",
        "Give each curve a name of its own in a column `cohort`.",
    )
    _refuse(
        table,
        cells.filter(pl.col("period") > MAX_DURATION_DAYS),
        "period {period} is past the limit",
    )
    _refuse(table, cells.filter(pl.col("size") < 0), "a cohort cannot have {size:g} users")
    # A size may stand on a cohort's first row alone.
    size = pl.col("size").forward_fill().backward_fill().over("cohort")
    return cells.sort("cohort", "period").with_columns(size)


def _as_rates(
    cells: pl.DataFrame, raw: RawCells, table: UserTable, given: str | None
) -> pl.DataFrame:
    value, size, is_start = pl.col("value"), pl.col("size"), pl.col("period") == 0
    start = value.filter(is_start).first().over("cohort")
    later = cells.filter(~is_start)
    starts = cells.filter(is_start)
    # Some tables hold the cohort's size in period 0, and rates after it.
    is_rate = later["has_percent_sign"].any() or (later["value"] % 1 > 0).any()
    if is_rate and not starts["has_percent_sign"].any() and (starts["value"] > 100).any():
        cells = cells.with_columns(size.fill_null(start)).filter(~is_start)
    scale = given or _scale(cells, raw.named_as, table)
    if scale == "counts":
        cells = cells.with_columns(size.fill_null(start))
        hint = "Add a column `users` or a period 0, or say what the cells are with --values."
        _refuse(table, cells.filter(size.is_null()), "counts need the cohort's size", hint)
        cells = cells.filter(size > 0)
    whole = size if scale == "counts" else pl.lit(100 if scale == "percents" else 1)
    cells = cells.with_columns(rate=value / whole)
    _refuse(
        table,
        cells.filter(~pl.col("rate").is_between(0, 1 + 1e-9)),
        f"read as {scale}, {{value:g}} in period {{period}} is a retention of {{rate:.0%}}",
        "Mend the cell, or say what the cells are with --values.",
    )
    if 0 < cells["size"].null_count() < cells.height:
        _refuse(table, cells.filter(size.is_null()), "this cohort has no size, and others do")
    return _with_true_sizes(cells.with_columns(pl.col("rate").clip(0, 1)))


def _scale(cells: pl.DataFrame, named_as: str | None, table: UserTable) -> str:
    """What the cells are, decided once for the whole table."""
    values, sizes = cells["value"], cells["size"]
    starts = cells.filter(period=0)
    is_whole = (values % 1 == 0).all()
    if cells["has_percent_sign"].any():
        return "percents"
    if named_as == "counts" and is_whole:
        return "counts"
    if (values <= 1).all():
        is_tiny = named_as == "percents" and not (starts["value"] == 1).any()
        return "percents" if is_tiny else "fractions"
    if is_whole and (values > 100).any():
        return "counts"
    if named_as or not is_whole or (values > sizes).any():
        # One wrong cell among fractions must not turn them all into percentages.
        is_stray = named_as != "percents" and (cells.sort("period")["value"][0] <= 1)
        return "fractions" if is_stray else "percents"
    if starts.height:
        is_percent = (starts["value"] == 100).all() and starts["size"].ne_missing(100).any()
        return "percents" if is_percent else "counts"
    if sizes.has_nulls() or (sizes == 100).all():
        return "percents"
    raise InputError(
        f"{table.name}: its cells could be counts of users or percentages.",
        hint="Pass --values counts or --values percents.",
    )


def _with_true_sizes(cells: pl.DataFrame) -> pl.DataFrame:
    """Where `users` falls just as retention does, it counts those retained, not the cohort."""
    first = pl.col("size").first().over("cohort") / pl.col("rate").first().over("cohort")
    follows = ((pl.col("size") / first - pl.col("rate")).abs() <= 0.006).all(ignore_nulls=False)
    falls = (pl.col("size") < 0.9 * pl.col("size").first().over("cohort")).any()
    is_retained = cells.select(follows & falls).item()
    return cells.with_columns(size=first.round()) if is_retained else cells


def _finished(
    cells: pl.DataFrame, raw: RawCells, table: UserTable, unit: str, options: ReadOptions
) -> pl.DataFrame:
    if options.as_of is None:
        return cells
    if raw.cohort_column is None or unit not in get_args(Period):
        raise UsageError(
            "--as-of needs a table with cohort dates, in days, weeks or months.",
            hint="To fit the first periods only, use --fit-through.",
        )
    dates = table.dates(raw.cohort_column).gather(cells["row"])
    _refuse(table, cells.filter(dates.is_null()), "this cohort has no date")
    installed = dates.cast(pl.Int64).to_numpy()
    after = period_start(installed, cells["period"].to_numpy() + 1, cast(Period, unit))
    return cells.filter(np.asarray(after - 1 <= day_number(options.as_of)))


def _without_padding(cells: pl.DataFrame) -> pl.DataFrame:
    """Some exports fill the future with zeros. They show in cohorts that stop dead, one by one."""
    is_last_zeros = pl.col("active").cum_sum(reverse=True).over("cohort") == 0
    marked = cells.with_columns(zeros=is_last_zeros)
    active, users = (pl.col(name).filter(~pl.col("zeros")).sum() for name in ("active", "users"))
    expected = pl.col("users") * (active / users).over("period").fill_nan(0)
    missing = marked.with_columns(expected=expected).filter("zeros")
    stops = missing.group_by("cohort").agg(pl.col("expected").max(), pl.col("period").min())
    stopped_dead = stops.filter(pl.col("expected") > _MISSING_RETURNS)
    return cells.filter(~marked["zeros"]) if stopped_dead["period"].n_unique() >= 2 else cells


def _refuse(table: UserTable, bad: pl.DataFrame, what: str, hint: str | None = None) -> None:
    if bad.height:
        cell = bad.sort("row").row(0, named=True)
        raise InputError(f"{table.place(cell['row'])}: {what.format(**cell)}.", hint)
