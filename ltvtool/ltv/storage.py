"""An LTV model as JSON and LightGBM text. Every size and value is checked on the way back in."""

from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ltvtool.features.window_spec import FeatureSpec
from ltvtool.fitting.boosting import Booster, Encoding
from ltvtool.ltv.adjustments import Adjustments
from ltvtool.ltv.intervals import Luck
from ltvtool.ltv.learners import Trees
from ltvtool.ltv.ledger import Source
from ltvtool.ltv.linear import TERM_FEATURES, Linear
from ltvtool.ltv.model import KIND, VALUE_TIERS, LtvModel
from ltvtool.ltv.payback import Payback
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.scorer import Scorer
from ltvtool.ltv.shifts import Shift
from ltvtool.ltv.stream import Stream, WindowModel
from ltvtool.modelfile import ModelFile
from ltvtool.options.ltv import AgeOptions

_Day = Annotated[int, Field(ge=-700_000, le=2_900_000)]
_Size = Annotated[float, Field(ge=0, le=1e30)]
_Share = Annotated[float, Field(ge=0, le=1.000001)]
_Log = Annotated[float, Field(ge=-50, le=50)]
_Effects = list[tuple[_Log, _Log, _Log]]
_Terms = Annotated[
    list[_Size], Field(min_length=len(TERM_FEATURES) + 1, max_length=len(TERM_FEATURES) + 1)
]


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class _Trees(_Saved):
    links: list[str] = Field(min_length=1, max_length=10)
    leaning: bool


class _Payback(_Saved):
    edges: list[Annotated[int, Field(ge=0, le=10_000)]] = Field(min_length=2, max_length=50)
    within: list[_Share]
    days: list[float] = Field(min_length=1, max_length=200)
    rate: list[list[_Size]]
    doubt: list[_Size]
    shifts: list[tuple[_Share, tuple[str, str, str, _Day, bool]]]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        ascend = all(a < b for row in (self.edges, self.days) for a, b in pairwise(row))
        _require(ascend and len(self.within) == self.edges[-1] - self.edges[0], "its ages differ")
        _require(len(self.days) == len(self.rate) == len(self.doubt), "its periods differ")
        _require({len(row) for row in self.rate} == {len(self.edges) - 1}, "its bands differ")
        return self


class _Adjustments(_Saved):
    newest_install: _Day
    lateness: list[Annotated[float, Field(ge=-1, le=2)]]
    log_scores: list[_Log] = Field(min_length=1)
    by_score: _Effects
    by_attribute: dict[str, _Effects]


class _Stream(_Saved):
    source: Source
    unit: float = Field(ge=1e-9, le=1e30)
    ad_share: _Share
    columns: tuple[str, ...] = Field(min_length=1)
    levels: dict[str, tuple[str, ...]]
    weights: _Terms
    means: _Terms
    pay_rate: _Size
    blend: dict[str, _Size] = Field(min_length=1)
    trees: dict[str, _Trees]
    adjustments: _Adjustments
    payback: _Payback
    dispersion: _Size
    power: float = Field(ge=1, le=2)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        learners = {"linear", "flat", *self.trees, *["hurdle"] * ("amount" in self.trees)}
        _require(self.blend.keys() <= learners, "it blends a learner that it lacks")
        _require(self.levels.keys() <= set(self.columns), "it has levels without a column")
        _require(all(len(set(row)) == len(row) for row in self.levels.values()), "a level repeats")
        saved = self.adjustments
        _require(len(saved.lateness) == len(self.payback.edges) - 1, "its bands differ")
        _require(len(saved.log_scores) == len(saved.by_score), "its tiers differ")
        for name, effects in saved.by_attribute.items():
            fits = name in self.levels and len(effects) == len(self.levels[name]) + 1
            _require(fits, f"its levels of {name} differ")
        return self


class _Window(_Saved):
    streams: list[_Stream] = Field(min_length=1, max_length=2)
    oldest_age: int
    is_soft_launch: bool
    tier_bounds: tuple[float, ...] = Field(max_length=len(VALUE_TIERS) - 1)


