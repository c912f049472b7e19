"""The numpy arrays that models pass around: their types and their layout."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema
from pydantic_core import core_schema

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_LARGEST = 1e50  # Products and small powers of saved numbers stay finite.


def looked_up(table: NDArray[Any], rows: IntArray) -> NDArray[Any]:
    """Those rows of a table, kept column by column."""
    return table.T.take(rows, axis=1).T


def _as_array(dtype: type[np.generic], given: Any) -> Any:
    numbers = np.asarray(given)  # Rows of unequal length are a ValueError.
    if not numbers.ndim or (numbers.size and not np.can_cast(numbers.dtype, dtype)):
        raise ValueError("it is not an array of numbers")
    if numbers.size and np.abs(numbers).max() > _LARGEST:
        raise ValueError("it holds a number that no fit gives")
    return numbers.astype(dtype)


def _saved_as_lists(dtype: type[np.generic]) -> GetPydanticSchema:
    schema = core_schema.no_info_plain_validator_function(
        partial(_as_array, dtype),
        serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist),
    )
    return GetPydanticSchema(lambda *_: schema)


# For the fields of a Model. They may have any shape, and must be finite.
SavedFloats = Annotated[FloatArray, _saved_as_lists(np.float64)]
SavedInts = Annotated[IntArray, _saved_as_lists(np.int64)]
