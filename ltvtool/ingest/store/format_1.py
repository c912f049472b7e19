"""Stores written by version 0.1: each file's rows summed by user, day and event, with no times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from ltvtool.activity import Needs
from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.files.batches import LINE
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.overlap.deliveries import DAY, joined
from ltvtool.ingest.overlap.marks import SECOND, SLOT_SECONDS
from ltvtool.ingest.overlap.survey import described
from ltvtool.ingest.store.audits import Audits
from ltvtool.ingest.store.folder import ENTRY, Folder
from ltvtool.ingest.store.forgetting import PathMask
from ltvtool.ingest.store.manifest import Entry, Manifest, Seen, damaged
from ltvtool.ingest.store.staging import part_of
from ltvtool.ingest.store.users import stored_users
from ltvtool.options.reading import ReadOptions


@dataclass
class SummedFile:
    version: str
    sha256: str
    named_by_file: bool
    parts: list[str]
    audit: Audit

    @property
    def names(self) -> list[str]:
        return [f"{part}.parquet" for part in self.parts]


class Format1(BaseModel):
    settings: dict[str, Any]
    date_columns: list[str]
    users: str | None
    files: dict[str, SummedFile]

    @classmethod
    def of(cls, store: Path, saved: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(saved)
        except ValidationError:
            raise damaged(store, "its manifest is not valid") from None


def migrated(folder: Folder, saved: dict[str, Any]) -> Manifest:
    """The same store in format 2. Its new files are written; the manifest is not."""
    old = Format1.of(folder.store, saved)
    manifest = Manifest(settings=old.settings, date_columns=old.date_columns, updates=1)
    audits = Audits(folder, manifest)
    for number, (key, file) in enumerate(old.files.items()):
        # Where a name was used again, the earlier export's key ends with its digest.
        source = Source(key.removesuffix(f" {file.sha256}"), modified=0)
        stretches = []
        for rows in _unsummed(folder, file):
            rows = rows.with_columns(
                tidy_ids(rows["user_id"], key), pl.lit(number, pl.UInt32).alias(ENTRY)
            )
            if (rows := file.audit.without(rows, rows["user_id"].is_null(), ANONYMOUS)).height:
                manifest.parts.append(part_of(folder.write(rows), rows))
                stretches.append(described(rows, source, bool(file.audit.played("event")), None))
        delivery = next((replace(it, grain=DAY) for it in joined(stretches).values()), None)
        n_rows = delivery.rows if delivery else 0
        manifest.entries[number] = Entry(file.sha256, delivery, n_rows, file.named_by_file, True)
        manifest.paths[key] = Seen(file.version, number)
        audits.add(number, file.audit)
    audits.save({}, PathMask({}))
    if old.users:
        cells = folder.table(f"{old.users}.parquet")
        options = ReadOptions.of(old.settings | {"users": cells})
        users = stored_users(options, Needs(dates=tuple(old.date_columns)), Audit())
        manifest.users = folder.write(users)
    return manifest


def _unsummed(folder: Folder, file: SummedFile) -> Iterator[pl.DataFrame]:
    """A row for each of the file's again, with LINE and SECOND, and with the same sums.

    Only the number of rows in each quarter-hour is known, so they are handed out in turn.
    """
    slots = np.array(sorted(file.audit.slots), dtype=np.int64)
    ends = np.cumsum([file.audit.slots[slot] for slot in slots.tolist()])
    starts = np.append(0, ends)
    taken: dict[int, int] = {}
    line = 0
    for name in file.names:
        rows = folder.rows(name)
        if not any(map(file.audit.played, ("count", "sessions"))):
            rows = _repeated(rows)
        seconds = np.zeros(rows.height, dtype=np.int64)
        for day, at in rows.with_row_index("at").group_by("day").agg("at").iter_rows():
            low, high = np.searchsorted(slots, [day * SLOTS_PER_DAY, (day + 1) * SLOTS_PER_DAY])
            turn = starts[low] + taken.get(day, 0) + np.arange(len(at))
            slot = slots[np.minimum(np.searchsorted(ends, turn, side="right"), high - 1)]
            seconds[at] = slot * SLOT_SECONDS
            taken[day] = taken.get(day, 0) + len(at)
        yield rows.with_columns(pl.Series(SECOND, seconds)).with_row_index(LINE, line)
        line += rows.height


def _repeated(rows: pl.DataFrame) -> pl.DataFrame:
    """Money is shared evenly, as it most likely came; other sums stay with the first row."""
    count = rows["count"].to_numpy().astype(np.int64)
    origin = np.repeat(np.arange(len(count)), count)
    is_first = pl.Series(np.diff(origin, prepend=-1) > 0)
    rows = rows[origin]
    money, n = pl.col("^(revenue|ad_revenue)$"), pl.col("count").cast(pl.Int64)
    return rows.with_columns(
        money // n + money % n * is_first, pl.col("^(sum:.*|purchases)$") * is_first
    ).drop("count")
