"""One stream of revenue after one window, as the arrays that the model learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.features.table import FeatureTable
from ltvtool.ltv.recipe import Recipe
from ltvtool.outages import MissingDays, Stream
from ltvtool.sampling import stable_draw

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Source = Literal["purchases", "ads", "revenue"]

_BAND_ENDS = (1, 3, 7, 14, 21, 31, 45, 62, 93, 124, 155, 186, 248, 310, 372, 550, 740, 1100, 1830)
_SHOP_BUYERS = 0.8
_ALWAYS_KEPT = 30_000
# Ad revenue comes in small, even amounts, so fewer users tell as much.
_SAMPLE_BUDGET = {"purchases": 200_000, "revenue": 200_000, "ads": 50_000}


def band_edges(window: int, horizon: int) -> Integers:
    """Band b holds the ages above edges[b], through edges[b + 1]. Bands widen with age."""
    inner = [end for end in _BAND_ENDS if window * 1.15 < end < horizon / 1.1]
    return np.array([window, *inner, horizon])


def amount(source: Source, revenue: str = "revenue") -> pl.Expr:
    """The stream's part of a revenue column."""
    ads = pl.col("ad_revenue")
    parts = {"purchases": pl.col(revenue) - ads, "ads": ads, "revenue": pl.col(revenue)}
    return parts[source].round(6).alias("amount")


def missing_days(table: FeatureTable, source: Source) -> MissingDays:
    streams: tuple[Stream, ...] = ("purchases", "ads") if source == "revenue" else (source,)
    return table.outages.missing(*streams)


def in_units(features: pl.DataFrame, money: tuple[str, ...], unit: float) -> pl.DataFrame:
    """Money as multiples of a typical payment, so that the currency cannot change a tree."""
    return features.with_columns((pl.col(money).cast(pl.Float64) / unit).round(4))


@dataclass(frozen=True)
class Ledger:
    """A weighted sample of users, and their payments after the window, in multiples of `unit`.

    `weight` is how many users a row stands for; `emphasis` is that, faded by `--half-life`.
    `cohort` counts install days from `first_install`. `lived[cohort, age - window - 1]` says
    whether that day's revenue is known. `draw` is a stable random number for splitting users.
    """

    source: Source
    unit: float
    edges: Integers
    as_of: int
    first_install: int
    lived: NDArray[np.bool_]
    features: pl.DataFrame
    cohort: Integers
    weight: Floats
    emphasis: Floats
    draw: Floats
    payment_row: Integers
    payment_age: Integers
    payment: Floats

    @property
    def window(self) -> int:
        return int(self.edges[0])

    @property
    def ages(self) -> Integers:
        return np.arange(self.edges[0] + 1, self.edges[-1] + 1)

    @property
    def install_days(self) -> Integers:
        return self.first_install + np.arange(len(self.lived))

    @cached_property
    def band_of_age(self) -> Integers:
        return np.searchsorted(self.edges, self.ages) - 1

    @cached_property
    def earned(self) -> Floats:
        """Users by bands: net revenue so far."""
        n_bands = len(self.edges) - 1
        cell = self.payment_row * n_bands + self.band_of_age[self.payment_age - self.window - 1]
        sums = np.bincount(cell, self.payment, len(self.cohort) * n_bands)
        return sums.reshape(-1, n_bands).astype(np.float64)

    @cached_property
    def first_payment_age(self) -> Floats:
        """Infinite for a user who has not paid since the window."""
        first = np.full(len(self.cohort), np.inf)
        paid = self.payment > 0
        np.minimum.at(first, self.payment_row[paid], self.payment_age[paid].astype(np.float64))
        return first

    @property
    def n_payers(self) -> int:
        return int((self.earned.sum(axis=1) > 0).sum())

    @property
    def is_shop(self) -> bool:
        """Nearly everyone buys at once: the log is of customers, not of players."""
        has_bought = self.features["purchases"].to_numpy() > 0
        return bool(np.average(has_bought, weights=self.weight) > _SHOP_BUYERS)

    def by_band(self, by_age: NDArray[np.number]) -> Floats:
        """Sums over the last axis, from ages to bands."""
        return np.asarray(np.add.reduceat(by_age, self.edges[:-1] - self.window, axis=-1))

    def by_cohort(self, by_user: Floats) -> Floats:
        """Weighted sums of a users-by-bands array, by install day."""
        sums = [np.bincount(self.cohort, self.weight * band, len(self.lived)) for band in by_user.T]
        return np.column_stack(sums).astype(np.float64)