class _Model(_Saved):
    features: FeatureSpec
    as_of: _Day
    trained_through: _Day
    recipe: Recipe
    windows: list[_Window]

    @model_validator(mode="after")
    def _ages_agree(self) -> Self:
        spec = self.features
        ages = AgeOptions.of({"window": spec.windows, "horizon": spec.horizons}).settled()
        _require(ages == (spec.windows, spec.horizons), "ages")
        _require(len(spec.windows) == len(self.windows), "its windows differ")
        names = [feature.name for feature in spec.features]
        _require(len(set(names)) == len(names), "a feature repeats")
        for window, saved in zip(spec.windows, self.windows, strict=True):
            for stream in saved.streams:
                edges = stream.payback.edges
                _require((edges[0], edges[-1]) == (window, spec.horizon), "its ages differ")
                _require(set(stream.columns) <= set(names), "it reads an unknown feature")
        return self


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def to_file(model: LtvModel) -> ModelFile:
    boosters = {
        _booster_name(window, stream.scorer.source, name, fold): booster.text
        for window, own in model.by_window.items()
        for stream in own.streams
        for name, trees in stream.scorer.trees.items()
        for fold, booster in enumerate(trees.folds)
    }
    spec = {
        "features": model.features.to_json(),
        "as_of": model.as_of,
        "trained_through": model.trained_through,
        "recipe": asdict(model.recipe),
        "windows": [
            vars(own) | {"streams": [_saved_stream(stream) for stream in own.streams]}
            for own in model.by_window.values()
        ],
    }
    return ModelFile(KIND, spec, boosters, model.reading)


def _booster_name(window: int, source: str, name: str, fold: int) -> str:
    return f"d{window}-{source}-{name}-{fold}"


def _saved_stream(stream: Stream) -> dict[str, Any]:
    scorer = stream.scorer
    return {
        "source": scorer.source,
        "unit": stream.unit,
        "ad_share": stream.ad_share,
        "columns": stream.encoding.names,
        "levels": stream.encoding.levels,
        **vars(scorer.linear),
        "pay_rate": scorer.pay_rate,
        "blend": scorer.blend,
        "trees": {
            name: {"links": [fold.link for fold in trees.folds], "leaning": trees.leaning}
            for name, trees in scorer.trees.items()
        },
        "adjustments": vars(stream.adjustments),
        "payback": vars(stream.payback),
        **vars(stream.luck),
    }


def from_file(file: ModelFile) -> LtvModel:
    saved = file.spec_as(_Model)
    money = tuple(feature.name for feature in saved.features.features if feature.is_money)
    by_window = {
        window: WindowModel(
            tuple(_stream(file, stream, window, money) for stream in own.streams),
            own.oldest_age,
            own.is_soft_launch,
            own.tier_bounds,
        )
        for window, own in zip(saved.features.windows, saved.windows, strict=True)
    }
    return LtvModel(
        saved.features,
        saved.as_of,
        saved.trained_through,
        saved.recipe,
        by_window,
        reading=file.reading,
    )


def _stream(file: ModelFile, saved: _Stream, window: int, money: tuple[str, ...]) -> Stream:
    def booster(name: str, fold: int, link: str) -> Booster:
        member = _booster_name(window, saved.source, name, fold)
        if member not in file.boosters:
            raise file.damaged(f"it lacks the trees {member}")
        spec = {"names": saved.columns, "levels": saved.levels, "link": link}
        return Booster.load(spec, file.boosters[member])

    trees = {
        name: Trees(tuple(booster(name, *fold) for fold in enumerate(own.links)), own.leaning)
        for name, own in saved.trees.items()
    }
    linear = Linear(np.array(saved.weights), np.array(saved.means))
    adjusted, payback = saved.adjustments, saved.payback
    return Stream(
        unit=saved.unit,
        ad_share=saved.ad_share,
        money_columns=money,
        encoding=Encoding(saved.columns, saved.levels),
        scorer=Scorer(saved.source, window, linear, saved.pay_rate, saved.blend, trees),
        adjustments=Adjustments(
            adjusted.newest_install,
            np.array(adjusted.lateness),
            np.array(adjusted.log_scores),
            np.array(adjusted.by_score),
            {name: np.array(effects) for name, effects in adjusted.by_attribute.items()},
        ),
        payback=Payback(
            edges=np.array(payback.edges),
            within=np.array(payback.within),
            days=np.array(payback.days),
            rate=np.array(payback.rate),
            doubt=np.array(payback.doubt),
            shifts=tuple((chance, Shift(*shift)) for chance, shift in payback.shifts),
        ),
        luck=Luck(saved.dispersion, saved.power),
    )
