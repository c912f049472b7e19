"""The `fit-retention` job: fit a retention curve, forecast it, and say what an install is worth."""

from dataclasses import replace
from typing import cast

from ltvtool.activity import Activity
from ltvtool.days import DAYS_PER_PERIOD, Period
from ltvtool.errors import UsageError
from ltvtool.exclusions import naming_exclusions
from ltvtool.features.cohorts import Cohorts, cohort_needs
from ltvtool.features.installs import find_installs
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_cohorts, read_input
from ltvtool.ingest.tables.retention import CohortLayout, typed_cohorts
from ltvtool.ingest.tables.schedule import read_installs
from ltvtool.jobs.contractual import with_contractual_view
from ltvtool.options.reading import WITHOUT_A_LOG
from ltvtool.options.retention import FitRetentionOptions
from ltvtool.report.pages.retention.fit import fit_page
from ltvtool.result import Result
from ltvtool.retention.model import AUTO, check_model_name
from ltvtool.retention.projection import Projection
from ltvtool.retention.review import CurveCautions, ModelComparison
from ltvtool.retention.training import Training, default_horizon
from ltvtool.value.next_install import InstallValue


@with_contractual_view("retention", lambda options: cohort_needs(options.by))
def fit_retention(
    events: Inputs | Activity | None = None, *, options: FitRetentionOptions
) -> Result:
    """Fit `events` (a log or a retention table) or `points`, such as {1: 0.4, 7: 0.19}.

    The table has a row per period from 0 to the horizon, for each group of `by`. Without
    `revenue`, the log's own is left out.
    """
    check_model_name(options.model)
    cohorts = _read(events, options)
    plan = read_installs(options.decisions.installs, cohorts.unit)
    through = options.fit_through_in(cohorts.unit)
    horizon = options.horizon_in(cohorts.unit) or default_horizon(cohorts, through)

    with naming_exclusions(cohorts.notes):
        training = Training.of(cohorts, through, options.kind)
        model = training.model(options.model, horizon, revenue=options.revenue)
    is_priced = model.whole.arpdau and options.decisions.arpdau is None
    if isinstance(events, Activity) and is_priced and options.model == AUTO:
        model = replace(model, install_value=_install_value(events, options, through))
    projection = Projection(model, cohorts, horizon, options.decisions, plan)
    comparison = ModelComparison.of(training, cohorts, horizon)
    report = fit_page(projection, cohorts, training, comparison, CurveCautions.of(training, model))
    return Result(report, projection.table, model)


def _install_value(
    events: Activity, options: FitRetentionOptions, through: int | None
) -> InstallValue | None:
    activity = read_input(events, options.reading)
    days_each = DAYS_PER_PERIOD[cast(Period, options.period or "day")]
    last_age = None if through is None else int((through + 1) * days_each) - 1
    return InstallValue.of(activity, find_installs(activity, options.burn_in), last_age)


def _read(events: Inputs | Activity | None, options: FitRetentionOptions) -> Cohorts:
    if (events is None) == (options.points is None):
        raise UsageError("Give either EVENTS (a log or a retention table) or --points.")
    if options.period == "year":
        raise UsageError("--period year is for subscriptions.", "Use day, week or month.")
    layout = CohortLayout(
        options.period, options.by, options.burn_in, options.values, options.cohort_size
    )
    if events is None:
        options.reading.refuse_all_but(WITHOUT_A_LOG, "with --points")
        return typed_cohorts(options.points, layout)
    return read_cohorts(events, options.reading, layout)
