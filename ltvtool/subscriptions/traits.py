"""What tells one subscriber from another: attributes and the price paid, as a few levels each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

MOST_LEVELS = 30
OTHER = "(other)"

_MOST_TRAITS = 12
_QUINTILES = (0.2, 0.4, 0.6, 0.8)
_PRICE = "first_price"


@dataclass(frozen=True)
class Trait:
    """A text column keeps its commonest `levels`. A numeric one is cut at `edges`."""

    column: str
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        if cells.dtype.is_numeric():
            edges = np.quantile(cells.drop_nulls().to_numpy(), _QUINTILES, method="lower")
            return cls(cells.name, edges=tuple(np.unique(edges).tolist()))
        counts = (
            cells.drop_nulls()
            .cast(pl.String)
            .value_counts()
            .sort("count", cells.name, descending=True)
        )
        return cls(cells.name, tuple(counts[cells.name].head(MOST_LEVELS)))

    @property
    def key(self) -> str:
        return f"trait:{self.name}"

    @property
    def name(self) -> str:
        return "price" if self.column == _PRICE else self.column.removeprefix("attribute:")

    def level(self) -> pl.Expr:
        cells = pl.col(self.column)
        if self.edges:
            names = [f"up to {edge:g}" for edge in self.edges] + [f"over {self.edges[-1]:g}"]
            number = cells.cast(pl.Float64, strict=False)
            band = pl.sum_horizontal(number > edge for edge in self.edges)
            return pl.when(number.is_not_null()).then(band.replace_strict(dict(enumerate(names))))
        text = cells.cast(pl.String)
        return (
            pl.when(text.is_in(self.levels)).then(text).when(text.is_not_null()).then(pl.lit(OTHER))
        )


def traits_of(rows: pl.DataFrame) -> tuple[Trait, ...]:
    """An attribute that only restates the plan adds nothing, and would share its effect."""
    names = [name for name in rows.columns if name == _PRICE or name.startswith("attribute:")]
    n_plans = rows["plan"].n_unique()
    varied = [name for name in names if rows.select("plan", name).n_unique() > n_plans]
    return tuple(Trait.of(rows[name]) for name in varied[:_MOST_TRAITS])


def levels_of(traits: tuple[Trait, ...], rows: pl.DataFrame) -> dict[str, pl.Expr]:
    """A trait that the rows lack has no effect."""
    return {trait.key: trait.level() for trait in traits if trait.column in rows.columns}
