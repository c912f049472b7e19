"""Boosted trees under Tweedie loss (Yang, Qian and Zou 2018), for a user's coming months.

They are the member least like the others. They read money as it is, know of no cohort factor or
level, and follow a change only through the weight of recent snapshots. A snapshot too young for
its total is labelled with its revenue so far over the share that it has lived, and weighs that
share. The credibility rule spreads each total over the bands.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.fitting.boosting import Booster, Examples, Matrix, train
from ltvtool.value import constants
from ltvtool.value.snapshots import LIFETIME, PAYMENTS, TrainingSnapshots, ValueSnapshots

_LEAST_SHARE = 0.02  # Of its total, that a snapshot must have lived to be learned from.
_FEWEST_LABELS = 100  # With any revenue.
_FEWEST_PAYERS = 100  # Of a group that the trees may tell apart. `group_effects` has the others.
_ATTRIBUTE = "attribute:"


@dataclass(frozen=True)
class TotalTrees:
    """`scale` makes the trees' total that of their labels. `level` is the calendar's at as-of."""

    booster: Booster
    scale: Annotated[float, Field(ge=0, le=1e30)]
    level: Annotated[float, Field(ge=1e-30, le=1e30)]

    @classmethod
    def fit(cls, training: TrainingSnapshots, rule: FloatArray, seed: int) -> Self | None:
        """None where too few snapshots were followed by revenue. `rule` is its multiples."""
        snapshots, rates = training.snapshots, training.snapshots.rates
        net_of_level = rates.calendar.mean / rates.calendar.level
        within = training.edges[1:] <= constants.TREE_DAYS
        lived = rates.between(snapshots.cohort, training.ends, net_of_level * training.observed)
        share = (rule * lived)[:, within].sum(axis=1) / _whole(snapshots, training.edges, rule)
        earned = training.earned[:, within].sum(axis=1)
        used = share > _LEAST_SHARE
        if (earned[used] > 0).sum() < _FEWEST_LABELS:
            return None
        recency = training.recency(len(training.observed) * constants.TREE_HALF_LIFE)
        weight = (share * recency[:, within].mean(axis=1))[used]
        labels = earned[used] / share[used]
        payers = pl.Series(np.where(earned > 0, training.user, np.nan), nan_to_null=True)
        features = Matrix.of(_without_small_groups(_features(snapshots), payers))[used]
        cap = np.quantile(labels[labels > 0], 1 - constants.TREE_WINSORISED_SHARE)
        examples = Examples(features, labels.clip(0, cap), weight / weight.mean())
        booster = train(examples, constants.TREE_PARAMS, seed=seed)
        scale = weight @ labels / (weight @ booster.predict(features))
        return cls(booster, float(scale), float(rates.calendar.level[-1]))

    def multiples(self, snapshots: ValueSnapshots, edges: IntArray, rule: FloatArray) -> FloatArray:
        features = _features(snapshots)
        unknown = [name for name in self.booster.encoding.names if name not in features.columns]
        totals = self.booster.predict(
            features.with_columns(pl.lit(None, pl.Float64).alias(name) for name in unknown)
        )
        of_rule = (
            _whole(snapshots, edges, rule) * snapshots.rates.cohort[snapshots.cohort] * self.level
        )
        return np.asarray(rule * (totals * self.scale / of_rule)[:, None])


def _whole(snapshots: ValueSnapshots, edges: IntArray, rule: FloatArray) -> FloatArray:
    """The rule's total through TREE_DAYS, with no cohort or calendar factor."""
    edges = edges[edges <= constants.TREE_DAYS]
    running = snapshots.rates.baseline.age.rates(len(snapshots.rates.ticks) + edges[-1]).cumsum()
    by_band = snapshots.by_age(lambda age: np.diff(running[age[:, None] + edges], axis=1))
    return np.asarray((rule[:, : len(edges) - 1] * by_band).sum(axis=1).clip(1e-300))


def _without_small_groups(features: pl.DataFrame, payers: pl.Series) -> pl.DataFrame:
    """A payer has many snapshots, so trees would learn a small group's few payers by heart."""

    def blanked(column: pl.Series) -> pl.Series:
        pairs = pl.DataFrame({"level": column, "payer": payers})
        n_payers = pl.col("payer").drop_nulls().n_unique().over("level")
        return pairs.select(pl.when(n_payers >= _FEWEST_PAYERS).then("level")).to_series()

    texts = (one for one in features if not one.dtype.is_numeric() and one.dtype != pl.Boolean)
    return features.with_columns(blanked(column).alias(column.name) for column in texts)


def _features(snapshots: ValueSnapshots) -> pl.DataFrame:
    payments = snapshots.sums[PAYMENTS]
    lifetime = payments[:, LIFETIME] + 1e-9
    columns = {
        f"{name}_{half_life}": values
        for name, sums in zip(("money", "payments", "visits"), snapshots.sums, strict=True)
        for half_life, values in zip(constants.HALF_LIVES, sums.T, strict=True)
    }
    return pl.DataFrame(
        {
            **columns,
            "mean_payment": columns[f"money_{constants.HALF_LIVES[LIFETIME]}"] / lifetime,
            "last_weeks_share": payments[:, 1] / lifetime,
            "last_months_share": payments[:, 2] / lifetime,
            "age": snapshots.age,
            "veteran": snapshots.is_veteran,
            **{_ATTRIBUTE + column.name: column for column in snapshots.attributes},
        }
    )
