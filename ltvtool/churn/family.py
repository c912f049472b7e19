"""Churn's side of `predict`, `evaluate` and `backtest`: see evaluation/family.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.churn.definition import DEFAULT_HORIZON, Definition, Names
from ltvtool.churn.judging import judge, metrics
from ltvtool.churn.model import ChurnModel
from ltvtool.churn.outcomes import definitions_in
from ltvtool.churn.outcomes import with_outcomes as outcomes
from ltvtool.churn.reports import scoring_report
from ltvtool.churn.scoring import COLUMNS, score_active, with_newly_flagged, with_reasons
from ltvtool.churn.training import Recipe, train_model
from ltvtool.errors import UsageError
from ltvtool.evaluation.arguments import Rate
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.predictions import read_flagged_users
from ltvtool.modelfile import ModelFile
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result

__all__ = ["COLUMNS", "DEFAULT_HORIZON", "judge", "metrics", "outcomes"]

KEY = ("user_id", "as_of")
OUTCOME = "churned"


@dataclass(frozen=True)
class _IdleBaseline:
    model: ChurnModel


def load(file: ModelFile) -> ChurnModel:
    return ChurnModel.from_file(file)


def predict(
    model: ChurnModel,
    source: Any,
    reading: dict[str, Any],
    *,
    previous: Any = None,
    precision: Rate = None,
    recall: Rate = None,
    top: Rate = None,
    rank_by: str | None = None,
) -> Result:
    if source is None:
        raise UsageError("A churn model scores a log: name the event files after the model.")
    selection = model.selection.changed(precision, recall, top, rank_by)
    flagged_before = None if previous is None else read_flagged_users(previous)
    log = read_input(source, ReadOptions.of(reading), model.needs)
    activity = model.question.features.checked(log)
    rows = with_reasons(score_active(model, activity, selection), model, activity)
    if flagged_before is not None:
        rows = with_newly_flagged(rows, flagged_before)
    return Result(scoring_report(rows, model, activity, selection), rows)


def needs(predictions: pl.DataFrame | None, churn_date_col: str | None = None, **_: Any) -> Needs:
    if predictions is None:
        return Definition.of(churn_date_col=churn_date_col).needs
    definitions = [definition for definition, _ in definitions_in(predictions)]
    return Needs(
        attributes=False,
        numerics=False,
        event_counts=any(definition.by_cancellation for definition in definitions),
        dates=tuple({name for definition in definitions for name in definition.needs.dates}),
    )


def train(
    activity: Activity,
    horizon: int,
    seed: int,
    *,
    model: str = "auto",
    active_within: int | str | None = None,
    lead: int | str | None = None,
    min_active_days: int | None = None,
    churn_event: Names = None,
    resume_event: Names = None,
    churn_date_col: str | None = None,
    usage_col: str | None = None,
) -> Mapping[str, Any]:
    definition = Definition.of(
        horizon=horizon,
        lead=lead,
        active_within=active_within,
        min_active_days=min_active_days,
        churn_event=churn_event,
        resume_event=resume_event,
        churn_date_col=churn_date_col,
    )
    fitted = train_model(activity, definition, usage_col, Recipe.of(model, seed=seed)).model
    return {"default": fitted, "idle_rule": _IdleBaseline(fitted)}


def forecast(
    model: ChurnModel | _IdleBaseline, activity: Activity, day: int, until: int
) -> pl.DataFrame:
    if isinstance(model, _IdleBaseline):
        return forecast(model.model, activity, day, until).with_columns(p_churn="p_idle_rule")
    return score_active(model, activity.cut(day), model.selection)
