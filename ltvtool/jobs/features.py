"""The `features` job: the table that a model learns from."""

from functools import partial
from typing import Any

import polars as pl

from ltvtool.errors import UsageError
from ltvtool.features.streaming import streamed
from ltvtool.features.table_file import to_frame
from ltvtool.features.table_plan import TablePlan
from ltvtool.features.window_spec import Days, parse_ages
from ltvtool.ingest.inputs import read_input
from ltvtool.jobs.families import options_for, split_reading
from ltvtool.options.reading import ReadOptions
from ltvtool.report.content import Column, Figure, Report, Table
from ltvtool.result import Result
from ltvtool.wording import Value, counted

MAX_ROWS_IN_MEMORY = 250_000


def build_features(events: Any, *, for_: str = "ltv", **options: Any) -> Result:
    """A row of features per user, and what came of each so far.

    For "ltv" the options are `window`, `horizon` and `burn_in`. For "churn" they are those of
    `train_churn` that define churn. An LTV table of over 250,000 rows is a LazyFrame, computed a
    shard at a time as it is written or collected.
    """
    reading, given = split_reading(options)
    if for_ == "ltv":
        return _ltv_features(events, reading, **options_for(_ltv_features, for_, given))
    if for_ == "churn":
        from ltvtool.churn.table import features_result

        return features_result(events, reading, **options_for(features_result, for_, given))
    raise UsageError(f"--for {for_} has no features table.", hint="Use ltv or churn.")


def _ltv_features(
    events: Any,
    reading: dict[str, Any],
    *,
    window: Days | None = None,
    horizon: Days | None = None,
    burn_in: int | str | None = None,
) -> Result:
    ages = parse_ages(window, horizon)
    plan = TablePlan.choose(read_input(events, ReadOptions.of(reading)), ages, burn_in)
    is_small = plan.counts["kept"] * len(plan.spec.windows) <= MAX_ROWS_IN_MEMORY
    pieces = partial(plan.map, to_frame)
    return Result(_report(plan), pl.concat(pieces()) if is_small else streamed(pieces))


def _report(plan: TablePlan) -> Report:
    spec, counts = plan.spec, plan.counts
    windows = ", ".join(map(str, spec.windows))
    answer = (
        f"{counted(len(spec.features), 'feature')} of {counted(counts['kept'], 'user')}, from "
        f"days 0 to {windows}. The actual LTV through day {spec.horizon} is known for "
        f"{counts['mature']:,} of them."
    )
    columns = [
        Column("name", "Feature", "text"),
        Column("group", "Group", "text"),
        Column("description", "Within the window", "text"),
    ]
    rows = [{column.key: getattr(it, column.key) for column in columns} for it in spec.features]
    names: dict[str, list[str]] = {}
    for feature in spec.features:
        names.setdefault(feature.group, []).append(feature.name)
    by_group: list[dict[str, Value]] = [
        {"group": group, "count": len(listed), "examples": ", ".join(listed[:4])}
        for group, listed in names.items()
    ]
    group_columns = [
        Column("group", "Group", "text"),
        Column("count", "Features", "count"),
        Column("examples", "Such as", "text"),
    ]
    caption = "--json and --html describe each one."
    return Report(
        "Features",
        plan.activity.as_of_date,
        [answer],
        [
            Figure("users", "Users", counts["kept"], "count"),
            Figure("mature_users", "Past the horizon", counts["mature"], "count"),
            Figure(
                "veterans", "Veterans", counts["veterans"], "count", "kept, but not learned from"
            ),
            Table("groups", "Features by group", group_columns, by_group, caption),
            Table("features", "Every feature", columns, rows, in_terminal=False),
        ],
        plan.notes,
        {"window": spec.windows[-1], "windows": list(spec.windows), "horizon": spec.horizon},
    )
