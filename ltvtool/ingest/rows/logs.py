"""A log as a stream of typed rows, whole or in pieces that separate machines can read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import polars as pl

from ltvtool.activity import Needs
from ltvtool.columnwise import without
from ltvtool.ingest.audit import PASSED_OVER, Audit
from ltvtool.ingest.files.batches import FILE, LINE, RawTable, Slice, nearest, open_tables
from ltvtool.ingest.files.formats import open_file, reading
from ltvtool.ingest.files.sources import Inputs, Source, find_sources, identity
from ltvtool.ingest.overlap.deliveries import joined
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import SECOND, marks_of
from ltvtool.ingest.overlap.rule import find_overlaps, rivals
from ltvtool.ingest.overlap.survey import Placed, Survey, by_file
from ltvtool.ingest.rows.guests import guests_to_join
from ltvtool.ingest.rows.roles import plan_columns
from ltvtool.ingest.rows.sample import NUMERIC_SHARE
from ltvtool.ingest.rows.specimens import kind_of, specimen_of
from ltvtool.ingest.rows.spellings import are_split_by_event
from ltvtool.ingest.rows.typed import RowReader
from ltvtool.options.reading import ReadOptions
from ltvtool.progress import track

AuditOf = Callable[[Source], Audit]

_USUAL_LINE_BYTES = 50
_ROWS_PER_BYTE = 0.2  # At most, in a well-compressed file.


@dataclass(frozen=True)
class Overview:
    """What the whole log says, where only some of its users are read."""

    calendar: pl.DataFrame
    mailings: tuple[str, ...]
    burn_in: int


@dataclass(frozen=True)
class Log:
    """The files of a log and how to read them. It holds no rows: `batches` reads them anew."""

    name: str
    sources: tuple[Source, ...]
    options: ReadOptions
    needs: Needs
    named_by_file: bool = False  # Whether a file without event names takes one from its own name.
    as_text: frozenset[str] = frozenset()  # Columns that start with numbers but hold words.
    guests: Mapping[str, str] = field(default_factory=dict)  # Who each turned out to be.
    part: Slice = (0, None)
    overlaps: Mapping[str, Losses] | None = field(default_factory=dict)  # By path; None: unknown.
    survey: Survey | None = None  # What a pass in this process gathers to find them.
    overview: Overview | None = None
    passed_over: tuple[str, ...] = ()  # Files beside the sources that may hold data too.
    peers: tuple[Source, ...] = ()  # Its other files, where only some are read: see RawTable.
    personal: frozenset[str] = frozenset()  # Columns that a store's earlier files showed to be so.
    specimens: Mapping[str, pl.DataFrame] | None = None  # A store's, by kind, to be added to.

    @property
    def most_rows(self) -> int:
        return int(sum(source.size for source in self.sources) * _ROWS_PER_BYTE)

    def batches(self, audit: Audit) -> Iterator[pl.DataFrame]:
        return track(self._batches(audit), "Reading events")

    def revised(self, audit: Audit) -> Self | None:
        """The log to read instead, where this pass showed that another is needed.

        That is when files overlap, guests turn out to be known users, or a column that was taken
        for numbers holds text.
        """
        found = self._find_overlaps(audit) if self.overlaps is None else {}
        textual = {
            name
            for name in audit.played("numerics")
            if audit.numbers[name] < NUMERIC_SHARE * (audit.numbers[name] + audit.words[name] - 1)
            or name in audit.played("attributes")
        }
        guests = self.guests or guests_to_join(audit)
        if not found and textual <= self.as_text and guests == self.guests:
            return None
        overlaps = found or self.overlaps or {}
        return replace(
            self, as_text=self.as_text | textual, guests=guests, overlaps=overlaps, survey=None
        )

    def pieces(self, rows: int) -> Iterator[Self]:
        """Small files in bunches and large ones in slices, each of at most about so many rows."""
        bunch: list[Source] = []
        peers = list(map(_absolute, self.peers))
        for source in map(_absolute, self.sources):
            if (sum(it.size for it in bunch) + source.size) * _ROWS_PER_BYTE > rows and bunch:
                yield self._piece(bunch, peers)
                bunch, peers = [], nearest(source, [*peers, *bunch])
            if source.size * _ROWS_PER_BYTE <= rows or source.fetch:
                bunch.append(source)
                continue
            content = open_file(
                source, self.options.with_items(self.options.of_file(source.name))
            ).content
            n_rows = source.size // _USUAL_LINE_BYTES  # The last slice takes all that is left.
            if isinstance(content, pl.LazyFrame):
                with reading(source.name):
                    n_rows = content.select(pl.len()).collect().item()
            offsets = range(0, max(n_rows, 1), rows)
            for offset in offsets:
                length = None if offset == offsets[-1] else rows
                yield self._piece([source], (), (offset, length))
        if bunch:
            yield self._piece(bunch, peers)

    def placed(self, audit_of: AuditOf) -> Iterator[Placed]:
        """Every row, whether or not another file repeats it, a stretch of one file at a time."""
        for _, stretches in self._typed(audit_of, placed=True):
            yield from stretches

    def _piece(
        self, sources: Sequence[Source], peers: Sequence[Source], part: Slice = (0, None)
    ) -> Self:
        own = self.overlaps
        if own:
            own = {path: own[path] for it in sources if (path := it.identity) in own}
        return replace(
            self, sources=tuple(sources), peers=tuple(peers), part=part, overlaps=own, survey=None
        )

    def _batches(self, audit: Audit) -> Iterator[pl.DataFrame]:
        audit.columns |= {(PASSED_OVER, name) for name in self.passed_over}
        for batch, stretches in self._typed(lambda _: audit, placed=self.overlaps != {}):
            if self.overlaps is None:
                for stretch in stretches:
                    audit.deliveries.append(stretch.delivery)
                    if self.survey:
                        self.survey.see(stretch)
            elif self.overlaps:
                kept = (
                    self.overlaps.get(it.delivery.path, Losses()).without(it.rows, audit)
                    for it in stretches
                )
                batch = pl.concat(kept)
            if batch.height:
                yield without(batch, FILE, LINE, SECOND)

    def _find_overlaps(self, audit: Audit) -> dict[str, Losses]:
        deliveries = list(joined(audit.deliveries).values())
        others = rivals(deliveries)
        marks = (self.survey or Survey()).marks
        wanted = {
            one.path: one.rows for one, own in zip(deliveries, others, strict=True) if len(own)
        }
        unseen = {path for path, rows in wanted.items() if marks.rows(path) != rows}
        for path in unseen:
            marks.stretches[path].clear()
        sources = tuple(source for source in self.sources if source.identity in unseen)
        peers = tuple(source for source in self.sources if source.identity not in unseen)
        needs, unused = replace(self.needs, attributes=False, numerics=False), Audit()
        again = replace(self, sources=sources, peers=peers, needs=needs)
        for stretch in again.placed(lambda _: unused):
            marks.add(stretch.delivery.path, marks_of(stretch.rows, stretch.delivery))
        found = find_overlaps(
            deliveries, others, [marks.stretches.pop(it.path, []) for it in deliveries], {}
        )
        return {deliveries[at].path: lost for at, lost in found.losses.items()}

    def _typed(
        self, audit_of: AuditOf, placed: bool
    ) -> Iterator[tuple[pl.DataFrame, Iterator[Placed]]]:
        """Each batch, and, if asked for and taken, its stretches."""
        for table in self._tables(audit_of):
            sources = [file.source for file in table.files]
            if not table.schema:
                for source in sources:
                    audit_of(source).columns.add(("empty file", source.name))
                continue
            table.specimen = self.specimens.get(kind_of(table)) if self.specimens else None
            plan = plan_columns(table, table.options, self.needs, self.as_text, self.personal)
            drafts = plan.preset.drafts if plan.preset else None
            reader = RowReader(table, plan, list(map(audit_of, sources)), self.named_by_file)
            if self.specimens is not None and not (plan.preset or self.part[0]):
                more = specimen_of(table, plan, reader.first_rows)
                audit_of(sources[0]).specimens.append((kind_of(table), more))
            for batch in reader.batches(self.part, placed):
                if self.guests:
                    ids = pl.col("user_id").cast(pl.String)
                    batch = batch.with_columns(ids.replace(dict(self.guests)))
                yield batch, by_file(batch, sources, "event" in plan.roles, drafts)

    def _tables(self, audit_of: AuditOf) -> Iterator[RawTable]:
        """Each under its own options, which `--for-file` may set."""
        groups: dict[tuple[str, ...], list[Source]] = {}
        for source in self.sources:
            items = self.options.of_file(source.name)
            groups.setdefault(items, []).append(source)
            audit_of(source).columns |= {("for_file", item) for item in items}
        for items, sources in groups.items():
            peers = [it for it in self.peers if self.options.of_file(it.name) == items]
            yield from open_tables(sources, self.options.with_items(items), peers)


def _absolute(source: Source) -> Source:
    """For a worker, whose folder is another."""
    return source if source.fetch else replace(source, name=str(Path(source.name).absolute()))


def log_of(events: Inputs, needs: Needs, options: ReadOptions) -> Log:
    sources, passed_over = event_sources(events, options)
    log = Log(sources[0].name, tuple(sources), options, needs, passed_over=passed_over)
    if len(sources) == 1:
        return log
    is_split = are_split_by_event(source.name for source in sources)
    return replace(log, name="The log", named_by_file=is_split, overlaps=None, survey=Survey())


def event_sources(events: Inputs, options: ReadOptions) -> tuple[list[Source], tuple[str, ...]]:
    """The log's files, and those passed over. A folder may hold the users file too."""
    passed_over: list[str] = []
    sources = find_sources(events, passed_over)
    users = identity(str(options.users)) if isinstance(options.users, str | Path) else None
    if len(sources) > 1 and users:
        sources = [source for source in sources if source.identity != users]
    read = {users, *(source.identity for source in sources if passed_over)}
    return sources, tuple(name for name in passed_over if identity(name) not in read)
