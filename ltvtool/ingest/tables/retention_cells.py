"""Retention tables as people have them: long, wide, or a few points typed in."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import polars as pl

from ltvtool.days import MAX_DURATION_DAYS
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.cells.numbers import BLANKS
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.ingest.tables.user_table import UserTable
from ltvtool.names import find_name, listed, snake_case

_UNITS = {"d": "day", "w": "week", "wk": "week", "m": "month", "y": "year"}
_UNIT = "day|week|month|year|period|wk|[dwmy]"
_OF_RETENTION = "retention|retained|ret|rate|pct|percent|users|active|r"
_HEADING = re.compile(
    rf"(?:(?:{_OF_RETENTION})_?)*(?:({_UNIT})_?)?"
    r"(\d{1,9})(?:_0)?"  # A pivot on floats heads its columns 7.0.
    rf"(?:_?({_UNIT})s?)?(?:_(?:{_OF_RETENTION}))*"
)

_SPELLINGS = {
    "period": """period days_later days_since_install day_number week_number month_number age
        cohort_day cohort_age day_n tenure day days week weeks month months year years t""",
    "count": """retained total_retained retained_users users_retained active_users active survivors
        surviving returning_users returned""",
    "rate": """retention retention_rate percent_retained retention_pct retention_percent survival
        survival_rate observed rate pct percent""",
    "size": """cohort_size users installs new_users cohort_users total_users size outof
        total_profiles n_users players customers subscribers n""",
    "cohort": """cohort cohort_date install_date cohort_week cohort_month install_week
        install_month start_date date day week month""",
}
_PERIOD, _COUNT, _RATE, _SIZE, _COHORT = (names.split() for names in _SPELLINGS.values())
_OUR_OWN = {"in_sample", "unit", "as_of", "model_id", "grouped_by"}
_EARLIEST_YEAR = 1900


@dataclass(frozen=True)
class RawCells:
    """A table's cells before their scale is known.

    `cells` has `row` (of the file), `period`, `value`, `has_percent_sign` and `size` (null if not
    given). `labels` are the columns that tell its series apart, those of `--by` first. `named_as`
    is what the header calls the values: counts, percents or rates.
    """

    cells: pl.DataFrame
    labels: Sequence[str]
    cohort_column: str | None
    unit: str | None
    named_as: str | None
    unit_if_unstated: str = "period"


def is_retention_table(columns: Sequence[str]) -> bool:
    if find_name(columns, USUAL["user"]):
        return False
    is_long = find_name(columns, _PERIOD) and find_name(columns, [*_RATE, *_COUNT, *_SIZE])
    return bool(is_long) or len(_period_columns(columns)) >= 2


def with_plain_counts(table: UserTable) -> UserTable:
    """Counts are whole, so 1,200 is no decimal, unless other cells do have a decimal comma."""
    text = pl.col(pl.String).str.strip_chars()
    has_decimals = text.str.contains(r"^(0,\d+|[\d.]+,(\d{1,2}|\d{4,})|[\d.]+,\d+\s*%)\s*%?$")
    if table.frame.select(has_decimals.any()).to_numpy().any():
        return table
    is_grouped = text.str.contains(r"^\d{1,3}(,\d{3})+$")
    plain = pl.when(is_grouped).then(text.str.replace_all(",", "")).otherwise(text)
    tidied = copy(table)
    tidied.frame = table.frame.with_columns(plain)
    return tidied


def raw_cells(table: UserTable, by: Sequence[str]) -> RawCells:
    wide = _period_columns(table.columns)
    return _wide(table, wide, by) if len(wide) >= 2 else _long(table, by)


def parse_points(points: str | Mapping[int, float | str]) -> pl.DataFrame:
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


def _period_columns(columns: Sequence[str]) -> dict[str, tuple[int, str | None]]:
    """The headings such as Day 7, D7 and retention_7, each with its period and unit."""
    headings = {name: _HEADING.fullmatch(snake_case(name)) for name in columns}
    return {
        name: (0 if name.startswith("<") else int(found[2]), _unit_named(found[1] or found[3]))
        for name, found in headings.items()
        if found
    }


def _unit_named(word: str | None) -> str | None:
    units = _UNITS.values()
    return _UNITS.get(word or "") or next((unit for unit in units if unit in (word or "")), None)


def _wide(
    table: UserTable, columns: Mapping[str, tuple[int, str | None]], by: Sequence[str]
) -> RawCells:
    units = {unit for _, unit in columns.values() if unit}
    periods = Counter(period for period, _ in columns.values())
    if len(units) > 1 or len(periods) < len(columns):
        raise InputError(
            f"{table.name} mixes units, or has a period twice: {listed(columns)}.",
            hint="Keep one column for each period.",
        )
    if min(periods) >= _EARLIEST_YEAR:
        raise InputError(
            f"{table.name}: {listed(columns)} look like dates.",
            hint="Columns must count periods since each cohort's start: 0, 1, 2 and so on.",
        )
    size_column = table.find(*_SIZE)
    size = _sizes(table, size_column)
    cells = pl.concat(
        _values(table, name).with_columns(period=pl.lit(period, pl.Int64), size=size)
        for name, (period, _) in columns.items()
    )
    labels, cohort = _labels(table, [*columns, size_column], by)
    heading = next(iter(columns))
    # Ad networks write retention_7 for day 7.
    usual = "day" if "retention" in heading.lower() else "period"
    return RawCells(cells, labels, cohort, min(units, default=None), _named_as(heading), usual)


def _long(table: UserTable, by: Sequence[str]) -> RawCells:
    period_column = table.require(*_PERIOD)
    size_column = table.find(*_SIZE)
    # Counts are exact where rates are rounded. With neither, the users are those retained.
    preferred = [*_COUNT, *_RATE] if size_column else [*_RATE, *_COUNT]
    value_column = table.find(*preferred) or table.require(*_SIZE)
    size_column = None if size_column == value_column else size_column
    periods, unit = _periods(table, period_column)
    cells = _values(table, value_column).with_columns(
        period=periods, size=_sizes(table, size_column)
    )
    labels, cohort = _labels(table, [period_column, value_column, size_column], by)
    named_as = _named_as(value_column) or "counts"
    return RawCells(cells, labels, cohort, unit, named_as)


def _named_as(column: str) -> str | None:
    name = column.lower()
    if re.search("%|pct|percent", name):
        return "percents"
    return "rates" if re.search("retention|rate|survival|observed", name) else None


def _periods(table: UserTable, column: str) -> tuple[pl.Series, str | None]:
    text = table.text(column).str.to_lowercase()
    parts = text.str.extract_groups(rf"^(?<unit>{_UNIT})?\s*(?<period>\d{{1,9}})(?:[.,]0+)?$")
    periods = parts.struct.field("period").cast(pl.Int64)
    if periods.has_nulls():
        row = periods.is_null().arg_true()[0]
        raise InputError(
            f"{table.place(row)}: {(text[row] or '')[:40]!r} in {column!r} is not a period.",
            hint="Periods are whole numbers, counted from 0 at install.",
        )
    stated = table.text("unit") if "unit" in table.columns else parts.struct.field("unit")
    return periods, _unit_named(stated[0]) or _unit_named(snake_case(column).removeprefix("t"))


def _values(table: UserTable, column: str) -> pl.DataFrame:
    """A starred cell is unfinished, so it is as unknown as a blank one."""
    cells = table.frame[column]
    signed: Any = False
    if cells.dtype == pl.String:
        signed = cells.str.contains("%", literal=True).fill_null(False)
        starred = cells.str.contains("*", literal=True).fill_null(False)
        cells = cells.set(starred, None).str.replace("%", "", literal=True).str.strip_chars()
    values = pl.DataFrame({"value": table.numbers(column, cells).fill_nan(None)})
    return values.with_columns(has_percent_sign=signed).with_row_index("row")


def _sizes(table: UserTable, column: str | None) -> pl.Series:
    return table.numbers(column) if column else pl.Series([None] * table.height, dtype=pl.Float64)


def _labels(
    table: UserTable, used: Sequence[str | None], by: Sequence[str]
) -> tuple[list[str], str | None]:
    """The columns of text, and the cohort's and groups' columns whatever they hold."""
    others = [name for name in table.columns if name not in used]
    cohort = find_name(others, _COHORT)
    groups = [find_name(others, [name]) or (cohort if name == "cohort" else None) for name in by]
    if None in groups:
        raise InputError(
            f"--by {by[groups.index(None)]}: {table.name} has no such column.",
            hint=f"It has {listed(others)}." if others else None,
        )
    texts = [name for name in others if name not in _OUR_OWN and _is_text(table.text(name))]
    named = [name for name in (*groups, cohort, *texts) if name is not None]
    return [*named[: len(by)], *dict.fromkeys(named[len(by) :])], cohort


def _is_text(cells: pl.Series) -> bool:
    cells = cells.filter(~cells.str.to_lowercase().is_in(BLANKS))
    return not cells.str.contains(r"^\p{Sc}?[-+]?\d*[.,\d]*(e[-+]?\d+)?\s*[%*\p{Sc}]*$").all()
