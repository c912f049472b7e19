"""The `fit-revenue` job: LTV, ROAS and payback from a cohort table alone."""

from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.gates import failed_gates
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_table_only
from ltvtool.ingest.tables.calendar import read_calendar
from ltvtool.ingest.tables.revenue import RevenueReader
from ltvtool.jobs.reference import read_reference
from ltvtool.options.revenue import FitRevenueOptions
from ltvtool.report.pages.revenue import revenue_page
from ltvtool.result import Result
from ltvtool.revenue.model import RevenueModel, TableFit
from ltvtool.revenue.past_error import TableError
from ltvtool.revenue.valuation import TableValue


def fit_revenue(table: Inputs, *, options: FitRevenueOptions) -> Result:
    """Carry a table of cumulative revenue by cohort to the horizon.

    The result's table has a row per cohort and group, and `tables["groups"]` one per group of `by`.
    Its model is the age curve, for a younger game's `reference`.
    """
    events = read_calendar(options.calendar, options.reading)
    reference = read_reference(options.reference)
    curve = reference.curve("revenue") if reference else None
    data = read_table_only(table, options.reading, RevenueReader(options.columns, options.by))
    fit = TableFit.of(data, events, curve)
    value = TableValue.of(fit, options.horizon, options.net)
    by = options.by or data.coarsest_groups or ("install_month",)
    groups = value.groups(by)
    error = TableError.of(data, options.horizon, events, curve)
    return Result(
        revenue_page(value, groups, by, error, options.net, reference.name if reference else None),
        value.rows(),
        RevenueModel(fit.surface.age, data.as_of),
        {"groups": groups},
        failed_gates(options.gates, error.metrics if error else Metrics()),
    )
