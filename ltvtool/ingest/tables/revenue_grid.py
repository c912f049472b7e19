"""The layout of a revenue table, long or wide: its cohorts, groups, sizes and ages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.days import DAYS_PER_PERIOD, Period
from ltvtool.errors import InputError
from ltvtool.features.revenue_table import OWN_COLUMNS
from ltvtool.groups import UNKNOWN_GROUP
from ltvtool.ingest.cells.letter_case import in_usual_spelling
from ltvtool.ingest.personal import personal_detail
from ltvtool.ingest.tables import retention_cells as layout
from ltvtool.ingest.tables.cohort_headings import Heading
from ltvtool.ingest.tables.retention_gaps import is_dense
from ltvtool.ingest.tables.revenue_columns import Measured
from ltvtool.ingest.tables.user_table import UserTable
from ltvtool.names import listed, snake_case
from ltvtool.notes import Note
from ltvtool.options.ltv import MAX_HORIZON
from ltvtool.options.revenue import RevenueColumns

MAX_CELLS = 20_000_000  # Rows by ages.
MAX_SPAN_DAYS = 7_305  # From the first cohort to the last: twenty years.


@dataclass(frozen=True)
class Grid:
    """Where each of the file's rows goes: to `row` of `rows`, and in a long table to `column`."""

    table: UserTable
    rows: pl.DataFrame
    groups: tuple[str, ...]
    period: Period
    row: IntArray
    column: IntArray | None
    periods: IntArray
    unit: str | None
    is_by_calendar: bool

    @classmethod
    def of(
        cls, table: UserTable, measure: Measured, named: RevenueColumns, by: Sequence[str]
    ) -> Self:
        cohort, aged, periods, unit = _axes(table, measure)
        size = _installs_column(table, named.installs_col)
        starts = table.starts(cohort)
        _refuse_first(table, starts.is_null(), "the cohort has no date")
        period = named.period or _cohort_length(starts, cohort)
        if period == "month" and (starts == starts.dt.month_end()).all():
            starts = starts.dt.month_start()
        labels = _labels(table, [cohort, size, aged, *measure.columns], by)
        keys = pl.DataFrame({"cohort": starts, **labels}).with_row_index("\0")
        first = keys.select(pl.col("\0").min().over("cohort", *labels)).to_series().to_numpy()
        firsts, row = np.unique(first, return_inverse=True)
        distinct, column = np.unique(periods, return_inverse=True)
        _refuse_first(
            table,
            ~pl.Series(row * len(distinct) + (column if aged else 0)).is_first_distinct(),
            f"this cohort{' and age' if aged else ''} is given a second time",
            "Give each row a group of its own. If that is a number, name its column with --by.",
        )
        if (
            len(firsts) * len(distinct) > MAX_CELLS
            or np.ptp(starts.to_physical().to_numpy()) > MAX_SPAN_DAYS
        ):
            raise InputError(
                f"{table.name} is past the limit of {MAX_CELLS:,} cells, or of 20 years of cohorts."
            )
        rows = keys.drop("\0")[firsts]
        is_by_calendar = aged is not None and layout.days_in(table, aged) is not None
        grid = cls(
            table,
            rows,
            tuple(labels),
            period,
            row,
            column if aged else None,
            distinct,
            unit,
            is_by_calendar,
        )
        installs = grid.by_row(table.numbers(size))
        grid.refuse(
            ~(installs >= 0),
            f"its installs ({size!r}) are missing or negative",
            "Fill them in, or delete the row.",
        )
        counts = pl.Series(installs)
        return replace(
            grid,
            rows=rows.with_columns(
                installs=counts if (installs % 1).any() else counts.cast(pl.Int64)
            ),
        )

    def by_row(self, values: pl.Series) -> FloatArray:
        """A long table may repeat a cohort's figure, or give it once."""
        largest = np.full(self.rows.height, np.nan)
        np.fmax.at(largest, self.row, values.cast(pl.Float64).to_numpy())
        return largest

    def values(self, measure: Measured) -> tuple[FloatArray, bool]:
        """Rows by periods, and whether any has a percent sign."""
        values, is_percent = np.full((self.rows.height, len(self.periods)), np.nan), False
        found = [heading.numbers[0] for heading in measure.columns.values() if heading.numbers]
        if sorted(found) != ([] if self.column is not None else self.periods.tolist()):
            raise InputError(
                f"{self.table.name}: {listed(measure.columns)} repeat or lack an age.",
                hint="Keep one column for each age.",
            )
        for name, heading in measure.columns.items():
            cells = layout.cell_values(self.table, name, None)
            column = (
                np.searchsorted(self.periods, heading.numbers)
                if self.column is None
                else self.column
            )
            values[self.row, column] = cells["value"].to_numpy()
            is_percent |= cells["has_percent_sign"].any()
        return values, is_percent

    def ages(self, stated: Period | None, values: FloatArray, notes: list[Note]) -> IntArray:
        """The last day of life that each period covers."""
        unit = stated or self.unit or self._unstated_unit(values)
        ages = self.periods
        if unit != "day":
            length = 365.25 if unit == "year" else DAYS_PER_PERIOD[cast(Period, unit)]
            # A calendar month 0 holds half a month of the average install's life.
            lived = ages + (0.5 if self.is_by_calendar else ages[0] == 0)
            ages = np.rint(lived * length).astype(np.int64) - 1
            notes.append(
                Note(f"{unit.capitalize()} {self.periods[0]} is read as days 0 to {ages[0]}.")
            )
        if ages[-1] > MAX_HORIZON:
            raise InputError(
                f"{self.table.name} goes past the limit of {MAX_HORIZON:,} days of age."
            )
        return ages

    def _unstated_unit(self, values: FloatArray) -> str:
        """Checkpoints such as 1, 7, 30 are days. With 0, 1, 2, each cohort has either one cell
        fewer than the last, or as many fewer as it has days."""
        if self.period == "day" or not is_dense(pl.Series(self.periods)):
            return "day"
        reach = ((np.nan_to_num(np.diff(values, prepend=0)) > 0) * self.periods).max(axis=1)
        reaches = self.rows.select("cohort", reach=reach).group_by("cohort").max().sort("cohort")
        steps = -reaches["reach"].diff().drop_nulls().to_numpy()
        if not (steps > 0).any():
            raise InputError(
                f"{self.table.name}: its ages could be days or {self.period}s.",
                hint=f"Pass --age-unit day or --age-unit {self.period}.",
            )
        return "day" if np.median(steps[steps > 0]) > 4 else self.period

    def place(self, row: int) -> str:
        return self.table.place(int((self.row == row).argmax()))

    def refuse(self, is_bad: BoolArray, what: str, hint: str | None = None) -> None:
        _refuse_first(self.table, pl.Series(is_bad[self.row]), what, hint)


