"""LTV models in format 1. They can be opened and scored with, and are no longer made.

    future revenue = score(features) * group adjustments(band) * payback(install day, band)

The score blends a non-negative linear rule with boosted trees. Such a model knows no user past
their window, so its updated LTV is revenue to date plus what is left of the window's curve.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray, SavedFloats, SavedInts
from ltvtool.features.table import FeatureTable
from ltvtool.fitting.boosting import Booster, Encoding, Matrix
from ltvtool.ltv.correction.scorer import Size, in_units
from ltvtool.ltv.curves import expected_by
from ltvtool.ltv.models.explain import reasons
from ltvtool.ltv.models.windowed import Day, Future, TierBounds, WindowedModel

# The feature that each term of the linear rule but the first stands for.
_TERM_FEATURES = (
    *("observed_revenue", "observed_revenue", "purchase_days"),
    *("active_days", "observed_revenue", "purchase_days"),
)
_RECENT_DAYS = 60

_Log = Annotated[float, Field(ge=-50, le=50)]
_Effects = list[tuple[_Log, _Log, _Log]]
_Terms = Annotated[list[Size], Field(min_length=7, max_length=7)]


@dataclass(frozen=True)
class _Trees:
    """With `leaning`, the trees correct the linear score."""

    folds: Annotated[tuple[Booster, ...], Field(min_length=1, max_length=10)]
    leaning: bool


@dataclass(frozen=True)
class _Payback:
    """`rate` is `days` of install by bands of age; `within` is each age's share of its band."""

    edges: SavedInts
    within: SavedFloats
    days: SavedFloats
    rate: SavedFloats
    doubt: SavedFloats

    def __post_init__(self) -> None:
        edges, n_days = self.edges.ravel(), self.days.size
        _require(
            all(a < b for a, b in pairwise(edges))
            and self.rate.shape == (n_days, len(edges) - 1)
            and self.within.shape == (edges[-1] - edges[0],)
            and self.doubt.shape == self.days.shape == (n_days,),
            "its payback curve is not whole",
        )

    def reached(self, age: int) -> FloatArray:
        """The share of each band's revenue that is in by that age."""
        ages = np.arange(self.edges[0] + 1, self.edges[-1] + 1)
        return np.add.reduceat(self.within * (ages <= age), self.edges[:-1] - self.edges[0])


@dataclass(frozen=True)
class _Adjustments:
    """Each effect is three logs: on all revenue, on late revenue, and on recent installs."""

    newest_install: Day
    lateness: SavedFloats
    log_scores: Annotated[list[float], Field(min_length=1)]
    by_score: _Effects
    by_attribute: dict[str, _Effects]

    def apply(self, scores: FloatArray, matrix: Matrix, install_days: IntArray) -> FloatArray:
        log_score = np.log(scores.clip(1e-12))
        effect = np.column_stack(
            [np.interp(log_score, self.log_scores, e) for e in np.transpose(self.by_score)]
        )
        for name, effects in self.by_attribute.items():
            codes = matrix.values[:, matrix.encoding.names.index(name)]
            effect += np.array(effects)[np.nan_to_num(codes, nan=len(effects) - 1).astype(np.int64)]
        recency = np.exp((install_days - self.newest_install).clip(None, 0) / _RECENT_DAYS)
        flat = effect[:, 0] + effect[:, 2] * recency
        return np.asarray(scores[:, None] * np.exp(flat[:, None] + effect[:, 1:2] * self.lateness))


class _Scores(NamedTuple):
    terms: FloatArray
    matrix: Matrix
    parts: dict[str, FloatArray]
    blended: FloatArray


