"""P(alive) as `evaluate` and `backtest` see it."""

from functools import partial
from typing import ClassVar

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.alive.metrics import EXPECTED, OUTCOME, alive_metrics, outcomes
from ltvtool.alive.model import KIND, AliveModel, parse_horizon
from ltvtool.alive.scoring import score
from ltvtool.alive.training import AliveRecipe, counting_of, train
from ltvtool.alive.visits import Visits, needs_of
from ltvtool.evaluation.family import DEFAULT, Candidate, ColumnTypes, Family, Trainer
from ltvtool.options.alive import DEFAULT_HORIZON, VisitOptions
from ltvtool.options.fields import FamilyOptions

_BASELINES = ("bg-nbd", "mbg-nbd", "pareto-nbd")


class AliveFamily(Family):
    name = KIND
    columns: ClassVar[ColumnTypes] = {
        "as_of": pl.Date,
        "in_sample": pl.Boolean,
        **dict.fromkeys(("frequency", "horizon", "r_score", "f_score", "m_score"), pl.Int32),
        **dict.fromkeys(("recency", "age", "p_alive", "p_active", EXPECTED), pl.Float64),
        **dict.fromkeys((OUTCOME, "expected_revenue", "actual_revenue"), pl.Float64),
    }
    key = ("user_id", "as_of")
    outcome = OUTCOME
    default_horizon = DEFAULT_HORIZON

    outcomes = staticmethod(outcomes)
    metrics = staticmethod(alive_metrics)

    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer:
        visits = options.chosen(VisitOptions, self.name)
        rivals = {name: name for name in _BASELINES if baselines and name != visits.model}
        training = partial(_train, visits, {DEFAULT: visits.model, **rivals}, seed)
        return Trainer(needs_of(counting_of(visits)), training, visits.period)

    def needs(self, predictions: pl.DataFrame) -> Needs:
        return Needs(attributes=False, event_counts="event" in predictions.columns, numerics=False)


def _train(
    visits: VisitOptions, models: dict[str, str], seed: int, activity: Activity, horizon: int
) -> dict[str, Candidate]:
    periods = parse_horizon(horizon, visits.period)
    recipes = {label: AliveRecipe(name, periods, seed=seed) for label, name in models.items()}
    source = Visits.of(activity, counting_of(visits))
    return {label: partial(_deployed, train(source, each).model) for label, each in recipes.items()}


def _deployed(model: AliveModel, activity: Activity, day: int, until: int) -> pl.DataFrame:
    source = Visits.of_log(activity.cut(day), model.counting)
    return score(model, source, model.horizon, discount_rate=0)
