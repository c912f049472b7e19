"""The options of `ingest`."""

from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.values import Names

STORE = "The store"


class StoreOptions(Options):
    prune: bool = option(STORE, "", "Drop stored files not named now.", False)
    date_col: Names = option(STORE, "NAME", "Keep this column, for --churn-date-col.", ())
    reading: ReadOptions
