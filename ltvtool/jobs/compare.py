"""The `compare` job: an experiment's effect on LTV, revenue, conversion and retention."""

from functools import partial

from ltvtool.activity import Activity
from ltvtool.exclusions import naming_exclusions
from ltvtool.experiments.comparison import Comparison
from ltvtool.experiments.enrolment import needs_of
from ltvtool.features.installs import find_installs
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import log_of, read_input, read_log_or_subscriptions
from ltvtool.options.compare import CompareOptions
from ltvtool.report.pages.comparison import comparison_page
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.result import Result
from ltvtool.subscriptions.experiment import renewals_to_come


def compare(events: Inputs | Activity, *, options: CompareOptions) -> Result:
    """How each arm of an experiment differs from the control.

    The result's table has a row per arm and metric. Its interval is of the difference.
    """
    needs, renewals = needs_of(options.design), None
    data = read_log_or_subscriptions(events, options.reading, needs, options.burn_in)
    if isinstance(data, Subscriptions):
        activity, renewals = log_of(data, needs), partial(renewals_to_come, data)
    else:
        activity = data if isinstance(data, Activity) else read_input(data, options.reading, needs)
    installs = find_installs(activity, options.burn_in)
    notes = [*activity.notes, *(() if options.design.has_existing_users else installs.notes)]
    with naming_exclusions(notes):
        comparison = Comparison.of(activity, installs, options, renewals)
    report = comparison_page(comparison, nouns_for(activity.is_shop), notes)
    return Result(report, comparison.table)
