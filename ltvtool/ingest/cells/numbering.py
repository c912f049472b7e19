"""Text to integers, across batches: the costliest step of reading, after parsing itself."""

import numpy as np
import polars as pl

from ltvtool.ingest.engine.grouping import Array

_FIRST_SLOT_BITS = 10
_SLOTS_PER_VALUE = 4


class Numbering:
    """Gives each distinct value, null included, the next number when it is first seen.

    It is a hash table probed a whole batch at a time, about three times as fast as polars'
    Categorical. Values are told apart by a 64-bit hash: among ten million ids, the chance that
    any two share one is 3 in a million. No hash outlives the run.
    """

    def __init__(self) -> None:
        self.size = 0
        self._values = [pl.Series(dtype=pl.String)]
        self._hashes = np.zeros(1 << _FIRST_SLOT_BITS, dtype=np.uint64)  # Zero marks a free slot.
        self._numbers = np.zeros(len(self._hashes), dtype=np.uint32)

    def values(self) -> pl.Series:
        """The values seen so far, each at its number."""
        return pl.concat(self._values, rechunk=True)

    def number(self, cells: pl.Series) -> Array:
        hashes = np.maximum(cells.hash().to_numpy(), 1)
        while (slots := self._place(hashes, cells)) is None:
            self._grow()
        return self._numbers.take(slots)

    def _place(self, hashes: Array, cells: pl.Series | None) -> Array | None:
        """Each hash's slot, taking free ones for new values; None once the table is crowded."""
        last = len(self._hashes) - 1
        slots = (hashes >> (64 - last.bit_length())).view(np.int64)
        waiting = np.flatnonzero(self._hashes.take(slots) != hashes)
        while len(waiting):
            if cells is not None and self.size * _SLOTS_PER_VALUE > last:
                return None
            at = slots[waiting]
            is_free = self._hashes.take(at) == 0
            claimants, claimed = waiting[is_free], at[is_free]
            # Of the rows that claim one slot, one's write stands, and it wins.
            self._numbers[claimed] = claimants
            winners = claimants[self._numbers.take(claimed) == claimants]
            self._hashes[slots[winners]] = hashes[winners]
            if cells is not None and len(winners):
                self._numbers[slots[winners]] = np.arange(self.size, self.size + len(winners))
                self._values.append(cells.gather(winners))
                self.size += len(winners)
            waiting = waiting[self._hashes.take(at) != hashes[waiting]]
            slots[waiting] = (slots[waiting] + 1) & last
        return slots

    def _grow(self) -> None:
        used = np.flatnonzero(self._hashes)
        hashes, numbers = self._hashes[used], self._numbers[used]
        n_slots = len(self._hashes) * (8 if len(self._hashes) < 1 << 19 else 2)
        self._hashes = np.zeros(n_slots, dtype=np.uint64)
        self._numbers = np.zeros(n_slots, dtype=np.uint32)
        self._numbers[self._place(hashes, None)] = numbers
