"""Group-by on integer keys. Sorting plain integers is several times faster than hashing them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _sorted_with_order(keys: Array) -> tuple[Array, Array]:
    """Keys and row numbers share one integer where they fit, which spares an indirect sort."""
    row_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + row_bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    packed = keys.astype(np.int64)
    packed <<= row_bits
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    order = packed & ((1 << row_bits) - 1)
    packed >>= row_bits
    return packed, order


def starts_of(ordered: Array) -> NDArray[np.bool_]:
    """True at the first of each stretch of equal values."""
    is_first = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first


@dataclass(frozen=True)
class Groups:
    keys: Array  # Distinct and ascending.
    of_row: Array

    @classmethod
    def of(cls, keys: Array) -> "Groups":
        ordered, order = _sorted_with_order(keys)
        is_first = starts_of(ordered)
        of_row = np.empty(len(keys), dtype=np.intp)
        distinct = ordered.take(np.flatnonzero(is_first))
        numbers = ordered.astype(np.intp, copy=False)  # Its memory is used again.
        numbers[:] = is_first
        numbers[:1] = 0
        of_row[order] = np.cumsum(numbers, out=numbers)
        return cls(distinct, of_row)

    def fold(
        self, how: np.ufunc, values: Array, start: Any = 0, rows: Array | None = None
    ) -> Array:
        """Combine each group's values; with `rows`, the values belong to only those rows."""
        result = np.zeros(len(self.keys), dtype=values.dtype)
        if start:
            result.fill(start)
        how.at(result, self.of_row if rows is None else self.of_row[rows], values)
        return result
