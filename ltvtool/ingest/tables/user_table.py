"""Small tables (users, costs, retention, predictions), read as tolerantly as events are."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY, DateReader
from ltvtool.ingest.cells.numbers import BLANKS, NumberReader
from ltvtool.ingest.files.batches import FILE, LINE, RawTable, Slice, open_tables
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.files.formats import File
from ltvtool.ingest.files.sources import Inputs, Source, find_sources
from ltvtool.ingest.personal import listed_columns, quoted
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.names import find_name, listed, snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_DEFAULTS = ReadOptions()

FLAGS = {"true": True, "t": True, "yes": True, "y": True, "1": True, "1.0": True} | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
# Google Ads writes "Total: Account", TikTok "Total of 9 results", and GA4 "RESERVED_TOTAL".
TOTAL = r"(?i)^((grand |sub-?|reserved_)?totals?( ?:.*| of \d.*)?|sum:?)$"
EVERYONE = r"(?i)^(all( (users|players|customers|cohorts|countries|campaigns))?|overall)$"
_AVERAGE = r"(?i)^(summary|mean|(weighted )?(average|avg\.?)( retention)?):?$"
_MONTH = r"^(\d{4}[-/]\d\d?|\p{L}{3,10}[ -]\d{4})$"
_FIRST_DAYS = {
    r"[ T]00:00:00[-+]\d\d(:?\d\d)?$": "",  # Midnight in the exporter's own zone.
    r"^(\d{8})-\d{8}$": "$1",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-.*$": "$1",
    r"^(.*\d{4}.*?) (-|\u2013|to) .*\d$": "$1",
    r"^((?:19|20)\d\d)(?:[-/](1[0-2]|0?[1-9])|(1[0-2]|0[1-9]))$": "${1}-${2}${3}-01",
    r"^(\p{L}{3,10})[ -]((?:19|20)\d\d)$": "1 $1 $2",
}


class UserTable:
    """A table in memory. Each getter converts a column, or fails naming the cell at fault."""

    def __init__(self, frame: pl.DataFrame, files: list[File], options: ReadOptions) -> None:
        self.frame = frame.drop(FILE, LINE)
        self.name = files[0].source.name
        self._places = frame.select(FILE, LINE)
        self.files = files
        self._options = options
        self._texts: dict[str, pl.Series] = {}

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def height(self) -> int:
        return self.frame.height

    def place(self, row: int) -> str:
        file, line = self._places.row(row)
        return self.files[int(file)].place(line)

    def filter(self, keep: pl.Series) -> "UserTable":
        return UserTable(self.frame.hstack(self._places).filter(keep), self.files, self._options)

    def without_totals(
        self, everyone: bool = True, among: Sequence[str] = ()
    ) -> tuple["UserTable", list[Note]]:
        """Without the rows that sum others. With `everyone`, a label such as "All" marks one.

        `among` limits the columns in which such a label is looked for.
        """
        texts = [name for name in among or self.columns if self.frame[name].dtype == pl.String]
        is_total = pl.repeat(False, self.height, eager=True)
        for name in texts:
            # Further along, "Average" is a rating.
            words = [TOTAL, *[EVERYONE] * everyone, *[_AVERAGE] * (name == texts[0])]
            marked = self.text(name).str.contains("|".join(words)).fill_null(False)
            is_total |= marked & (not marked.all())
        if not is_total.any():
            return self, []
        return self.filter(~is_total), [self.note_totals(int(is_total.sum()))]

    def note_totals(self, n_rows: int) -> Note:
        return Note(f"{self.name}: left out {counted(n_rows, 'row')} of totals or averages.")

    def without_dashes(self) -> "UserTable":
        """Google Ads writes `--` where it has no value."""
        text = pl.col(pl.String)
        return self._with(pl.when(text.str.strip_chars() != "--").then(text))

    def _with(self, columns: pl.Expr) -> "UserTable":
        frame = self.frame.with_columns(columns).hstack(self._places)
        return UserTable(frame, self.files, self._options)

    def with_plain_counts(self) -> "UserTable":
        """Counts are whole, so 1,200 is no decimal, unless other cells do have a decimal comma."""
        text = pl.col(pl.String).str.strip_chars()
        has_decimals = text.str.contains(r"^(0,\d+|[\d.]+,(\d{1,2}|\d{4,})|[\d.]+,\d+\s*%)\s*%?$")
        if self._options.decimal or self.frame.select(has_decimals.any()).to_numpy().any():
            return self
        is_grouped = text.str.contains(r"^\d{1,3}(,\d{3})+$")
        return self._with(pl.when(is_grouped).then(text.str.replace_all(",", "")).otherwise(text))

    def with_plain_amounts(self) -> "UserTable":
        """A wide table's columns of ages as numbers, where they can be read in no other way.

        Every later step then passes over them, which is most of the work on such a table.
        """
        aged = [it for it in self.frame.select(pl.col(pl.String)).columns if re.search(r"\d", it)]
        if not aged or self._options.decimal == "comma":
            return self
        text = pl.selectors.by_name(aged)
        is_number = text.str.contains(r"^-?\d+(\.\d+)?$").all()
        is_plain = self.frame.select(is_number & text.str.contains(r"\.(\d\d?|\d{4,})$").any())
        plain = [name for name in aged if is_plain[name][0]]
        return self._with(pl.selectors.by_name(plain).cast(pl.Float64))

    def find(self, *spellings: str) -> str | None:
        return find_name(self.columns, spellings)

    def require(self, *spellings: str) -> str:
        if (found := self.find(*spellings)) is None:
            raise InputError(
                f"{self.name} has no column {spellings[0]!r}.",
                hint=f"Its columns are {listed_columns(self.columns)}.",
            )
        return found

    def text(self, column: str) -> pl.Series:
        if column not in self._texts:
            self._texts[column] = labels.tidy_text(labels.as_text(self.frame[column]))
        return self._texts[column]

    def ids(self, column: str) -> pl.Series:
        where = self._where(column)
        return labels.tidy_ids(labels.as_text(self.frame[column], where), where)

    def numbers(self, column: str, cells: pl.Series | None = None) -> pl.Series:
        """Floats. `cells` stands in for the column's own, once a caller has stripped a `%`."""
        cells = self.frame[column] if cells is None else cells
        layout = self.files[0].layout
        reader = NumberReader(
            self._where(column), list, self._options.decimal, layout.separator if layout else None
        )
        read = reader.read(cells)
        self._refuse_cells(column, read.unreadable, "a number")
        if read.currencies is not None and len(signs := read.currencies.drop_nulls().unique()) > 1:
            raise InputError(
                f"{self._where(column)} mixes currencies: {listed(signs.sort())}.",
                hint="Convert it to one.",
            )
        return read.values.alias(column)

    def starts(self, column: str, cells: pl.Series | None = None) -> pl.Series:
        """The first days of months, such as 2024-01, and of ranges, such as 20240101-20240107."""
        cells = self.frame[column] if cells is None else cells
        if cells.dtype.is_temporal():
            return self.dates(column, cells)
        text = labels.tidy_text(labels.as_text(cells))
        for pattern, first_day in _FIRST_DAYS.items():
            text = text.str.replace(pattern, first_day)
        return self.dates(column, text)

    def dates(self, column: str, cells: pl.Series | None = None) -> pl.Series:
        cells = self.frame[column] if cells is None else cells
        options = self._options
        reader = DateReader(
            self._where(column), lambda: [cells], options.timezone, options.date_order
        )
        days = reader.read(cells) // SLOTS_PER_DAY
        if days.null_count() > cells.null_count():
            self._refuse_cells(column, days.is_null() & ~self.is_blank(column), "a date")
        return days.cast(pl.Date).alias(column)

    def dates_but(self, column: str, pattern: str) -> pl.Series:
        """Null where a cell matches, and so only says that there is no date. A month is its 1st."""
        if self.frame[column].dtype != pl.String:
            return self.dates(column)
        text = pl.col(column)
        table = self._with(pl.when(~text.str.strip_chars().str.contains(pattern)).then(text))
        is_monthly = table.frame[column].drop_nulls().head(1).str.contains(_MONTH).any()
        return table.starts(column) if is_monthly else table.dates(column)

    def flags(self, column: str) -> pl.Series:
        if self.frame[column].dtype == pl.Boolean:
            return self.frame[column]
        text = self.text(column).str.to_lowercase()
        flags = text.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
        self._refuse_cells(column, flags.is_null() & ~self.is_blank(column), "true or false")
        return flags

    def passing(self, test: RowTest) -> pl.Series:
        cells = self.frame[self.require(test.column)]
        return Cells(RawTable(self.files, self._options)).passing(cells, test)

    def is_blank(self, column: str) -> pl.Series:
        return self.text(column).str.to_lowercase().is_in([*BLANKS, "nat"]).fill_null(True)

    def row_numbers(self) -> pl.Series:
        """As ids, which sort in the rows' order."""
        rows = pl.int_range(1, self.height + 1, eager=True)
        return rows.cast(pl.String).str.zfill(len(str(self.height)))

    def refuse(self, is_bad: pl.Series, fault: str, hint: str | None = None) -> None:
        if is_bad.any():
            place = self.place(is_bad.arg_true()[0])
            raise InputError(f"{place}: {fault} ({is_bad.sum():,} of {len(is_bad):,} rows).", hint)

    def _where(self, column: str) -> str:
        return f"{self.name}, column {column!r}"

    def _refuse_cells(self, column: str, is_bad: pl.Series, kind: str) -> None:
        if is_bad.any():
            row = is_bad.arg_true()[0]
            raise InputError(
                f"{self.place(row)}: {quoted(self.frame[column][row])} in {column!r} is not {kind} "
                f"({counted(int(is_bad.sum()), 'such value')}).",
                hint="Mend the cell, or leave it blank.",
            )


