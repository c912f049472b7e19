"""One export beside older deliveries: which of their rows it repeats, and which it takes back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

import numpy as np
import polars as pl

from ltvtool.ingest.overlap.deliveries import DAY, HOUR, Delivery
from ltvtool.ingest.overlap.evidence import corrected_days, count_cells, covered, same_days
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import SECOND, SLOT_SECONDS, Array, Stretch, event_keys, slices

_ROWS_AT_ONCE = 500_000  # About 100 MB while they are compared.
_ALL, _NEW = -1, -2  # In place of a position: all the older deliveries together, and the export.


class Comparison:
    """One export beside what is left of older ones, on the days on which it has rows."""

    def __init__(
        self,
        deliveries: Sequence[Delivery],
        marks: Sequence[list[Stretch]],
        losses: defaultdict[int, Losses],
        newer: list[int],
        older: list[int],
    ) -> None:
        self._deliveries, self._losses, self._older = deliveries, losses, older
        parts = [deliveries[at] for at in newer]
        self._new = new = reduce(Delivery.with_more, parts)
        self._paths = {part.path for part in parts}
        self._grain = grain = max(new.grain, deliveries[older[0]].grain)
        self._by_order = all(
            new.keyed_by and deliveries[at].keyed_by == new.keyed_by for at in older
        )
        own = [(_NEW, stretch) for at in newer for stretch in marks[at]]
        self._days = np.unique(np.concatenate([stretch.days for _, stretch in own]))
        self._stretches = [
            (at, stretch)
            for at in older
            for stretch in marks[at]
            if np.isin(stretch.days, self._days).any()
        ] + own
        self._ranges = {
            at: (one.first // grain * grain, (one.last // grain + 1) * grain)
            for at, one in [*((at, deliveries[at]) for at in older), (_NEW, new)]
        }
        starts, ends = zip(*map(self._ranges.__getitem__, older), strict=True)
        self._ranges[_ALL] = min(starts), max(ends)
        self._ranges[_NEW] = (
            max(self._ranges[_NEW][0], min(starts)),
            min(self._ranges[_NEW][1], max(ends)),
        )
        self._ends = first, last = new.first // grain * grain, new.last // grain * grain
        self._edges = np.unique([*self._ranges.values(), (first + grain, last)])

    def shows_repeats(self) -> bool:
        return bool(self._same(self._count()[0]))

    def _same(self, counts: Mapping[int, pl.DataFrame]) -> dict[int, set[int]]:
        """By older delivery, the days on which the export holds the same events."""
        same = {owner: self._same_days(owner, cells) for owner, cells in counts.items()}
        together = same.pop(_ALL, set())
        return {owner: days | together for owner, days in same.items() if days or together}

    def settle(self) -> None:
        counts, by_event = self._count()
        if not (same := self._same(counts)):
            return
        jointly: set[int] = set()
        if _ALL in counts:
            jointly = corrected_days(covered(counts[_ALL]), set().union(*same.values()))
        corrected = pl.concat(self._corrected(it, counts[it], same[it], jointly) for it in same)
        spared = self._spared(by_event)
        for old, new in self._sides():
            repeated = _repeated(_on_days(old, same), new)
            for (owner,), rows in repeated.group_by("owner"):
                self._losses[owner].repeated.add(rows["line"].to_numpy())
            # Marking a repeated row as withdrawn too does no harm.
            withdrawn = old.join(corrected, on=["owner", "cell"], how="semi")
            withdrawn = withdrawn.join(spared, on=["owner", "what"], how="anti")
            for (owner,), rows in withdrawn.group_by("owner"):
                self._losses[owner].withdrawn.add(rows["line"].to_numpy())

    def _sides(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The older rows, oldest first, and the newer, a slice of users at a time."""
        for low, high in slices(sum(it.marks.rows for _, it in self._stretches), _ROWS_AT_ONCE):
            loaded = [self._load(at, it.marks.load(low, high)) for at, it in self._stretches]
            rows = pl.DataFrame(
                {name: np.concatenate([it[name] for it in loaded]) for name in loaded[0]}
            )
            yield rows.filter(pl.col("owner") != _NEW), rows.filter(owner=_NEW)

    def _load(self, at: int, marks: dict[str, Array]) -> dict[str, Array]:
        """A `cell` is a quarter-hour, cut where a delivery starts or ends, named by its start."""
        start, end = self._ranges[_NEW]
        is_kept = (marks[SECOND] >= start) & (marks[SECOND] < end)
        if at in self._losses:
            is_kept &= ~np.any([*self._losses[at].reasons(marks["line"]).values()], axis=0)
        marks = {name: values[is_kept] for name, values in marks.items()}
        step = max(self._grain, SLOT_SECONDS)
        edge = self._edges[np.searchsorted(self._edges, marks[SECOND], side="right") - 1]
        return {
            "owner": np.full(len(edge), at, dtype=np.int32),
            "key": event_keys(marks, self._grain, self._by_order),
            "has_order": marks["order"] > 0 if self._by_order else np.zeros(len(edge), dtype=bool),
            "cell": np.maximum(marks[SECOND] // step * step, edge),
            **{name: marks[name] for name in ("what", "amount", "line")},
        }

    def _count(self) -> tuple[dict[int, pl.DataFrame], pl.DataFrame]:
        """The evidence against each older delivery, and all together, as re-cut parts need."""
        olds, news, events = [], [], []
        has_several = len({at for at, _ in self._stretches}) > 2
        for old, new in self._sides():
            old = old.filter((pl.col("cell") // DAY).is_in(self._days.tolist()))
            events.append(pl.concat([old, new]).group_by("owner", "what").len())
            if has_several:
                old = pl.concat([old, old.with_columns(owner=pl.lit(_ALL, pl.Int32))])
            own, theirs = count_cells(old, new)
            olds.append(own)
            news.append(theirs)
        old = pl.concat(olds).group_by("owner", "cell").sum()
        new = pl.concat(news).group_by("cell").sum()
        counts = {
            owner: cells.drop("owner")
            .join(
                new.filter(pl.col("cell").is_between(*self._ranges[owner], closed="left")),
                on="cell",
                how="full",
                coalesce=True,
            )
            .fill_null(0)
            for (owner,), cells in old.filter(pl.col("shared").sum().over("owner") > 0).group_by(
                "owner"
            )
        }
        return counts, pl.concat(events).group_by("owner", "what").sum()

    def _same_days(self, owner: int, cells: pl.DataFrame) -> set[int]:
        older = (
            [self._deliveries[at] for at in self._older]
            if owner == _ALL
            else [self._deliveries[owner]]
        )
        same_path = owner != _ALL and older[0].path in self._paths
        sizes = sum(one.rows for one in older), self._new.rows
        return same_days(cells, self._grain >= HOUR, same_path, sizes)

    def _corrected(
        self, owner: int, cells: pl.DataFrame, same: set[int], jointly: set[int]
    ) -> pl.DataFrame:
        """The cells in which an older delivery's rows count only if the export has them.

        A small part may lose much of itself on days on which all are corrected `jointly`.
        """
        old, new, cells = self._deliveries[owner], self._new, covered(cells)
        same_period = (old.first // DAY, old.last // DAY) == (new.first // DAY, new.last // DAY)
        days = corrected_days(cells, same, old.path in self._paths, same_period)
        if 2 * int(cells["shared"].sum()) > int(cells["old"].sum()):
            days |= jointly
        return cells.filter(
            (pl.col("cell") // DAY).is_in(days), ~pl.col("cell").is_in(self._cuts(owner))
        ).select("cell", owner=pl.lit(owner, pl.Int32))

    def _cuts(self, owner: int) -> list[int]:
        """A file that carries on from another may be cut amid the rows of one date or second."""
        (first, last), (start, end) = self._ends, self._ranges[owner]
        if start < first and last >= end:
            return [first]
        return [last] if first < start and last < end else []

    def _spared(self, by_event: pl.DataFrame) -> pl.DataFrame:
        """Another file that lacks a whole kind of event is an extract of the other kinds."""
        rewritten = [at for at in self._older if self._deliveries[at].path in self._paths]
        return by_event.filter(pl.col("len") > 1, ~pl.col("owner").is_in(rewritten)).join(
            by_event.filter(owner=_NEW), on="what", how="anti"
        )


def _on_days(rows: pl.DataFrame, days: Mapping[int, set[int]]) -> pl.DataFrame:
    """The rows on each owner's days, in their order."""
    pairs = [(owner, day) for owner, own in days.items() for day in own]
    wanted = pl.DataFrame(pairs, {"owner": pl.Int32, "day": pl.Int64}, orient="row")
    return rows.with_columns(day=pl.col("cell") // DAY).join(
        wanted, on=["owner", "day"], how="semi", maintain_order="left"
    )


def _repeated(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """As many older rows of each kind as the newer has: first those of an amount that it has."""
    by_amount = new.group_by("key", "amount").len("priced")
    rows = old.join(new.group_by("key").len("new"), on="key", maintain_order="left")
    is_plain = rows["key"].is_unique()
    crowded = rows.filter(~is_plain).join(
        by_amount, on=["key", "amount"], how="left", maintain_order="left"
    )
    # A file that carries on from another repeats its last lines.
    crowded = crowded.sort(pl.col("owner").rle_id(), "line", descending=[False, True])
    rank = pl.int_range(pl.len())
    is_priced = rank.over("key", "amount") < pl.col("priced").fill_null(0)
    crowded = crowded.sort(~is_priced, maintain_order=True).filter(rank.over("key") < pl.col("new"))
    return pl.concat([rows.filter(is_plain)["owner", "line"], crowded["owner", "line"]])
