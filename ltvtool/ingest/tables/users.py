"""The users file: a row per user, with an install date and attributes."""

from dataclasses import dataclass

import polars as pl

from ltvtool.activity import Needs
from ltvtool.errors import InputError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import looks_like_dates
from ltvtool.ingest.cells.enums import encode, values_of
from ltvtool.ingest.cells.letter_case import count_spellings
from ltvtool.ingest.engine.runs import Run, number_ids
from ltvtool.ingest.personal import HIDDEN, PERSONAL, personal_detail, tidy_for
from ltvtool.ingest.rows.extras import MAX_ATTRIBUTE_VALUES, can_be_feature
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.rows.sample import is_numeric
from ltvtool.ingest.rows.spellings import A_LABEL, NOT_A_FEATURE, USUAL
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.names import find_name, listed, snake_case, squeezed
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_INSTALL_SPELLINGS = (*USUAL["install"], "created_at", "created", "cohort_date", "start_date")


@dataclass(frozen=True)
class UsersFile:
    """The run has a row per user: `user`, and any `install`, `attribute:` and `dates:`."""

    run: Run
    is_filtered: bool
    notes: list[Note]


def has_few_values(n_values: int, n_rows: int) -> bool:
    return n_values <= min(MAX_ATTRIBUTE_VALUES, max(20, n_rows // 2))


def read_users(options: ReadOptions, needs: Needs, audit: Audit) -> UsersFile:
    table = read_table(options.users, options)
    id_column, install = _id_column(table, options), _install_column(table, options)
    audit.columns |= {("users id", id_column)} | ({("install", install)} if install else set())
    columns = {"user_id": table.ids(id_column)}
    if install:
        columns["install"] = table.dates(install).to_physical()
    dated = {name: found for name in needs.dates if (found := table.find(name))}
    columns |= {f"dates:{name}": table.dates(found).to_physical() for name, found in dated.items()}
    audit.columns |= {("dates", name) for name in dated}
    notes: list[Note] = []
    if needs.attributes:
        taken = {id_column, install, *dated.values()}
        users = table.frame[id_column]
        columns |= attributes_of(table, users, taken, options, needs, audit, notes)
    rows = pl.DataFrame(columns)
    tests = [test for test in map(RowTest.parse, options.where) if table.find(test.column)]
    is_wanted = rows["user_id"].is_not_null()
    if anonymous := rows.height - int(is_wanted.sum()):
        notes.append(Note(f"{table.name}: left out {counted(anonymous, 'row')} with no user id."))
    for test in tests:
        is_wanted &= table.passing(test)
        audit.columns.add(("users where", test.text))
    rows = rows.filter(is_wanted)
    if not rows.height:
        raise InputError(f"{table.name} has no user left.", hint="Check its ids and --where.")
    ids, positions = number_ids(rows["user_id"])
    rows = rows.drop("user_id").with_columns(user=positions)
    rows = _one_row_each(rows, len(ids), table.name, notes)
    return UsersFile(Run(ids, [rows]), bool(tests), notes)


def ids_of(table: UserTable, options: ReadOptions) -> pl.Series:
    return table.ids(_id_column(table, options))


def attributes_by_id(
    table: UserTable, ids: pl.Series, options: ReadOptions, needs: Needs, notes: list[Note]
) -> dict[str, pl.Series]:
    """The users file's attributes, for each of the ids of another table."""
    own, taken = (
        ids_of(table, options),
        {_id_column(table, options), _install_column(table, options)},
    )
    if not (is_listed := ids.is_in(own.implode())).any():
        raise InputError(f"No id in {table.name} is one of the table's.", "Check --user-col.")
    if n_absent := int((~is_listed).sum()):
        notes.append(Note(f"{table.name} lacks the users of {counted(n_absent, 'row')}."))
    columns = attributes_of(table, own, taken, options, needs, Audit(), notes)
    rows = pl.DataFrame({"user": own, **columns}).drop_nulls("user")
    rows = _one_row_each(rows, rows["user"].n_unique(), table.name, notes)
    found = ids.to_frame("user").join(rows, on="user", how="left", maintain_order="left")
    return {name: found[name] for name in columns}


def users_to_store(options: ReadOptions, needs: Needs) -> pl.DataFrame:
    """The users file's cells as a store may keep them: nothing ignored, and nothing personal."""
    table = read_table(options.users, options)
    id_column = _id_column(table, options)
    keys = {id_column, _install_column(table, options)}
    keys |= {table.find(name) for name in needs.dates}
    private = _personal_columns(table, table.frame[id_column], options, needs)
    private |= _ignored(table, options)
    private |= {cells.name for cells in table.frame if cells.dtype.is_nested()}
    tests = [(table.find(test.column), test) for test in map(RowTest.parse, options.where)]
    kept = []
    for cells in table.frame:
        own_tests = [test for column, test in tests if column == cells.name]
        if cells.name in keys:
            kept.append(cells)
        elif cells.name not in private:
            is_text = cells.dtype == pl.String
            kept.append(tidy_for(cells.name, options)(cells) if is_text else cells)
        elif own_tests:
            kept.append(_only_what_is_tested(table.text(cells.name), own_tests))
    return pl.DataFrame(kept)


def _only_what_is_tested(text: pl.Series, tests: list[RowTest]) -> pl.Series:
    """The values that the tests name are in the store's settings anyway."""
    if any(test.operator not in ("=", "!=") for test in tests):
        return text
    named = [value.strip().lower() for test in tests for value in test.value.split(",")]
    return text.set(~text.str.to_lowercase().is_in(named).fill_null(True), HIDDEN)


def _id_column(table: UserTable, options: ReadOptions) -> str:
    found = table.find(*filter(None, [options.user_col]), *USUAL["user"], "id")
    return found or table.require(options.user_col or "user_id")


def _install_column(table: UserTable, options: ReadOptions) -> str | None:
    usable = [name for name in table.columns if name not in _ignored(table, options)]
    return find_name(usable, [*filter(None, [options.install_col]), *_INSTALL_SPELLINGS])


def _ignored(table: UserTable, options: ReadOptions) -> set[str]:
    ignored = set(map(squeezed, options.ignore_col))
    return {column for column in table.columns if squeezed(column) in ignored}


def _personal_columns(
    table: UserTable, users: pl.Series, options: ReadOptions, needs: Needs
) -> set[str]:
    """But for those that were asked for, or that a model already knows."""
    asked = {table.find(name) for name in (*options.attribute, *needs.text_attributes)}
    return {
        cells.name
        for cells in table.frame
        if cells.name not in asked and personal_detail(cells.name, cells, users)
    }


def attributes_of(
    table: UserTable,
    users: pl.Series,
    taken: set[str | None],
    options: ReadOptions,
    needs: Needs,
    audit: Audit,
    notes: list[Note],
) -> dict[str, pl.Series]:
    """Text columns, and the numbers and dates that were asked for: others may hold the future."""
    asked = {table.find(name) for name in options.attribute}
    personal = _personal_columns(table, users, options, needs) - taken
    audit.columns |= {(PERSONAL, column) for column in personal}
    ignored = _ignored(table, options) | personal
    found, unused = {}, []
    for column in table.columns:
        name, dtype = snake_case(column), table.frame[column].dtype
        if column in taken or column in ignored or dtype.is_nested():
            continue
        first = labels.as_text(table.frame[column].drop_nulls().head(2_000))
        is_date = dtype.is_temporal() or looks_like_dates(first)
        is_number = not is_date and not A_LABEL.fullmatch(name) and is_numeric(first)
        if name in needs.text_attributes:
            found[name] = encode(labels.as_text(table.frame[column]), tidy_for(name, options))
        elif column in asked and (is_date or is_number):
            read = table.dates(column).to_physical() if is_date else table.numbers(column)
            found[name] = read.cast(pl.Float64)
        elif is_date or is_number:
            unused.append(column)
        elif column in asked or (can_be_feature(dtype) and not NOT_A_FEATURE.fullmatch(name)):
            coded = encode(labels.as_text(table.frame[column]), tidy_for(name, options))
            if has_few_values(len(values_of(coded.dtype)), table.height) or column in asked:
                found[name] = coded
            else:
                audit.too_varied.add(name)
    if unused:
        notes.append(
            Note(
                f"{table.name}: {listed(unused)} not used, since numbers and dates about a user "
                "often hold the future. Name any that was known at install with --attribute."
            )
        )
    for name, cells in found.items():
        if cells.dtype == pl.Enum:
            count_spellings(name, cells, audit)
    audit.columns |= {("users attributes", name) for name in found}
    return {f"attribute:{name}": cells for name, cells in found.items()}


def _one_row_each(rows: pl.DataFrame, n_users: int, name: str, notes: list[Note]) -> pl.DataFrame:
    """Of a user's rows the earliest install counts; what those still disagree on is unknown."""
    dates = [column for column in rows.columns if column.startswith("dates:")]
    if rows.height == n_users:
        return rows.with_columns(pl.concat_list(column) for column in dates)
    is_first = pl.lit(True)
    if "install" in rows.columns:
        is_first = pl.col("install").eq_missing(pl.col("install").min())
    agreed = [column for column in rows.columns if column not in ("user", *dates)]
    values = {column: pl.col(column).filter(is_first).drop_nulls() for column in agreed}
    merged = rows.group_by("user").agg(
        *(pl.when(value.n_unique() == 1).then(value.first()) for value in values.values()), *dates
    )
    differ = rows.select("user", *agreed).n_unique() > n_users
    how = "the earliest install counts, and an attribute they disagree on is unknown"
    notes.append(
        Note(
            f"{name}: merged {counted(rows.height - n_users, 'duplicate row')} of users listed "
            + (f"more than once; {how}." if differ else "more than once."),
            problem=differ,
        )
    )
    return merged.select(rows.columns)
