"""The `train-churn` job: learn who will leave soon, and measure how well on later dates."""

from ltvtool.activity import Activity
from ltvtool.churn.definition import Definition
from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.selection import Selection
from ltvtool.churn.tables.training import train_on_table
from ltvtool.churn.training import train_model
from ltvtool.evaluation.gates import failed_gates
from ltvtool.exclusions import naming_exclusions
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_declared, read_input
from ltvtool.ingest.tables.labelled import LabelledReader
from ltvtool.jobs.contractual import with_contractual_view
from ltvtool.options.churn import TrainChurnOptions
from ltvtool.report.pages.churn.tables import table_training_page
from ltvtool.report.pages.churn.training import training_page
from ltvtool.result import Result


@with_contractual_view(
    "churn",
    lambda options: Definition.of(options.horizon, options.labels).needs,
    ordinary_with=("target", "churn_event", "churn_date_col"),
)
def train_churn(events: Inputs | Activity, *, options: TrainChurnOptions) -> Result:
    """The model, with the predictions behind its error figures as the result's table.

    `events` is a log or, with `target`, a table with a row per customer.
    """
    options.refuse_unused()
    if options.target is not None:
        return _from_table(events, options.target, options)
    definition = Definition.of(options.horizon, options.labels)
    recipe, selection = options.recipe, Selection().changed(options.at_risk)
    activity = read_input(events, options.reading, definition.needs)
    with naming_exclusions(activity.notes):
        trained = train_model(activity, definition, options.labels.usage_col, recipe, selection)
    return Result(
        training_page(trained, recipe, activity),
        trained.predictions,
        trained.model,
        failed_gates=failed_gates(options.gates, churn_metrics(trained.predictions)),
    )


def _from_table(source: Inputs | Activity, target: str, options: TrainChurnOptions) -> Result:
    selection = Selection().changed(options.at_risk)
    table = read_declared(source, options.reading, LabelledReader(target, options.tenure_col))
    fit = train_on_table(table, options.recipe, selection)
    return Result(
        table_training_page(fit, table, options.recipe),
        fit.predictions,
        fit.model,
        failed_gates=failed_gates(options.gates, churn_metrics(fit.predictions)),
    )
