"""Raw rows to typed rows, the last step that sees a user's own column names.

Typed rows have `user_id`, `day` and `active`, and where the file allows: `event`, `revenue`
(millionths), `is_ad`, `ad_revenue`, `count`, `sessions`, `purchases`, `install`, the hashed keys
`order`, `transaction` and `dedupe`, `attribute:NAME`, `max:NAME` and `dates:NAME`.
"""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE
from ltvtool.errors import InputError
from ltvtool.ingest.audit import ANONYMOUS, UNREADABLE, Audit
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY, floor_divided
from ltvtool.ingest.cells.enums import encode, is_marked, stack, values_of
from ltvtool.ingest.cells.letter_case import count_spellings
from ltvtool.ingest.files.batches import FILE, LINE, RawTable, Slice
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.overlap.marks import SECOND, local_seconds
from ltvtool.ingest.personal import PERSONAL, quoted, tidy_for
from ltvtool.ingest.rows.roles import MAX_ATTRIBUTE_VALUES, Plan
from ltvtool.ingest.rows.spellings import USUAL_EVENTS, event_of_file
from ltvtool.ingest.rows.vendors import vendor_key
from ltvtool.names import squeezed
from ltvtool.options.reading import ReadOptions
from ltvtool.sampling import stable_draw

MAX_EVENT_TYPES = 5_000
MAX_AMOUNT = 1e12

_CURRENCY_IN_NAME = re.compile(r"(?i)[ _(\[](usd|eur|gbp|jpy|cny|krw|inr|brl|cad|aud)[)\]]?$")


