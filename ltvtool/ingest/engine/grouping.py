"""Sums by integer keys, in the keys' order: numpy's sort, then its scatter.

Polars' `group_by` and `sort` take three times as long over a shard.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Groups:
    keys: Array  # Distinct and ascending.
    of_row: Array

    @classmethod
    def of(cls, keys: NDArray[np.int64]) -> "Groups":
        """This uses up `keys`: with the row numbers in their low bits, they are sorted in place."""
        row_bits = len(keys).bit_length()
        if int(keys.max(initial=0)).bit_length() + row_bits > 63:
            return cls(*np.unique(keys, return_inverse=True))
        of_row = np.arange(len(keys))
        keys <<= row_bits
        keys |= of_row
        keys.sort()
        order = keys & ((1 << row_bits) - 1)
        keys >>= row_bits
        is_first = starts_of(keys)
        distinct = keys.take(np.flatnonzero(is_first))
        is_first[:1] = False
        keys[:] = is_first
        of_row[order] = np.cumsum(keys, out=keys)
        return cls(distinct, of_row)

    def among(self, rows: Array) -> "Groups":
        """The same groups, for values that belong to only those rows."""
        return Groups(self.keys, self.of_row.take(rows))

    def fold(self, how: np.ufunc, values: Array, start: Any = 0) -> Array:
        """Combine each group's values."""
        result = np.zeros(len(self.keys), dtype=values.dtype)
        if start:
            result.fill(start)
        how.at(result, self.of_row, values)
        return result


def starts_of(ordered: Array) -> NDArray[np.bool_]:
    """True at the first of each stretch of equal values."""
    is_first = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first
