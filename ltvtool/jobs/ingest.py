"""The `ingest` job: keep a store of a log, so that nightly runs read only the new files."""

from os import PathLike
from pathlib import Path

from ltvtool.days import date_of
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.checks import whole_log as checks
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.store import update as store_update
from ltvtool.options.store import StoreOptions
from ltvtool.report.content import Figure, Report
from ltvtool.result import Result
from ltvtool.wording import counted

_OUTCOMES = {
    store_update.NEW: "New files",
    store_update.CHANGED: "Changed files, read again",
    store_update.UNCHANGED: "Unchanged files",
    store_update.COPY: "Copies, not counted twice",
    store_update.PRUNED: "Files pruned",
}


def update_store(events: Inputs, output: str | PathLike[str], *, options: StoreOptions) -> Result:
    """Add new and changed files to the store at `output`, which is made if need be.

    Files that are no longer named stay in the store, unless `prune` is set. `date_col` names
    columns of dates to keep, such as a cancellation date for `train_churn`.
    """
    update = store_update.update(
        events, Path(output), options.reading, options.date_col, options.prune
    )
    entries = update.manifest.files.values()
    n_rows = sum(entry.audit["rows"] for entry in entries)
    read = update.files[store_update.NEW] + update.files[store_update.CHANGED]
    answer = (
        f"Read {counted(update.audit.rows, 'row')} from {counted(read, 'file')}. "
        f"The store holds {counted(n_rows, 'row')} from {counted(len(entries), 'file')}."
    )
    figures = [
        Figure(f"{outcome}_files", label, update.files[outcome], "count")
        for outcome, label in _OUTCOMES.items()
    ]
    if update.audit.slots:
        latest = date_of(max(update.audit.slots) // SLOTS_PER_DAY)
        figures.append(Figure("latest_day_read", "Latest day read", latest, "text"))
    values = {"rows_read": update.audit.rows, "rows_stored": n_rows, "files_stored": len(entries)}
    notes = checks.reading_notes(update.audit, update.options) if update.audit.rows else []
    return Result(Report("Store", None, [answer], figures, notes, values))
