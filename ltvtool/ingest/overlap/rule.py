"""Each event once: exports are taken oldest first, and each replaces the rows that it repeats."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ltvtool.ingest.overlap.comparison import Comparison
from ltvtool.ingest.overlap.deliveries import (
    Delivery,
    Positions,
    oldest_first,
    sharing_time,
    superseded,
)
from ltvtool.ingest.overlap.exports import exports, may_be_parts
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import Stretch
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


def find_losses(
    deliveries: Sequence[Delivery],
    others: Sequence[Positions],
    marks: Sequence[list[Stretch]],
    settled: Collection[int] = (),
) -> dict[int, Losses]:
    """By position, for the deliveries that lose rows. Those with `rivals` need their marks."""
    losses = defaultdict(Losses, {at: Losses(is_draft=True) for at in superseded(deliveries)})
    suspected = suspects(deliveries, others, marks)
    if not suspected:
        return dict(losses)

    def comparisons(newer: list[int], earlier: list[int]) -> Iterator[Comparison]:
        if suspected.isdisjoint(newer):
            return
        near = suspected.intersection(np.concatenate([others[at] for at in newer]).tolist())
        if all(at in settled for at in newer):
            near.difference_update(settled)
        older = [at for at in earlier if at in near]
        for grain in sorted({deliveries[at].grain for at in older}):
            alike = [at for at in older if deliveries[at].grain == grain]
            yield Comparison(deliveries, marks, losses, newer, alike)

    def repeats(at: int, parts: list[int]) -> bool:
        return any(it.shows_repeats() for it in comparisons([at], parts))

    earlier: list[int] = []
    order = [at for at in oldest_first(deliveries) if marks[at] and at not in losses]
    for parts in exports(deliveries, marks, order, repeats):
        # The rows that a store's earlier parts replaced are gone, so those parts may match little.
        fresh = [at for at in parts if at not in settled]
        for newer in [fresh, parts] if 0 < len(fresh) < len(parts) else [parts]:
            for comparison in comparisons(newer, earlier):
                comparison.settle()
        earlier += parts
    return dict(losses)
