"""Sums by integer keys, in the keys' order: numpy's sort, then its scatter.

Polars' `group_by` and `sort` take three times as long over a shard.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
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
        order = np.arange(len(keys))
        keys <<= row_bits
        keys |= order
        keys.sort()
        np.bitwise_and(keys, (1 << row_bits) - 1, out=order)
        keys >>= row_bits
        is_first = starts_of(keys)
        distinct = keys.compress(is_first)
        is_first[:1] = False
        keys[order] = is_first.cumsum(dtype=np.uint32)
        return cls(distinct, keys)

    def among(self, rows: pl.Series) -> "Groups":
        """The same groups, for values that belong to only the marked rows."""
        return Groups(self.keys, pl.Series(self.of_row).filter(rows).to_numpy())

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