def read_table(source: Inputs, options: ReadOptions = _DEFAULTS) -> UserTable:
    """One or several files as a table, without title rows, blank rows or blank unnamed columns."""
    return table_of(find_sources(source), options)


def table_of(sources: Sequence[Source], options: ReadOptions, part: Slice = (0, None)) -> UserTable:
    frames: list[pl.DataFrame] = []
    files: list[File] = []
    spelling: dict[str, str] = {}
    for table in open_tables(sources, options):
        if table.schema:
            frame = pl.concat(table.batches(table.schema, part))
            if len(sources) > 1:
                names = {name: spelling.setdefault(snake_case(name), name) for name in table.schema}
                frame = frame.rename(names) if len(set(names.values())) == len(names) else frame
            frames.append(frame.with_columns(pl.col(FILE) + len(files)))
            files += table.files
    frame = pl.concat(frames, how="diagonal_relaxed") if frames else pl.DataFrame()
    frame = _without_blanks(frame, files)
    if not frame.height:
        raise InputError(f"{sources[0].name} is empty: it has no rows.")
    return UserTable(frame, files, options)


def _without_blanks(frame: pl.DataFrame, files: list[File]) -> pl.DataFrame:
    if OVERFLOW in frame.columns:
        # GA4 names its row of totals in a cell past the last column.
        frame = frame.filter(~frame[OVERFLOW].str.contains(TOTAL).fill_null(False))
        too_long = frame.filter(_is_filled(frame, [OVERFLOW]))
        if too_long.height:
            raise InputError(
                f"{files[too_long[FILE][0]].place(too_long[LINE][0])} has more fields than the "
                "header.",
                hint="A value that holds the separator must be in quotes.",
            )
        frame = frame.drop(OVERFLOW)
    names = [name for name in frame.columns if name not in (FILE, LINE)]
    if not names:
        return frame.clear()
    unnamed = [name for name in names if name.startswith("unnamed ")]
    is_filled = _is_filled(frame, names[:1])
    frame = frame if is_filled.all() else frame.filter(_is_filled(frame, names))
    return frame.drop(name for name in unnamed if not _is_filled(frame, [name]).any())


def _is_filled(frame: pl.DataFrame, names: Iterable[str]) -> pl.Series:
    filled = [
        frame[name].str.contains(r"[^\s`]").fill_null(False)
        if frame[name].dtype == pl.String
        else frame[name].is_not_null()
        for name in names
    ]
    return pl.DataFrame(filled).select(pl.any_horizontal(pl.all())).to_series()
