"""The `features` job: the table that a model learns from."""

from functools import partial

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.features.streaming import streamed
from ltvtool.features.table_file import to_frame
from ltvtool.features.table_plan import TablePlan
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input
from ltvtool.options.any_family import FeaturesOptions
from ltvtool.options.churn import ChurnOptions
from ltvtool.options.ltv import AgeOptions
from ltvtool.report.pages.features import churn_features_page, ltv_features_page
from ltvtool.result import Result

MAX_ROWS_IN_MEMORY = 250_000


def build_features(events: Inputs | Activity, *, options: FeaturesOptions) -> Result:
    """A row of features per user, and what came of each so far.

    An LTV table of over 250,000 rows is a LazyFrame, computed a shard at a time as it is written
    or collected.
    """
    return _BUILDERS[options.for_](events, options)


def _window_features(events: Inputs | Activity, options: FeaturesOptions) -> Result:
    own = options.family.chosen(AgeOptions, options.for_)
    ages = own.settled()
    needs = Needs(event_counts_through=max(ages[0]))
    plan = TablePlan.choose(read_input(events, options.reading, needs), ages, own.burn_in)
    is_small = plan.counts["kept"] * len(plan.spec.windows) <= MAX_ROWS_IN_MEMORY
    pieces = partial(plan.map, to_frame)
    return Result(ltv_features_page(plan), pl.concat(pieces()) if is_small else streamed(pieces))


def _snapshot_features(events: Inputs | Activity, options: FeaturesOptions) -> Result:
    # Imported here, so that a table for LTV does not wait for LightGBM.
    from ltvtool.churn.definition import Definition
    from ltvtool.churn.examples import features_now, settle_task

    own = options.family.chosen(ChurnOptions, options.for_)
    definition = Definition.of(own.horizon, own.labels)
    activity = read_input(events, options.reading, definition.needs)
    activity, task = settle_task(activity, definition, own.labels.usage_col)
    table = activity.reduce(partial(features_now, task, activity.outages))
    return Result(churn_features_page(task.features, table.height, activity), table)


_BUILDERS = {"ltv": _window_features, "churn": _snapshot_features}
