"""Which of a file's columns plays which part."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from ltvtool.activity import UNSUBSCRIBED, Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.features.subscriptions.periods import STATED, periods_named
from ltvtool.ingest.files.batches import RawTable
from ltvtool.ingest.personal import listed_columns
from ltvtool.ingest.rows.extras import find_extras
from ltvtool.ingest.rows.money.plan import MoneyPlan, plan_money, plan_vendor_money
from ltvtool.ingest.rows.people import user_column
from ltvtool.ingest.rows.sample import Sample, first_values, is_numeric
from ltvtool.ingest.rows.spellings import USUAL, says
from ltvtool.ingest.rows.vendors import Field, Fields, Preset, choose_preset
from ltvtool.names import find_name, snake_case, squeezed
from ltvtool.options.reading import ReadOptions

FLAGGED_ROLES = (
    *("user", "time", "event", "revenue", "ad_revenue", "refund", "status", "currency"),
    *("quantity", "discount", "install", "order", "count", "dedupe"),
)
# Naming a column of money would also switch off the checks on what it means.
PINNED_ROLES = ("user", "time", "event", "install", "order", "count", "dedupe")
_BY_HEADING = (
    *("time", "event", "ad_revenue", "install", "order", "transaction", "version"),
    *("count", "sessions", "purchases"),
)
_SUMMED = ("count", "sessions", "purchases")
_PATTERN = re.compile(r"\*|\^.*\$")  # polars takes such a heading for several columns.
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
    money: MoneyPlan = field(default_factory=MoneyPlan)
    derived: dict[str, pl.Expr] = field(default_factory=dict)
    inputs: dict[str, list[Field]] = field(default_factory=dict)  # What `derived` reads.

    def columns(self) -> list[str]:
        """The file's columns that must be read."""
        maps = (self.roles, self.attributes, self.numerics, self.dates, self.tests, self.skips)
        names = [name for part in maps for name in part.values()]
        names += [it.column for places in self.inputs.values() for it in places]
        names += self.money.columns()
        return [name for name in dict.fromkeys(names) if name not in self.derived]

    def remarks(self, options: ReadOptions) -> list[str]:
        """What was settled here that a user might not expect."""
        user = self.roles["user"]
        by_email = not options.user_col and find_name([user], USUAL["email"])
        texts = [f"Users are told apart by {user!r}, which so appears in outputs as user_id."]
        return (texts if by_email else []) + self.money.remarks(options)


def plan_columns(
    table: RawTable,
    options: ReadOptions,
    needs: Needs,
    as_text: Collection[str] = (),
    personal: Collection[str] = (),
) -> Plan:
    """Flags win over a vendor's preset, and a preset over the usual spellings."""
    ignored = set(map(squeezed, options.ignore_col))
    names = [name for name in table.schema if squeezed(name) not in ignored]
    names = [name for name in names if not _PATTERN.fullmatch(name)]
    plan = Plan(preset=choose_preset(names, options.preset))
    if plan.preset:
        _apply_preset(plan, plan.preset, table, names, needs)
    for role in FLAGGED_ROLES:
        flagged = role != "revenue" and getattr(options, f"{role}_col")
        if flagged and (found := _named(names, flagged)):
            plan.roles[role] = found
        elif flagged and role in ("user", "time") and not _has_usual(names, role):
            raise _missing(table, f"no column {flagged!r}", role)
    flat = [name for name in names if not table.schema[name].is_nested()]
    if not plan.preset:
        _recognise(plan, table, flat)
    for role, what in (("user", "user ids"), ("time", "timestamps or dates")):
        if role not in plan.roles:
            raise _missing(table, f"no column of {what}", role)
    _plan_money(plan, table, flat, options)
    for test in map(RowTest.parse, options.where):
        if found := plan.attributes.get(snake_case(test.column)) or _named(names, test.column):
            plan.tests[test] = found
    dated = (*needs.dates, UNSUBSCRIBED)
    plan.dates = {name: found for name in dated if (found := _named(names, name))}
    if needs.attributes or needs.numerics:
        asked = {it: snake_case(name) for name in options.attribute if (it := _named(names, name))}
        plan.attributes |= {name: column for column, name in asked.items()}
        as_text = {*as_text, *needs.text_attributes}
        # A status is often rewritten later, so it is an attribute only for a model that has it so.
        taken = {*plan.roles.values(), *plan.dates.values(), *asked}
        taken |= {name for _, name in plan.money.parts() if snake_case(name) not in as_text}
        spare = [] if plan.preset else [name for name in names if name not in taken]
        extras = find_extras(table, spare, plan.roles["user"], as_text, personal)
        plan.attributes |= extras.attributes
        plan.numerics |= extras.numerics
        plan.personal = extras.personal
    plan.attributes = plan.attributes if needs.attributes else {}
    plan.numerics = plan.numerics if needs.numerics else {}
    _plan_billing(plan, table, flat)
    return plan


def _plan_billing(plan: Plan, table: RawTable, names: list[str]) -> None:
    """A stated billing period is read for every job, as it decides which model answers."""
    column = find_name(names, [*USUAL["billing"], "plan", "plan_name", "plan_id"])
    if column and periods_named(first_values(table, column)).count():
        derived = f"billing period, from {column}"
        plan.inputs[column] = [Field(column)]
        plan.derived[derived] = pl.col(column).map_batches(periods_named, pl.Float64)
        plan.numerics[STATED] = derived


