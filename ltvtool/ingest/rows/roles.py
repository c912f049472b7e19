"""Which of a file's columns plays which part."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from ltvtool.activity import Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.cells.dates import looks_like_dates
from ltvtool.ingest.cells.numbers import looks_numeric
from ltvtool.ingest.files.batches import RawTable
from ltvtool.ingest.personal import personal_detail
from ltvtool.ingest.rows.spellings import A_LABEL, NOT_A_FEATURE, USUAL
from ltvtool.ingest.rows.vendors import Preset, choose_preset, vendor_key
from ltvtool.names import find_name, listed, snake_case, squeezed
from ltvtool.options.reading import ReadOptions

MAX_ATTRIBUTE_VALUES = 2_000
MAX_EXTRA_COLUMNS = 200
NUMERIC_SHARE = 0.95  # A column with more words than this allows is text.

FLAGGED_ROLES = (
    "user",
    "time",
    "event",
    "revenue",
    "ad_revenue",
    "install",
    "order",
    "count",
    "dedupe",
)
_SUMMED = ("count", "sessions", "purchases")
_TEST = re.compile(r"(.+?)\s*(!=|>=|<=|==|=|>|<)\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class RowTest:
    """One `--where`."""

    text: str
    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "RowTest":
        if not (found := _TEST.fullmatch(text.strip())):
            raise UsageError(
                f"--where {text} is not a test.", hint="Write it as country=US,CA or 'level>=5'."
            )
        return cls(text, found[1], found[2].replace("==", "="), found[3])


@dataclass
class Plan:
    """Each mapping leads from our name to a column of the file, or to one in `derived`."""

    roles: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    numerics: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    tests: dict[RowTest, str] = field(default_factory=dict)
    skips: dict[str, str] = field(default_factory=dict)
    personal: set[str] = field(default_factory=set)
    preset: Preset | None = None
    revenue_is_guessed: bool = False  # `amount` or `price` may be coins, or a price merely seen.
    derived: dict[str, pl.Expr] = field(default_factory=dict)
    inputs: dict[str, str | None] = field(default_factory=dict)  # What `derived` reads.

    def columns(self) -> list[str]:
        """The file's columns that must be read."""
        maps = (self.roles, self.attributes, self.numerics, self.dates, self.tests, self.inputs)
        names = dict.fromkeys(name for part in maps for name in part.values())
        return [name for name in names if name is not None and name not in self.derived]


def plan_columns(
    table: RawTable, options: ReadOptions, needs: Needs, as_text: Collection[str] = ()
) -> Plan:
    """Flags win over a vendor's preset, and a preset over the usual spellings."""
    ignored = set(map(squeezed, options.ignore_col))
    names = [name for name in table.schema if squeezed(name) not in ignored]
    plan = Plan(preset=choose_preset(names, options.preset))
    if plan.preset:
        _apply_preset(plan, plan.preset, names, needs)
    for role in FLAGGED_ROLES:
        if (flagged := getattr(options, f"{role}_col")) and (found := _named(names, flagged)):
            plan.roles[role] = found
        elif flagged and role in ("user", "time") and not _has_usual(names, role):
            raise _missing(table, f"no column {flagged!r}", role)
    if not plan.preset:
        _recognise(plan, table, names, options)
    for role, what in (("user", "user ids"), ("time", "timestamps or dates")):
        if role not in plan.roles:
            raise _missing(table, f"no column of {what}", role)
    for test in map(RowTest.parse, options.where):
        if found := plan.attributes.get(snake_case(test.column)) or _named(names, test.column):
            plan.tests[test] = found
    plan.dates = {name: found for name in needs.dates if (found := _named(names, name))}
    if needs.attributes or needs.numerics:
        _add_extras(plan, table, names, options, {*as_text, *needs.text_attributes})
    plan.attributes = plan.attributes if needs.attributes else {}
    plan.numerics = plan.numerics if needs.numerics else {}
    return plan


