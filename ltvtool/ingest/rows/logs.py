"""A log as a stream of typed rows, whole or in pieces that separate machines can read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from ltvtool.activity import Needs
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.batches import Slice, open_tables
from ltvtool.ingest.files.copies import find_copies
from ltvtool.ingest.files.formats import open_file, reading
from ltvtool.ingest.files.sources import Inputs, Source, find_sources, identity
from ltvtool.ingest.rows.roles import NUMERIC_SHARE, plan_columns
from ltvtool.ingest.rows.spellings import are_split_by_event
from ltvtool.ingest.rows.typed import RowReader
from ltvtool.options.reading import ReadOptions
from ltvtool.progress import track

_USUAL_LINE_BYTES = 50
_ROWS_PER_BYTE = 0.2  # At most, in a well-compressed file.


@dataclass(frozen=True)
class Log:
    name: str
    sources: tuple[Source, ...]
    options: ReadOptions
    needs: Needs
    named_by_file: bool = False  # Whether a file without event names takes one from its own name.
    as_text: frozenset[str] = frozenset()  # Columns that start with numbers but hold words.
    part: Slice = (0, None)
    copies: tuple[str, ...] = ()  # Files left out, since they repeat others.

    @property
    def most_rows(self) -> int:
        return int(sum(source.size for source in self.sources) * _ROWS_PER_BYTE)

    def batches(self, audit: Audit) -> Iterator[pl.DataFrame]:
        return track(self._batches(audit), "Reading events")

    def mended(self, audit: Audit) -> Self | None:
        """The log to read instead, where a column taken for numbers turned out to be text."""
        wordy = {
            name
            for name in audit.played("numerics")
            if audit.numbers[name] < NUMERIC_SHARE * (audit.numbers[name] + audit.words[name] - 1)
            or name in audit.played("attributes")
        }
        return replace(self, as_text=self.as_text | wordy) if wordy - self.as_text else None

    def pieces(self, rows: int) -> Iterator[Self]:
        """Small files in bunches and large ones in slices, each of at most about so many rows."""
        bunch: list[Source] = []
        for source in self.sources:
            if source.fetch is None:
                source = replace(source, name=str(Path(source.name).absolute()))
            if (sum(it.size for it in bunch) + source.size) * _ROWS_PER_BYTE > rows and bunch:
                yield replace(self, sources=tuple(bunch))
                bunch = []
            if source.size * _ROWS_PER_BYTE <= rows or source.fetch:
                bunch.append(source)
                continue
            content = open_file(source, self.options).content
            n_rows = source.size // _USUAL_LINE_BYTES  # The last slice takes all that is left.
            if isinstance(content, pl.LazyFrame):
                with reading(source.name):
                    n_rows = content.select(pl.len()).collect().item()
            offsets = range(0, max(n_rows, 1), rows)
            for offset in offsets:
                length = None if offset == offsets[-1] else rows
                yield replace(self, sources=(source,), part=(offset, length))
        if bunch:
            yield replace(self, sources=tuple(bunch))

    def _batches(self, audit: Audit) -> Iterator[pl.DataFrame]:
        audit.columns |= {("copy", name) for name in self.copies}
        for table in open_tables(self.sources, self.options):
            if table.schema:
                plan = plan_columns(table, self.options, self.needs, self.as_text)
                yield from RowReader(table, plan, audit, self.named_by_file).batches(self.part)
            else:
                audit.columns |= {("empty file", file.source.name) for file in table.files}


def log_of(events: Inputs, needs: Needs, options: ReadOptions) -> Log:
    sources = event_sources(events, options)
    copies = tuple(copy.name for copy in find_copies(sources))
    kept = tuple(source for source in sources if source.name not in copies)
    name = kept[0].name if len(kept) == 1 else "The log"
    is_split = are_split_by_event(source.name for source in kept)
    return Log(name, kept, options, needs, is_split, copies=copies)


def event_sources(events: Inputs, options: ReadOptions) -> Sequence[Source]:
    """A folder may hold the users file too, which is no part of the log."""
    sources = find_sources(events)
    if len(sources) > 1 and isinstance(options.users, str | Path):
        users = identity(str(options.users))
        return [source for source in sources if identity(source.name) != users]
    return sources
