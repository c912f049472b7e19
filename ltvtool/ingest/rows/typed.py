"""Raw rows to typed rows, the last step that sees a user's own column names.

Typed rows have `user_id`, `day` and `active`, and where the file allows: `event`, `revenue`
(millionths), `is_ad`, `ad_revenue`, `count`, `sessions`, `purchases`, `install`, the hashed keys
`order` and `transaction`, `attribute:NAME`, `max:NAME`, `dates:NAME`, and those that only
`repeats.py` reads. Their money is not final until that has seen them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from pathlib import PurePath

import numpy as np
import polars as pl

from ltvtool.columnwise import filled, named, with_series, without
from ltvtool.errors import InputError
from ltvtool.ingest.audit import ANONYMOUS, UNREADABLE, Audit
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY, floor_divided
from ltvtool.ingest.cells.enums import encode, is_marked, values_of
from ltvtool.ingest.cells.letter_case import count_spellings
from ltvtool.ingest.files.batches import FILE, LINE, RawTable, Slice
from ltvtool.ingest.files.delimited import OVERFLOW
from ltvtool.ingest.overlap.marks import SECOND, local_seconds
from ltvtool.ingest.personal import PERSONAL, names_people, quoted, tidy_for
from ltvtool.ingest.rows.extras import MAX_ATTRIBUTE_VALUES
from ltvtool.ingest.rows.guests import note_links
from ltvtool.ingest.rows.money.headings import CODES
from ltvtool.ingest.rows.money.keys import with_keys, with_refund_rows, with_unpriced_refunds
from ltvtool.ingest.rows.money.verdicts import Verdicts
from ltvtool.ingest.rows.money.worth import CURRENCY, Faults, WorthReader
from ltvtool.ingest.rows.roles import Plan
from ltvtool.ingest.rows.spellings import USUAL_EVENTS, event_of_file, is_usually_passive, says
from ltvtool.ingest.rows.vendors import Field, vendor_key
from ltvtool.names import squeezed
from ltvtool.options.reading import ReadOptions

MAX_EVENT_TYPES = 5_000


class RowReader:
    """Types the batches of one table, and records in an Audit each row that it leaves out.

    `audits` has one for each of the table's files. They may all be the same one.
    """

    def __init__(
        self, table: RawTable, plan: Plan, audits: Sequence[Audit], named_by_file: bool
    ) -> None:
        self._table = table
        self._plan = plan
        self._audits, self._audit = audits, audits[0]
        self._options = table.options
        self._cells = Cells(table, bool(plan.preset and plan.preset.times_are_utc))
        self._kinds = _event_kinds(plan, table.options)
        # Sessions, purchases and refunds kept in separate files are named by their files.
        self._files = [event_of_file(it.source.name) for it in table.files if named_by_file]
        names = (PurePath(it.source.name).name for it in table.files)
        self._of_payments = pl.Series([says(name, "patterns", "payments_file") for name in names])
        is_named = squeezed(plan.roles.get("event", "type")) != "type"
        self._worth = WorthReader(self._cells, plan, table.options)
        self._verdicts = Verdicts(self._cells, plan, table.options, [] if is_named else self._files)
        columns = {*plan.roles.items(), *plan.money.parts()}
        columns |= {("where", test.text) for test in plan.tests}
        columns |= {("remark", text) for text in plan.remarks(table.options)}
        for part in ("attributes", "numerics", "dates", PERSONAL):
            columns |= {(part, name) for name in getattr(plan, part)}
        columns |= {("unused", name) for name in set(table.schema) - set(plan.columns())}
        for audit in audits:
            audit.columns |= columns
            if plan.preset:
                audit.columns.add(("preset", plan.preset.title))
                audit.session_events.update(plan.preset.events.get("session", []))

    def batches(self, part: Slice, placed: bool = False) -> Iterator[pl.DataFrame]:
        """`placed` rows also have FILE, LINE and SECOND, by which other files' are compared."""
        plan, types = self._plan, self._plain_types()
        coded = {*plan.attributes.values(), *filter(None, [plan.roles.get("event")])}
        coded -= {column for role, column in plan.roles.items() if role != "event"}
        apart = any(audit is not self._audits[0] for audit in self._audits)
        for raw in self._table.batches(plan.columns(), part, coded, types, apart=apart):
            self._audit = self._audits[raw[FILE][0] if raw.height else 0]
            batch = self._wanted(raw) if raw.height else raw
            if batch.height and (rows := self._typed(batch, placed)).height:
                yield rows

    def first_rows(self, columns: Sequence[str], n_rows: int) -> pl.DataFrame:
        """As they were written, less those that are not wanted."""
        self._audit = Audit()
        batches = self._table.batches([*columns, *self._plan.columns()], (0, n_rows))
        return pl.concat(map(self._wanted, batches), how="diagonal")

    def _plain_types(self) -> dict[str, pl.DataType]:
        """A preset or a --where may need cells as they were written, and so may a second role."""
        plan, amounts = self._plan, self._plan.money.amounts
        if plan.preset:
            return {}
        kinds = [plan.roles["time"]], amounts.columns + amounts.of_ads, plan.numerics.values()
        parsed = ("time", "revenue", "ad_revenue")
        as_written = {column for role, column in plan.roles.items() if role not in parsed}
        as_written |= {*plan.tests.values(), *plan.attributes.values(), *plan.dates.values()}
        as_written |= {*plan.derived, *plan.inputs}
        return self._cells.plain_types(*(set(names) - as_written for names in kinds))

    def _wanted(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that are blank, filtered out or anonymous."""
        plan, audit = self._plan, self._audit
        batch = batch.hstack(self._derive(batch)) if plan.derived else batch
        user, time = batch[plan.roles["user"]], batch[plan.roles["time"]]
        if time.null_count():
            batch = batch.filter(~(_is_blank(user) & time.is_null()))
        audit.rows += batch.height
        if plan.preset and set(plan.preset.cut_off) & set(self._table.schema):
            for index, rows in batch[FILE].value_counts().iter_rows():
                audit.downloads[self._table.files[index].source.name] += rows
        for text in set(self._options.where) - {test.text for test in plan.tests}:
            audit.untested[text] += batch.height
        for reason, column in plan.skips.items():
            batch = self._without(batch, batch[column].fill_null(False), reason)
        for test, column in plan.tests.items():
            fails = ~self._cells.passing(batch[column], test)
            is_personal = names_people(test.column, test.value, [plan.roles["user"]])
            reason = f"--where on {test.column!r}" if is_personal else f"--where {test.text}"
            batch = self._without(batch, fails, reason)
        user = batch[plan.roles["user"]]
        return self._without(batch, user.is_null(), ANONYMOUS) if user.null_count() else batch

    def _derive(self, batch: pl.DataFrame) -> list[pl.Series]:
        """The computed columns. A cell that is no number makes its results infinite."""
        plan = self._plan
        numbers = set(map(vendor_key, plan.preset.numbers if plan.preset else ()))

        def given(name: str, places: list[Field]) -> pl.Series:
            found = [place.cells(batch) for place in places]
            read = map(number if vendor_key(name) in numbers else text, found or [nothing])
            return reduce(lambda first, other: first.zip_with(first.is_not_null(), other), read)

        def text(cells: pl.Series) -> pl.Series:
            return labels.tidy_text(labels.as_text(cells))

        def number(cells: pl.Series) -> pl.Series:
            read = self._cells.numbers(cells)
            return read.values.set(read.unreadable, float("inf"))

        nothing = pl.repeat(None, batch.height, eager=True)
        inputs = pl.DataFrame({name: given(name, places) for name, places in plan.inputs.items()})
        return inputs.with_columns(**plan.derived)[list(plan.derived)].get_columns()

    def _without(self, batch: pl.DataFrame, unwanted: pl.Series, reason: str) -> pl.DataFrame:
        if not unwanted.any():
            return batch
        out = batch.filter(unwanted)
        worth = out.select(FILE, **self._worth.read(out, {}))
        if "refund" in worth.columns:
            sold = pl.coalesce(pl.col("^revenue$"), 0)
            worth = worth.with_columns(revenue=sold - pl.col("refund").abs() * (sold >= 0))
        self._audit.leave_out(reason, worth)
        for codes in worth.select(pl.selectors.starts_with(CURRENCY)):
            self._audit.currencies_left_out.update(codes.drop_nulls().unique())
        return batch.filter(~unwanted)

    def _typed(self, batch: pl.DataFrame, placed: bool) -> pl.DataFrame:
        role = {part: batch[column] for part, column in self._plan.roles.items()}
        if {"alias", "is_known"} <= set(role):
            note_links(role["user"], role["alias"], role["is_known"], self._audit)
        slots = self._cells.slots(role["time"])
        faults = {role["time"].name: ("is not a date", slots.is_null())}
        if OVERFLOW in batch.columns and batch[OVERFLOW].count():
            faults[OVERFLOW] = ("is past the header's last column", ~_is_blank(batch[OVERFLOW]))
        rows = {
            "user_id": labels.as_text(role["user"], self._cells.where(role["user"].name)),
            "slot": slots,
            **self._events(batch, role),
            **self._worth.read(batch, faults),
            **self._counts(role, faults),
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
            is_sound = ~self._note_faults(batch, typed, faults)
            batch, typed = batch.filter(is_sound), typed.filter(is_sound)
        self._note_unpriced_purchases(typed)
        typed = self._verdicts.settle(batch, typed, self._audit)
        typed = with_keys(batch, typed, self._plan, self._cells)
        if (is_refund := self._is_kind(typed, "refund")) is not None:
            typed = self._with_unpriced(typed, is_refund)
        if "order" in role and self._of_payments.any():
            typed = typed.with_columns(is_payment=self._of_payments.gather(batch[FILE]))
        typed = with_series(typed, active=self._is_active(batch, typed))
        typed = self._note_money(typed)
        if "is_out" in typed.columns:
            typed = typed.filter(~typed.drop_in_place("is_out"))
        typed = with_refund_rows(typed, self._plan)
        self._note_times(typed)
        if placed:
            typed = with_series(typed, **{SECOND: local_seconds(typed["slot"], typed[SECOND])})
        day = floor_divided(typed.drop_in_place("slot"), SLOTS_PER_DAY)
        return typed.hstack([day.alias("day")])

    def _events(self, batch: pl.DataFrame, role: dict[str, pl.Series]) -> dict[str, pl.Series]:
        if "event" in role:
            event = self._cells.coded(role["event"], labels.tidy_event_names)
            check_event_types(len(values_of(event.dtype)), self._cells.where(role["event"].name))
            return {"event": event}
        if not self._files:
            return {}
        names = encode(pl.Series(self._files, dtype=pl.String), labels.tidy_text)
        return {"event": names.gather(batch[FILE])}

    def _counts(self, role: dict[str, pl.Series], faults: Faults) -> dict[str, pl.Series]:
        rows: dict[str, pl.Series] = {}
        for part in ("count", "sessions", "purchases"):
            if part in role:
                read = self._cells.numbers(role[part], is_money=False)
                counts = read.values.fill_null(int(part == "count")).cast(pl.UInt32, strict=False)
                faults[role[part].name] = ("is not a count", read.unreadable | counts.is_null())
                rows[part] = counts.fill_null(0)
        if "sessions" in rows and "count" not in rows:
            rows["count"] = rows["sessions"] + rows.get("purchases", 0)
        return rows

    def _is_kind(self, rows: pl.DataFrame, kind: str) -> pl.Series | None:
        """None where no row is."""
        if "event" not in rows.columns:
            return None
        marks = list(map(self._kinds[kind], values_of(rows["event"].dtype).to_list()))
        return is_marked(rows["event"], marks) if any(marks) else None

    def _is_active(self, batch: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
        """Whether the user did it."""
        has, roles = set(rows.columns), self._plan.roles
        inactive = [self._is_kind(rows, "passive"), self._is_kind(rows, "refund")]
        if "passive" in roles:
            inactive.append(batch[roles["passive"]].fill_null(False))
        if "revenue" in has and "sessions" not in has and ("count" not in has or "event" in has):
            inactive.append(rows["revenue"] < 0)
        if "count" in has:
            inactive.append(rows["count"] == 0)
        active = pl.Series(np.ones(rows.height, dtype=bool))
        for is_inactive in inactive:
            if is_inactive is not None:
                active &= ~is_inactive
        return active

    def _with_unpriced(self, rows: pl.DataFrame, is_refund: pl.Series) -> pl.DataFrame:
        """A refund with no amount is of its whole order, unless the file tells of single items."""
        if not any(
            says(name, "headings", "item") for name in self._table.schema if not self._plan.preset
        ):
            rows = with_unpriced_refunds(rows, is_refund)
        for name in {"revenue", "undoes"} & set(rows.columns):
            is_refund = is_refund & (filled(rows[name], 0) == 0)
        self._audit.remarks["name a refund but hold no amount"] += int(is_refund.sum())
        return rows

    def _note_unpriced_purchases(self, rows: pl.DataFrame) -> None:
        if (is_unpaid := self._is_kind(rows, "purchase")) is not None:
            is_unpaid &= rows["revenue"] == 0 if "revenue" in rows.columns else True
            self._audit.remarks["name a purchase but hold no amount"] += int(is_unpaid.sum())

    def _note_money(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Record the size and the currencies of the money that counts."""
        amounts = named(rows, "revenue", "ad_revenue", "refund")
        for money in amounts:
            self._audit.turnover += float(money.filter(money != 0).cast(pl.Float64).abs().sum())
        currencies = [name for name in rows.columns if name.startswith(CURRENCY)]
        if currencies:
            counts = amounts.select(pl.any_horizontal(pl.all() != 0)).to_series()
            for name in currencies:
                uncounted = set(rows[name].filter(~counts).drop_nulls().unique())
                self._audit.currencies_left_out |= uncounted & CODES
                self._audit.currencies.update(rows[name].filter(counts).drop_nulls().unique())
        return without(rows, *currencies)

    def _extras(self, batch: pl.DataFrame, role: dict[str, pl.Series]) -> dict[str, pl.Series]:
        plan, audit = self._plan, self._audit
        rows = {f"dates:{name}": self._cells.days(batch[col]) for name, col in plan.dates.items()}
        if "install" in role:
            rows["install"] = self._cells.days(role["install"])
            lost = int((rows["install"].is_null() & ~_is_blank(role["install"])).sum())
            audit.remarks["have an install date that is unreadable, and was not used"] += lost
            if "not_install" in role:
                rows["install"] = rows["install"].set(role["not_install"].fill_null(False), None)
        if "refund_time" in role:
            rows["refund_slot"] = self._cells.slots(role["refund_time"])
        if "in_full" in role:
            rows["in_full"] = role["in_full"].fill_null(False)
        for name, column in plan.numerics.items():
            read = self._cells.numbers(batch[column], is_money=False)
            audit.numbers[name] += read.values.count()
            if read.unreadable.any():  # The heading is no word: files were joined end to end.
                words = labels.as_text(batch[column].filter(read.unreadable))
                audit.words[name] += int(words.ne_missing(column).sum())
            values = read.values.cast(pl.Float32, wrap_numerical=True)  # Too large is infinite.
            is_finite = math.isfinite(values.sum()) or values.is_finite().all()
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

    def _note_faults(self, batch: pl.DataFrame, rows: pl.DataFrame, faults: Faults) -> pl.Series:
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
        self._audit.leave_out(UNREADABLE, rows.filter(is_bad))
        for row in is_bad.arg_true().head(3):
            column, problem = next((name, why) for name, (why, bad) in faults.items() if bad[row])
            place = self._table.files[batch[FILE][row]].place(batch[LINE][row])
            column = self._origin(batch, column, row)
            cell = "a value" if column == OVERFLOW else quoted(batch[column][row])
            within = "" if column == OVERFLOW else f" in {column!r}"
            self._audit.note_unreadable([f"{place}: {cell}{within} {problem}"])
        return is_out

    def _origin(self, batch: pl.DataFrame, column: str, row: int) -> str:
        """The file's column at fault, where a preset computed this one from several."""
        plan = self._plan
        if not plan.preset or column not in plan.derived:
            return column
        names = set(plan.derived[column].meta.root_names()) & set(plan.preset.numbers)
        inputs = [it.column for name in sorted(names) for it in plan.inputs[name] if not it.key]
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


_TOTALS = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|```|):?$"


def check_event_types(count: int, where: str) -> None:
    if count > MAX_EVENT_TYPES:
        raise InputError(
            f"{where} has over {MAX_EVENT_TYPES:,} event names, which is the limit.",
            hint="Name the column of event types with --event-col, or pass --ignore-col.",
        )


def _event_kinds(plan: Plan, options: ReadOptions) -> dict[str, Callable[[str], bool]]:
    """For each kind, a test of an event's name that remembers its answers."""
    vendor = plan.preset.events.get("passive", []) if plan.preset else []
    passive = set(map(squeezed, [*vendor, *options.passive_event]))
    active = set(map(squeezed, options.active_event))

    def is_passive(name: str) -> bool:
        return squeezed(name) not in active and (
            squeezed(name) in passive or is_usually_passive(name)
        )

    return {
        "passive": cache(is_passive),
        "refund": cache(lambda name: squeezed(name) in USUAL_EVENTS["refund"]),
        "purchase": cache(lambda name: squeezed(name) in USUAL_EVENTS["purchase"]),
    }


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    return (cells.str.strip_chars() == "").fill_null(True)