@dataclass(frozen=True)
class _Stream:
    source: Literal["purchases", "ads", "revenue"]
    unit: Annotated[float, Field(ge=1e-9, le=1e30)]
    ad_share: Size
    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    levels: dict[str, tuple[str, ...]]
    weights: _Terms
    means: _Terms
    pay_rate: Size
    blend: Annotated[dict[str, Size], Field(min_length=1)]
    trees: dict[str, _Trees]
    adjustments: _Adjustments
    payback: _Payback
    dispersion: Size
    power: Annotated[float, Field(ge=1, le=2)]

    def __post_init__(self) -> None:
        learners = {"linear", "flat", *self.trees, *["hurdle"] * ("amount" in self.trees)}
        _require(self.blend.keys() <= learners, "it blends a learner that it lacks")
        _require(self.levels.keys() <= set(self.columns), "it has levels without a column")
        _require(all(len(set(row)) == len(row) for row in self.levels.values()), "a level repeats")
        saved = self.adjustments
        _require(saved.lateness.shape == self.payback.rate.shape[1:], "its bands differ")
        _require(len(saved.log_scores) == len(saved.by_score), "its tiers differ")
        for name, effects in saved.by_attribute.items():
            fits = name in self.levels and len(effects) == len(self.levels[name]) + 1
            _require(fits, f"its levels of {name} differ")

    def scores(self, rows: pl.DataFrame, money: Sequence[str]) -> _Scores:
        scaled = in_units(rows, money, self.unit)
        matrix, terms = Encoding(self.columns, self.levels).encode(scaled), self._terms(scaled)
        linear = terms @ self.weights
        chance = -np.expm1(-self.pay_rate * linear).clip(-0.999, -1e-9)
        parts = {"linear": linear, "flat": np.ones(len(linear)), "chance": chance}
        for name, trees in self.trees.items():
            offset = np.log(linear) if trees.leaning else 0.0
            parts[name] = np.mean([fold.predict(matrix, offset) for fold in trees.folds], 0).clip(0)
        if "amount" in parts:
            parts["hurdle"] = parts["chance"] * parts["amount"]
        blended = np.asarray(sum(weight * parts[name] for name, weight in self.blend.items()))
        return _Scores(terms, matrix, parts, blended)

    def by_band(self, scores: _Scores, install_days: IntArray) -> FloatArray:
        rates = [np.interp(install_days, self.payback.days, band) for band in self.payback.rate.T]
        adjusted = self.adjustments.apply(scores.blended, scores.matrix, install_days)
        return np.asarray(adjusted * np.column_stack(rates))

    def effects(self, scores: _Scores, names: list[str]) -> FloatArray:
        """Users by features: roughly the log of the factor by which each moved the score."""
        parts, linear = scores.parts, np.zeros((len(scores.terms), len(names)))
        moves = (scores.terms - self.means) * self.weights * 2 / (parts["linear"] + 1)[:, None]
        for name, move in zip(_TERM_FEATURES, moves.T[1:], strict=True):
            is_ads = name == "observed_revenue" and self.source == "ads"
            linear[:, names.index("ad_revenue" if is_ads else name)] += move
        effects, columns = np.zeros_like(linear), [names.index(name) for name in self.columns]
        for learner, weight in self.blend.items():
            share = (weight * parts[learner] / scores.blended.clip(1e-300))[:, None]
            effects += share * linear * (learner == "linear")
            for name in ("chance", "amount") if learner == "hurdle" else (learner,):
                if trees := self.trees.get(name):
                    moves = np.mean([fold.contributions(scores.matrix) for fold in trees.folds], 0)
                    if trees.folds[0].link == "identity":
                        typical = np.abs(parts[name] - moves.sum(axis=1))
                        moves = 2 * moves / (parts[name] + typical).clip(1e-9)[:, None]
                    effects[:, columns] += share * moves
                    effects += share * linear * trees.leaning
        return effects

    def _terms(self, scaled: pl.DataFrame) -> FloatArray:
        whole, ads = pl.col("observed_revenue"), pl.col("ad_revenue")
        spend = (
            {"purchases": whole - ads, "ads": ads, "revenue": whole}[self.source].round(6).clip(0)
        )
        present = ((pl.col("last_active_day").fill_null(-1) + 1) / (self.payback.edges[0] + 1)) ** 3
        visits, paid = pl.col("active_days"), pl.col("purchase_days")
        terms = (
            visits * 0 + 1,
            spend,
            spend.sqrt(),
            paid,
            present * visits,
            present * spend,
            present * paid,
        )
        named = (term.cast(pl.Float64).alias(str(index)) for index, term in enumerate(terms))
        return scaled.select(named).fill_null(0).to_numpy()


