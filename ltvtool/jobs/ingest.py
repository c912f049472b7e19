"""The `ingest` job: keep a store of a log, so that nightly runs read only the new files."""

from os import PathLike
from pathlib import Path

from ltvtool.activity import MONEY_SCALE
from ltvtool.days import date_of
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.checks import whole_log as checks
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.store.contents import Amount
from ltvtool.ingest.store.update import Update, update
from ltvtool.notes import Note
from ltvtool.options.store import StoreOptions
from ltvtool.report.pages.store import Movement, StoreUpdate, store_page
from ltvtool.result import Result


def update_store(
    events: Inputs | None, output: str | PathLike[str], *, options: StoreOptions
) -> Result:
    """Add new and changed files to the store at `output`, which is made if need be.

    Each event is kept once, however the files overlap, and rows stay when their files are gone,
    unless `prune` is set. `forget` erases users for good, and needs no `events`. `date_col` names
    columns of dates to keep, such as a cancellation date for `train_churn`.
    """
    done = update(events, Path(output), options)
    revenue = done.changes.came.revenue / MONEY_SCALE
    notes = checks.reading_notes(done.audit, done.options, revenue)
    if options.forget and not done.changes.removed.rows:
        notes.append(Note("The store had no events of those ids. They will be kept out."))
    return Result(store_page(_figures(done), notes))


def _figures(done: Update) -> StoreUpdate:
    manifest, changes = done.manifest, done.changes
    days = {day for part in manifest.parts for day in part.days}
    net = Amount(
        changes.came.rows - changes.replaced.rows,
        changes.came.revenue - changes.replaced.revenue,
        days - changes.days_before,
    )

    def movement(amount: Amount, days: set[int]) -> Movement:
        return Movement(amount.rows, amount.revenue / MONEY_SCALE, [*map(date_of, sorted(days))])

    return StoreUpdate(
        files=done.files,
        rows_read=done.audit.rows,
        latest_day_read=date_of(max(done.audit.slots) // SLOTS_PER_DAY)
        if done.audit.slots
        else None,
        added=movement(net, net.days),
        replaced=movement(changes.replaced, (changes.replaced.days | changes.removed.days) & days),
        removed=movement(changes.removed, changes.days_before - days),
        rows_stored=manifest.rows,
        days_stored=len(days),
        files_stored=len(manifest.entries),
        users_forgotten=len(manifest.forgotten.digests),
        rewritten=done.doubts,
    )