class RowReader:
    """Types the batches of one table, and records in an Audit each row that it leaves out."""

    def __init__(self, table: RawTable, plan: Plan, audit: Audit, named_by_file: bool) -> None:
        self._table = table
        self._plan = plan
        self._audit = audit
        self._options = table.options
        self._cells = Cells(table, bool(plan.preset and plan.preset.times_are_utc))
        self._kinds = _event_kinds(plan, table.options)
        self._rates = table.options.rates()
        self._named_by_file = named_by_file
        audit.columns |= {*plan.roles.items(), *(("where", test.text) for test in plan.tests)}
        for part in ("attributes", "numerics", "dates", PERSONAL):
            audit.columns |= {(part, name) for name in getattr(plan, part)}
        audit.columns |= {("unused", name) for name in set(table.schema) - set(plan.columns())}
        if plan.preset:
            audit.columns.add(("preset", plan.preset.title))
            audit.session_events.update(plan.preset.events.get("session", []))

    def batches(self, part: Slice, placed: bool = False) -> Iterator[pl.DataFrame]:
        """`placed` rows also have FILE, LINE and SECOND, by which other files' are compared."""
        plan = self._plan
        coded = {*plan.attributes.values(), *filter(None, [plan.roles.get("event")])}
        coded -= {column for role, column in plan.roles.items() if role != "event"}
        for raw in self._table.batches(plan.columns(), part, coded):
            if raw.height and (batch := self._wanted(raw)).height:
                yield self._typed(batch, placed)

    def _wanted(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that are blank, filtered out or anonymous."""
        plan, audit = self._plan, self._audit
        batch = batch.hstack(self._derive(batch)) if plan.derived else batch
        user, time = batch[plan.roles["user"]], batch[plan.roles["time"]]
        if time.null_count():
            batch = batch.filter(~(_is_blank(user) & time.is_null()))
        audit.rows += batch.height
        for text in set(self._options.where) - {test.text for test in plan.tests}:
            audit.untested[text] += batch.height
        for reason, column in plan.skips.items():
            batch = self._without(batch, batch[column].fill_null(False), reason)
        for test, column in plan.tests.items():
            fails = ~self._cells.passing(batch[column], test)
            batch = self._without(batch, fails, f"--where {test.text}")
        user = batch[plan.roles["user"]]
        return self._without(batch, user.is_null(), ANONYMOUS) if user.null_count() else batch

    def _derive(self, batch: pl.DataFrame) -> list[pl.Series]:
        """A preset's computed columns. A cell that is no number makes its results infinite."""
        plan = self._plan
        if not plan.preset:
            return []
        numbers = set(map(vendor_key, plan.preset.numbers))

        def given(name: str, column: str | None) -> pl.Series:
            cells = batch[column] if column else pl.repeat(None, batch.height, eager=True)
            if vendor_key(name) not in numbers:
                return labels.tidy_text(labels.as_text(cells))
            read = self._cells.numbers(cells)
            return read.values.set(read.unreadable, float("inf"))

        inputs = pl.DataFrame({name: given(name, column) for name, column in plan.inputs.items()})
        return inputs.with_columns(**plan.derived)[list(plan.derived)].get_columns()

    def _without(self, batch: pl.DataFrame, unwanted: pl.Series, reason: str) -> pl.DataFrame:
        if count := int(unwanted.sum()):
            self._audit.dropped[reason] += count
            return batch.filter(~unwanted)
        return batch

    def _typed(self, batch: pl.DataFrame, placed: bool) -> pl.DataFrame:
        role = {part: batch[column] for part, column in self._plan.roles.items()}
        slots = self._cells.slots(role["time"])
        faults = {role["time"].name: ("is not a date", slots.is_null())}
        if OVERFLOW in batch.columns and batch[OVERFLOW].count():
            faults[OVERFLOW] = ("is past the header's last column", ~_is_blank(batch[OVERFLOW]))
        rows = {
            "user_id": labels.as_text(role["user"], self._cells.where(role["user"].name)),
            "slot": slots,
            **self._behaviour(batch, role, faults),
            **self._extras(batch, role),
        }
        if placed:
            rows |= {
                FILE: batch[FILE],
                LINE: batch[LINE],
                SECOND: self._cells.instants(role["time"]),
            }
        typed = pl.DataFrame(rows)
        if any(is_bad.any() for _, is_bad in faults.values()):
            typed = typed.filter(~self._note_faults(batch, faults))
        typed = _with_refund_rows(typed) if "refund" in rows else typed
        self._note_times(typed)
        typed = typed.with_columns(local_seconds(typed["slot"], typed[SECOND])) if placed else typed
        day = floor_divided(typed.drop_in_place("slot"), SLOTS_PER_DAY)
        return typed.hstack([day.alias("day")])

    def _behaviour(
        self, batch: pl.DataFrame, role: dict[str, pl.Series], faults: "Faults"
    ) -> dict[str, pl.Series]:
        """What each row was: its event, its money, and whether the user did it."""
        rows: dict[str, pl.Series] = {}
        if (event := self._event(batch, role)) is not None:
            rows["event"] = event
        names = [] if event is None else list(map(squeezed, values_of(event.dtype)))

        def is_kind(kind: str) -> pl.Series | None:
            marks = [name in self._kinds[kind] for name in names]
            return is_marked(event, marks) if event is not None and any(marks) else None

        is_refund = is_kind("refund")
        inactive = [
            is_kind("passive"),
            is_refund,
            role["passive"].fill_null(False) if "passive" in role else None,
        ]
        for part in ("revenue", "ad_revenue", "refund"):
            if part in role:
                rows[part] = self._money(role, part, faults)
        for part in ("count", "sessions", "purchases"):
            if part in role:
                read = self._cells.numbers(role[part], is_money=False)
                counts = read.values.fill_null(int(part == "count")).cast(pl.UInt32, strict=False)
                faults[role[part].name] = ("is not a count", read.unreadable | counts.is_null())
                rows[part] = counts.fill_null(0)
        if "revenue" in rows and event is not None:
            if self._options.revenue_event:
                is_money = is_marked(event, [name in self._kinds["revenue"] for name in names])
                rows["revenue"] *= is_money.cast(pl.Int64)
            elif self._plan.revenue_is_guessed:
                self._audit.priced_events.update(
                    event.filter(rows["revenue"] != 0).drop_nulls().unique()
                )
        if "revenue" in rows:
            if is_refund is not None and (is_unsigned := is_refund & (rows["revenue"] > 0)).any():
                rows["revenue"] = (-rows["revenue"]).zip_with(is_unsigned, rows["revenue"])
            if (is_ad := is_kind("ad")) is not None:
                rows["is_ad"] = is_ad
            if "sessions" not in rows and ("count" not in rows or event is not None):
                inactive.append(rows["revenue"] < 0)
        if (is_purchase := is_kind("purchase")) is not None:
            is_unpaid = is_purchase & (rows["revenue"] == 0) if "revenue" in rows else is_purchase
            self._audit.remarks["name a purchase but hold no amount"] += int(is_unpaid.sum())
        if "sessions" in rows and "count" not in rows:
            rows["count"] = rows["sessions"] + rows.get("purchases", 0)
        if "count" in rows:
            inactive.append(rows["count"] == 0)
        rows["active"] = pl.Series(np.ones(batch.height, dtype=bool))
        for is_inactive in inactive:
            if is_inactive is not None:
                rows["active"] &= ~is_inactive
        return rows

    def _event(self, batch: pl.DataFrame, role: dict[str, pl.Series]) -> pl.Series | None:
        if "event" in role:
            event = self._cells.coded(role["event"], labels.tidy_event_names)
            check_event_types(len(values_of(event.dtype)), self._cells.where(role["event"].name))
            return event
        if not self._named_by_file:
            return None
        # Sessions and purchases kept in separate files are named by their files.
        names = [event_of_file(file.source.name) for file in self._table.files]
        return encode(pl.Series(names, dtype=pl.String), labels.tidy_text).gather(batch[FILE])

    def _money(self, role: dict[str, pl.Series], part: str, faults: "Faults") -> pl.Series:
        read = self._cells.numbers(role[part])
        amounts, is_bad = read.values.fill_null(0.0), read.unreadable
        if part == "revenue" and "quantity" in role:
            quantity = self._cells.numbers(role["quantity"], is_money=False)
            faults[role["quantity"].name] = ("is not a number", quantity.unreadable)
            amounts = amounts * quantity.values.fill_null(1.0)
        currencies = role.get("currency", read.currencies)
        if not self._plan.preset and (unit := _CURRENCY_IN_NAME.search(role[part].name)):
            currencies = pl.repeat(unit[1], len(amounts), eager=True)
        if currencies is not None:
            codes = self._cells.coded(currencies, labels.tidy_currencies)
            self._audit.currencies.update(codes.filter(amounts != 0).drop_nulls().unique())
            if self._rates:
                rates = [self._rates.get(code, 1.0) for code in values_of(codes.dtype)]
                by_row = pl.Series(rates, dtype=pl.Float64).gather(codes.to_physical())
                amounts = amounts * by_row.fill_null(1.0)
        scale = self._options.revenue_scale
        millionths = amounts.to_numpy() * (scale * MONEY_SCALE)
        too_large = ~(np.abs(millionths) <= MAX_AMOUNT * MONEY_SCALE)
        millionths[too_large] = 0
        faults[role[part].name] = ("is not an amount of money", is_bad | pl.Series(too_large))
        return pl.Series(np.rint(millionths, out=millionths).astype(np.int64))

    def _extras(self, batch: pl.DataFrame, role: dict[str, pl.Series]) -> dict[str, pl.Series]:
        plan, audit = self._plan, self._audit
        rows = {f"dates:{name}": self._cells.days(batch[col]) for name, col in plan.dates.items()}
        if "install" in role:
            rows["install"] = self._cells.days(role["install"])
            lost = int((rows["install"].is_null() & ~_is_blank(role["install"])).sum())
            audit.remarks["have an install date that is unreadable, and was not used"] += lost
        if "refund_time" in role and "refund" in role:
            rows["refund_slot"] = self._cells.slots(role["refund_time"])
        for part in ("order", "transaction", "dedupe"):
            if part in role:
                rows[part] = _hashed(role[part])
        for name, column in plan.numerics.items():
            read = self._cells.numbers(batch[column], is_money=False)
            audit.numbers[name] += read.values.count()
            audit.words[name] += int(read.unreadable.sum())
            values = read.values.cast(pl.Float32)
            is_finite = values.is_finite().all()
            rows[f"max:{name}"] = values if is_finite else values.clip(-1e30, 1e30)
        for name, column in plan.attributes.items():
            if name not in audit.too_varied:
                coded = self._cells.coded(batch[column], tidy_for(name, self._options))
                if len(values_of(coded.dtype)) > MAX_ATTRIBUTE_VALUES:
                    audit.too_varied.add(name)
                else:
                    rows[f"attribute:{name}"] = coded
                    count_spellings(name, coded, audit)
        return rows

    def _note_faults(self, batch: pl.DataFrame, faults: "Faults") -> pl.Series:
        """Count the rows to leave out. A totals row or a repeated header is not a fault."""
        is_out = pl.DataFrame([bad.alias(name) for name, (_, bad) in faults.items()]).select(
            pl.any_horizontal(pl.all())
        )[:, 0]
        time = self._plan.roles["time"]
        user, stamp = (
            labels.as_text(batch[column]).str.strip_chars()
            for column in (self._plan.roles["user"], time)
        )
        is_total = user.str.contains(_TOTALS) | stamp.str.contains(_TOTALS).fill_null(False)
        is_filler = faults[time][1] & (is_total | (stamp == time).fill_null(False))
        is_bad = is_out & ~is_filler
        self._audit.dropped["a totals row or a repeated header"] += int(is_filler.sum())
        self._audit.dropped[UNREADABLE] += int(is_bad.sum())
        for row in is_bad.arg_true().head(3):
            column, problem = next((name, why) for name, (why, bad) in faults.items() if bad[row])
            place = self._table.files[batch[FILE][row]].place(batch[LINE][row])
            column = self._origin(batch, column, row)
            cell = "a value" if column == OVERFLOW else quoted(batch[column][row])
            named = "" if column == OVERFLOW else f" in {column!r}"
            self._audit.note_unreadable([f"{place}: {cell}{named} {problem}"])
        return is_out

    def _origin(self, batch: pl.DataFrame, column: str, row: int) -> str:
        """The file's column at fault, where a preset computed this one from several."""
        plan = self._plan
        if not plan.preset or column not in plan.derived:
            return column
        names = set(plan.derived[column].meta.root_names()) & set(plan.preset.numbers)
        inputs = filter(None, map(plan.inputs.get, sorted(names)))
        read = self._cells.numbers
        return next((name for name in inputs if read(batch[name]).unreadable[row]), column)

    def _note_times(self, rows: pl.DataFrame) -> None:
        if not rows.height:
            return
        slots = rows["slot"].to_numpy()
        lowest = int(slots.min())
        if slots.max() - lowest > len(slots):  # Stray dates can be millennia apart.
            used, counts = np.unique(slots, return_counts=True)
        else:
            counts = np.bincount(slots - lowest)
            used, counts = np.flatnonzero(counts) + lowest, counts[counts > 0]
        self._audit.slots.update(dict(zip(used.tolist(), counts.tolist(), strict=True)))
        if "event" in rows.columns:
            known = self._audit.event_first_days
            names = values_of(rows["event"].dtype)
            # In a log in time order, only a new event name can move a first day.
            if any(known.get(name, np.inf) > lowest // SLOTS_PER_DAY for name in names):
                firsts = rows.group_by("event").agg(pl.col("slot").min() // SLOTS_PER_DAY)
                self._audit.add(Audit(event_first_days=dict(firsts.drop_nulls().iter_rows())))


Faults = dict[str, tuple[str, pl.Series]]

_TOTALS = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|```|):?$"


def check_event_types(count: int, where: str) -> None:
    if count > MAX_EVENT_TYPES:
        raise InputError(
            f"{where} has over {MAX_EVENT_TYPES:,} event names, which is the limit.",
            hint="Name the column of event types with --event-col, or pass --ignore-col.",
        )


def _event_kinds(plan: Plan, options: ReadOptions) -> dict[str, set[str]]:
    vendor = plan.preset.events if plan.preset else {}
    given = {"ad": options.ad_event, "passive": options.passive_event}
    kinds = {
        kind: {*usual, *map(squeezed, [*vendor.get(kind, []), *given.get(kind, ())])}
        for kind, usual in USUAL_EVENTS.items()
    }
    kinds["passive"] -= set(map(squeezed, options.active_event))
    kinds["revenue"] = {*map(squeezed, options.revenue_event), *kinds["ad"], *kinds["refund"]}
    return kinds


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    return (cells.str.strip_chars() == "").fill_null(True)


def _hashed(keys: pl.Series) -> pl.Series:
    """Keys only need telling apart within one user, for which 53 bits are plenty."""
    keys = labels.as_text(keys).str.strip_chars()
    present = (keys != "").fill_null(False).arg_true()
    hashed = pl.repeat(None, len(keys), dtype=pl.Float64, eager=True)
    return hashed.scatter(present, stable_draw(keys.gather(present)))


def _with_refund_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """A payment that names its refund becomes two rows, so that no day knows a later one."""
    when = pl.coalesce(pl.col("^refund_slot$"), "slot")
    refunds = rows.filter(pl.col("refund") != 0).select(
        "user_id",
        pl.col(f"^(dedupe|install|{FILE}|{LINE}|{SECOND})$"),
        slot=when,
        event=pl.lit("refund", pl.Enum(["refund"])),
        revenue=-pl.col("refund").abs(),
        active=False,
    )
    return stack([rows.drop("refund", "refund_slot", strict=False), refunds])
