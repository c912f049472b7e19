"""The page of `features`."""

from ltvtool.activity import Activity
from ltvtool.features.snapshot_spec import SnapshotSpec
from ltvtool.features.table_plan import TablePlan
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.wording import Value, counted


def ltv_features_page(plan: TablePlan) -> Report:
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


def churn_features_page(spec: SnapshotSpec, n_users: int, activity: Activity) -> Report:
    columns = [Column("name", "Feature", "text"), Column("description", "Meaning", "text")]
    blocks: list[Block] = [
        Figure("users", "Active users", n_users, "count"),
        Table("features", "Features", columns, [feature._asdict() for feature in spec.features]),
    ]
    answer = f"{counted(len(spec.features), 'feature')} of {counted(n_users, 'active user')}."
    return Report("Churn features", activity.as_of_date, [answer], blocks, activity.notes)
