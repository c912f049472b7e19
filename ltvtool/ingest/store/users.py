"""The store's copy of the users file: the cells that it may keep, and each row's id and install."""

import polars as pl

from ltvtool.activity import Needs
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.tables.user_table import read_table
from ltvtool.ingest.tables.users import read_users, users_to_store
from ltvtool.options.reading import ReadOptions

USER, INSTALL = "ltvtool:user_id", "ltvtool:install"


def stored_users(options: ReadOptions, needs: Needs, audit: Audit) -> pl.DataFrame:
    own = Audit()
    read_users(options, needs, own)
    audit.add(own)
    cells = users_to_store(options, needs)
    table = read_table(options.users, options)
    install = pl.lit(None)
    for column in own.played("install"):
        install = pl.lit(table.dates(column).to_physical())
    return cells.with_columns(
        table.ids(min(own.played("users id"))).alias(USER),
        pl.when(install.cast(pl.Int32) > 1).then(install).cast(pl.Int32).alias(INSTALL),
    )


def as_users_file(stored: pl.DataFrame) -> pl.DataFrame:
    return stored.drop(USER, INSTALL, strict=False)
