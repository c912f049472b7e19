"""The pages of `train-churn` and `predict` on a table with a row per customer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.selection import Selection
from ltvtool.churn.tables.model import TableChurnModel
from ltvtool.churn.tables.training import FOLDS, LabelledFit
from ltvtool.features.labelled_table import LabelledTable
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.options.churn import ChurnRecipe
from ltvtool.report.content import Report
from ltvtool.report.pages.churn.metrics import PAGES, details
from ltvtool.report.pages.churn.scoring import ListWording, Remaining, list_page
from ltvtool.report.pages.churn.training import driver_blocks, fit_cautions, labelled_cards
from ltvtool.wording import counted, shown

_LEAST_ROWS_JUDGED = 30


def table_training_page(fit: LabelledFit, given: LabelledTable, recipe: ChurnRecipe) -> Report:
    model, rows, life = fit.model, fit.predictions, fit.model.remaining_life
    errors = details(rows, labelled_cards(fit.scorecards, model.method, recipe))
    setting = [
        f"Churn is {given.churn_is}.",
        f"The model learnt from {counted(len(model.table.columns), 'column')} of "
        f"{counted(rows.height, 'customer')}. Its figures are cross-validated in {FOLDS} folds and "
        "are not out of time: on later customers they are likely to be worse.",
    ]
    values = {
        **errors.values,
        "target": model.table.target,
        "columns": list(model.table.columns),
        "leaks": [it.column for it in fit.suspects if it.is_leak],
        "model": model.method,
        "model_id": model.model_id,
        "out_of_time": False,
        "examples": rows.height,
        "checked": rows.height,
        "remaining_life_cap": life.cap if life else None,
        "tuned": dict(fit.tuned),
    }
    cautions = fit_cautions(fit.scorecards[model.method], rows, recipe, "customers")
    return Report(
        "Churn model",
        given.as_of,
        [*errors.answers, *setting],
        [*PAGES.figures(churn_metrics(rows)), *errors.blocks, *driver_blocks(fit.drivers)],
        [*given.notes, *_leak_notes(fit), *_training_notes(fit, given), *cautions],
        values,
    )


def _leak_notes(fit: LabelledFit) -> Iterator[Note]:
    for suspect in fit.suspects:
        name, share = suspect.column, shown(suspect.explained, "percent")
        if not suspect.is_leak:
            text = (
                f"The column {name!r} alone explains {share} of who churned, and may be a leak. If "
                f"it was not known beforehand, pass --ignore-col {name}."
            )
        else:
            text = f"The column {name!r} gives away who churned, so it is probably a leak. " + (
                "It is used because --attribute names it: expect far worse results later."
                if name in fit.model.table.columns
                else f"It is left out; if it was really known beforehand, pass --attribute {name}."
            )
        yield Note(text, problem=True)


def _training_notes(fit: LabelledFit, given: LabelledTable) -> Iterator[Note]:
    if blanks := given.churned.null_count():
        yield Note(f"Left out {counted(blanks, 'customer')} whose label is blank.")
    if (labelled := given.churned.count()) > fit.predictions.height:
        yield Note(f"The model learnt from a sample of the {labelled:,} labelled customers.")
    if life := fit.model.remaining_life:
        text = (
            f"Remaining life is in the unit of {fit.model.table.tenure!r}, and is capped at "
            f"{shown(life.cap)}, as far as the table follows customers."
        )
        unseen = f" It does not use {listed(fit.clocks)}, which grow with tenure."
        yield Note(text + unseen * bool(fit.clocks))


def table_scoring_page(
    rows: pl.DataFrame,
    model: TableChurnModel,
    table: LabelledTable,
    selection: Selection,
    by: Sequence[str],
) -> Report:
    remaining = None
    if life := model.remaining_life:
        meaning = f"mean, in the unit of {model.table.tenure}; none counts above {shown(life.cap)}"
        remaining = Remaining("remaining_life", "Remaining life", "Life left", "number", meaning)
    wording = ListWording(
        "customer",
        f"the outcome that {model.table.target!r} marked in training",
        f"p_churn times {model.table.revenue}",
        remaining,
    )
    page = list_page(rows, selection, by, wording)
    values = {
        "model": model.method,
        "model_id": model.model_id,
        "remaining_life_cap": life.cap if life else None,
    }
    notes = [*table.notes, *_mismatch_notes(rows, model, table), *page.notes]
    return replace(page, as_of=table.as_of, notes=notes, values=values)


def _mismatch_notes(
    rows: pl.DataFrame, model: TableChurnModel, table: LabelledTable
) -> Iterator[Note]:
    if seen := int(rows["in_sample"].sum()):
        yield Note(f"The model was trained on {counted(seen, 'row')} of these: they are in-sample.")
    levels = model.classifier.trees.encoding.levels
    for name in model.table.columns:
        values = table.values[name].drop_nulls()
        known = values.is_in(levels[name]).sum() if name in levels else len(values)
        if known <= len(values) / 2 and rows.height >= _LEAST_ROWS_JUDGED:
            text = f"The column {name!r} is blank, or holds mostly values that the model never saw."
            yield Note(text, problem=True)