def _named(names: list[str], name: str) -> str | None:
    alike = [other for other in names if ("$" in other) == ("$" in name)]
    return name if name in names else find_name(alike, [name]) or find_name(names, [name])


def _has_usual(names: list[str], role: str) -> bool:
    return find_name(names, USUAL[role]) is not None


def _missing(table: RawTable, problem: str, role: str) -> InputError:
    if role == "user" and find_name(table.schema, ["retention"]):
        return InputError(f"{table.name} is a retention table, not a log.", "Use `fit-retention`.")
    return InputError(
        f"{table.name} has {problem}. Its columns are {listed(table.schema)}.",
        hint=f"Name the right one with --{role}-col.",
    )


def _recognise(plan: Plan, table: RawTable, names: list[str], options: ReadOptions) -> None:
    roles = plan.roles
    for role, spellings in USUAL.items():
        free = [name for name in names if name not in roles.values()]
        free = [name for name in free if not table.schema[name].is_nested()]
        if role in roles or (role in _SUMMED[1:] and "event" in roles and "count" not in roles):
            continue
        if role == "revenue" and options.revenue_col:
            if _has_usual(free, role):
                raise _missing(table, f"no column {options.revenue_col!r}", role)
            continue
        spellings += ("count",) if role == "count" and "quantity" not in roles else ()
        while found := find_name(free, spellings) or _with_unit(free, role, spellings):
            if role in ("user", "time", "revenue") and f"{found} (column" in " ".join(names):
                raise _missing(table, f"two columns named {found!r}", role)
            if _suits(table, role, found):
                roles[role] = found
                break
            free.remove(found)
    if "revenue" not in roles and "unit_price" in roles:
        roles["revenue"] = roles["unit_price"]
    roles.pop("unit_price", None)
    if not re.search("price", roles.get("revenue", ""), re.IGNORECASE) or re.search(
        "total", roles["revenue"], re.IGNORECASE
    ):
        roles.pop("quantity", None)  # It multiplies a price; an amount already holds it.
    if squeezed(roles.get("revenue", "")).endswith("usd"):  # Already converted.
        roles.pop("currency", None)
    is_certain = options.revenue_col or re.search("(?i)revenue|purchase", roles.get("revenue", ""))
    plan.revenue_is_guessed = not is_certain
    if "revenue" not in roles and not options.revenue_col:
        for name in names:
            if "revenue" in snake_case(name) and name not in roles.values():
                raise InputError(
                    f"{table.name}: is {name!r} the revenue of each row?",
                    hint=f"Say so with --revenue-col {name!r}, or pass --ignore-col {name!r}.",
                )


def _with_unit(names: list[str], role: str, spellings: tuple[str, ...]) -> str | None:
    """A heading such as `Revenue (EUR)` or `Time (UTC)`."""
    if role not in ("time", "revenue", "ad_revenue", "install"):
        return None
    unit = r"\s*[(\[]\s*([A-Z]{3}|[$€£¥])\s*[)\]]$|[ _](?i:eur|gbp|utc)$"
    bare = {re.sub(unit, "", name): name for name in names}
    return bare.get(find_name(bare, spellings) or "")


def _suits(table: RawTable, role: str, name: str) -> bool:
    """A usual name can mean something else: `time` may be a clock time beside a `date`."""
    word = squeezed(name)
    if role == "time" and word in ("time", "timestamp", "eventtime", "day"):
        cells = table.sample[name].drop_nulls().head(20)
        if cells.dtype == pl.Time:
            return False
        if cells.dtype == pl.String and len(cells) and word != "day":
            return not cells.str.contains(r"^\s*[0-9]{1,2}:[0-9]{2}").all()
    if role in _SUMMED or word in ("payment", "total", "spent", "sales"):
        dtype = table.schema[name]
        return dtype.is_numeric() or (dtype == pl.String and is_numeric(_first_values(table, name)))
    return not (word == "installed" and table.schema[name] == pl.Boolean)


