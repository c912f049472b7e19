"""A trained churn model: what it says of active users, and its file."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.activity import Needs
from ltvtool.churn.classifier import MEMBERS, Classifier, Kind
from ltvtool.churn.examples import Past, Question
from ltvtool.churn.linear import Bounded, Linear
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import Stay, Worth
from ltvtool.features.snapshot_timeline import Floats
from ltvtool.fitting.boosting import Booster
from ltvtool.modelfile import Model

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
class ChurnModel(Model):
    """Trained on a log from `first_day` to `as_of`."""

    kind = KIND

    question: Question
    first_day: date
    as_of: date
    method: Kind
    scorer: Scorer
    selection: Selection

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

    def __post_init__(self) -> None:
        spec, scorer, members = self.question.features, self.scorer, self.scorer.classifier.members
        names = tuple(feature.name for feature in spec.features)
        parts = [*members.values(), *([scorer.stay.booster] if scorer.stay else [])]
        encodings = [part.encoding for part in parts if isinstance(part, Booster)]
        terms = [term for part in parts if isinstance(part, Linear) for term in part.terms]
        if not (
            encodings
            and set(members) == set(MEMBERS[self.method])
            and all(each == encodings[0] and each.names == names for each in encodings)
            and all(term.feature < len(names) for term in terms)
            and spec.has_revenue == (scorer.worth is not None)
            and spec.has_subscriptions == self.question.definition.by_cancellation
        ):
            raise ValueError("its parts are not of one model")

    @classmethod
    def from_format_1(cls, spec: Any) -> Any:
        trees = {name: saved | {"trees": name} for name, saved in spec["boosters"].items()}
        members = {name: trees.get(name, spec["linear"]) for name in MEMBERS[spec["method"]]}
        scorer = {
            "classifier": {"members": members, "shift": spec["shift"], "slope": spec["slope"]},
            "idle_rule": spec["idle_rule"],
            "worth": spec["worth"],
            "stay": spec["stay_cap"] and {"cap": spec["stay_cap"], "booster": trees["stay"]},
        }
        return spec | {"scorer": scorer}


def _idle_days(features: pl.DataFrame) -> Floats:
    """A subscriber who never came has been idle since the start."""
    return features["idle_days"].fill_null(features["tenure_days"]).cast(pl.Float64).to_numpy()
