"""`predict` for churn: the at-risk list."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from ltvtool.activity import Activity
from ltvtool.churn.family import ChurnFamily
from ltvtool.churn.model import KIND, ChurnModel
from ltvtool.churn.scoring import (
    score_active,
    with_groups_from_log,
    with_newly_flagged,
    with_reasons,
)
from ltvtool.churn.tables.model import TableChurnModel, with_later_labels
from ltvtool.errors import UsageError
from ltvtool.features.labelled_table import TableSpec
from ltvtool.groups import with_groups
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_declared, read_input
from ltvtool.ingest.tables.labelled import KnownColumnsReader
from ltvtool.ingest.tables.predictions import read_flagged_users
from ltvtool.jobs.families import FamilyJobs
from ltvtool.modelfile import ModelFile
from ltvtool.options.churn import PredictChurnOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.churn.metrics import PAGES
from ltvtool.report.pages.churn.scoring import scoring_page
from ltvtool.report.pages.churn.tables import table_scoring_page
from ltvtool.result import Result

AnyChurnModel = ChurnModel | TableChurnModel


def load(file: ModelFile) -> AnyChurnModel:
    is_of_table = isinstance(file.spec, dict) and "table" in file.spec
    return (TableChurnModel if is_of_table else ChurnModel).from_file(file)


def predict(
    model: AnyChurnModel,
    source: Inputs | Activity | None,
    given: FamilyOptions,
    reading: ReadOptions,
) -> Result:
    options = given.chosen(PredictChurnOptions, KIND)
    if source is None:
        raise UsageError("A churn model scores new data: name its files after the model.")
    selection = model.selection.changed(options.at_risk)
    flagged_before = None if options.previous is None else read_flagged_users(options.previous)
    if isinstance(model, TableChurnModel):
        reader = KnownColumnsReader(model.table, model.classifier.trees.encoding.levels, options.by)
        table = read_declared(source, reading, reader)
        rows = with_groups(model.score(table, selection), options.by, table.values.columns)
        rows = with_newly_flagged(rows, flagged_before)
        return Result(table_scoring_page(rows, model, table, selection, options.by), rows)
    needs = replace(model.needs, attributes=True) if options.by else model.needs
    activity = model.task.features.checked(read_input(source, reading, needs))
    rows = with_reasons(score_active(model, activity, selection), model, activity)
    rows = with_newly_flagged(with_groups_from_log(rows, options.by, activity), flagged_before)
    return Result(scoring_page(rows, model, activity, selection, options.by), rows)


def outcomes_from_table(
    tables: Mapping[str, pl.DataFrame], source: Inputs | Activity, reading: ReadOptions
) -> dict[str, pl.DataFrame] | None:
    """Predictions made from a table name their `target`, which a later table will have too."""
    first = next(iter(tables.values()))
    if "target" not in first.columns or "horizon" in first.columns or not first["target"].count():
        return None
    spec = TableSpec(first["target"].drop_nulls()[0])
    later = read_declared(source, reading, KnownColumnsReader(spec))
    return {label: with_later_labels(rows, later) for label, rows in tables.items()}


JOBS = FamilyJobs(ChurnFamily(), PAGES, load, predict, outcomes_from_table)
