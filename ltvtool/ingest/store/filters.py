"""`--where` on a store, whose rows no longer have the files' own columns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from ltvtool.activity import as_amount
from ltvtool.errors import UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.files.batches import open_tables
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.rows.spellings import USUAL_EVENTS
from ltvtool.ingest.tables.user_table import read_table
from ltvtool.names import find_name, listed, snake_case, squeezed
from ltvtool.options.reading import ReadOptions

_BY_ROLE = {"user": "user_id", "event": "event", "time": "day", "install": "install"}
_MONEY = ("revenue", "ad_revenue")


@dataclass(frozen=True)
class StoredTests:
    columns: dict[RowTest, str] = field(default_factory=dict)  # The typed column that each tests.

    @classmethod
    def of(cls, store: Path, options: ReadOptions, audit: Audit) -> Self:
        """Those not applied as the files came in. The users file may take some instead."""
        typed = {name: f"attribute:{name}" for name in audit.played("attributes")}
        typed |= {name: f"max:{name}" for name in audit.played("numerics") - typed.keys()}
        typed |= {name: own for role, own in _BY_ROLE.items() for name in audit.played(role)}
        if _has_amounts_as_written(options, audit):
            typed |= {name: role for role in _MONEY for name in audit.played(role)}
        columns = {}
        for text in options.where:
            if text in audit.played("where"):
                continue
            test = RowTest.parse(text)
            column = typed.get(find_name(typed, [test.column, snake_case(test.column)]) or "")
            if column and _is_exact(test, column, options):
                columns[test] = column
            elif find_name({name for _, name in audit.columns}, [test.column]) and not (
                options.users is not None and read_table(options.users, options).find(test.column)
            ):
                raise UsageError(
                    f"--where {text}: {store} does not keep {test.column!r} as the files had it.",
                    hint="Give the test to `ingest`, for a new store, or to a command on the "
                    f"files. This store can test {listed(sorted(set(typed) - {test.column}))}.",
                )
        return cls(columns)

    def passing(self, rows: pl.DataFrame, options: ReadOptions, audit: Audit) -> pl.DataFrame:
        for test, column in self.columns.items():
            if column in rows.columns:
                fails = ~_passing(test, _as_written(rows[column]), options)
                rows = audit.without(rows, fails, f"--where {test.text}")
            else:
                audit.untested[test.text] += rows.height
        return rows


def _has_amounts_as_written(options: ReadOptions, audit: Audit) -> bool:
    refunds = set(map(squeezed, audit.event_first_days)) & set(USUAL_EVENTS["refund"])
    changed = any(map(audit.played, ("preset", "quantity", "refund", "status", "discount")))
    return options.revenue_scale == 1 and not (options.rate or refunds or changed)


def _is_exact(test: RowTest, column: str, options: ReadOptions) -> bool:
    """A blank amount is stored as 0, so a test must not tell them apart. Times became days."""
    if column in _MONEY:
        return _passing(test, pl.Series("amount", [0.0, None]), options).n_unique() == 1
    return column not in ("day", "install") or test.operator not in ("=", "!=")


def _as_written(cells: pl.Series) -> pl.Series:
    if cells.name in _MONEY:
        return pl.select(as_amount(pl.lit(cells))).to_series()
    if cells.name in ("day", "install"):
        return cells.cast(pl.Date)
    # Through text, since 4.99 in 32 bits is not the 4.99 that was written.
    return cells.cast(pl.String).cast(pl.Float64) if cells.dtype == pl.Float32 else cells


def _passing(test: RowTest, cells: pl.Series, options: ReadOptions) -> pl.Series:
    table = next(open_tables([Source("The store", frame=cells.to_frame())], options))
    return Cells(table).passing(cells, test)
