"""`predict` for churn: the at-risk list."""

from dataclasses import replace

from ltvtool.activity import Activity
from ltvtool.churn.family import ChurnFamily
from ltvtool.churn.model import KIND, ChurnModel
from ltvtool.churn.scoring import (
    score_active,
    with_groups_from_log,
    with_newly_flagged,
    with_reasons,
)
from ltvtool.errors import UsageError
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.predictions import read_flagged_users
from ltvtool.jobs.families import FamilyJobs
from ltvtool.options.churn import PredictChurnOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.churn.metrics import PAGES
from ltvtool.report.pages.churn.scoring import scoring_page
from ltvtool.result import Result


def predict(
    model: ChurnModel, source: Inputs | Activity | None, given: FamilyOptions, reading: ReadOptions
) -> Result:
    options = given.chosen(PredictChurnOptions, KIND)
    if source is None:
        raise UsageError("A churn model scores a log: name the event files after the model.")
    selection = model.selection.changed(options.at_risk)
    flagged_before = None if options.previous is None else read_flagged_users(options.previous)
    needs = replace(model.needs, attributes=True) if options.by else model.needs
    activity = model.task.features.checked(read_input(source, reading, needs))
    rows = with_reasons(score_active(model, activity, selection), model, activity)
    rows = with_groups_from_log(rows, options.by, activity)
    if flagged_before is not None:
        rows = with_newly_flagged(rows, flagged_before)
    return Result(scoring_page(rows, model, activity, selection, options.by), rows)


JOBS = FamilyJobs(ChurnFamily(), PAGES, ChurnModel.from_file, predict)
