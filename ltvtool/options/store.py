"""The options of `ingest`."""

from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.values import Names

STORE = "The store"


class StoreOptions(Options):
    prune: bool = option(STORE, "", "Drop all that the files named now do not hold.", False)
    forget: Names = option(STORE, "ID", "Erase this user for good; @FILE lists several.", ())
    date_col: Names = option(STORE, "NAME", "Keep this column, for --churn-date-col.", ())
    reading: ReadOptions
