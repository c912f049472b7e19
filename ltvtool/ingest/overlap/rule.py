"""Each event once: exports are taken oldest first, and each replaces the rows that it repeats."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ltvtool.ingest.overlap.comparer import Comparer
from ltvtool.ingest.overlap.copies import sorted_out
from ltvtool.ingest.overlap.deals import deals
from ltvtool.ingest.overlap.deliveries import Delivery, Positions, sharing_time, superseded
from ltvtool.ingest.overlap.exports import Export, exports, may_be_parts
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import Stretch
from ltvtool.ingest.overlap.order import arrivals
from ltvtool.ingest.overlap.screen import suspects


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
    if not (suspected := suspects(deliveries, others, marks)):
        return Overlaps(dict(losses), set())
    files = {
        at: Export.of(at, deliveries[at], own)
        for at, own in enumerate(marks)
        if own and at not in losses
    }
    dealt = deals(files, others)
    for at in dealt:
        files[at].is_dealt = True
    arrived = arrivals(deliveries, files.keys())
    comparer = Comparer(deliveries, others, marks, settled, suspected, arrived, dealt, losses)
    groups = [
        group
        for arrival in arrived
        for group in sorted_out([files[at] for at in arrival], deliveries, comparer.repeats)
    ]
    found, earlier = exports(groups, comparer.outdates), list[int]()
    for parts in found:
        # The rows that a store's earlier parts replaced are gone, so those parts may match little.
        fresh = [at for at in parts if at not in settled]
        for newer in [fresh, parts] if 0 < len(fresh) < len(parts) else [parts]:
            comparer.settle(newer, earlier)
        earlier += parts
    repeated = {*comparer.repeated, *losses}
    return Overlaps(dict(losses), {at for it in found if not repeated.isdisjoint(it) for at in it})
