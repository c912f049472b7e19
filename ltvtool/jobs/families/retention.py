"""`predict` for retention: a saved curve, beside what a log or a table shows."""

from ltvtool.activity import Activity
from ltvtool.days import DAYS_PER_PERIOD
from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout
from ltvtool.ingest.tables.schedule import read_installs
from ltvtool.jobs.families import FamilyJobs
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import WITHOUT_A_LOG, ReadOptions
from ltvtool.options.retention import PredictRetentionOptions
from ltvtool.report.pages.retention.metrics import PAGES
from ltvtool.report.pages.retention.outlook import prediction_page
from ltvtool.result import Result
from ltvtool.retention.family import RetentionFamily
from ltvtool.retention.model import KIND, RetentionModel
from ltvtool.retention.projection import Projection


def predict(
    model: RetentionModel,
    source: Inputs | Activity | None,
    given: FamilyOptions,
    reading: ReadOptions,
) -> Result:
    options = given.chosen(PredictRetentionOptions, KIND)
    plan = read_installs(options.decisions.installs, model.unit)
    horizon = options.horizon_in(model.unit) or model.horizon
    cohorts = None
    if source is None:
        reading.refuse_all_but(WITHOUT_A_LOG, "without events or a table")
    else:
        period = model.unit if model.unit in DAYS_PER_PERIOD else None
        layout = CohortLayout(period, model.by, options.burn_in, options.values)
        cohorts = read_cohorts(source, reading, layout)
        if cohorts.unit != model.unit and "period" not in (cohorts.unit, model.unit):
            raise InputError(f"The model counts {model.unit}s, and this input {cohorts.unit}s.")
    projection = Projection(model, cohorts, horizon, options.decisions, plan)
    return Result(prediction_page(projection), projection.table)


JOBS = FamilyJobs(RetentionFamily(), PAGES, RetentionModel.from_file, predict)
