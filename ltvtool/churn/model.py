"""A trained churn model: what it says of active users, and its file."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.activity import Needs
from ltvtool.arrays import FloatArray
from ltvtool.churn.classifier import MEMBERS, Classifier, Kind
from ltvtool.churn.examples import ChurnTask, TrainingSet
from ltvtool.churn.linear import Bounded
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import RemainingDays, StayerRevenue
from ltvtool.modelfile import Model
from ltvtool.value.valuation import Valuation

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
    def fit(cls, examples: TrainingSet) -> Self:
        idle, churned = _idle_days(examples.features), examples["churned"]
        edges = np.unique(
            np.quantile(idle, np.arange(1, _IDLE_BANDS) / _IDLE_BANDS, method="lower")
        )
        bands = np.searchsorted(edges, idle)
        cases = np.bincount(bands, churned, len(edges) + 1) + _PRIOR_SNAPSHOTS * churned.mean()
        rates = cases / (np.bincount(bands, minlength=len(edges) + 1) + _PRIOR_SNAPSHOTS)
        return cls(tuple(edges.tolist()), tuple(rates.tolist()))

    def predict(self, features: pl.DataFrame) -> FloatArray:
        return np.array(self.rates)[np.searchsorted(self.edges, _idle_days(features))]


@dataclass(frozen=True)
class ChurnScorer:
    """From features to the per-user columns."""

    classifier: Classifier
    idle_rule: IdleRule
    stayer_revenue: StayerRevenue | None
    remaining_days: RemainingDays | None = None

    def score(self, features: pl.DataFrame) -> pl.DataFrame:
        matrix = self.classifier.trees.encoding.encode(features)
        chances, unknown = self.classifier.predict(matrix), np.full(len(matrix), np.nan)
        columns = {
            "p_churn": chances,
            "expected_remaining_days": self.remaining_days.predict(matrix)
            if self.remaining_days
            else unknown,
            "revenue_at_risk": chances * self.stayer_revenue.predict(features)
            if self.stayer_revenue
            else unknown,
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

    task: ChurnTask
    first_day: date
    as_of: date
    method: Kind
    scorer: ChurnScorer
    selection: Selection
    valuation: Valuation | None = None

    @property
    def needs(self) -> Needs:
        """What must be read of a log to score it."""
        definition, spec = self.task.definition, self.task.features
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
        spec, scorer, stays = self.task.features, self.scorer, self.scorer.remaining_days
        if not (
            scorer.classifier.is_of(self.method, tuple(feature.name for feature in spec.features))
            and (stays is None or stays.booster.encoding == scorer.classifier.trees.encoding)
            and spec.has_revenue == (scorer.stayer_revenue is not None)
            and spec.has_subscriptions == self.task.definition.by_cancellation
        ):
            raise ValueError("its parts are not of one model")

    @classmethod
    def from_format_1(cls, spec: Any) -> Any:
        trees = {name: saved | {"trees": name} for name, saved in spec["boosters"].items()}
        members = {name: trees.get(name, spec["linear"]) for name in MEMBERS[spec["method"]]}
        scorer = {
            "classifier": {"members": members, "shift": spec["shift"], "slope": spec["slope"]},
            "idle_rule": spec["idle_rule"],
            "stayer_revenue": spec["worth"],
            "remaining_days": spec["stay_cap"]
            and {"cap": spec["stay_cap"], "booster": trees["stay"]},
        }
        return spec | {"task": spec["question"], "scorer": scorer}


def _idle_days(features: pl.DataFrame) -> FloatArray:
    """A subscriber who never came has been idle since the start."""
    return features["idle_days"].fill_null(features["tenure_days"]).cast(pl.Float64).to_numpy()
