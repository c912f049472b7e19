"""The rows of an export and of older deliveries in the time that they share, and their counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
import polars as pl

from ltvtool.ingest.overlap.deliveries import DAY, Delivery
from ltvtool.ingest.overlap.evidence import Evidence, Matches, count_cells
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import (
    SECOND,
    SLOT_SECONDS,
    Array,
    Stretch,
    event_keys,
    priced_keys,
    slices,
)

ALL, NEW = -1, -2  # In place of a position: all the older deliveries together, and the export.
Users = tuple[int, int]  # A range of the marks' slices.

_ROWS_AT_ONCE = 500_000  # About 100 MB while they are compared.
_ROWS_AT_A_GLANCE, _OF_EACH_AT_A_GLANCE = 20_000, 300
_ROWS_ELSEWHERE = 2_000
_KEYS = "key", "priced_key"  # A row's kind, without its amount and with it.


class Sides:
    """One export beside what is left of older ones, on the days on which it has rows."""

    def __init__(
        self,
        deliveries: Sequence[Delivery],
        marks: Sequence[list[Stretch]],
        losses: Mapping[int, Losses],
        newer: list[int],
        older: list[int],
    ) -> None:
        self._losses = losses
        self.older = {at: deliveries[at] for at in older}
        self.first_part = deliveries[newer[0]]
        self.paths = {deliveries[at].path for at in newer}
        self.new = new = reduce(Delivery.with_more, (deliveries[at] for at in newer))
        self.grain = grain = max(new.grain, deliveries[older[0]].grain)
        self._by_order = all(
            new.keyed_by and one.keyed_by == new.keyed_by for one in self.older.values()
        )
        own = [(NEW, stretch) for at in newer for stretch in marks[at]]
        self._days = {day for _, stretch in own for day in stretch.days.tolist()}
        self._stretches = [
            (at, stretch)
            for at in older
            for stretch in marks[at]
            if not self._days.isdisjoint(stretch.days)
        ] + own
        self.ranges = {
            at: (one.first // grain * grain, (one.last // grain + 1) * grain)
            for at, one in [*self.older.items(), (NEW, new)]
        }
        starts, ends = zip(*map(self.ranges.__getitem__, older), strict=True)
        self.ranges[ALL] = start, end = min(starts), max(ends)
        self.ranges[NEW] = max(self.ranges[NEW][0], start), min(self.ranges[NEW][1], end)
        self.ends = first, last = new.first // grain * grain, new.last // grain * grain
        self._edges = np.unique([*self.ranges.values(), (first + grain, last)])
        self._rows = sum(it.marks.rows for _, it in self._stretches)

    def everyone(self) -> list[Users]:
        return list(slices(self._rows, _ROWS_AT_ONCE))

    def a_few(self) -> list[Users]:
        """Enough users for some rows of even the smallest file."""
        fewest = min(one.rows for one in (self.new, *self.older.values()))
        rows = max(_ROWS_AT_A_GLANCE, _OF_EACH_AT_A_GLANCE * self._rows // fewest)
        at_once = min(rows, _ROWS_AT_ONCE)
        return list(slices(self._rows, at_once))[: -(-rows // at_once)]

    def rows(self, users: Users) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The older rows, oldest first, and the newer."""
        loaded = [self._load(at, it.marks.load(*users)) for at, it in self._stretches]
        rows = pl.DataFrame(
            {name: np.concatenate([it[name] for it in loaded]) for name in loaded[0]}
        )
        return rows.filter(pl.col("owner") != NEW), rows.filter(owner=NEW)

    def count(
        self, users: Sequence[Users], most_owners: int | None = None
    ) -> tuple[dict[int, Evidence], pl.DataFrame]:
        """The evidence against older deliveries and all together, and each side's rows by event."""
        counts, events = defaultdict(list), []
        has_several = len({at for at, _ in self._stretches}) > 2
        for old, new in map(self.rows, users):
            old = old.filter((pl.col("cell") // DAY).is_in(self._days))
            events.append(pl.concat([old, new]).group_by("owner", "what").len())
            if has_several:
                old = pl.concat([old, old.with_columns(owner=pl.lit(ALL, pl.Int32))])
            for key in _KEYS:
                counts[key].append(count_cells(old, new, key))
        owners = _most_repeated(pl.concat(old for old, _ in counts["key"]))[:most_owners]
        alike, priced = (self._matches(key, counts[key], owners) for key in _KEYS)
        found = {owner: Evidence(alike[owner], priced[owner]) for owner in owners}
        return found, pl.concat(events).group_by("owner", "what").sum()

    def _matches(
        self, key: str, counts: list[tuple[pl.DataFrame, pl.DataFrame]], owners: list[int]
    ) -> dict[int, Matches]:
        old, new = map(pl.concat, zip(*counts, strict=True))
        old = old.filter(pl.col("owner").is_in(owners)).group_by("owner", "cell").sum()
        new = new.group_by("cell").sum()
        matches = {}
        for (owner,), cells in old.group_by("owner"):
            near = new.filter(pl.col("cell").is_between(*self.ranges[owner], closed="left"))
            both = cells.drop("owner").join(near, on="cell", how="full", coalesce=True)
            matches[owner] = Matches(both.fill_null(0), *self._elsewhere[key])
        return matches

    @cached_property
    def _elsewhere(self) -> dict[str, tuple[int, int]]:
        """By key: a few users' rows in the rest of the export, and those alone of their kind."""
        own = [it.marks for at, it in self._stretches if at == NEW]
        users = next(slices(sum(it.rows for it in own), _ROWS_ELSEWHERE))
        loaded = (it.load(*users) for it in own)
        rows = pl.concat(pl.DataFrame(self._keys(it)).filter(~self._is_shared(it)) for it in loaded)
        return {key: (rows.height, int(rows[key].is_unique().sum())) for key in _KEYS}

    def _is_shared(self, marks: dict[str, Array]) -> Array:
        start, end = self.ranges[NEW]
        return (marks[SECOND] >= start) & (marks[SECOND] < end)

    def _keys(self, marks: dict[str, Array]) -> dict[str, Array]:
        key = event_keys(marks, self.grain, self._by_order)
        return dict(zip(_KEYS, (key, priced_keys(key, marks)), strict=True))

    def _load(self, at: int, marks: dict[str, Array]) -> dict[str, Array]:
        """A `cell` is a quarter-hour, cut where a delivery starts or ends, named by its start."""
        is_kept = self._is_shared(marks)
        if at in self._losses:
            is_kept &= ~np.any([*self._losses[at].reasons(marks["line"]).values()], axis=0)
        marks = {name: values[is_kept] for name, values in marks.items()}
        step = max(self.grain, SLOT_SECONDS)
        edge = self._edges[np.searchsorted(self._edges, marks[SECOND], side="right") - 1]
        return {
            "owner": np.full(len(edge), at, dtype=np.int32),
            "has_order": marks["order"] > 0 if self._by_order else np.zeros(len(edge), dtype=bool),
            "cell": np.maximum(marks[SECOND] // step * step, edge),
            **self._keys(marks),
            **{name: marks[name] for name in ("what", "line")},
        }


def _most_repeated(counts: pl.DataFrame) -> list[int]:
    """The owners that have any rows in common with the export: ALL, then by the share of them."""
    totals = counts.group_by("owner").sum().filter(pl.col("shared") > 0)
    order = pl.col("owner") != ALL, -pl.col("shared") / pl.col("old"), "owner"
    return totals.sort(order)["owner"].to_list()
