"""The `compare` job: an experiment's effect on LTV, revenue, conversion and retention."""

from ltvtool.activity import Activity
from ltvtool.exclusions import naming_exclusions
from ltvtool.experiments.comparison import Comparison
from ltvtool.experiments.enrolment import needs_of
from ltvtool.features.installs import find_installs
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.options.compare import CompareOptions
from ltvtool.report.pages.comparison import comparison_page
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.result import Result


def compare(events: Inputs | Activity, *, options: CompareOptions) -> Result:
    """How each arm of an experiment differs from the control.

    The result's table has a row per arm and metric. Its interval is of the difference.
    """
    activity = read_input(events, options.reading, needs_of(options.design))
    installs = find_installs(activity, options.burn_in)
    notes = [*activity.notes, *(() if options.design.has_existing_users else installs.notes)]
    with naming_exclusions(notes):
        comparison = Comparison.of(activity, installs, options)
    report = comparison_page(comparison, nouns_for(activity.is_shop), notes)
    return Result(report, comparison.table)
