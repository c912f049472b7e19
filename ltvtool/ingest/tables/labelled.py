"""A ready-made table with a row per customer, and a column that says who churned."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import polars as pl

from ltvtool.errors import InputError
from ltvtool.features.labelled_table import ColumnType, LabelledTable, TableSpec
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import looks_like_dates
from ltvtool.ingest.cells.numbers import looks_numeric
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.personal import is_asked_for, personal_detail, tidy_for
from ltvtool.ingest.rows.extras import MAX_EXTRA_COLUMNS
from ltvtool.ingest.rows.sample import is_numeric
from ltvtool.ingest.rows.spellings import A_LABEL, USUAL
from ltvtool.ingest.tables.churn_labels import Target
from ltvtool.ingest.tables.kinds import LABELLED, Kind
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.ingest.tables.users import has_few_values
from ltvtool.names import listed, snake_case, squeezed
from ltvtool.notes import Note
from ltvtool.options.reading import TABLE_OPTIONS, ReadOptions
from ltvtool.wording import counted

_AN_ID = re.compile(r"(.*_|client|cust|customer|account|member|policy)?(id|num|number|no|nr|key)")
_A_SERIAL = re.compile(
    r"|unnamed.*|index|(row|record|serial|s|sl)_?(id|number|num|no|names?)?|.*[ug]uid"
)
_VALUES_JUDGED = 2_000
_FEW_VALUES = 20  # Where one is no number, as in 0, 1, 2, 3+, so few values serve as levels.


@dataclass(frozen=True)
class LabelledReader:
    """Settles a table's spec for training, from `--target` and `--tenure-col`."""

    target: str
    tenure: str | None = None
    kind: ClassVar[Kind] = LABELLED

    def read(self, source: Inputs, options: ReadOptions) -> LabelledTable:
        rows = _Customers.of(source, options)
        table, target = rows.table, Target.parse(self.target, rows.table)
        tenure = table.require(self.tenure) if self.tenure else None
        revenue = _named(table, options, "revenue_col")
        for flag in ("attribute", "ignore_col"):
            for name in getattr(options, flag) if options.is_typed(flag) else ():
                table.require(name)
        taken = {rows.id_column, table.require(target.column), *map(table.find, options.ignore_col)}
        numbers = {name for name in (tenure, revenue) if name}
        types = _feature_types(rows, [it for it in table.columns if it not in taken], numbers)
        spec = TableSpec(
            self.target, types, tenure and snake_case(tenure), revenue and snake_case(revenue)
        )
        return rows.typed(spec, target)


@dataclass(frozen=True)
class KnownColumnsReader:
    """Reads the columns of a model's spec, with the labels if the table has them.

    Text takes the letter case of the model's `levels`. `also` names more columns, to group by.
    """

    spec: TableSpec
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    also: Sequence[str] = ()
    kind: ClassVar[Kind] = LABELLED

    def read(self, source: Inputs, options: ReadOptions) -> LabelledTable:
        rows = _Customers.of(source, options)
        target = Target.parse(self.spec.target, rows.table)
        has_labels = rows.table.find(target.column) is not None
        return rows.typed(self.spec, target if has_labels else None, self.levels, self.also)


@dataclass(frozen=True)
class _Customers:
    table: UserTable
    id_column: str | None
    ids: pl.Series
    options: ReadOptions
    notes: list[Note]

    @classmethod
    def of(cls, source: Inputs, options: ReadOptions) -> "_Customers":
        table = read_table(source, options)
        if len(set(map(squeezed, table.columns))) < len(table.columns):
            alike = [it for it in table.columns if table.find(it) != it]
            raise InputError(
                f"{table.name} has two columns named like {alike[0]!r}.", "Rename one."
            )
        if (column := _id_column(table, options)) is None:
            text = f"{table.name} has no ids (--user-col), so user_id is the row's number."
            return cls(table, None, table.row_numbers(), options, [Note(text)])
        table, notes = table.without_totals(everyone=False, among=[column])
        if (ids := table.ids(column)).is_duplicated().any():
            is_first = table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
            if n_repeats := int((~is_first).sum()):
                notes.append(Note(f"{table.name}: left out {counted(n_repeats, 'duplicate row')}."))
            table, ids = table.filter(is_first), ids.filter(is_first)
        table.refuse(ids.is_null(), f"{column!r} is blank", "Name the ids with --user-col.")
        if_a_log = "The table must have a row per customer. A log needs no --target."
        table.refuse(~ids.is_first_distinct(), f"its {column!r} is on an earlier row too", if_a_log)
        return cls(table, column, ids, options, notes)

    def typed(
        self,
        spec: TableSpec,
        target: Target | None,
        levels: Mapping[str, Sequence[str]] | None = None,
        also: Sequence[str] = (),
    ) -> LabelledTable:
        table, options = self.table, self.options
        types: dict[str, ColumnType] = {name: "text" for name in also if table.find(name)}
        types |= {name: "number" for name in (spec.tenure, spec.revenue) if name}
        values = pl.DataFrame(
            self._column(table.require(name), kind, (levels or {}).get(name, ())).alias(name)
            for name, kind in {**types, **spec.columns}.items()
        )
        if spec.tenure:
            table.refuse(values[spec.tenure] < 0, f"{table.require(spec.tenure)!r} is negative")
        unknown = pl.repeat(None, table.height, dtype=pl.Boolean, eager=True)
        churned, churn_is = target.read(table) if target else (unknown, "")
        order = self.ids.arg_sort()
        remembered = options.model_copy(update={"user_col": self.id_column}).remembered()
        kept = (*TABLE_OPTIONS, "user_col", "attribute")
        return LabelledTable(
            name=table.name,
            spec=spec,
            user_ids=self.ids.gather(order).alias("user_id"),
            has_ids=self.id_column is not None,
            values=values[order] if values.width else values,
            churned=churned.gather(order).alias("churned"),
            churn_is=churn_is,
            as_of=options.as_of,
            asked_for=frozenset(name for name in spec.columns if is_asked_for(name, options)),
            reading={name: value for name, value in remembered.items() if name in kept},
            notes=self.notes,
        )

    def _column(self, column: str, kind: ColumnType, levels: Sequence[str]) -> pl.Series:
        if kind == "date":
            return self.table.dates(column).to_physical().cast(pl.Float64)
        cells = self.table.frame[column]
        if kind == "number":
            return self.table.numbers(column, _without_percent(cells))
        text = labels.as_text(cells).alias("cell")
        counts = text.drop_nulls().value_counts().sort("count", "cell", descending=[True, False])
        tidied = tidy_for(column, self.options)(counts["cell"])
        usual: dict[str, str] = {}
        for value in [*levels, *tidied.drop_nulls()]:
            usual.setdefault(_folded(value), value)
        spelt = [value and usual[_folded(value)] for value in tidied]
        return text.replace_strict(counts["cell"], spelt, default=None, return_dtype=pl.String)


