"""`features --for churn`: what a churn model would see of each user who is active now."""

from functools import partial
from typing import Any

import polars as pl

from ltvtool.activity import Shard
from ltvtool.churn.definition import Definition, Names
from ltvtool.churn.examples import Question, pose
from ltvtool.days import date_of
from ltvtool.ingest.inputs import read_input
from ltvtool.options.reading import ReadOptions
from ltvtool.outages import Outages
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.result import Result
from ltvtool.wording import counted


def features_result(
    source: Any,
    reading: dict[str, Any],
    *,
    horizon: int | str | None = None,
    active_within: int | str | None = None,
    lead: int | str | None = None,
    min_active_days: int | None = None,
    churn_event: Names = None,
    resume_event: Names = None,
    churn_date_col: str | None = None,
    usage_col: str | None = None,
) -> Result:
    definition = Definition.of(
        horizon=horizon,
        lead=lead,
        active_within=active_within,
        min_active_days=min_active_days,
        churn_event=churn_event,
        resume_event=resume_event,
        churn_date_col=churn_date_col,
    )
    activity = read_input(source, ReadOptions.of(reading), definition.needs)
    activity, question = pose(activity, definition, usage_col)
    table = activity.reduce(partial(_rows, question, activity.outages))
    features = question.features.features
    columns = [Column("name", "Feature", "text"), Column("description", "Meaning", "text")]
    described = [feature._asdict() for feature in features]
    blocks: list[Block] = [
        Figure("users", "Active users", table.height, "count"),
        Table("features", "Features", columns, described),
    ]
    answer = f"{counted(len(features), 'feature')} of {counted(table.height, 'active user')}."
    report = Report("Churn features", activity.as_of_date, [answer], blocks, activity.notes)
    return Result(report, table)


def _rows(question: Question, outages: Outages, shard: Shard) -> pl.DataFrame:
    user_ids, features = question.active_now(shard, outages)
    return user_ids.to_frame().with_columns(as_of=date_of(shard.as_of)).hstack(features)
