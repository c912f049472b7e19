"""A trained churn model: what it says of active users, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.activity import Needs
from ltvtool.churn.classifier import MEMBERS, Classifier, Kind, Member
from ltvtool.churn.definition import Days
from ltvtool.churn.examples import Past, Question
from ltvtool.churn.linear import Bounded, Linear
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import Stay, Worth
from ltvtool.features.snapshot_timeline import Floats
from ltvtool.fitting.boosting import Booster
from ltvtool.modelfile import Model, ModelFile

KIND = "churn"

_IDLE_BANDS = 15
_PRIOR_SNAPSHOTS = 5


@dataclass(frozen=True)
class IdleRule:
    """The usual recipe: the past churn rate of users who had been away as long."""

    edges: Annotated[tuple[Bounded, ...], Field(max_length=_IDLE_BANDS)]
    rates: tuple[Annotated[float, Field(ge=0, le=1)], ...]

    def __post_init__(self) -> None:
        if len(self.rates) != len(self.edges) + 1:
            raise ValueError("there must be a rate for each band")

    @classmethod
    def fit(cls, past: Past) -> Self:
        idle, churned = _idle_days(past.features), past["churned"]
        edges = np.unique(
            np.quantile(idle, np.arange(1, _IDLE_BANDS) / _IDLE_BANDS, method="lower")
        )
        bands = np.searchsorted(edges, idle)
        cases = np.bincount(bands, churned, len(edges) + 1) + _PRIOR_SNAPSHOTS * churned.mean()
        rates = cases / (np.bincount(bands, minlength=len(edges) + 1) + _PRIOR_SNAPSHOTS)
        return cls(tuple(edges.tolist()), tuple(rates.tolist()))

    def predict(self, features: pl.DataFrame) -> Floats:
        return np.array(self.rates)[np.searchsorted(self.edges, _idle_days(features))]


@dataclass(frozen=True)
class Scorer:
    """From features to the per-user columns."""

    classifier: Classifier
    idle_rule: IdleRule
    worth: Worth | None
    stay: Stay | None = None

    def score(self, features: pl.DataFrame) -> pl.DataFrame:
        matrix = self.classifier.trees.encoding.encode(features)
        chances, unknown = self.classifier.predict(matrix), np.full(len(matrix), np.nan)
        columns = {
            "p_churn": chances,
            "expected_remaining_days": self.stay.predict(matrix) if self.stay else unknown,
            "revenue_at_risk": chances * self.worth.predict(features) if self.worth else unknown,
            "idle_days": _idle_days(features).astype(np.int32),
            "tenure_days": features["tenure_days"].cast(pl.Int32),
            "p_idle_rule": self.idle_rule.predict(features),
        }
        scores = pl.DataFrame(columns, nan_to_null=True)
        return scores.with_columns(
            pl.col(pl.Float64).exclude("expected_remaining_days").round(6),
            pl.col("expected_remaining_days").round(2),
        )


@dataclass(frozen=True)
class _Saved:
    question: Question
    first_day: date
    as_of: date
    method: Kind
    selection: Selection
    shift: Bounded
    slope: Bounded
    linear: Linear | None
    idle_rule: IdleRule
    worth: Worth | None
    stay_cap: Days | None
    boosters: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class ChurnModel(Model):
    """Trained on a log from `first_day` to `as_of`."""

    question: Question
    first_day: date
    as_of: date
    method: Kind
    scorer: Scorer
    selection: Selection
    reading: Mapping[str, Any]

    @property
    def needs(self) -> Needs:
        """What must be read of a log to score it."""
        definition, spec = self.question.definition, self.question.features
        levels = self.scorer.classifier.trees.encoding.levels
        return replace(
            definition.needs,
            attributes=bool(spec.attributes),
            text_attributes=tuple(
                name for name, column in spec.attribute_columns.items() if column in levels
            ),
            numerics=bool(spec.numerics or spec.usage),
            event_counts=bool(spec.events) or definition.by_cancellation,
        )

    def to_file(self) -> ModelFile:
        classifier, stay = self.scorer.classifier, self.scorer.stay
        members = {**classifier.members, "stay": stay.booster if stay else None}
        boosters = {name: found for name, found in members.items() if isinstance(found, Booster)}
        linear = members.get("linear")
        saved = _Saved(
            question=self.question,
            first_day=self.first_day,
            as_of=self.as_of,
            method=self.method,
            selection=self.selection,
            shift=classifier.shift,
            slope=classifier.slope,
            linear=linear if isinstance(linear, Linear) else None,
            idle_rule=self.scorer.idle_rule,
            worth=self.scorer.worth,
            stay_cap=stay.cap if stay else None,
            boosters={name: booster.spec() for name, booster in boosters.items()},
        )
        texts = {name: booster.text for name, booster in boosters.items()}
        return ModelFile(KIND, saved, texts, self.reading)

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        saved = file.spec_as(_Saved)
        names = [name for name in MEMBERS[saved.method] if name != "linear"]
        boosters = {
            name: Booster.load(saved.boosters.get(name), file.boosters.get(name, ""))
            for name in names + ["stay"] * bool(saved.stay_cap)
        }
        if not _fits_together(saved, list(boosters.values())):
            raise file.damaged("its parts are not of one model")
        members: dict[str, Member] = {name: boosters[name] for name in names}
        if saved.linear:
            members["linear"] = saved.linear
        scorer = Scorer(
            Classifier(members, saved.shift, saved.slope),
            saved.idle_rule,
            saved.worth,
            Stay(saved.stay_cap, boosters["stay"]) if saved.stay_cap else None,
        )
        return cls(
            saved.question,
            saved.first_day,
            saved.as_of,
            saved.method,
            scorer,
            saved.selection,
            file.reading,
        )


def _fits_together(saved: _Saved, boosters: list[Booster]) -> bool:
    spec, encoding = saved.question.features, boosters[0].encoding
    terms = saved.linear.terms if saved.linear else ()
    return (
        encoding.names == tuple(feature.name for feature in spec.features)
        and all(booster.encoding == encoding for booster in boosters)
        and all(term.feature < len(encoding.names) for term in terms)
        and spec.has_revenue == (saved.worth is not None)
        and spec.has_subscriptions == saved.question.definition.by_cancellation
    )


def _idle_days(features: pl.DataFrame) -> Floats:
    """A subscriber who never came has been idle since the start."""
    return features["idle_days"].fill_null(features["tenure_days"]).cast(pl.Float64).to_numpy()
