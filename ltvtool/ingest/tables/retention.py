"""Cohorts from a retention table, or from a few points typed in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, cast, get_args

import numpy as np
import polars as pl

from ltvtool.days import MAX_DURATION_DAYS, Period, date_of, day_number
from ltvtool.errors import InputError, UsageError
from ltvtool.features.cohorts import Cohorts, period_start, split
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.tables.kinds import RETENTION, Kind
from ltvtool.ingest.tables.retention_cells import RawCells, raw_cells
from ltvtool.ingest.tables.retention_gaps import unfinished_day, unlisted_zeros, without_padding
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

ASSUMED_USERS = 1_000
SCALES = ("counts", "fractions", "percents")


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
    cells = _parse_points(points).select(
        "period", cohort=pl.lit(""), users=users, active=users * pl.col("rate")
    )
    sized = layout.cohort_size is not None
    return Cohorts(cells, layout.period or "day", sized=sized, notes=_size_notes(sized))


def _parse_points(points: str | Mapping[int, float | str]) -> pl.DataFrame:
    """`period` and `rate`, from text such as 1=40%,7=19% or from a mapping."""
    text = points if isinstance(points, str) else ",".join(f"{k}={v}" for k, v in points.items())
    hint = "Write it as 1=40%,2=31%,7=19% or 1=0.4,2=0.31,7=0.19."
    pattern = r"\s*[a-z]*\s*(\d{1,9})\s*[=:]\s*(\d*\.?\d+(?:e-\d+)?)\s*(%?)\s*"
    rows = []
    for item in filter(str.strip, re.split("[,;]", text)):
        if not (found := re.fullmatch(pattern, item.lower())):
            raise UsageError(f"--points: {item.strip()[:40]!r} is not PERIOD=RATE.", hint)
        rows.append((int(found[1]), float(found[2]), bool(found[3])))
    if not rows or len({signed for _, value, signed in rows if value}) > 1:
        raise UsageError("--points needs all percentages or all fractions.", hint)
    scale = 100 if any(signed or value > 1 for _, value, signed in rows) else 1
    rates = {period: value / scale for period, value, _ in rows}
    if len(rates) < len(rows):
        raise UsageError("--points gives a period twice.")
    if max(rates.values()) > 1 or max(rates) > MAX_DURATION_DAYS:
        raise UsageError(
            f"--points takes rates up to 100% and periods up to {MAX_DURATION_DAYS:,}.", hint
        )
    return pl.DataFrame({"period": list(rates), "rate": list(rates.values())}).sort("period")


def _from_table(whole: UserTable, layout: CohortLayout, options: ReadOptions) -> Cohorts:
    if layout.burn_in is not None:
        raise UsageError("--burn-in applies to logs, and this input is a table.")
    table, notes = whole.with_plain_counts().without_totals()
    raw = raw_cells(table, layout.by)
    if layout.period and raw.unit not in (None, layout.period):
        raise UsageError(
            f"--period {layout.period}: {table.name} counts {raw.unit}s.",
            hint="Who was active in a longer or shorter period shows only in the event log.",
        )
    unit = raw.unit or layout.period or raw.unit_if_unstated
    cells = _as_rates(_known(raw, table), raw, table, layout.values)
    sized = layout.cohort_size is not None or not cells["size"].has_nulls()
    notes += _size_notes(sized)
    listed = raw.cells.select("cohort", "period")
    if _starts_at_one(cells):
        cells, listed = (it.with_columns(pl.col("period") - 1) for it in (cells, listed))
        notes.append(Note("Period 1 holds everyone, so it is read as period 0, and so on."))
    users = pl.col("size").fill_null(layout.cohort_size or ASSUMED_USERS)
    cells = cells.with_columns(users=users, active=users * pl.col("rate"))
    real = without_padding(cells, unit)
    zeros = unlisted_zeros(real, listed, unit)
    if zeros.height:
        notes.append(Note(f"Nobody came back in {counted(zeros.height, 'cell')} with no entry."))
    filled = pl.concat([real, zeros]).sort("cohort", "period")
    finished = _finished(filled, table, unit, options)
    if n_open := cells.height + zeros.height - finished.height:
        why = "past --as-of, or zeros that pad young cohorts"
        notes.append(Note(f"Left out {counted(n_open, 'unfinished cell')} ({why})."))
    if options.as_of is None and (day := unfinished_day(finished, unit)) is not None:
        text = (
            f"The cells of the period from {date_of(day)} are far below those before. If it was "
            f"not over, pass --as-of {date_of(day - 1)}."
        )
        notes.append(Note(text, problem=True))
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


def _known(raw: RawCells, table: UserTable) -> pl.DataFrame:
    cells = raw.cells.filter(pl.col("value").is_not_null())
    cells = cells if raw.sizes_count_retained else cells.filter(pl.col("size").ne_missing(0))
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


def _starts_at_one(cells: pl.DataFrame) -> bool:
    """As pandas tutorials count. A contract that nobody can leave stays whole for longer."""
    is_whole = [(cells.filter(period=it)["rate"] > 1 - 1e-9).all() for it in (1, 2)]
    return cells["period"].min() == 1 and is_whole == [True, False]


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
        if cells["period"].min() == 1 and raw.unit is None:  # An index, counted from 1.
            start = value.filter(pl.col("period") == 1).first().over("cohort")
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
    return _with_true_sizes(cells.with_columns(pl.col("rate").clip(0, 1)), raw.sizes_count_retained)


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


def _with_true_sizes(cells: pl.DataFrame, are_retained: bool) -> pl.DataFrame:
    """Where `users` falls just as retention does, it counts those retained, not the cohort."""
    first = (pl.col("size") / pl.col("rate")).get(pl.col("rate").arg_max()).over("cohort")
    follows = ((pl.col("size") / first - pl.col("rate")).abs() <= 0.006).all(ignore_nulls=False)
    falls = (pl.col("size") < 0.9 * pl.col("size").first().over("cohort")).any()
    if are_retained or cells.select(follows & falls).item():
        return cells.with_columns(size=first.round()).filter(pl.col("size").is_between(1, 10**10))
    return cells


def _finished(
    cells: pl.DataFrame, table: UserTable, unit: str, options: ReadOptions
) -> pl.DataFrame:
    if options.as_of is None:
        return cells
    if not cells["start"].count() or unit not in get_args(Period):
        raise UsageError(
            "--as-of needs a table with cohort dates, in days, weeks or months.",
            hint="Name the unit with --period. To fit the first periods only, use --fit-through.",
        )
    _refuse(table, cells.filter(pl.col("start").is_null()), "this cohort has no date")
    installed = cells["start"].cast(pl.Int64).to_numpy()
    after = period_start(installed, cells["period"].to_numpy() + 1, cast(Period, unit))
    return cells.filter(np.asarray(after - 1 <= day_number(options.as_of)))


def _refuse(table: UserTable, bad: pl.DataFrame, what: str, hint: str | None = None) -> None:
    if bad.height:
        cell = bad.sort("row").row(0, named=True)
        raise InputError(f"{table.place(cell['row'])}: {what.format(**cell)}.", hint)
