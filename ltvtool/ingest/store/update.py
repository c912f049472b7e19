"""Updating a store: all of the files go in or, on any failure, none. Updates take turns."""

import contextlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ltvtool.activity import Needs
from ltvtool.errors import InputError, OutputError, UsageError
from ltvtool.features.installs import burn_in_needed
from ltvtool.ingest.audit import MAILING, PASSED_OVER, Audit
from ltvtool.ingest.checks.feeds import find_outages
from ltvtool.ingest.checks.span import find_span
from ltvtool.ingest.files.sources import Inputs, Source
from ltvtool.ingest.reader import read_and_audit
from ltvtool.ingest.rows.logs import event_sources
from ltvtool.ingest.store import outline
from ltvtool.ingest.store.contents import Changes
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.intake import Intake
from ltvtool.ingest.store.manifest import Manifest, Review
from ltvtool.options.reading import ReadOptions
from ltvtool.options.store import StoreOptions
from ltvtool.output.files import locked, reported_as_output_error
from ltvtool.paths import STORE_MANIFEST, is_store

# Below this, reading every user takes a fraction of a second, and needs no review.
_LEAST_ROWS_TO_REVIEW = 1_000_000
# A review reads the whole store, so this makes it cost five readings of each row over its life.
_CHANGE_BETWEEN_REVIEWS = 0.25


@dataclass(frozen=True)
class Update:
    manifest: Manifest
    options: ReadOptions
    files: Counter[str]  # By what became of them.
    audit: Audit  # Of the files that were read.
    changes: Changes
    doubts: list[str]


def update(events: Inputs | None, store: Path, options: StoreOptions) -> Update:
    sources, passed_over = _sources(events, store, options)
    folder = Folder(store)
    with reported_as_output_error(store):
        _claim(store)
        with locked(store):
            before = folder.listing()
            is_new = not is_store(store)
            if is_new:  # So that what a killed update leaves is never taken for a damaged store.
                folder.commit(Manifest())
            try:
                intake = Intake(folder, options)
                intake.take(sources)
            except BaseException:
                folder.remove(folder.listing() - before)
                if is_new:
                    (store / STORE_MANIFEST).unlink()
                    (store / "parts").rmdir()
                raise
            manifest = intake.manifest
            folder.commit(manifest)
            folder.remove_all_but(manifest.files, wait=bool(options.forget))
            _review(folder, manifest, intake.options)
            if intake.options.max_staleness is not None:
                _check_fresh(folder, manifest, intake.options)
    intake.audit.columns |= {(PASSED_OVER, name) for name in passed_over}
    return Update(
        manifest, intake.options, intake.outcomes, intake.audit, intake.changes, intake.doubts
    )


def _sources(
    events: Inputs | None, store: Path, options: StoreOptions
) -> tuple[list[Source], tuple[str, ...]]:
    if events is not None:
        sources, passed_over = event_sources(events, options.reading)
        if any(source.frame is not None for source in sources):
            raise UsageError("A store keeps track of files, so it cannot take a data frame.")
        return sources, passed_over
    if options.prune or not (options.forget or options.reading.users is not None):
        raise UsageError("No input was given.", hint="Name a file, a folder or a glob.")
    if not is_store(store):
        raise InputError(f"{store} is not a store.", hint="Name the events to make one of.")
    return [], ()


def _claim(store: Path) -> None:
    if store.is_dir() and not is_store(store):
        found = [path for path in store.iterdir() if not path.name.startswith(".")]
        if any(path.name != "parts" or any(path.iterdir()) for path in found):
            raise OutputError(
                f"{store} holds other files, and is not a store.", "Name a new folder."
            )
    (store / "parts").mkdir(parents=True, exist_ok=True)


def _review(folder: Folder, manifest: Manifest, options: ReadOptions) -> None:
    """Read the store as any command would, if it has changed much since that was last done."""
    old, events = manifest.review, tuple(sorted(manifest.audit["event_first_days"]))
    is_current = old is not None and old.rows_until_next > 0 and old.events == events
    if is_current or (old is None and manifest.rows < _LEAST_ROWS_TO_REVIEW):
        return
    manifest.review = None
    needs = Needs(attributes=False, event_counts=False, numerics=False)
    resources = ReadOptions.of(options.picked("memory_limit", "scheduler"))
    # A log that needs a flag to be read is not reviewed, and its readers say which.
    with contextlib.suppress(InputError):
        activity, audit = read_and_audit(folder.store, needs, resources)
        mailings = tuple(sorted(audit.played(MAILING)))
        until_next = int(_CHANGE_BETWEEN_REVIEWS * manifest.rows)
        manifest.review = Review(burn_in_needed(activity), mailings, events, until_next)
    if (manifest.review.mailings if manifest.review else ()) != (old.mailings if old else ()):
        outline.refresh(folder, manifest)
    folder.commit(manifest)


def _check_fresh(folder: Folder, manifest: Manifest, options: ReadOptions) -> None:
    """The log and each of its feeds, by the checks that readers make."""
    if not manifest.parts:
        raise InputError(f"{folder.store} is empty: it has no rows of events.")
    span = find_span(outline.slots_of(folder, manifest), options)
    find_outages(outline.calendar_of(folder, manifest, span.first, span.last), span, options)
