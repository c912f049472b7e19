"""The page of `train-churn`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.classifier import Kind
from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.training import ChurnFit
from ltvtool.notes import Note
from ltvtool.options.churn import ChurnRecipe
from ltvtool.report.content import Block, Chart, Column, Headline, Report, Series, Table
from ltvtool.report.pages.churn.metrics import PAGES, USELESS_AUC, details
from ltvtool.report.pages.churn.wording import churn_in_words, outage_notes
from ltvtool.wording import counted, shown

_DRIVERS_SHOWN = 8
_FEW_CASES = 100
_MOSTLY_CHURN = 0.75


def training_page(trained: ChurnFit, recipe: ChurnRecipe, activity: Activity) -> Report:
    model, rows = trained.model, trained.predictions
    definition = model.task.definition
    errors = details(rows, labelled_cards(trained.scorecards, model.method, recipe))
    first, last = rows["as_of"].min(), rows["as_of"].max()
    checked = (
        f"on later snapshots, {first!s} to {last!s}, by a model that knew only what came before"
        if trained.out_of_time
        else "on a fifth of the users, whom that model never saw"
    )
    setting = [
        f"Churn is {churn_in_words(definition)}.",
        f"The model learnt from {trained.n_examples:,} snapshots of "
        f"{counted(trained.n_users, 'user')}, and was checked {checked}.",
    ]
    values = {
        **errors.values,
        **{name: asdict(definition)[name] for name in ("horizon", "lead", "active_within")},
        "model": model.method,
        "model_id": model.model_id,
        "out_of_time": trained.out_of_time,
        "examples": trained.n_examples,
        "checked": rows.height,
        "remaining_days_cap": model.scorer.remaining_days.cap
        if model.scorer.remaining_days
        else None,
        "tuned": dict(trained.tuned),
    }
    metrics = churn_metrics(rows)
    error = (
        f"When last checked, the model expected {shown(metrics.predicted_rate, 'percent')} to "
        f"churn, and {shown(metrics.churn_rate, 'percent')} did."
    )
    return Report(
        "Churn model",
        model.as_of,
        [*errors.answers, *setting],
        [*PAGES.figures(metrics), *errors.blocks, *driver_blocks(trained.drivers)],
        [*trained.notes, *outage_notes(activity), *_cautions(trained, recipe)],
        values,
        headline=Headline(error=[error]),
    )


def labelled_cards(
    cards: Mapping[Kind, Mapping[str, Any]], chosen: Kind, recipe: ChurnRecipe
) -> dict[str, Mapping[str, Any]]:
    return {
        kind + " (chosen)" * (kind == chosen and recipe.model == "auto"): card
        for kind, card in cards.items()
    }


def driver_blocks(drivers: list[dict[str, Any]]) -> list[Block]:
    if not (rows := drivers[:_DRIVERS_SHOWN]):
        return []
    columns = [
        Column("driver", "Driver", "text"),
        Column("share", "Weight", "percent"),
        Column("riskiest", "Worst at", "text"),
        Column("riskiest_rate", "Churn", "percent"),
        Column("safest", "Best at", "text"),
        Column("safest_rate", "Churn", "percent"),
    ]
    caption = "Each stands for a group of like features. They go with churn; they may not cause it."
    bars = Series("Weight", [row["driver"] for row in rows], [row["share"] for row in rows], "bars")
    return [
        Table("drivers", "What drives churn", columns, rows, caption),
        Chart("drivers_chart", "What drives churn", [bars], y_label="Weight", y_unit="percent"),
    ]


def fit_cautions(
    card: Mapping[str, Any], checked: pl.DataFrame, recipe: ChurnRecipe, examples: str
) -> list[Note]:
    rarer, notes = min(card["actual"], 1 - card["actual"]), []
    if card["auc"] < USELESS_AUC:
        notes.append(Note("The model ranks users little better than chance.", problem=True))
    if (cases := round(rarer * card["users"])) < _FEW_CASES:
        outcome = "churn" if card["actual"] < 0.5 else "a stay"
        notes.append(Note(f"Only {cases} checked {examples} end in {outcome}: figures are rough."))
    if not checked["at_risk"].any():
        text = "No list reached --precision when checked: expect it to flag nobody."
        notes.append(Note(text, problem=True))
    if recipe.oversample and recipe.oversample <= rarer:
        notes.append(Note("--oversample changes little: the rarer outcome has that share already."))
    return notes


def _cautions(trained: ChurnFit, recipe: ChurnRecipe) -> list[Note]:
    model = trained.model
    card, definition = trained.scorecards[model.method], model.task.definition
    notes = []
    if not trained.out_of_time:
        text = (
            "The log is too short, or too thin, to check the model on later dates. It was checked "
            "on other users from the same dates, so its figures are optimistic."
        )
        notes.append(Note(text, problem=True))
    notes += fit_cautions(card, trained.predictions, recipe, "snapshots")
    one_day = (trained.checks.features["active_days"] == 1).sum() / card["users"]
    if card["actual"] > _MOSTLY_CHURN and one_day > 0.5 and not definition.by_cancellation:
        text = (
            f"{one_day:.0%} of active users came on one day only; --min-active-days 2 drops them."
        )
        notes.append(Note(text))
    if not model.scorer.remaining_days:
        notes.append(Note("The log is too short to tell expected remaining days."))
    elif model.scorer.remaining_days.cap < recipe.max_days:
        cap = counted(model.scorer.remaining_days.cap, "day")
        notes.append(Note(f"Remaining days are capped at {cap}, as far as the log follows users."))
    return notes
