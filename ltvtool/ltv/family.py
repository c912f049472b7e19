"""LTV as `predict`, `evaluate` and `backtest` see it. See `evaluation.family`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from ltvtool.activity import Activity, Needs, Shard
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.groups import COHORT
from ltvtool.features import window_spec
from ltvtool.features.installs import Installs
from ltvtool.features.table import shard_table
from ltvtool.features.table_plan import TablePlan
from ltvtool.features.window_spec import Days, FeatureSpec, parse_ages
from ltvtool.ltv import judging, prediction
from ltvtool.ltv.model import LtvModel
from ltvtool.ltv.outcomes import with_outcomes
from ltvtool.modelfile import ModelFile

DEFAULT_HORIZON = window_spec.DEFAULT_HORIZON
KEY = ("user_id",)
OUTCOME = "actual_ltv"
COLUMNS: Mapping[str, type[pl.DataType]] = {
    **dict.fromkeys(("install_date", "as_of", "trained_through"), pl.Date),
    **dict.fromkeys(("window", "horizon"), pl.Int32),
    **dict.fromkeys(("in_sample", "veteran"), pl.Boolean),
    **dict.fromkeys(
        ("observed_revenue", "predicted_future", "predicted_ltv", "actual_ltv"), pl.Float64
    ),
    **dict.fromkeys(("future_variance", "shared_error"), pl.Float64),
}

predict = prediction.predict
metrics = judging.figures
judge = judging.judge
outcomes = with_outcomes


def load(file: ModelFile) -> LtvModel:
    return LtvModel.from_file(file)


def needs(predictions: pl.DataFrame | None) -> Needs:
    """Everything: judging also measures the drift of the features."""
    return Needs()


class _Contender(NamedTuple):
    spec: FeatureSpec
    model: Any


def train(
    activity: Activity,
    horizon: int,
    seed: int,
    *,
    window: Days | None = None,
    burn_in: int | str | None = None,
    baselines: bool = True,
) -> dict[str, _Contender]:
    from ltvtool.ltv.baselines import fit_contenders
    from ltvtool.ltv.training import MAX_TRAINING_USERS

    plan = TablePlan.choose(activity, parse_ages(window, horizon), burn_in)
    models = fit_contenders(plan.build(MAX_TRAINING_USERS, seed), seed, baselines)
    return {name: _Contender(plan.spec, model) for name, model in models.items()}


def forecast(model: _Contender, activity: Activity, day: int, until: int) -> pl.DataFrame:
    """The installs that finish their first window while the model is in use."""
    first, last = day + 1 - model.spec.windows[0], until - model.spec.windows[0]
    # Any burn-in ended before the installs that the model was trained on, so before these.
    installs = Installs(activity.first_day, activity.first_day, activity.outages)
    pieces = activity.map(partial(_score_installs, model, installs, first, last))
    scored = [piece for piece in pieces if piece is not None]
    if not scored:
        raise NotEnoughDataError(f"Nobody installed from {date_of(first)} to {date_of(last)}.")
    # Equal spans of about a week: a calendar week cut short would add noise to the MAPE.
    n_days = last - first + 1
    span = (pl.col("install_date").cast(pl.Int32) - first) * max(1, round(n_days / 7)) // n_days
    return pl.concat(scored).with_columns(span.alias(COHORT))


def _score_installs(
    contender: _Contender, installs: Installs, first: int, last: int, shard: Shard
) -> pl.DataFrame | None:
    new_users = shard.keep_users(pl.col("install_day").is_between(first, last))
    table = shard_table(contender.spec, installs, new_users)
    if table.users.is_empty():
        return None
    return prediction.with_context(contender.model.predict(table), table)
