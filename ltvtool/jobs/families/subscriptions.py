"""`predict` for subscribers: the job that saved the model, done again on later data."""

from collections.abc import Mapping

import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import UsageError
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_subscriptions
from ltvtool.ingest.tables.kinds import SUBSCRIPTIONS, kinds_of
from ltvtool.jobs.contractual import view_of
from ltvtool.jobs.families import FamilyJobs
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.options.shared import BurnIn
from ltvtool.report.pages.subscriptions.record import PAGES
from ltvtool.result import Result
from ltvtool.subscriptions.family import SubscriptionFamily, with_outcomes
from ltvtool.subscriptions.saved import SubscriptionModel


def predict(
    model: SubscriptionModel,
    source: Inputs | Activity | None,
    given: FamilyOptions,
    reading: ReadOptions,
) -> Result:
    if source is None:
        raise UsageError("This model scores subscriptions or their charges: name them after it.")
    burn_in = BurnIn.of({"burn_in": given.given.get("burn_in")}).burn_in
    result: Result = view_of(model.job).predict(
        model, read_subscriptions(source, reading, burn_in), given, reading
    )
    return result


def outcomes_from_table(
    tables: Mapping[str, pl.DataFrame], source: Inputs | Activity, reading: ReadOptions
) -> dict[str, pl.DataFrame] | None:
    if isinstance(source, Activity) or kinds_of(source, reading)[0] != SUBSCRIPTIONS:
        return None
    later = read_subscriptions(source, reading)
    return {label: with_outcomes(rows, later) for label, rows in tables.items()}


JOBS = FamilyJobs(
    SubscriptionFamily(), PAGES, SubscriptionModel.from_file, predict, outcomes_from_table
)
