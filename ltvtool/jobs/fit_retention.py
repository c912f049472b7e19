"""The `fit-retention` job: fit a retention curve, forecast it, and say what an install is worth."""

from ltvtool.activity import Activity
from ltvtool.errors import UsageError
from ltvtool.features.cohorts import Cohorts
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout, typed_cohorts
from ltvtool.ingest.tables.schedule import read_installs
from ltvtool.options.reading import WITHOUT_A_LOG
from ltvtool.options.retention import FitRetentionOptions
from ltvtool.report.pages.retention.fit import fit_sections
from ltvtool.report.pages.retention.outlook import outlook_sections
from ltvtool.report.sections import joined
from ltvtool.result import Result
from ltvtool.retention.comparison import Comparison
from ltvtool.retention.decisions import Terms, parse_periods
from ltvtool.retention.points import Points
from ltvtool.retention.projection import Projection
from ltvtool.retention.training import Training, check_choices

_DEFAULT_HORIZONS = {"day": 180, "week": 52, "month": 24}
_LEAST_OTHER_HORIZON = 12


def fit_retention(
    events: Inputs | Activity | None = None, *, options: FitRetentionOptions
) -> Result:
    """Fit `events` (a log or a retention table) or `points`, such as {1: 0.4, 7: 0.19}.

    The table has a row per period from 0 to the horizon, for each group of `by`. Without
    `revenue`, the log's own is left out.
    """
    check_choices(options.model, options.kind)
    layout = CohortLayout(
        options.period, options.by, options.burn_in, options.values, options.cohort_size
    )
    if (events is None) == (options.points is None):
        raise UsageError("Give either EVENTS (a log or a retention table) or --points.")
    if events is None:
        options.reading.refuse_all_but(WITHOUT_A_LOG, "with --points")
        cohorts = typed_cohorts(options.points, layout)
    else:
        cohorts = read_cohorts(events, options.reading, layout)
    unit, fit_through, horizon, kind = (
        cohorts.unit,
        options.fit_through,
        options.horizon,
        options.kind,
    )
    terms = Terms.of(options.decisions, read_installs(options.decisions.installs, unit))
    through = None if fit_through is None else parse_periods(fit_through, "--fit-through", unit)
    last = (
        _default_horizon(cohorts, through)
        if horizon is None
        else parse_periods(horizon, "--horizon", unit)
    )

    training = Training.of(cohorts, through, kind)
    fitted = training.model(options.model, last, revenue=options.revenue)
    projection = Projection(fitted, cohorts, last, terms)
    comparison = Comparison.of(training, cohorts, last)
    sections = [
        *outlook_sections(projection),
        *fit_sections(fitted.spec, training, comparison, cohorts, stated_kind=kind is not None),
    ]
    report = joined("Retention", cohorts.as_of, sections, cohorts.notes)
    return Result(report, projection.table(), fitted)


def _default_horizon(cohorts: Cohorts, through: int | None) -> int:
    """The usual one, or far enough to show all of a table and something held out."""
    known = int(Points.pooled(cohorts.cells).periods.max(initial=0))
    usual = _DEFAULT_HORIZONS.get(cohorts.unit, max(_LEAST_OTHER_HORIZON, min(2 * known, 180)))
    return usual if cohorts.is_log and (through or 0) < usual else max(usual, known)
