"""Small tables (users, costs, retention, predictions), read as tolerantly as events are."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY, DateReader
from ltvtool.ingest.cells.numbers import BLANKS, NumberReader
from ltvtool.ingest.files.batches import FILE, LINE, open_tables
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.files.formats import File, open_file
from ltvtool.ingest.files.sources import Inputs, as_list, find_sources
from ltvtool.ingest.personal import quoted
from ltvtool.names import find_name, listed, snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

Options = ReadOptions | Mapping[str, Any] | None

STORE_MANIFEST = "ltvtool-store.json"
FLAGS = {"true": True, "t": True, "yes": True, "y": True, "1": True, "1.0": True} | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_TOTALS = (
    r"(?i)^(all( (users|players|customers|cohorts|countries))?|(grand )?(totals?|sum)|overall"
    r"|summary|mean|(weighted )?(average|avg\.?)):?$"
)


class UserTable:
    """A table in memory. Each getter converts a column, or fails naming the cell at fault."""

    def __init__(self, frame: pl.DataFrame, files: list[File], options: ReadOptions) -> None:
        self.frame = frame.drop(FILE, LINE)
        self.name = files[0].source.name
        self._places = frame.select(FILE, LINE)
        self.files = files
        self._options = options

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

    def without_totals(self) -> tuple["UserTable", list[Note]]:
        """Without rows such as "Total" and "All Users", which would count everything twice."""
        is_total = pl.repeat(False, self.height, eager=True)
        for name, dtype in self.frame.schema.items():
            if dtype == pl.String:
                marked = self.text(name).str.contains(_TOTALS).fill_null(False)
                is_total |= marked & (not marked.all())
        if not is_total.any():
            return self, []
        text = f"Left out {counted(int(is_total.sum()), 'row')} of totals or averages."
        return self.filter(~is_total), [Note(text)]

    def find(self, *spellings: str) -> str | None:
        return find_name(self.columns, spellings)

    def require(self, *spellings: str) -> str:
        if (found := self.find(*spellings)) is None:
            raise InputError(
                f"{self.name} has no column {spellings[0]!r}.",
                hint=f"Its columns are {listed(self.columns)}.",
            )
        return found

    def text(self, column: str) -> pl.Series:
        return labels.tidy_text(labels.as_text(self.frame[column]))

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
        self._refuse(column, read.unreadable, "a number")
        if read.currencies is not None and len(signs := read.currencies.drop_nulls().unique()) > 1:
            raise InputError(
                f"{self._where(column)} mixes currencies: {listed(signs.sort())}.",
                hint="Convert it to one.",
            )
        return read.values.alias(column)

    def dates(self, column: str) -> pl.Series:
        cells = self.frame[column]
        options = self._options
        reader = DateReader(
            self._where(column), lambda: [cells], options.timezone, options.date_order
        )
        days = reader.read(cells) // SLOTS_PER_DAY
        if days.null_count() > cells.null_count():
            self._refuse(column, days.is_null() & ~self._is_blank(column), "a date")
        return days.cast(pl.Date).alias(column)

    def flags(self, column: str) -> pl.Series:
        if self.frame[column].dtype == pl.Boolean:
            return self.frame[column]
        text = self.text(column).str.to_lowercase()
        flags = text.replace_strict(FLAGS, default=None, return_dtype=pl.Boolean)
        self._refuse(column, flags.is_null() & ~self._is_blank(column), "true or false")
        return flags

    def _is_blank(self, column: str) -> pl.Series:
        return self.text(column).str.to_lowercase().is_in([*BLANKS, "nat"]).fill_null(True)

    def _where(self, column: str) -> str:
        return f"{self.name}, column {column!r}"

    def _refuse(self, column: str, is_bad: pl.Series, kind: str) -> None:
        if is_bad.any():
            row = is_bad.arg_true()[0]
            raise InputError(
                f"{self.place(row)}: {quoted(self.frame[column][row])} in {column!r} is not {kind} "
                f"({counted(int(is_bad.sum()), 'such value')}).",
                hint="Mend the cell, or leave it blank.",
            )


def read_table(source: Inputs, options: Options = None) -> UserTable:
    """One or several files as a table, without title rows, blank rows or blank unnamed columns."""
    options = _validated(options)
    frames: list[pl.DataFrame] = []
    files: list[File] = []
    spelling: dict[str, str] = {}
    sources = find_sources(source)
    for table in open_tables(sources, options):
        if table.schema:
            frame = pl.concat(table.batches(table.schema))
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


def peek_columns(source: Inputs, options: Options = None) -> list[str]:
    """The first file's column names in snake case; none for a store."""
    if any(is_store(item) for item in as_list(source)):
        return []
    file = open_file(find_sources(as_list(source)[:1])[0], _validated(options))
    return [snake_case(name) for name in file.schema]


def is_store(item: object) -> bool:
    return isinstance(item, str | Path) and Path(item, STORE_MANIFEST).is_file()


def _validated(options: Options) -> ReadOptions:
    return options if isinstance(options, ReadOptions) else ReadOptions.of(dict(options or {}))


def _without_blanks(frame: pl.DataFrame, files: list[File]) -> pl.DataFrame:
    if OVERFLOW in frame.columns:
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