@dataclass(frozen=True)
class _Window:
    streams: Annotated[tuple[_Stream, ...], Field(min_length=1, max_length=2)]
    tier_bounds: TierBounds


@dataclass(frozen=True)
class Format1Model(WindowedModel):
    by_window: Mapping[int, _Window]

    def __post_init__(self) -> None:
        super().__post_init__()
        names = {feature.name for feature in self.features.features}
        for window, own in self.by_window.items():
            for stream in own.streams:
                ages = stream.payback.edges[[0, -1]].tolist()
                _require(ages == [window, self.horizons[-1]], "its ages differ")
                _require(set(stream.columns) <= names, "it reads an unknown feature")

    @classmethod
    def from_format_1(cls, spec: Any) -> Any:
        if len(spec["windows"]) != len(windows := spec["features"]["windows"]):
            raise IndexError
        by_window = {
            window: own | {"streams": [_with_boosters(stream, window) for stream in own["streams"]]}
            for window, own in zip(windows, spec["windows"], strict=True)
        }
        return spec | {"by_window": by_window}

    @property
    def tier_bounds(self) -> Mapping[int, tuple[float, ...]]:
        return {window: own.tier_bounds for window, own in self.by_window.items()}

    def at_window(
        self,
        table: FeatureTable,
        window: int,
        rows: pl.DataFrame,
        ages: Sequence[int],
        explain: bool,
    ) -> tuple[Future, pl.DataFrame]:
        install_days = table.users["install_day"].gather(rows["user"]).to_numpy().astype(np.int64)
        names = [feature.name for feature in self.features.features]
        futures, chances, effects = [], [], np.zeros((rows.height, len(names) * explain))
        for stream in self.by_window[window].streams:
            scores, payback = stream.scores(rows, self.features.money_columns), stream.payback
            by_band = stream.by_band(scores, install_days)
            total = by_band.sum(axis=1)
            future = Future(
                np.column_stack([by_band * stream.unit @ payback.reached(age) for age in ages]),
                stream.ad_share * total * stream.unit,
                stream.dispersion * total**stream.power * stream.unit**2,
                np.square(
                    total * np.interp(install_days, payback.days, payback.doubt) * stream.unit
                ),
            )
            futures.append(future)
            chances.append(scores.parts["chance"])
            if explain:
                effects += stream.effects(scores, names) * future.by_age[:, -1:]
        whole = Future(*(np.sum(parts, axis=0) for parts in zip(*futures, strict=True)))
        more = pl.DataFrame({"p_pay": chances[0]})
        if explain:
            more = more.hstack(reasons(self.features, rows, effects))
        return whole._replace(shared_error=np.sqrt(whole.shared_error)), more

    def since(self, table: FeatureTable, rows: pl.DataFrame, ages: Sequence[int]) -> Future:
        marks = sorted({*self.checkpoints, *ages[:-1]})
        curves = self._as_logged(table, marks, False).with_columns(horizon=ages[-1])
        today = table.as_of - table.users["install_day"].gather(rows["user"])
        lived = expected_by(curves, today)
        left = [expected_by(curves, today * 0 + age) - lived for age in ages]
        by_age = np.column_stack(left).clip(0)
        share = by_age[:, -1] / rows["predicted_future"].to_numpy().clip(1e-300)
        parts = ("predicted_future_ads", "future_variance", "shared_error")
        return Future(by_age, *(share * rows[name].to_numpy() for name in parts))


def _with_boosters(stream: Any, window: int) -> Any:
    """Format 1 named each booster's file by its place, and kept their columns once."""

    def booster(name: str, fold: int, link: str) -> Any:
        spec = {"names": stream["columns"], "levels": stream["levels"], "link": link}
        return spec | {"trees": f"d{window}-{stream['source']}-{name}-{fold}"}

    trees = {
        name: own | {"folds": [booster(name, *fold) for fold in enumerate(own["links"])]}
        for name, own in stream["trees"].items()
    }
    return stream | {"trees": trees}


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