def _refuse_first(table: UserTable, is_bad: pl.Series, what: str, hint: str | None = None) -> None:
    if is_bad.any():
        raise InputError(f"{table.place(is_bad.arg_true()[0])}: {what}.", hint)


def _axes(table: UserTable, measure: Measured) -> tuple[str, str | None, IntArray, str | None]:
    """The column of cohorts; that of ages, if the table is long; the periods, and their unit."""
    aged = None if measure.is_wide else layout.find_period_column(table)
    if measure.is_wide:
        periods = pl.Series([heading.numbers[0] for heading in measure.columns.values()])
        units = {heading.unit for heading in measure.columns.values() if heading.unit}
        if len(units) > 1:
            raise InputError(f"{table.name} mixes units of age: {listed(measure.columns)}.")
        unit = min(units, default=None)
    elif aged:
        periods, unit = layout.periods_in(table, aged)
    elif dated := layout.calendar_columns(table):
        aged = dated[1]
        periods, unit = layout.elapsed_periods(*(table.starts(it).cast(pl.Int32) for it in dated))
    else:
        raise InputError(
            f"{table.name} gives {measure.name!r} at no age, or at only one.",
            hint="It takes columns such as revenue_d1 and revenue_d7, or a column `day`.",
        )
    _refuse_first(table, periods.is_null(), "the age is blank")
    cohort = layout.cohort_column(table, [aged, *measure.columns]) or table.find("date")
    if cohort is None:
        raise InputError(
            f"{table.name} has no column of cohort dates. "
            f"Its columns are {listed(table.columns, 30)}.",
            hint="Each row needs the first day of its installs.",
        )
    return cohort, aged, periods.to_numpy(), unit


def _installs_column(table: UserTable, named: str | None) -> str:
    if (found := table.find(named) if named else layout.size_column(table)) is None:
        raise InputError(
            f"{table.name} has no column {repr(named) if named else 'of installs'}. "
            f"Its columns are {listed(table.columns, 30)}.",
            hint="Each cohort's size is needed. Name its column with --installs-col.",
        )
    return found


def _cohort_length(starts: pl.Series, heading: str) -> Period:
    if starts.n_unique() > 1:
        return cast(Period, layout.grain_of(starts))
    unit = Heading.of(heading).unit
    return unit if unit in DAYS_PER_PERIOD else "day"


def _labels(
    table: UserTable, used: Sequence[str | None], by: Sequence[str]
) -> dict[str, pl.Series]:
    """The columns that name groups: text other than dates, ids, and those of --by."""
    labels = {}
    for column in (it for it in table.columns if it not in used):
        name, text = snake_case(column), table.text(column)
        is_text = text.count() and not layout.is_numbers(text) and not table.is_blank(column).all()
        is_label = name.endswith("_id") or (
            is_text and Heading.of(column).period is None and layout.days_in(table, column) is None
        )
        is_label = is_label and "currency" not in name and not personal_detail(column, text)
        if is_label or name in by:
            values = in_usual_spelling(text).fill_null(UNKNOWN_GROUP)
            labels[f"{name}_group" if name in OWN_COLUMNS else name] = values
    return labels
