"""`predict` for retention: a saved curve, beside what a log or a table shows."""

import polars as pl

from ltvtool.activity import Activity
from ltvtool.days import DAYS_PER_PERIOD
from ltvtool.errors import InputError
from ltvtool.features.cohorts import Cohorts
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout
from ltvtool.ingest.tables.schedule import read_installs
from ltvtool.jobs.families import FamilyJobs
from ltvtool.notes import Note
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import WITHOUT_A_LOG, ReadOptions
from ltvtool.options.retention import PredictRetentionOptions
from ltvtool.report.content import Report
from ltvtool.report.pages.retention.metrics import PAGES, error_sentence
from ltvtool.report.pages.retention.outlook import outlook_sections
from ltvtool.report.sections import joined
from ltvtool.result import Result
from ltvtool.retention.decisions import Terms, parse_periods
from ltvtool.retention.family import OUTCOME, RetentionFamily
from ltvtool.retention.model import KIND, RetentionModel
from ltvtool.retention.projection import Projection
from ltvtool.wording import counted


def predict(
    model: RetentionModel,
    source: Inputs | Activity | None,
    given: FamilyOptions,
    reading: ReadOptions,
) -> Result:
    options, spec = given.chosen(PredictRetentionOptions, KIND), model.spec
    terms = Terms.of(options.decisions, read_installs(options.decisions.installs, spec.unit))
    horizon = options.horizon
    last = spec.horizon if horizon is None else parse_periods(horizon, "--horizon", spec.unit)
    cohorts = None
    if source is None:
        reading.refuse_all_but(WITHOUT_A_LOG, "without events or a table")
    else:
        period = spec.unit if spec.unit in DAYS_PER_PERIOD else None
        layout = CohortLayout(period, spec.by, options.burn_in, options.values)
        cohorts = read_cohorts(source, reading, layout)
        if cohorts.unit != spec.unit and "period" not in (cohorts.unit, spec.unit):
            raise InputError(f"The model counts {spec.unit}s, and this input {cohorts.unit}s.")
    projected = Projection(model, cohorts, last, terms, _is_after(cohorts, model))
    table = projected.table()
    sections = outlook_sections(projected)
    seen = table.filter(pl.col("period") > 0, pl.col(OUTCOME).is_not_null())
    if seen.height:
        caveat = " The fit may have seen some of it." if seen["in_sample"].any() else ""
        sections.append(Report("", None, [error_sentence(seen) + caveat]))
    if n_new := len(projected.groups) - len(spec.groups):
        text = f"Not in the model, so given everyone's curve: {counted(n_new, 'group')}."
        sections.append(Report("", None, notes=[Note(text)]))
    as_of = cohorts.as_of if cohorts else spec.as_of
    return Result(joined("Retention", as_of, sections, cohorts.notes if cohorts else ()), table)


def _is_after(cohorts: Cohorts | None, model: RetentionModel) -> bool:
    """Whether every user is known to have installed after the fit. Cohorts are named by date."""
    as_of = model.spec.as_of
    if cohorts is None or as_of is None or not cohorts.is_log:
        return False
    return bool((cohorts.cells["cohort"] > as_of.isoformat()).all())


JOBS = FamilyJobs(RetentionFamily(), PAGES, RetentionModel.from_file, predict)
