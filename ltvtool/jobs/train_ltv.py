"""`train-ltv`: a model of each user's revenue through the horizon, and its error."""

from collections.abc import Iterable, Mapping
from typing import Any

from ltvtool.days import parse_duration
from ltvtool.evaluation.arguments import Rate
from ltvtool.evaluation.gates import Gates
from ltvtool.features.table_plan import training_table
from ltvtool.features.window_spec import Days
from ltvtool.fitting.boosting import parse_params
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.ltv.prediction import prediction_table
from ltvtool.ltv.recipe import FeatureSet, Immature, Loss, Recipe
from ltvtool.ltv.replay import replay, train_after_replay
from ltvtool.ltv.training import MAX_TRAINING_USERS
from ltvtool.ltv.training_report import training_report
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result


def train_ltv(
    events: Any,
    *,
    window: Days | None = None,
    horizon: Days | None = None,
    loss: Loss = "auto",
    immature: Immature = "auto",
    features: FeatureSet = "all",
    huber_delta: float | None = None,
    half_life: int | str | None = None,
    calibrate: bool = True,
    param: Iterable[str] | Mapping[str, Any] | None = None,
    burn_in: int | str | None = None,
    max_bias: Rate = None,
    max_mape: Rate = None,
    seed: int = 0,
    **reading: Any,
) -> Result:
    """Train on events or a features table.

    The result's `model` is fitted to everything. Its `table` holds the out-of-time predictions
    that the report's error figures and the gates rest on.
    """
    gates = Gates.of(max_bias, max_mape)
    recipe = Recipe(
        loss=loss,
        immature=immature,
        features=features,
        huber_delta=huber_delta,
        half_life=None if half_life is None else parse_duration(half_life, "--half-life"),
        calibrate=calibrate,
        params=parse_params(param),
        seed=seed,
    )
    data = read_input(events, ReadOptions.of(reading), table=FeaturesReader())
    table = training_table(data, window, horizon, burn_in, MAX_TRAINING_USERS, seed)
    replayed = replay(table, recipe)
    model = train_after_replay(table, recipe, replayed)
    checked = prediction_table(replayed.model, replayed.held) if replayed else None
    report = training_report(table, model, replayed, checked)
    if checked is None:
        checked = prediction_table(model, table.keep_users(table.users["user"] == 0)).clear()
    return Result(report, checked, model, failed_gates=gates.failures(report.values))
