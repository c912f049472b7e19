"""The `fit-retention` job: fit a retention curve, forecast it, and say what an install is worth."""

from collections.abc import Mapping
from typing import Any

from ltvtool.errors import UsageError
from ltvtool.evaluation.arguments import Rate
from ltvtool.evaluation.groups import By, parse_by
from ltvtool.evaluation.sections import joined
from ltvtool.features.cohorts import Cohorts
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout, typed_cohorts
from ltvtool.ingest.tables.schedule import Installs, read_installs
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result
from ltvtool.retention.comparison import Comparison
from ltvtool.retention.decisions import Terms, parse_periods
from ltvtool.retention.fit_report import fit_sections
from ltvtool.retention.outlook_report import outlook_sections
from ltvtool.retention.points import Points
from ltvtool.retention.projection import Projection
from ltvtool.retention.training import Training, check_choices

_DEFAULT_HORIZONS = {"day": 180, "week": 52, "month": 24}
_LEAST_OTHER_HORIZON = 12


def fit_retention(
    events: Any = None,
    *,
    points: str | Mapping[int, float | str] | None = None,
    model: str = "auto",
    fit_through: int | str | None = None,
    horizon: int | str | None = None,
    period: str | None = None,
    kind: str | None = None,
    by: By = None,
    burn_in: int | str | None = None,
    values: str | None = None,
    cohort_size: int | None = None,
    revenue: bool = True,
    arpdau: float | None = None,
    ad_share: Rate = None,
    cpi: float | None = None,
    store_fee: Rate = None,
    installs: Installs = None,
    target_dau: float | None = None,
    **reading: Any,
) -> Result:
    """Fit `events` (a log or a retention table) or `points`, such as {1: 0.4, 7: 0.19}.

    The table has a row per period from 0 to the horizon, for each group of `by`. Without
    `revenue`, the log's own is left out.
    """
    check_choices(model, kind)
    layout = CohortLayout(period, parse_by(by), burn_in, values, cohort_size)
    if (events is None) == (points is None):
        raise UsageError("Give either EVENTS (a log or a retention table) or --points.")
    if points is None:
        cohorts = read_cohorts(events, ReadOptions.of(reading), layout)
    else:
        ReadOptions.of(reading)
        cohorts = typed_cohorts(points, layout)
    unit = cohorts.unit
    planned = read_installs(installs, unit)
    terms = Terms.of(arpdau, ad_share, cpi, store_fee, planned, target_dau)
    through = None if fit_through is None else parse_periods(fit_through, "--fit-through", unit)
    last = (
        _default_horizon(cohorts, through)
        if horizon is None
        else parse_periods(horizon, "--horizon", unit)
    )

    training = Training.of(cohorts, through, kind)
    fitted = training.model(model, last, revenue=revenue)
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
