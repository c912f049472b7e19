"""Some of a table's rows as they were written, by which a store judges later files of its kind.

One quiet day cannot show whether `total` repeats on an order's lines, and its elders may be gone.
A specimen's first two columns are the user and the time.
"""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import polars as pl

from ltvtool.ingest.cells.dates import are_spelt_as_dates
from ltvtool.ingest.cells.labels import as_text
from ltvtool.ingest.cells.numbers import NumberReader
from ltvtool.ingest.files.batches import FILE, RawTable
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.personal import tidy_for
from ltvtool.ingest.rows.money.lines import real_keys
from ltvtool.ingest.rows.roles import Plan
from ltvtool.ingest.rows.sample import ROWS_SEARCHED, Sample
from ltvtool.ingest.rows.spellings import meaning_of
from ltvtool.names import squeezed
from ltvtool.sampling import stable_draw

_MOST_ROWS = 2_500  # With an amount, and as many without.
_MOST_DATES = 31  # Each has a row at least, so that the order of day and month shows.
_PRICED = "\0priced"
_KEYS = ("order", "transaction", "dedupe", "item", "version")


def kind_of(table: RawTable) -> str:
    """The same for files that have the same columns, spelt alike."""
    options = table.options
    spelling = table.separator, options.decimal, options.date_order
    kind = list(table.schema.items()), spelling, options.of_file(table.files[0].source.name)
    return hashlib.sha256(repr(kind).encode()).hexdigest()[:16]


def specimen_of(
    table: RawTable, plan: Plan, first_rows: Callable[[Sequence[str], int], pl.DataFrame]
) -> pl.DataFrame:
    """What the table may add to its specimen, with each row's FILE."""
    names, money = _columns(table, plan), plan.money.amounts
    priced = [*money.columns, *money.of_ads, *money.passed_over]
    is_full = table.specimen is not None and (
        not priced or table.specimen[_PRICED].sum() >= _MOST_ROWS
    )
    rows = first_rows(names, _MOST_ROWS if is_full else ROWS_SEARCHED)
    sample, is_priced = Sample(table, rows), pl.repeat(False, rows.height, eager=True)
    for name in priced:
        is_priced |= sample.amounts(name) != 0
    marks = {
        FILE: rows[FILE],
        _PRICED: is_priced,
        OVERFLOW: rows.get_column(OVERFLOW, default=None),
    }
    rows = _telling(pl.DataFrame({**{name: rows[name] for name in names}, **marks}))
    return _fit_to_keep(table, plan, rows.filter(pl.col(OVERFLOW).is_null()).drop(OVERFLOW))


def joined(specimens: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Of those that tell users and times by the same columns as the last, the earlier rows first.

    A user's rows of one moment come from the first file that has any, or rows that were sent again
    would pass for the lines of an order.
    """
    moment = specimens[-1].columns[:2]
    parts = (
        rows.with_columns(pl.lit(at << 32).alias(FILE) + rows.get_column(FILE, default=0))
        for at, rows in enumerate(specimens)
        if rows.columns[:2] == moment
    )
    rows = pl.concat(parts, how="diagonal_relaxed")
    return _telling(rows.filter(pl.col(FILE) == pl.col(FILE).min().over(moment)).drop(FILE))


def _columns(table: RawTable, plan: Plan) -> list[str]:
    """Those in use, but not by a `--where` alone, and other amounts and dates of the same sales."""
    sample, ignored = Sample.of(table), set(map(squeezed, table.options.ignore_col))
    dated = (it for it in sample.rows.columns if meaning_of(it) and sample.has_dates(it))
    dated = (it for it in dated if squeezed(it) not in ignored and it not in plan.personal)
    moment, used = (plan.roles["user"], plan.roles["time"]), replace(plan, tests={}).columns()
    return list(dict.fromkeys([*moment, *used, *plan.money.amounts.passed_over, *dated]))


def _telling(rows: pl.DataFrame) -> pl.DataFrame:
    opens_date = rows.to_series(1).cast(pl.String).str.extract("^([^ T]*)").is_first_distinct()
    is_early = rows.select(pl.int_range(pl.len()).over(_PRICED) < _MOST_ROWS).to_series()
    return rows.filter(is_early | (opens_date & (opens_date.cum_sum() <= _MOST_DATES)))


def _fit_to_keep(table: RawTable, plan: Plan, rows: pl.DataFrame) -> pl.DataFrame:
    """Keys are hashed, and labels lose any contacts. Rows with any other words are left out."""
    keys = set(map(plan.roles.get, _KEYS)) - {*rows.columns[:2]}
    labels = {*plan.attributes.values(), *(status.column for status in plan.money.statuses)}
    labels |= {*plan.inputs, *filter(None, map(plan.roles.get, ("event", "status", "currency")))}
    kept, is_sound = rows.to_dict(), pl.repeat(True, rows.height, eager=True)
    for name in rows.columns[1:]:
        if not isinstance(rows[name].dtype, pl.String | pl.Binary | pl.Categorical | pl.Enum):
            continue
        cells = as_text(rows[name])
        if name in keys:
            kept[name] = _hashed(cells, plan.money.no_keys)
        elif name in labels:
            kept[name] = tidy_for(name, table.options)(cells)
        else:
            numbers = NumberReader("", list, table.options.decimal, table.separator, False)
            is_sound &= are_spelt_as_dates(cells).fill_null(True) | ~numbers.read(cells).unreadable
    return pl.DataFrame(kept).filter(is_sound)


def _hashed(keys: pl.Series, no_keys: Collection[str]) -> pl.Series:
    """What stands for no id, such as `offline`, stays."""
    hashes = "x" + pl.Series(stable_draw(keys.fill_null("")) * 2**53).cast(pl.Int64).cast(pl.String)
    return hashes.zip_with(real_keys(keys, no_keys).is_not_null(), keys)
