"""The `forecast` job: revenue by the calendar, from today's users and from those to come."""

from dataclasses import replace

from ltvtool.activity import Activity
from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.gates import failed_gates
from ltvtool.exclusions import naming_exclusions
from ltvtool.features.installs import find_installs
from ltvtool.features.leaks import without_leaks
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.calendar import read_calendar
from ltvtool.jobs.contractual import with_contractual_view
from ltvtool.jobs.families.forecast import forecast_result, terms_of
from ltvtool.options.forecast import ForecastOptions
from ltvtool.result import Result
from ltvtool.value.forecast import NEEDS, ForecastModel


@with_contractual_view("forecast", lambda _: NEEDS)
def forecast(events: Inputs | Activity, *, options: ForecastOptions) -> Result:
    """Revenue in each period after as-of, with 80% intervals.

    The result's table has a row per period (and group), and `tables["per_user"]` a row per user.
    The gates test the same forecast as made from the log's earlier dates.
    """
    calendar = read_calendar(options.calendar, options.reading)
    activity = without_leaks(read_input(events, options.reading, NEEDS))
    terms = terms_of(options.outlook, activity)
    installs = find_installs(activity, options.outlook.burn_in)
    with naming_exclusions([*activity.notes, *installs.notes]):
        model = ForecastModel.fit(activity, installs, calendar, options.seed)
    result, error = forecast_result(model, activity, installs, terms)
    failed = failed_gates(options.gates, error.metrics if error else Metrics())
    return replace(result, model=model, failed_gates=failed)
