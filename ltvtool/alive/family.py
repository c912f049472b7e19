"""P(alive) as `predict`, `evaluate` and `backtest` see it. See `evaluation.family`."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.alive import judging, training
from ltvtool.alive.auto import AUTO
from ltvtool.alive.journey import journey
from ltvtool.alive.model import DEFAULT_HORIZON as DEFAULT_HORIZON
from ltvtool.alive.model import MAX_DISCOUNT_RATE, AliveModel, parse_horizon
from ltvtool.alive.overview import overview
from ltvtool.alive.scoring import score
from ltvtool.alive.source import Source, needs_of
from ltvtool.alive.training import Events, Recipe, parse_counting
from ltvtool.evaluation.arguments import Rate, parse_rate
from ltvtool.evaluation.sections import joined
from ltvtool.features.rfm import require_events
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.rfm import RfmReader
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result

KEY = ("user_id", "as_of")
OUTCOME = judging.OUTCOME
COLUMNS: Mapping[str, type[pl.DataType]] = {
    "as_of": pl.Date,
    "in_sample": pl.Boolean,
    **dict.fromkeys(("frequency", "horizon", "r_score", "f_score", "m_score"), pl.Int32),
    **dict.fromkeys(("recency", "age", "p_alive", "p_active", judging.EXPECTED), pl.Float64),
    **dict.fromkeys((OUTCOME, "expected_revenue", "actual_revenue"), pl.Float64),
}

_BASELINES = ("bg-nbd", "mbg-nbd", "pareto-nbd")

load = AliveModel.from_file
outcomes = judging.outcomes
metrics = judging.metrics
judge = judging.judge


def predict(
    model: AliveModel,
    source: Any,
    reading: dict[str, Any],
    *,
    horizon: int | str | None = None,
    discount_rate: Rate = None,
    user: str | None = None,
) -> Result:
    spec = model.spec
    periods = spec.horizon if horizon is None else parse_horizon(horizon, spec.counting.period)
    rate = parse_rate(discount_rate, "--discount-rate", MAX_DISCOUNT_RATE)
    counting = spec.counting
    data = read_input(source, ReadOptions.of(reading), needs_of(counting), RfmReader(counting))
    read = Source.of(data, counting)
    return applied(model, read, periods, spec.discount_rate if rate is None else rate, user)


def applied(
    model: AliveModel, source: Source, horizon: int, discount_rate: float, user: str | None
) -> Result:
    """Every user's row and what they add up to, or one user's history."""
    if user is None:
        table = score(model, source, horizon, discount_rate)
        title, section = "Who is still around", overview(model, source, table, horizon)
    else:
        table, section = journey(model, source, str(user), horizon)
        title = "P(alive) of one user"
    return Result(joined(title, source.as_of, [section], source.notes), table, model)


def needs(predictions: pl.DataFrame | None) -> Needs:
    counts_events = predictions is None or "event" in predictions.columns
    return Needs(attributes=False, event_counts=counts_events, numerics=False)


def train(
    activity: Activity,
    horizon: int,
    seed: int,
    *,
    model: str = AUTO,
    event: Events = None,
    period: str = "day",
) -> Mapping[str, AliveModel]:
    counting = parse_counting(period, event)
    periods = parse_horizon(horizon, counting.period)
    names = {"default": model} | {name: name for name in _BASELINES if name != model}
    recipes = {label: Recipe(name, periods, seed=seed) for label, name in names.items()}
    require_events(activity, counting)
    source = Source.of_log(activity, counting)
    return {label: training.train(source, recipe).model for label, recipe in recipes.items()}


def forecast(model: AliveModel, activity: Activity, day: int, until: int) -> pl.DataFrame:
    source = Source.of_log(activity.cut(day), model.spec.counting)
    return score(model, source, model.spec.horizon, discount_rate=0)