def open_ledger(table: FeatureTable, window: int, source: Source, recipe: Recipe) -> Ledger:
    """The stream among the users fit to learn from, some of whom must have brought any."""
    least_age = table.spec.horizon if recipe.immature == "off" else window
    rows = table.features[window]
    users = table.users[rows["user"]]
    usable = ~users["veteran"] & (users["install_day"] + least_age <= table.as_of)
    rows, users = rows.filter(usable), users.filter(usable)
    row_of_user = np.full(table.users.height, -1)
    row_of_user[rows["user"].to_numpy()] = np.arange(rows.height)

    money = table.revenue.select("user", "age", amount(source)).filter(pl.col("amount") != 0)
    money = money.filter(row_of_user[money["user"].to_numpy()] >= 0)
    unit = float(np.abs(money["amount"].to_numpy()).mean())
    missing = missing_days(table, source)
    paid_on = table.users["install_day"].gather(money["user"]) + money["age"]
    money = money.filter(pl.col("age") > window, ~missing.is_lost(paid_on))
    row = row_of_user[money["user"].to_numpy()]
    payment = (money["amount"].to_numpy() / unit).round(9)

    chance = _chance_kept(rows, np.bincount(row, np.abs(payment), rows.height), source)
    draw = stable_draw(users["user_id"], recipe.seed)
    kept = draw < chance
    install_day = users["install_day"].to_numpy().astype(np.int64)[kept]
    days = np.arange(install_day.min(), install_day.max() + 1)
    calendar_day = days[:, None] + np.arange(window + 1, table.spec.horizon + 1)
    fading = 0.5 ** ((days[-1] - install_day) / (recipe.half_life or np.inf))
    emphasis = fading.clip(1e-6) / chance[kept]
    money_columns = tuple(feature.name for feature in table.spec.features if feature.is_money)
    return Ledger(
        source=source,
        unit=unit,
        edges=band_edges(window, table.spec.horizon),
        as_of=table.as_of,
        first_install=int(days[0]),
        lived=(calendar_day <= table.as_of) & ~missing.is_lost(calendar_day),
        features=in_units(rows.filter(kept).drop("user"), money_columns, unit),
        cohort=install_day - days[0],
        # Without young cohorts to follow, fading is the level's only way to keep up.
        weight=emphasis if recipe.immature == "off" else 1 / chance[kept],
        emphasis=emphasis,
        draw=(draw[kept] * 1e6) % 1,  # Its later digits owe nothing to being kept.
        payment_row=(kept.cumsum() - 1)[row[kept[row]]],
        payment_age=money["age"].to_numpy().astype(np.int64)[kept[row]],
        payment=payment[kept[row]],
    )


def _chance_kept(rows: pl.DataFrame, later: NDArray[np.number], source: Source) -> Floats:
    """Payers are kept, and the crowd who never pay is thinned, the idle most of all."""
    if rows.height <= _ALWAYS_KEPT:
        return np.ones(rows.height)
    early = rows.select(amount(source, "observed_revenue").abs()).to_series().to_numpy()
    signs = (rows["active_days"].to_numpy(), early, early > 0, later, later > 0)
    interest = 0.3 + sum(sign / (sign.mean() or 1) for sign in signs)
    return np.asarray(np.minimum(interest * _SAMPLE_BUDGET[source] / np.sum(interest), 1))
