"""The usual recipes, to measure the model against. Each learns from mature users only."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.features.table import FeatureTable
from ltvtool.ltv.model import LtvModel, as_predictions, longest_windows
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.replay import train_after_replay
from ltvtool.ltv.training import MIN_USERS, train
from ltvtool.options.ltv import FeatureSet, Loss

LABELS = {
    "multiplier": "Early revenue x multiplier",
    "l2_snapshot": "L2, snapshot features",
    "huber": "Huber, all features",
    "hurdle": "Hurdle, all features",
}
_TREES: dict[str, tuple[Loss, FeatureSet]] = {
    "l2_snapshot": ("l2", "snapshot"),
    "huber": ("huber", "all"),
    "hurdle": ("hurdle", "all"),
}


class Predictor(Protocol):
    def predict(self, table: FeatureTable) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Multiplier:
    """Revenue in the window, times what mature users made of theirs."""

    by_window: Mapping[int, float]
    trained_through: int

    def predict(self, table: FeatureTable) -> pl.DataFrame:
        observed = pl.col("observed_revenue")
        pieces = [
            rows.select(
                "user",
                *table.spec.attribute_columns.values(),
                window=pl.lit(window, pl.Int32),
                observed_revenue=observed,
                predicted_future=observed * (self.by_window[window] - 1),
                predicted_ltv=observed * self.by_window[window],
            )
            for window, rows in longest_windows(table, tuple(self.by_window))
        ]
        return as_predictions(table, pl.concat(pieces), self.trained_through)


@dataclass(frozen=True)
class PlainTrees:
    """LightGBM under one loss, with no calibration and no interval."""

    model: LtvModel

    def predict(self, table: FeatureTable) -> pl.DataFrame:
        return self.model.predict(table).drop("future_variance", "shared_error")


def fit_baselines(table: FeatureTable, names: Sequence[str], seed: int) -> dict[str, Predictor]:
    """Those of the named baselines that the table has enough mature users for."""
    fitted: dict[str, Predictor] = {}
    for name in names:
        with suppress(NotEnoughDataError):
            fitted[name] = _multiplier(table) if name == "multiplier" else _trees(table, name, seed)
    return fitted


def fit_contenders(
    table: FeatureTable, seed: int = 0, baselines: bool = True
) -> dict[str, Predictor]:
    """The model that `train-ltv` makes by default, and every baseline, for a backtest."""
    default = train_after_replay(table, Recipe(seed=seed))
    return {"default": default, **fit_baselines(table, tuple(LABELS) if baselines else (), seed)}


def _trees(table: FeatureTable, name: str, seed: int) -> PlainTrees:
    loss, features = _TREES[name]
    return PlainTrees(train(table, Recipe(loss, "off", features, calibrate=False, seed=seed)))


def _multiplier(table: FeatureTable) -> Multiplier:
    actual = table.actual(table.spec.horizon)
    is_mature = actual.is_not_null() & ~table.users["veteran"]
    by_window = {}
    for window, rows in table.features.items():
        mature = rows.filter(is_mature.gather(rows["user"]))
        early = mature["observed_revenue"].to_numpy().sum()
        if mature.height < MIN_USERS or early <= 0:
            raise NotEnoughDataError("Too few mature users paid early to give a multiplier.")
        by_window[window] = float(actual.gather(mature["user"]).to_numpy().sum() / early)
    return Multiplier(by_window, table.as_of - table.spec.horizon)
