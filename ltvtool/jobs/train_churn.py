"""The `train-churn` job: learn who will leave soon, and measure how well on later dates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ltvtool.churn.definition import Definition, Names
from ltvtool.churn.reports import training_report
from ltvtool.churn.selection import Selection
from ltvtool.churn.training import DEFAULT_MAX_DAYS, Recipe, train_model
from ltvtool.evaluation.arguments import Rate
from ltvtool.evaluation.gates import Gates
from ltvtool.ingest.inputs import read_input
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result


def train_churn(
    events: Any,
    *,
    horizon: int | str | None = None,
    active_within: int | str | None = None,
    lead: int | str | None = None,
    min_active_days: int | None = None,
    churn_event: Names = None,
    resume_event: Names = None,
    churn_date_col: str | None = None,
    usage_col: str | None = None,
    model: str = "auto",
    tune: int = 0,
    oversample: Rate = None,
    param: Sequence[str] | Mapping[str, Any] | None = None,
    max_days: int | str = DEFAULT_MAX_DAYS,
    precision: Rate = None,
    recall: Rate = None,
    top: Rate = None,
    rank_by: str | None = None,
    min_auc: Rate = None,
    max_bias: Rate = None,
    seed: int = 0,
    **reading: Any,
) -> Result:
    """The model, with the predictions behind its error figures as the result's table.

    `top` is a count of users if a whole number, and a share if a fraction or "10%".
    """
    definition = Definition.of(
        horizon=horizon,
        lead=lead,
        active_within=active_within,
        min_active_days=min_active_days,
        churn_event=churn_event,
        resume_event=resume_event,
        churn_date_col=churn_date_col,
    )
    recipe = replace(
        Recipe.of(model, tune, oversample, param, max_days, seed),
        selection=Selection().changed(precision, recall, top, rank_by),
    )
    gates = Gates.of(max_bias=max_bias, min_auc=min_auc)
    activity = read_input(events, ReadOptions.of(reading), definition.needs)
    trained = train_model(activity, definition, usage_col, recipe)
    return Result(
        training_report(trained, recipe, activity),
        trained.predictions,
        trained.model,
        failed_gates=gates.failures(trained.scorecards[trained.model.method]),
    )
