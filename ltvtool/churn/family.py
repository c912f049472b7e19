"""Churn as `evaluate` and `backtest` see it."""

from functools import partial

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.churn.definition import Definition
from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.model import KIND, ChurnModel
from ltvtool.churn.outcomes import definitions_in, with_outcomes
from ltvtool.churn.scoring import COLUMNS, score_active
from ltvtool.churn.selection import Selection
from ltvtool.churn.training import train_model
from ltvtool.evaluation.family import DEFAULT, Candidate, Family, Trainer
from ltvtool.options.churn import DEFAULT_HORIZON, MAX_DAYS, BacktestChurnOptions, ChurnRecipe
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.values import parse_days


class ChurnFamily(Family):
    name = KIND
    columns = COLUMNS
    key = ("user_id", "as_of")
    outcome = "churned"
    default_horizon = DEFAULT_HORIZON

    outcomes = staticmethod(with_outcomes)
    metrics = staticmethod(churn_metrics)

    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer:
        own = options.chosen(BacktestChurnOptions, self.name)
        return Trainer(Definition.of(DEFAULT_HORIZON, own.labels).needs, partial(_train, own, seed))

    def needs(self, predictions: pl.DataFrame) -> Needs:
        definitions = [definition for definition, _ in definitions_in(predictions)]
        return Needs(
            attributes=False,
            numerics=False,
            event_counts=any(definition.by_cancellation for definition in definitions),
            dates=tuple({name for definition in definitions for name in definition.needs.dates}),
        )


def _train(
    options: BacktestChurnOptions, seed: int, activity: Activity, horizon: int
) -> dict[str, Candidate]:
    definition = Definition.of(parse_days(horizon, "--horizon", most=MAX_DAYS), options.labels)
    recipe = ChurnRecipe(model=options.model, seed=seed)
    model = train_model(activity, definition, options.labels.usage_col, recipe, Selection()).model
    return {
        DEFAULT: partial(_deployed, model, "p_churn"),
        "idle_rule": partial(_deployed, model, "p_idle_rule"),
    }


def _deployed(
    model: ChurnModel, chance: str, activity: Activity, day: int, until: int
) -> pl.DataFrame:
    return score_active(model, activity.cut(day), model.selection).with_columns(p_churn=chance)
