"""A store's rows while an update is under way: which go, which stay, and what that comes to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ltvtool.ingest.files.batches import LINE
from ltvtool.ingest.overlap.losses import WITHDRAWN, Losses
from ltvtool.ingest.overlap.marks import MARKED, Marks, marks_of
from ltvtool.ingest.overlap.rule import find_overlaps, rivals
from ltvtool.ingest.store import outline
from ltvtool.ingest.store.folder import ENTRY, Folder
from ltvtool.ingest.store.forgetting import is_forgotten
from ltvtool.ingest.store.layout import laid_out
from ltvtool.ingest.store.manifest import Manifest, Part
from ltvtool.ingest.store.staging import part_of


@dataclass
class Amount:
    rows: int = 0
    revenue: int = 0  # Millionths.
    days: set[int] = field(default_factory=set)

    def add(self, rows: pl.DataFrame) -> None:
        self.rows += rows.height
        self.revenue += sum(int(it.sum()) for it in rows.select(pl.col("^(revenue|ad_revenue)$")))
        self.days.update(rows["day"].unique())


@dataclass
class Changes:
    """`came` are the rows that went in, some of them in place of those `replaced`."""

    days_before: set[int]
    came: Amount = field(default_factory=Amount)
    replaced: Amount = field(default_factory=Amount)
    removed: Amount = field(default_factory=Amount)  # Taken back, pruned or forgotten.


class Contents:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._written: list[Part] = []  # Stored rows, written again without some.
        self._staged: list[Part] = []
        self._is_outlined = True
        self.changes = Changes({day for part in manifest.parts for day in part.days})

    def discard(self, names: Collection[str]) -> None:
        """Give up damaged files. The entries with rows in them are to be read again."""
        manifest = self._manifest
        self._is_outlined = not names and manifest.slots is not None
        manifest.parts = [part for part in manifest.parts if part.name not in names]

    def drop_entries(self, numbers: Collection[int], tally: Amount) -> None:
        for part in [it for it in self._stored if not set(it.entries).isdisjoint(numbers)]:
            rows = self._folder.rows(part.name)
            self._drop(part, rows, [(rows[ENTRY].is_in(list(numbers)), tally)])

    def drop_forgotten(self) -> None:
        for part in self._stored:
            ids = self._folder.table(part.name, "user_id".__eq__)["user_id"]
            if (is_out := is_forgotten(self._manifest.forgotten, ids)).any():
                self._drop(part, self._folder.rows(part.name), [(is_out, self.changes.removed)])
                self._is_outlined = False

    def name_events(self, events: Mapping[int, str]) -> None:
        """Give the rows of these entries, which had no event, that of their file's name."""
        for part in [it for it in self._stored if not set(it.entries).isdisjoint(events)]:
            rows = self._folder.rows(part.name)
            named = pl.col(ENTRY).replace_strict(events, default=None)
            own = rows.get_column("event", default=pl.Series([None])).cast(pl.String)
            self._replace(part, rows.with_columns(event=named.fill_null(own)))

    def add(self, parts: list[Part]) -> None:
        self._staged += parts

    def count_each_event_once(self, fresh: Collection[int]) -> None:
        found = self._compare(fresh)
        for part in [*self._stored, *self._staged]:
            if found.keys().isdisjoint(part.entries):
                continue
            rows = self._folder.rows(part.name)
            entries, lines = rows[ENTRY].to_numpy(), rows[LINE].to_numpy()
            is_replaced, is_withdrawn = np.zeros((2, rows.height), dtype=bool)
            for number in found.keys() & set(part.entries):
                own = np.flatnonzero(entries == number)
                for reason, applies in found[number].reasons(lines[own]).items():
                    (is_withdrawn if reason == WITHDRAWN else is_replaced)[own[applies]] = True
            tallies = (
                (Amount(), Amount())
                if part in self._staged
                else (self.changes.replaced, self.changes.removed)
            )
            self._drop(
                part,
                rows,
                list(zip(map(pl.Series, (is_replaced, is_withdrawn)), tallies, strict=True)),
            )

    def finish(self) -> None:
        """Lay the rows out, and bring all that is derived from them up to date."""
        folder, manifest, changes = self._folder, self._manifest, self.changes
        for part in self._staged:
            changes.came.add(folder.table(part.name, {"day", "revenue", "ad_revenue"}.__contains__))
        manifest.parts = laid_out(folder, manifest.parts, [*self._written, *self._staged])
        days = changes.came.days | changes.replaced.days | changes.removed.days
        if days or not self._is_outlined:
            outline.refresh(folder, manifest, days if self._is_outlined else None)
        if manifest.review:
            added = changes.came.rows - changes.replaced.rows
            manifest.review.rows_until_next -= abs(added) + changes.removed.rows

    @property
    def _stored(self) -> list[Part]:
        return [*self._manifest.parts, *self._written]

    def _compare(self, fresh: Collection[int]) -> dict[int, Losses]:
        """By the rule that direct reading uses. Only days on which rows came are looked at."""
        entries = self._manifest.entries
        days = {day for part in self._staged for day in part.days}
        parts = [part for part in (*self._stored, *self._staged) if not days.isdisjoint(part.days)]
        near = {number for part in parts for number in part.entries}
        known = {number: it.delivery for number, it in entries.items() if it.delivery}
        series = {known[number].series for number in near} - {None}
        numbers = [n for n, it in known.items() if n in near or it.series in series]
        deliveries = [known[number] for number in numbers]
        settled = {at: entries[n].rows for at, n in enumerate(numbers) if n not in fresh}
        others = rivals(deliveries, settled)
        wanted = {number for number, own in zip(numbers, others, strict=True) if len(own)}
        marks = Marks()
        for part in parts:
            if not wanted.isdisjoint(part.entries):
                rows = self._folder.rows(part.name, {*MARKED, ENTRY, "day"}.__contains__)
                rows = rows.filter(pl.col("day").is_in(days), pl.col(ENTRY).is_in(wanted))
                for (number,), own in rows.partition_by(ENTRY, as_dict=True).items():
                    marks.add(number, marks_of(own, known[number]))
        stretches = [marks.stretches[number] for number in numbers]
        found = find_overlaps(deliveries, others, stretches, settled)
        for at in found.outdated:
            entries[numbers[at]].delivery = replace(deliveries[at], is_outdated=True)
        return {numbers[at]: lost for at, lost in found.losses.items()}

    def _drop(self, part: Part, rows: pl.DataFrame, drops: list[tuple[pl.Series, Amount]]) -> None:
        is_out = pl.repeat(False, rows.height, eager=True)
        for applies, tally in drops:
            tally.add(rows.filter(applies))
            is_out |= applies
        if is_out.any():
            for number, count in rows[ENTRY].filter(is_out).value_counts().rows():
                self._manifest.entries[number].rows -= count
            self._replace(part, rows.filter(~is_out))

    def _replace(self, part: Part, rows: pl.DataFrame) -> None:
        new = [part_of(self._folder.write(rows), rows)] if rows.height else []
        own = next(it for it in (self._staged, self._written, self._manifest.parts) if part in it)
        own.remove(part)
        (self._staged if own is self._staged else self._written).extend(new)
