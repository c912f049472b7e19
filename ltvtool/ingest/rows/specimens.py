"""A table's first rows as they were written, by which a store judges later files of its kind.

One quiet day cannot show whether `total` repeats on an order's lines, and its elders may be gone.
A specimen has no column that the store would not keep in some form, but for other amounts and
dates of the same sales.
"""

import hashlib
from collections.abc import Collection, Sequence

import polars as pl

from ltvtool.ingest.files.batches import FILE, RawTable
from ltvtool.ingest.personal import tidy_for
from ltvtool.ingest.rows.money.lines import real_keys
from ltvtool.ingest.rows.roles import Plan
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import meaning_of
from ltvtool.names import squeezed
from ltvtool.sampling import stable_draw

SPECIMEN_ROWS = 2_500


def kind_of(table: RawTable) -> str:
    """The same for files that have the same columns, and are read under the same options."""
    options = table.options.model_copy(update={"where": ()})  # A test may name a user.
    described = repr((list(table.schema.items()), table.separator, options.remembered()))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def specimen_columns(table: RawTable, plan: Plan) -> list[str]:
    sample, ignored = Sample.of(table), set(map(squeezed, table.options.ignore_col))
    dated = (it for it in sample.rows.columns if meaning_of(it) and sample.has_dates(it))
    dated = (it for it in dated if squeezed(it) not in ignored and it not in plan.personal)
    moment = plan.roles["user"], plan.roles["time"]
    return list(dict.fromkeys([*moment, *plan.columns(), *plan.money.amounts.passed_over, *dated]))


def specimen(table: RawTable, plan: Plan, rows: pl.DataFrame) -> pl.DataFrame:
    """From raw rows that passed any `--where`. Each keeps its FILE."""
    roles = plan.roles
    keys = {roles.get(role) for role in ("order", "transaction", "dedupe", "item")}
    labels = {*plan.attributes.values(), *(status.column for status in plan.money.statuses)}
    tested = {*plan.tests.values()} - {*roles.values(), *labels, *plan.numerics.values()}

    def kept(cells: pl.Series) -> pl.Series:
        if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
            return cells
        cells = cells.cast(pl.String)
        if cells.name in (roles["user"], roles["time"]):
            return cells
        if cells.name in keys:
            return _hashed(cells, plan.money.no_keys)
        return tidy_for(cells.name, table.options)(cells) if cells.name in labels else cells

    names = (name for name in specimen_columns(table, plan) if name not in tested)
    return pl.DataFrame({**{name: kept(rows[name]) for name in names}, FILE: rows[FILE]})


def _hashed(keys: pl.Series, no_keys: Collection[str]) -> pl.Series:
    """What stands for no id, such as `offline`, stays."""
    hashes = "x" + pl.Series(stable_draw(keys.fill_null("")) * 2**53).cast(pl.Int64).cast(pl.String)
    return hashes.zip_with(real_keys(keys, no_keys).is_not_null(), keys)


def joined(specimens: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The first rows of those that tell users and times by the same columns as the last.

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
    is_first = pl.col(FILE) == pl.col(FILE).min().over(moment)
    return rows.filter(is_first).drop(FILE).head(SPECIMEN_ROWS)
