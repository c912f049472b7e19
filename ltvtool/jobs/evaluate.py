"""The `evaluate` job: compare prediction tables of any family with what happened."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

import polars as pl

from ltvtool.activity import Activity
from ltvtool.evaluation.gates import failed_gates
from ltvtool.evaluation.predictions import evaluate_tables
from ltvtool.groups import unknown_groups
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_as_log
from ltvtool.ingest.tables.predictions import read_predictions
from ltvtool.jobs.families import family_named
from ltvtool.options.any_family import EvaluateOptions
from ltvtool.options.reading import TABLE_OPTIONS, WITHOUT_A_LOG
from ltvtool.report.pages.evaluation import evaluation_page, prefix_of
from ltvtool.result import Result


def evaluate(
    predictions: Inputs, events: Inputs | Activity | None = None, *, options: EvaluateOptions
) -> Result:
    """Evaluate a table, or compare a list of them on the rows that they share.

    Outcomes come from the tables, or from `events`. The report's own figures are the first
    table's, and every table must pass the gates. The result's table has a row for each.
    """
    kind, tables = read_predictions(
        predictions, options.other, options.reading, lambda name: family_named(name).family.columns
    )
    jobs = family_named(kind)
    activity = None
    if events is None:
        others = (*TABLE_OPTIONS, "user_col", "install_col") if options.other.given() else ()
        options.reading.refuse_all_but((*WITHOUT_A_LOG, *others), "without --events")
    elif answered := jobs.outcomes_from_table(tables, events, options.reading):
        tables = answered
    else:
        needs = jobs.family.needs(next(iter(tables.values())))
        if any(unknown_groups(rows.columns, options.by) for rows in tables.values()):
            needs = replace(needs, attributes=True)
        activity = read_as_log(events, options.reading, needs)
    results = evaluate_tables(tables, jobs.family, activity, options.by, options.in_sample)
    failed = [
        prefix_of(label, len(results)) + message
        for label, result in results.items()
        for message in failed_gates(options.gates, result.best_known, result.early)
    ]
    as_of = activity.as_of_date if activity else _latest_as_of(tables)
    report, table = evaluation_page(results, jobs.family, jobs.pages, activity, as_of, options)
    return Result(report, table, failed_gates=failed)


def _latest_as_of(tables: Mapping[str, pl.DataFrame]) -> date | None:
    days = [rows["as_of"].max() for rows in tables.values() if "as_of" in rows.columns]
    return max((day for day in days if isinstance(day, date)), default=None)