def _named(names: list[str], name: str) -> str | None:
    alike = [other for other in names if ("$" in other) == ("$" in name)]
    return name if name in names else find_name(alike, [name]) or find_name(names, [name])


def _has_usual(names: list[str], role: str) -> bool:
    return find_name(names, USUAL[role]) is not None


def _missing(table: RawTable, problem: str, role: str) -> InputError:
    likely = [it for it in table.schema if role == "user" and says(it, "headings", "names_people")]
    example = f", as in --user-col {likely[0]!r}" if likely else ""
    return InputError(
        f"{table.name} has {problem}. Its columns are {listed_columns(table.schema)}.",
        hint=f"Name the right one with --{role}-col{example}.",
    )


def _recognise(plan: Plan, table: RawTable, names: list[str]) -> None:
    roles, sample = plan.roles, Sample.of(table)

    def free() -> list[str]:
        return [name for name in names if name not in roles.values()]

    if "user" not in roles and (found := user_column(sample, free())):
        roles["user"] = found
        _check_one_of_its_name(table, "user", found)
    for role in _BY_HEADING:
        if role in roles or (role in _SUMMED[1:] and "event" in roles and "count" not in roles):
            continue
        left, spellings = free(), USUAL[role]
        spellings += ("count",) if role == "count" and not _has_usual(left, "quantity") else ()
        while found := find_name(left, spellings) or _with_unit(left, role, spellings):
            if _suits(table, role, found):
                roles[role] = found
                break
            left.remove(found)
    if "time" in roles and not table.options.time_col:
        roles["time"] = _fullest_time(table, roles["time"], free())
    if "time" not in roles:
        dated = [
            it for it in free() if sample.has_dates(it) and not says(it, "headings", "of_user")
        ]
        roles |= {"time": dated[0]} if len(dated) == 1 else {}
    _check_one_of_its_name(table, "time", roles.get("time"))


def _fullest_time(table: RawTable, likeliest: str, free: list[str]) -> str:
    """`paid_at` is blank on an order that was never paid, where `created_at` is not."""
    rows = table.sample
    if rows[likeliest].has_nulls() and (other := find_name(free, USUAL["time"])):
        is_fuller = rows[other].count() > rows[likeliest].count() + rows.height // 1_000
        return other if is_fuller and Sample.of(table).has_dates(other) else likeliest
    return likeliest


def _plan_money(plan: Plan, table: RawTable, names: list[str], options: ReadOptions) -> None:
    roles, flagged = plan.roles, options.revenue_col or ""
    parts = [flagged] if _named(names, flagged) else flagged.split("+")
    summed = [found for part in parts if part and (found := _named(names, part))]
    first, added = next(iter(summed), None), summed[1:]
    if first:
        for role in ("currency", "refund", "in_full") if plan.preset else ():
            if not getattr(options, f"{role}_col", None):
                roles.pop(role, None)
        roles["revenue"] = first
    if plan.preset:
        plan.money = plan_vendor_money(Sample.of(table) if first else None, names, roles, added)
        return
    plan.money = plan_money(Sample.of(table), names, roles, added)
    if flagged and not first and "revenue" in roles:
        raise _missing(table, f"no column {flagged!r}", "revenue")
    _check_one_of_its_name(table, "revenue", roles.get("revenue"))
    if "dedupe" not in roles and not plan.money.lines.repeat_total:
        roles.pop("version", None)


def _check_one_of_its_name(table: RawTable, role: str, name: str | None) -> None:
    if name and any(other.startswith(f"{name} (column") for other in table.schema):
        raise _missing(table, f"two columns named {name!r}", role)


def _with_unit(names: list[str], role: str, spellings: tuple[str, ...]) -> str | None:
    """A heading such as `Revenue (EUR)` or `Time (UTC)`."""
    if role not in ("time", "ad_revenue", "install"):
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
    if role == "time" and word in ("data", "created"):
        return Sample.of(table).has_dates(name)
    if role == "order" and word in ("order", "receipt"):  # A rank, or a store's signed receipt.
        return table.sample[name].n_unique() > table.sample.height / 20
    if role in _SUMMED:
        dtype = table.schema[name]
        return dtype.is_numeric() or (dtype == pl.String and is_numeric(first_values(table, name)))
    return not (word == "installed" and table.schema[name] == pl.Boolean)


def _apply_preset(
    plan: Plan, preset: Preset, table: RawTable, names: list[str], needs: Needs
) -> None:
    fields = Fields(names, table.schema)

    def column_for(sql: str, label: str) -> str | None:
        expression = pl.sql_expr(fields.filled_in(sql))
        inputs = {name: fields.find(name) for name in expression.meta.root_names()}
        found = [it for places in inputs.values() for it in places]
        if inputs and not found:
            return None
        if expression.meta.is_column() and len(found) == 1 and not found[0].key:
            return found[0].column
        derived = f"{label}, from {', '.join(dict.fromkeys(it.column for it in found))}"
        plan.inputs |= inputs
        plan.derived[derived] = expression
        return derived

    def columns_for(part: dict[str, str]) -> dict[str, str]:
        return {key: found for key, sql in part.items() if (found := column_for(sql, key))}

    plan.roles = columns_for(preset.roles)
    for role, spellings in preset.times.items():
        if found := next(filter(None, map(fields.find, spellings)), None):
            plan.roles[role] = found[0].column
    plan.skips = columns_for(preset.skip)
    plan.attributes = columns_for(preset.attributes)
    plan.numerics = columns_for(preset.numerics) if needs.numerics else {}