def _apply_preset(plan: Plan, preset: Preset, names: list[str], needs: Needs) -> None:
    exact = {vendor_key(name): name for name in reversed(names)}

    def column_for(sql: str, label: str) -> str | None:
        expression = pl.sql_expr(sql)
        inputs = {name: exact.get(vendor_key(name)) for name in expression.meta.root_names()}
        if inputs and not any(inputs.values()):
            return None
        if expression.meta.is_column():
            return next(iter(inputs.values()))
        plan.inputs |= inputs
        derived = f"{label}, from {', '.join(dict.fromkeys(filter(None, inputs.values())))}"
        plan.derived[derived] = expression
        return derived

    def columns_for(part: dict[str, str]) -> dict[str, str]:
        return {key: found for key, sql in part.items() if (found := column_for(sql, key))}

    plan.roles = columns_for(preset.roles)
    for role, spellings in preset.times.items():
        if found := next(filter(None, (exact.get(vendor_key(name)) for name in spellings)), None):
            plan.roles[role] = found
    plan.skips = columns_for(preset.skip)
    plan.attributes = columns_for(preset.attributes)
    plan.numerics = columns_for(preset.numerics) if needs.numerics else {}


def _add_extras(
    plan: Plan, table: RawTable, names: list[str], options: ReadOptions, as_text: Collection[str]
) -> None:
    """Other numeric columns become features, and text with few values becomes attributes."""
    asked = {
        found: snake_case(name) for name in options.attribute if (found := _named(names, name))
    }
    plan.attributes |= {name: column for column, name in asked.items()}
    if plan.preset:
        return
    taken = {*plan.roles.values(), *plan.dates.values(), *asked}
    spare = {squeezed(name) for role in ("user", "time", "install") for name in USUAL[role]}
    spare |= {"currency", "currencycode", "transactionid", "orderid"}
    extras = {
        column: snake_case(column)
        for column in names
        if column not in taken
        and squeezed(column) not in spare
        and not NOT_A_FEATURE.fullmatch(snake_case(column))
        and can_be_feature(table.schema[column])
    }
    if len(extras) > MAX_EXTRA_COLUMNS:
        raise InputError(
            f"{table.name} has {len(extras):,} columns besides those with a role; "
            f"the limit is {MAX_EXTRA_COLUMNS}.",
            hint="Export fewer, or leave some out with --ignore-col.",
        )
    for column, name in extras.items():
        is_label = A_LABEL.fullmatch(name) or column in table.files[0].partition
        if name in as_text:
            plan.attributes[name] = column
        elif _is_personal(table, column, plan.roles["user"]):
            plan.personal.add(column)
        elif table.schema[column].is_numeric() and not is_label:
            plan.numerics[name] = column
        elif len(cells := _first_values(table, column)):
            if not is_label and is_numeric(cells):
                plan.numerics[name] = column
            elif cells.n_unique() <= MAX_ATTRIBUTE_VALUES and not looks_like_dates(cells):
                plan.attributes[name] = column


def _is_personal(table: RawTable, column: str, user: str) -> bool:
    cells = table.sample[column]
    if cells.count():
        return personal_detail(column, cells, table.sample[user]) is not None
    return personal_detail(column, _first_values(table, column)) is not None


def can_be_feature(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


def _first_values(table: RawTable, column: str) -> pl.Series:
    """Some of a column's values, however far into the file the first one is."""
    cells = pl.Series(dtype=pl.String)
    for batch in chain([table.sample[column]], table.column(column)):
        found = batch.drop_nulls().cast(pl.String).unique(maintain_order=True).head(2_500)
        cells = found if len(found) else cells
        if len(looks_numeric(found)):
            break
    return cells


def is_numeric(cells: pl.Series) -> bool:
    """Blanks such as `NA` do not count, and one slip of the pen is allowed."""
    is_number = looks_numeric(cells.drop_nulls().unique())
    allowed = (1 - NUMERIC_SHARE) * len(is_number) + (len(is_number) > 4)
    return bool(is_number.any()) and (~is_number).sum() <= allowed
