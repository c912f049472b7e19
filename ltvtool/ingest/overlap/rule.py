"""Each event once: deliveries are taken oldest first; each replaces the rows that it repeats."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.batches import LINE
from ltvtool.ingest.overlap.deliveries import (
    DAY,
    HOUR,
    Delivery,
    Positions,
    oldest_first,
    sharing_time,
    superseded,
)
from ltvtool.ingest.overlap.evidence import corrected_days, count_cells, same_days
from ltvtool.ingest.overlap.marks import (
    SECOND,
    SLOT_SECONDS,
    Array,
    LineBitmap,
    Stretch,
    event_keys,
    slices,
)
from ltvtool.ingest.overlap.screen import suspects

REPEATED = "repeated in a newer file"
WITHDRAWN = "missing from a newer file that corrects their time"
DRAFT = "of a draft that the vendor has replaced"

_ROWS_AT_ONCE = 500_000  # About 100 MB while they are compared.
_ALL = -1  # In place of a position: all the older deliveries together.


@dataclass
class Losses:
    """The rows of one delivery that do not count."""

    is_draft: bool = False
    repeated: LineBitmap = field(default_factory=LineBitmap)
    withdrawn: LineBitmap = field(default_factory=LineBitmap)

    def reasons(self, lines: Array) -> dict[str, Array]:
        """Which of these rows each reason applies to. No row has two."""
        if self.is_draft:
            return {DRAFT: np.ones(len(lines), dtype=bool)}
        is_repeated = self.repeated.holds(lines)
        return {REPEATED: is_repeated, WITHDRAWN: self.withdrawn.holds(lines) & ~is_repeated}

    def without(self, rows: pl.DataFrame, audit: Audit) -> pl.DataFrame:
        """The delivery's placed rows that count. The audit, which has seen them all, is told."""
        reasons = self.reasons(rows[LINE].to_numpy())
        for reason, applies in reasons.items():
            audit.leave_out(reason, rows.filter(applies))
        is_lost = np.any([*reasons.values()], axis=0)
        for slot, count in (rows[SECOND].filter(is_lost) // SLOT_SECONDS).value_counts().rows():
            audit.slots[slot] -= count
            if not audit.slots[slot]:
                del audit.slots[slot]
        return rows.filter(~is_lost)


def rivals(deliveries: Sequence[Delivery], settled: Collection[int] = ()) -> list[Positions]:
    """For each delivery, those it must be compared with. The `settled` ones already have been."""
    is_final, is_new = np.ones((2, len(deliveries)), dtype=bool)
    is_final[list(superseded(deliveries))] = False
    is_new[list(settled)] = False
    return [
        own[is_final[at] & is_final[own] & (is_new[at] | is_new[own])]
        for at, own in enumerate(sharing_time(deliveries))
    ]


def find_losses(
    deliveries: Sequence[Delivery], others: Sequence[Positions], marks: Sequence[list[Stretch]]
) -> dict[int, Losses]:
    """By position, for the deliveries that lose rows. Those with `rivals` need their marks."""
    losses = defaultdict(Losses, {at: Losses(is_draft=True) for at in superseded(deliveries)})
    suspected = suspects(deliveries, others, marks)
    earlier: list[int] = []
    for at in oldest_first(deliveries) if suspected else ():
        if at in suspected and marks[at]:
            older = list(filter(set(others[at].tolist()).__contains__, earlier))
            for grain in sorted({deliveries[other].grain for other in older}):
                alike = [other for other in older if deliveries[other].grain == grain]
                _Comparison(deliveries, marks, losses, at, alike).settle()
            earlier.append(at)
    return dict(losses)


class _Comparison:
    """One delivery beside what is left of older ones, on the days on which it has rows."""

    def __init__(
        self,
        deliveries: Sequence[Delivery],
        marks: Sequence[list[Stretch]],
        losses: defaultdict[int, Losses],
        newer: int,
        older: list[int],
    ) -> None:
        self._deliveries, self._losses, self._newer = deliveries, losses, newer
        self._new = new = deliveries[newer]
        self._grain = grain = max(new.grain, deliveries[older[0]].grain)
        self._by_order = all(
            new.keyed_by and deliveries[at].keyed_by == new.keyed_by for at in older
        )
        self._days = np.unique(np.concatenate([stretch.days for stretch in marks[newer]]))
        self._stretches = [
            (at, stretch)
            for at in [*older, newer]
            for stretch in marks[at]
            if np.isin(stretch.days, self._days).any()
        ]
        self._ranges = {
            at: (deliveries[at].first // grain * grain, (deliveries[at].last // grain + 1) * grain)
            for at in [*older, newer]
        }
        starts, ends = zip(*map(self._ranges.__getitem__, older), strict=True)
        self._ranges[_ALL] = min(starts), max(ends)
        self._ranges[newer] = (
            max(self._ranges[newer][0], min(starts)),
            min(self._ranges[newer][1], max(ends)),
        )
        self._ends = first, last = new.first // grain * grain, new.last // grain * grain
        self._edges = np.unique([*self._ranges.values(), (first + grain, last)])

    def settle(self) -> None:
        counts, by_event = self._count()
        same = {owner: self._same_days(owner, cells) for owner, cells in counts.items()}
        together = same.pop(_ALL, set())
        same = {owner: days | together for owner, days in same.items() if days or together}
        if not same:
            return
        corrected = {
            owner: self._corrected_days(owner, counts[owner], same[owner]) for owner in same
        }
        spared, cuts = self._spared(by_event), self._cuts(same)
        for old, new in self._sides():
            repeated = _repeated(_on_days(old, same), new)
            for (owner,), rows in repeated.group_by("owner"):
                self._losses[owner].repeated.add(rows["line"].to_numpy())
            # Marking a repeated row as withdrawn too does no harm.
            covered = _on_days(old, corrected).join(spared, on=["owner", "what"], how="anti")
            covered = covered.join(cuts, on=["owner", "cell"], how="anti")
            for (owner,), rows in covered.group_by("owner"):
                self._losses[owner].withdrawn.add(rows["line"].to_numpy())

    def _sides(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """The older rows, oldest first, and the newer, a slice of users at a time."""
        for low, high in slices(sum(it.marks.rows for _, it in self._stretches), _ROWS_AT_ONCE):
            loaded = [self._load(at, it.marks.load(low, high)) for at, it in self._stretches]
            rows = pl.DataFrame(
                {name: np.concatenate([it[name] for it in loaded]) for name in loaded[0]}
            )
            yield rows.filter(pl.col("owner") != self._newer), rows.filter(owner=self._newer)

    def _load(self, at: int, marks: dict[str, Array]) -> dict[str, Array]:
        """A `cell` is a quarter-hour, cut where a delivery starts or ends, named by its start."""
        start, end = self._ranges[self._newer]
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
            [self._deliveries[at] for at in self._ranges if at not in (_ALL, self._newer)]
            if owner == _ALL
            else [self._deliveries[owner]]
        )
        same_path = owner != _ALL and older[0].path == self._new.path
        sizes = sum(one.rows for one in older), self._new.rows
        return same_days(cells, self._grain >= HOUR, same_path, sizes)

    def _corrected_days(self, owner: int, cells: pl.DataFrame, same: set[int]) -> set[int]:
        old, new = self._deliveries[owner], self._new
        same_period = (old.first // DAY, old.last // DAY) == (new.first // DAY, new.last // DAY)
        return corrected_days(cells, same, old.path == new.path, same_period)

    def _cuts(self, owners: Collection[int]) -> pl.DataFrame:
        """A file that carries on from another may be cut amid the rows of one date or second."""
        (first, last), cuts = self._ends, []
        for owner in owners:
            start, end = self._ranges[owner]
            cuts += [(owner, first)] if start < first and last >= end else []
            cuts += [(owner, last)] if first < start and last < end else []
        return pl.DataFrame(cuts, {"owner": pl.Int32, "cell": pl.Int64}, orient="row")

    def _spared(self, by_event: pl.DataFrame) -> pl.DataFrame:
        """Another file that lacks a whole kind of event is an extract of the other kinds."""
        rewritten = [at for at, _ in self._stretches if self._deliveries[at].path == self._new.path]
        return by_event.filter(pl.col("len") > 1, ~pl.col("owner").is_in(rewritten)).join(
            by_event.filter(owner=self._newer), on="what", how="anti"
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
