"""Feature tables as the plain numbers that LightGBM can be trusted with.

LightGBM aborts on text, dates and decimals, rejects many column names, and matches columns by
position. So it only ever sees an unnamed float matrix, built here by column name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.arrays import looked_up
from ltvtool.errors import InputError

MAX_LEVELS = 200
# A rarer level teaches a tree nothing, and may be one person's name or address.
MIN_LEVEL_ROWS = 5

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Encoding:
    """The columns a model reads, in order, and the known levels of those that are text."""

    names: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]]

    @classmethod
    def of(cls, features: pl.DataFrame) -> Self:
        levels = {
            column.name: _common_levels(column.rename("level"))
            for column in features
            if isinstance(column.dtype, _TEXT_TYPES)
        }
        return cls(tuple(features.columns), levels)

    @property
    def categorical(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name in self.levels]

    def encode(self, features: "Features") -> "Matrix":
        """Other columns are ignored. An unseen level is treated as a missing value."""
        if isinstance(features, Matrix):
            if features.encoding != self:
                raise ValueError("The matrix was not encoded for this model.")
            return features
        columns = features.to_dict()
        missing = [name for name in self.names if name not in columns]
        if missing:
            raise InputError(
                f"The model needs columns that the data lacks: {', '.join(missing)}.",
                hint="Give it the same kind of input that it was trained on.",
            )
        values = np.empty((features.height, len(self.names)), dtype=np.float32, order="F")
        for index, name in enumerate(self.names):
            with np.errstate(over="ignore"):
                values[:, index] = self._numbers(name, columns[name])
        return Matrix(self, values.clip(-_LARGEST, _LARGEST, out=values))

    def _numbers(self, name: str, column: pl.Series) -> NDArray[Any]:
        if column.dtype.is_float() and name not in self.levels:
            return column.to_numpy()
        column = column.rename("value")  # Polars takes a name such as ^a$ for a pattern.
        if name in self.levels:
            known = pl.Enum(self.levels[name])
            column = column.cast(pl.String).cast(known, strict=False).to_physical()
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            first = column.filter(numbers.is_null() & column.is_not_null())[0]
            raise InputError(
                f"{name!r} held numbers in training, but now holds {first!r}.",
                hint="Mend the column, or train again.",
            )
        return numbers.to_numpy()


@dataclass(frozen=True)
class Matrix:
    """Encoded features. Encode once, then slice, when several models read the same rows."""

    encoding: Encoding
    values: NDArray[np.float32]

    @classmethod
    def of(cls, features: pl.DataFrame) -> "Matrix":
        return Encoding.of(features).encode(features)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Matrix":
        if isinstance(rows, slice):
            return Matrix(self.encoding, self.values[rows])
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return Matrix(self.encoding, looked_up(self.values, positions))


Features = pl.DataFrame | Matrix


def _common_levels(column: pl.Series) -> tuple[str, ...]:
    counts = column.cast(pl.String).drop_nulls().value_counts()
    common = counts.filter(pl.col("count") >= MIN_LEVEL_ROWS)
    ranked = common.sort("count", "level", descending=[True, False])
    return tuple(ranked["level"].head(MAX_LEVELS))
