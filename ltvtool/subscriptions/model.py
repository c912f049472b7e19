"""The renewal model: the hazard, trial conversion, and when in a period people cancel."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.features.subscriptions.periods import advanced, month_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.fitting.effects import Effects, Term
from ltvtool.subscriptions.hazard import Hazard
from ltvtool.subscriptions.traits import Trait, levels_of, traits_of

_PROGRESS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1])
_FEWEST_LAPSES = 20
_CONVERSION = (
    Term(None, 1.5, "one", mean=-0.5),
    Term("plan", 0.3, is_learned=True),
    Term("trend", 0.05, is_learned=True, is_walk=True),
    Term("shock", 0.05, is_learned=True),
)
_TRAIT_SD = 0.15


@dataclass(frozen=True)
class Notice:
    """Of those who did not renew, the share who had cancelled by each point of their last period.

    A subscriber who is still there late in the period is that much likelier to renew. A trial has
    the period 0.
    """

    period: float
    is_first: bool
    shares: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1)], ...],
        Field(min_length=len(_PROGRESS), max_length=len(_PROGRESS)),
    ]

    def by(self, progress: FloatArray) -> FloatArray:
        return np.asarray(np.interp(progress, _PROGRESS, self.shares))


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
        return cls(data.as_of, Hazard.fit(data), _notices(data), Conversion.fit(data), assumed)

    def reached(self, period: float) -> int:
        return dict(self.hazard.reached).get(period, 0)

    def noticed(self, period: FloatArray, number: FloatArray, progress: FloatArray) -> FloatArray:
        """The share of the lapses at each renewal that are known so far into the period before."""
        shares = np.zeros(len(period))
        for notice in self.notices:
            applies = (period == notice.period) & ((number <= 1) == notice.is_first)
            shares[applies] = notice.by(progress[applies])
        return shares


def _trial_columns(trials: pl.DataFrame, traits: tuple[Trait, ...]) -> pl.DataFrame:
    month = pl.lit(pl.Series(month_of(trials["start"])))
    return trials.select("plan", **levels_of(traits, trials), trend=month, shock=month, one=1.0)


def _notices(data: Subscriptions) -> tuple[Notice, ...]:
    """From the periods that are over, as in the others only early cancellations have been seen."""
    is_over = pl.col("due") + data.retries.grace <= data.as_of
    lapsed = data.rows.filter(is_over, pl.col("end").is_not_null(), ~pl.col("switched"))
    opened = pl.lit(pl.Series(advanced(lapsed["due"], lapsed["period"], -1)))
    lapses = pl.concat(
        [
            lapsed.select(
                "period", "notice", "due", is_first=pl.col("payments") == 1, start=opened
            ),
            data.trials.filter(is_over, ~pl.col("converted")).select(
                pl.lit(0.0).alias("period"), "notice", "due", is_first=True, start="start"
            ),
        ]
    )
    # A notice on the due date itself tells nothing beforehand.
    progress = (pl.col("notice") - pl.col("start")) / (pl.col("due") - pl.col("start"))
    lapses = lapses.with_columns(progress=pl.when(progress < 1).then(progress).fill_null(np.inf))
    notices = []
    for (period,), of_period in lapses.sort("period").group_by("period", maintain_order=True):
        for is_first in (True, False):
            own = of_period.filter(is_first=is_first)
            points = (own if own.height >= _FEWEST_LAPSES else of_period)["progress"].to_numpy()
            shares = (points[:, None] <= _PROGRESS).sum(axis=0) / (len(points) + 1)
            notices.append(Notice(period, is_first, tuple(shares.round(5).tolist())))
    return tuple(notices)
