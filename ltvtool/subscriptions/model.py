"""The renewal model: the hazard, trial conversion, and when in a period people cancel."""

from dataclasses import dataclass
from typing import Annotated, Self

import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.features.subscriptions.periods import month_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.fitting.effects import Effects, Term
from ltvtool.subscriptions.hazard import Hazard
from ltvtool.subscriptions.notice import Notice, notices_of, with_undated
from ltvtool.subscriptions.traits import Trait, levels_of, traits_of

_CONVERSION = (
    Term(None, 1.5, "one", mean=-0.5),
    Term("plan", 0.3, is_learned=True),
    Term("trend", 0.05, is_learned=True, is_walk=True),
    Term("shock", 0.05, is_learned=True),
)
_TRAIT_SD = 0.15


@dataclass(frozen=True)
class Conversion:
    """The log-odds that a trial is followed by a payment."""

    effects: Effects
    traits: tuple[Trait, ...]

    @classmethod
    def fit(cls, data: Subscriptions) -> Self:
        trials = data.trials.filter(pl.col("due") + data.trial_retries.grace <= data.as_of)
        traits = traits_of(trials)
        columns = _trial_columns(trials, traits)
        cells = columns.with_columns(trials["converted"]).group_by(columns.columns)
        counts = cells.agg(events=pl.sum("converted"), exposure=pl.len()).sort(pl.all())
        terms = [*_CONVERSION, *(Term(it.key, _TRAIT_SD, is_learned=True) for it in traits)]
        return cls(Effects.fit(counts, terms, "logistic"), traits)

    def log_odds(self, trials: pl.DataFrame, with_draws: bool) -> FloatArray:
        return self.effects.at(_trial_columns(trials, self.traits), with_draws)


@dataclass(frozen=True)
class Renewals:
    """`assumed` is the chance of each renewal of a plan whose period nobody has yet completed."""

    as_of: int
    hazard: Hazard
    notices: tuple[Notice, ...]
    conversion: Conversion
    assumed: Annotated[float, Field(gt=0, lt=1)] | None = None

    @classmethod
    def fit(cls, data: Subscriptions, assumed: float | None = None) -> Self:
        notices = notices_of(data)
        hazard = Hazard.fit(data, notices)
        return cls(data.as_of, hazard, with_undated(notices, data), Conversion.fit(data), assumed)

    def reached(self, period: float) -> int:
        return dict(self.hazard.reached).get(period, 0)


def _trial_columns(trials: pl.DataFrame, traits: tuple[Trait, ...]) -> pl.DataFrame:
    month = pl.lit(pl.Series(month_of(trials["start"])))
    return trials.select("plan", **levels_of(traits, trials), trend=month, shock=month, one=1.0)
