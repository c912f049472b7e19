"""Reading deliveries into typed rows that wait, as Parquet, to go into a store."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from ltvtool.columnwise import with_series
from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.enums import stack
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.engine.runs import factorized
from ltvtool.ingest.files.batches import bunched
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.files.unpacking import unpacked
from ltvtool.ingest.rows.logs import Log
from ltvtool.ingest.store.folder import ENTRY, Folder, as_parquet
from ltvtool.ingest.store.forgetting import is_forgotten
from ltvtool.ingest.store.manifest import Forgotten, Part
from ltvtool.progress import track
from ltvtool.threads import read_ahead

PART_ROWS = 400_000  # Some 25 MB in memory: quick to write again, and large beside its overheads.


@dataclass
class Staged:
    """What some deliveries, or a piece of one, came to."""

    audits: dict[int, Audit]  # By entry.
    parts: list[Part] = field(default_factory=list)
    unwritten: list[bytes] = field(default_factory=list)  # The parts, from a worker with no store.


def fingerprint(source: Source) -> str:
    """The SHA-256 of the content, decompressed. A download is not fetched for that alone."""
    if source.fetch and not source.is_pipe:
        return hashlib.sha256(f"{source.identity} {source.version}".encode()).hexdigest()
    with reading(source.name), unpacked(source.content()) as raw:
        return str(hashlib.file_digest(raw, "sha256").hexdigest())  # type: ignore[call-overload]


def part_of(name: str, rows: pl.DataFrame) -> Part:
    days, entries = (rows[column].unique().sort().to_list() for column in ("day", ENTRY))
    return Part(name, rows.height, days, entries)


def stage(folder: Folder | None, forgotten: Forgotten, log: Log) -> Staged:
    """Read sources that know their entries. They are read together, as any command would."""
    staged = Staged({source.entry: Audit() for source in log.sources})
    bunches = read_ahead(bunched(_rows(log, forgotten, staged.audits), PART_ROWS))
    for bunch in track(bunches, "Adding rows"):
        rows = stack(bunch)
        content = as_parquet(rows)
        staged.parts.append(part_of(folder.write(content) if folder else "", rows))
        staged.unwritten += [] if folder else [content]
    return staged


def _rows(log: Log, forgotten: Forgotten, audits: Mapping[int, Audit]) -> Iterator[pl.DataFrame]:
    for stretch in log.placed(lambda source: audits[source.entry]):
        source, audit = stretch.source, audits[stretch.source.entry]
        spellings, positions = factorized(stretch.rows["user_id"].cast(pl.String))
        rows = with_series(
            stretch.rows,
            user_id=tidy_ids(spellings, source.name)[pl.Series(positions)],
            **{ENTRY: pl.Series([source.entry], dtype=pl.UInt32).new_from_index(0, len(positions))},
        )
        rows = audit.without(rows, rows["user_id"].is_null(), ANONYMOUS)
        if forgotten.digests:
            is_out = is_forgotten(forgotten, rows["user_id"])
            audit.rows -= int(is_out.sum())
            rows = rows.filter(~is_out)
        if rows.height:
            audit.deliveries.append(replace(stretch.delivery, rows=rows.height))
            yield rows
