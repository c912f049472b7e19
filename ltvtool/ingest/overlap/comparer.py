"""Sets up the comparisons of one group of deliveries with others, and keeps what they find."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ltvtool.ingest.overlap.comparison import Comparison
from ltvtool.ingest.overlap.deliveries import Delivery, Positions
from ltvtool.ingest.overlap.losses import Losses
from ltvtool.ingest.overlap.marks import Stretch
from ltvtool.ingest.overlap.order import stem
from ltvtool.ingest.overlap.sides import Sides


@dataclass
class Comparer:
    """Deliveries go by position. A store holds so many rows of the `settled` ones."""

    deliveries: Sequence[Delivery]
    others: Sequence[Positions]
    marks: Sequence[list[Stretch]]
    settled: Mapping[int, int]
    suspected: Set[int]
    arrivals: Sequence[list[int]]
    deals: Mapping[int, set[int]]
    losses: defaultdict[int, Losses]
    repeated: set[int] = field(default_factory=set)

    @cached_property
    def _arrival_of(self) -> dict[int, int]:
        return {at: number for number, arrival in enumerate(self.arrivals) for at in arrival}

    @cached_property
    def _stems(self) -> list[str]:
        return [stem(it) for it in self.deliveries]

    def repeats(self, newer: list[int], older: list[int], at_a_glance: bool = False) -> bool:
        return any(it.shows_repeats(at_a_glance) for it in self._comparisons(newer, older))

    def outdates(self, newer: list[int], older: list[int], at_a_glance: bool = False) -> bool:
        """As `repeats`, once it is known which is newer."""
        found = self.repeats(newer, older, at_a_glance)
        self.repeated.update(older if found else ())
        return found

    def settle(self, newer: list[int], earlier: list[int]) -> None:
        for comparison in self._comparisons(newer, earlier):
            comparison.settle(self.losses)

    def _comparisons(self, newer: list[int], earlier: list[int]) -> Iterator[Comparison]:
        if self.suspected.isdisjoint(newer):
            return
        near = {*np.concatenate([self.others[at] for at in newer]).tolist()} & self.suspected
        are_settled = [at in self.settled for at in newer]
        if all(are_settled):
            near.difference_update(self.settled)
        older = [at for at in earlier if at in near]
        for grain in sorted({self.deliveries[at].grain for at in older}):
            alike = [at for at in older if self.deliveries[at].grain == grain]
            yield Comparison(
                Sides(self.deliveries, self.marks, self.losses, newer, alike),
                repeated_before={*self._remnants, *self.losses} if any(are_settled) else set(),
                dealt_with=self.deals.get(newer[0], set()),
                maybe_newer={at for at in alike if self._may_be_in_any_order(at, newer[0])},
            )

    @cached_property
    def _remnants(self) -> set[int]:
        known = ((at, self.deliveries[at], rows) for at, rows in self.settled.items())
        return {at for at, one, rows in known if one.is_outdated and rows < one.rows}

    def _may_be_in_any_order(self, one: int, other: int) -> bool:
        came_together = self._arrival_of[one] == self._arrival_of[other]
        return came_together and self._stems[one] != self._stems[other]
