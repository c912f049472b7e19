"""Keeping a specimen of each kind of file: see `rows/specimens.py`."""

from collections.abc import Sequence

import polars as pl

from ltvtool.ingest.cells.labels import as_text, tidy_ids
from ltvtool.ingest.rows.specimens import joined
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.forgetting import is_forgotten
from ltvtool.ingest.store.manifest import Manifest

_MOST_KINDS = 20


def load_specimens(folder: Folder, manifest: Manifest) -> dict[str, pl.DataFrame]:
    return {kind: folder.table(name) for kind, name in manifest.specimens.items()}


def keep_specimens(
    folder: Folder, manifest: Manifest, more: Sequence[tuple[str, pl.DataFrame]]
) -> None:
    """With `more` rows by kind, and without any of forgotten users."""
    old, more = load_specimens(folder, manifest), [it for it in more if it[1].height]
    kinds = list(dict.fromkeys([*old, *(kind for kind, _ in more)]))[-_MOST_KINDS:]
    names = {}
    for kind in kinds:
        rows = joined([own for its_kind, own in [*old.items(), *more] if its_kind == kind])
        ids = tidy_ids(as_text(rows.to_series()), "The store")
        rows = rows.filter(~is_forgotten(manifest.forgotten, ids))
        if kind in old and rows.equals(old[kind]):
            names[kind] = manifest.specimens[kind]
        elif rows.height:
            names[kind] = folder.write(rows)
    manifest.specimens = names
