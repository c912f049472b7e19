"""Each event once: exports are taken oldest first, and each replaces the rows that it repeats."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ltvtool.ingest.overlap.comparison import Comparison
from ltvtool.ingest.overlap.deliveries import Delivery, Positions, sharing_time, superseded
from ltvtool.ingest.overlap.exports import exports, may_be_parts
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import Stretch
from ltvtool.ingest.overlap.order import oldest_first
from ltvtool.ingest.overlap.screen import suspects
from ltvtool.ingest.overlap.sides import Sides


def rivals(deliveries: Sequence[Delivery], settled: Collection[int] = ()) -> list[Positions]:
    """For each delivery, those it must be compared with.

    The `settled` ones already have been, unless a fresh one may be a further part of their export.
    """
    is_final, is_open = np.ones((2, len(deliveries)), dtype=bool)
    is_final[list(superseded(deliveries))] = False
    fresh = [one for at, one in enumerate(deliveries) if at not in settled]
    for at in settled:
        is_open[at] = any(may_be_parts(deliveries[at], one) for one in fresh)
    return [
        own[is_final[at] & is_final[own] & (is_open[at] | is_open[own])]
        for at, own in enumerate(sharing_time(deliveries))
    ]


@dataclass(frozen=True)
class Overlaps:
    """By position."""

    losses: dict[int, Losses]  # Of the deliveries that lose rows.
    outdated: set[int]  # The parts of exports that a newer one repeats.


def find_overlaps(
    deliveries: Sequence[Delivery],
    others: Sequence[Positions],
    marks: Sequence[list[Stretch]],
    settled: Mapping[int, int],
) -> Overlaps:
    """Deliveries with `rivals` need their marks. A store holds so many rows of the `settled`."""
    losses = defaultdict(Losses, {at: Losses(is_draft=True) for at in superseded(deliveries)})
    suspected, repeated = suspects(deliveries, others, marks), set[int]()
    if not suspected:
        return Overlaps(dict(losses), set())
    remnants = {
        at
        for at, rows in settled.items()
        if deliveries[at].is_outdated and rows < deliveries[at].rows
    }

    def comparisons(newer: list[int], earlier: list[int]) -> Iterator[Comparison]:
        if suspected.isdisjoint(newer):
            return
        near = suspected.intersection(np.concatenate([others[at] for at in newer]).tolist())
        are_settled = [at in settled for at in newer]
        if all(are_settled):
            near.difference_update(settled)
        older = [at for at in earlier if at in near]
        for grain in sorted({deliveries[at].grain for at in older}):
            alike = [at for at in older if deliveries[at].grain == grain]
            sides = Sides(deliveries, marks, losses, newer, alike)
            yield Comparison(sides, {*remnants, *losses} if any(are_settled) else set())

    def repeats(newer: list[int], older: list[int], at_a_glance: bool = False) -> bool:
        found = any(it.shows_repeats(at_a_glance) for it in comparisons(newer, older))
        repeated.update(older if found else ())
        return found

    earlier: list[int] = []
    order = [at for at in oldest_first(deliveries) if marks[at] and at not in losses]
    found = exports(deliveries, marks, order, repeats)
    for parts in found:
        # The rows that a store's earlier parts replaced are gone, so those parts may match little.
        fresh = [at for at in parts if at not in settled]
        for newer in [fresh, parts] if 0 < len(fresh) < len(parts) else [parts]:
            for comparison in comparisons(newer, earlier):
                comparison.settle(losses)
        earlier += parts
    repeated.update(losses)
    return Overlaps(dict(losses), {at for it in found if not repeated.isdisjoint(it) for at in it})
