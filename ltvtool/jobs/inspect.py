"""The `inspect` job: what was understood of a log, a store, a table or a model file."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import polars as pl

from ltvtool.activity import Needs
from ltvtool.days import date_of
from ltvtool.errors import LtvError, UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.sources import Inputs, as_list
from ltvtool.ingest.inputs import read_subscriptions
from ltvtool.ingest.personal import HIDDEN, masked, personal_detail
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ingest.tables.kinds import (
    COSTS,
    FEATURES,
    LOG,
    MODEL,
    RETENTION,
    REVENUE,
    RFM,
    STORE,
    SUBSCRIPTIONS,
    USERS,
    Kind,
    kinds_of,
)
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.ingest.tables.subscription_headings import SubscriptionColumns
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.ingest.tables.users import read_users
from ltvtool.jobs.families import CURVE_ONLY, family_in, load_model
from ltvtool.jobs.fit_retention import fit_retention
from ltvtool.jobs.fit_revenue import fit_revenue
from ltvtool.jobs.inspect_log import inspect_log
from ltvtool.jobs.p_alive import p_alive
from ltvtool.modelfile import read_model_file
from ltvtool.names import snake_case
from ltvtool.options.alive import PAliveOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.options.retention import FitRetentionOptions
from ltvtool.options.revenue import FitRevenueOptions
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.report.pages.subscriptions.plans import found_section
from ltvtool.report.sections import joined
from ltvtool.result import Result
from ltvtool.wording import counted


def inspect(inputs: Inputs, *, options: ReadOptions) -> Result:
    """Describe any input. For a log, the result's `text` is a starter `ltvtool.toml`."""
    given = as_list(inputs)
    kind = kinds_of(given, options)[0]
    if kind in (LOG, STORE):
        return inspect_log(given, options)
    if kind == SUBSCRIPTIONS:
        return Result(_subscriptions_report(given, options))
    if kind != MODEL:
        return Result(
            _table_report(read_table(given, options), kind.name, _use(kind, given, options))
        )
    if len(given) > 1:
        raise UsageError("A model file is among the inputs.", hint="Inspect it on its own.")
    return Result(_model_report(str(given[0])))


def _use(kind: Kind, given: Inputs, options: ReadOptions) -> str:
    """What the table is good for, once the command's own code has accepted it."""
    trials: dict[Kind, Callable[[], object]] = {
        FEATURES: lambda: FeaturesReader().read(given, options),
        RFM: lambda: p_alive(given, options=PAliveOptions.of(options.given())),
        RETENTION: lambda: fit_retention(given, options=FitRetentionOptions.of(options.given())),
        REVENUE: lambda: fit_revenue(given, options=FitRevenueOptions.of(options.given())),
        COSTS: lambda: read_costs(given, options),
        USERS: lambda: read_users(options.model_copy(update={"users": given}), Needs(), Audit()),
    }
    try:
        trials.get(kind, tuple)()
    except LtvError as error:
        return f"It cannot be used as it is. {error}"
    return kind.use


def _subscriptions_report(given: Inputs, options: ReadOptions) -> Report:
    data, table = read_subscriptions(given, options), read_table(given, options)
    roles = vars(SubscriptionColumns.of(table.columns, options))
    read_as = {column: role.replace("_", " ") for role, column in roles.items()}
    columns = [Column("column", "Column", "text"), Column("read_as", "Read as", "text")]
    rows = [
        {
            "column": name,
            "read_as": read_as.get(name)
            or ("attribute" if snake_case(name) in data.attributes else "not used"),
        }
        for name in table.columns
    ]
    kind = SUBSCRIPTIONS
    answer = f"{table.name} is a {kind.name} with {counted(table.height, 'row')}. {kind.use}"
    values = {"kind": kind.name, "rows": table.height}
    own = Report("", None, [answer], [Table("columns", "Columns", columns, rows)], values=values)
    return joined("What was understood", data.as_of_date, [own, found_section(data)], data.notes)


def _table_report(table: UserTable, kind: str, use: str) -> Report:
    def described(cells: pl.Series) -> dict[str, Any]:
        first = cells.drop_nulls().head(1).to_list()
        example = masked(str(first[0]))[:28] if first else None
        if example and personal_detail(cells.name, cells):
            example = HIDDEN
        filled = cells.count() / table.height
        return {
            "column": cells.name,
            "filled": filled,
            "values": cells.n_unique(),
            "example": example,
        }

    columns = [
        Column("column", "Column", "text"),
        Column("filled", "Filled", "percent"),
        Column("values", "Distinct", "count"),
        Column("example", "Example", "text"),
    ]
    return Report(
        "What was understood",
        None,
        [f"{table.name} is a {kind} with {counted(table.height, 'row')}. {use}"],
        [Table("columns", "Columns", columns, [described(cells) for cells in table.frame])],
        values={"kind": kind, "rows": table.height},
    )


def _model_report(path: str | PathLike[str]) -> Report:
    file = read_model_file(path)
    load_model(path)  # Fails on a damaged one.
    use = "revenue by age. Pass it as --reference."
    if file.kind != CURVE_ONLY:
        use = f"{family_in(file).pages.subject}. `predict` scores new data with it."
    columns = [Column("name", "Name", "text"), Column("value", "Value", "text")]
    blocks: list[Block] = [
        Figure("model_id", "Model id", file.model_id, "text", "as in its predictions"),
        Figure("boosters", "Tree ensembles", len(file.boosters), "count"),
        Table("settings", "Settings", columns, _settings(file.spec)),
    ]
    if file.reading:
        flags = {"--" + name.replace("_", "-"): value for name, value in file.reading.items()}
        blocks.append(Table("reading", "How it reads its input", columns, _settings(flags)))
    answer = f"{path} is a sound model of {use}"
    return Report("What was understood", None, [answer], blocks, values={"kind": file.kind})


def _settings(spec: Mapping[str, Any], prefix: str = "") -> list[dict[str, str]]:
    """The plain values of a model's description, two levels deep."""
    rows = []
    for name, value in spec.items():
        items = value if isinstance(value, list) else [value]
        if isinstance(value, dict) and not prefix:
            rows += _settings(value, f"{name}.")
        elif name in ("as_of", "trained_through") and isinstance(value, int):
            rows.append({"name": prefix + name, "value": str(date_of(value))})
        elif 0 < len(items) <= 8 and all(isinstance(it, str | int | float) for it in items):
            words = (f"{it:.4g}" if isinstance(it, float) else str(it) for it in items)
            rows.append({"name": prefix + name, "value": ", ".join(words)})
    return rows