def _folded(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold().removesuffix(".")


def _named(table: UserTable, options: ReadOptions, flag: str) -> str | None:
    """A config file's column may be meant for the logs beside this table."""
    name = getattr(options, flag)
    return name and (table.require(name) if options.is_typed(flag) else table.find(name))


def _id_column(table: UserTable, options: ReadOptions) -> str | None:
    """The named column, a usual one, or a first or second that is called an id and acts as one."""
    if named := _named(table, options, "user_col"):
        return named
    usual = table.find(*USUAL["user"], "id")
    # `Member` and `Subscriber` may hold yes or no.
    if usual and table.frame[usual].n_unique() > min(2, table.height - 1):
        return usual
    for cells in table.frame[:, :2]:
        is_id = _AN_ID.fullmatch(snake_case(cells.name)) and cells.n_unique() == table.height
        if is_id and not personal_detail(cells.name, cells):
            return cells.name
    return None


def _feature_types(
    rows: _Customers, columns: Sequence[str], numbers: set[str]
) -> dict[str, ColumnType]:
    """The columns to learn from. Notes say why the others are left out."""
    types: dict[str, ColumnType] = {}
    left_out: dict[str, list[str]] = {}
    for column in columns:
        cells = rows.table.frame[column]
        if cells.dtype.is_nested() or not snake_case(column) or cells.n_unique() < 2:
            continue
        kind = "number" if column in numbers else _type_of(cells)
        is_named = column in numbers or is_asked_for(column, rows.options)
        if not is_named and (why := _why_unusable(cells, kind, rows.ids)):
            left_out.setdefault(why, []).append(column)
        else:
            types[snake_case(column)] = kind
    rows.notes.extend(
        Note(f"Not used, as {why}: {listed(names)}. --attribute names one that should be.")
        for why, names in left_out.items()
    )
    if not 0 < len(types) <= MAX_EXTRA_COLUMNS:
        raise InputError(
            f"{rows.table.name} has {counted(len(types), 'column')} to learn from, and it takes "
            f"from 1 to the limit of {MAX_EXTRA_COLUMNS}.",
            hint="--attribute and --ignore-col add and leave out columns.",
        )
    return types


def _type_of(cells: pl.Series) -> ColumnType:
    if cells.dtype.is_temporal():
        return "date"
    distinct = cells.drop_nulls().unique(maintain_order=True).head(_VALUES_JUDGED)
    text = labels.tidy_text(labels.as_text(_without_percent(distinct))).drop_nulls()
    if not cells.dtype.is_numeric() and looks_like_dates(text):
        return "date"
    is_quantity = is_numeric(text) and (len(text) > _FEW_VALUES or looks_numeric(text).all())
    return "number" if is_quantity and not A_LABEL.fullmatch(snake_case(cells.name)) else "text"


def _why_unusable(cells: pl.Series, kind: ColumnType, ids: pl.Series) -> str | None:
    # Amounts with a currency's code would look like text that singles customers out.
    if personal_detail(cells.name, cells, ids if kind == "text" else None):
        return "personal details"
    if kind == "date":
        return "dates, which later customers will not share"
    is_varied = kind == "text" and not has_few_values(cells.n_unique(), len(cells))
    if is_varied or _A_SERIAL.fullmatch(snake_case(cells.name)):
        return "ids, or text with too many values"
    return None


def _without_percent(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars_end("% ") if cells.dtype == pl.String else cells
