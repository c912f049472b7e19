"""A row per subscription: when it began, when it ended, and what it costs."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import ClassVar

import numpy as np
import polars as pl

from ltvtool.activity import Needs
from ltvtool.days import date_of, day_number
from ltvtool.errors import InputError, NotEnoughDataError
from ltvtool.features.subscriptions.contracts import FOLLOWS_ON, Contracts
from ltvtool.features.subscriptions.periods import (
    ONE_OFF,
    WEEK,
    advanced,
    periods_between,
)
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.personal import is_asked_for
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.tables.kinds import SUBSCRIPTIONS, Kind
from ltvtool.ingest.tables.subscription_headings import SubscriptionColumns
from ltvtool.ingest.tables.subscription_plans import in_usual_spelling, plans_of
from ltvtool.ingest.tables.subscription_span import export_day, first_day_covered
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.ingest.tables.users import attributes_by_id, attributes_of, ids_of
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_NEVER_PAID = r"(?i)^incomplete"
_HAS_ENDED = r"(?i)^(cancel+ed|churned|expired|ended|terminated|lapsed|inactive)$"
_WILL_END = r"(?i)^(non[ _-]?renewing|pending[ _-]cancel+(ation)?|cancel+ing)$"
_RUNS = r"(?i)^(active|current|live|trial+ing|in[ _]trial|past[ _]due)$"
_OTHER_DATES = re.compile(r"(?i)(created|start|current[ _]period|trial[ _]start)(\b|_)")
_LATER_FACTS = re.compile(r".*(status|churn|cancel|reason|active|renew|ended|lapse|current|last).*")
_TERMS_NOT_CONTRACTS = 0.25  # Of rows that begin where the same user's row before them ends.
_FEWEST_TO_JUDGE = 20
_MANY_ENDS = 100
# Of ends, on the day of a renewal or its eve: 2 in 30, and more as a charge prompts them.
_BY_CHANCE = 0.2
_EARLIEST = day_number(datetime(1900, 1, 2, tzinfo=UTC).date())


@dataclass(frozen=True)
class SubscriptionsReader:
    """`as_text` names attributes that are wanted as text, even if they look like numbers."""

    as_text: tuple[str, ...] = ()
    kind: ClassVar[Kind] = SUBSCRIPTIONS

    def read(self, source: Inputs, options: ReadOptions) -> Contracts:
        table, notes = read_table(source, options), list[Note]()
        users = None if options.users is None else read_table(options.users, options)
        found = SubscriptionColumns.of(table.columns, options)
        if found.price and table.is_blank(found.price).all():
            found = replace(found, price=None)
        start = found.start or table.require(options.start_col or "start_date")
        end = found.end or table.require(options.end_col or "end_date")
        for flagged in filter(None, (options.user_col, options.revenue_col)):
            table.require(flagged)
        table = _subscribed(table, found, start, notes)
        signups = found.starts(table).cast(pl.Int64).to_numpy()
        table = _wanted(table, found, users, options, notes)
        rows = _dates(table, found, start, end).with_columns(user_id=_ids(table, found))
        rows = rows.hstack(plans_of(table, found, rows, options, notes))
        if found.last_payment:
            rows = _paid_through(rows)
        taken = {*vars(found).values(), *filter(_OTHER_DATES.match, table.columns)}
        needs = Needs(text_attributes=self.as_text)
        attributes = attributes_of(table, rows["user_id"], taken, options, needs, Audit(), notes)
        if users is not None:
            attributes |= attributes_by_id(users, rows["user_id"], options, needs, notes)
        rows = _recurring(_without_hindsight(rows, attributes, options, notes), notes)
        rows = _joined_terms(_without_copies(rows, table, notes), notes)
        exported, how = export_day(rows, signups)
        as_of = day_number(options.as_of) if options.as_of else exported
        notes += [how] * (not options.as_of)
        rows = _by_status(_with_exclusive_ends(rows), max(exported, as_of), notes)
        if not (rows["start"] <= as_of).any():
            raise NotEnoughDataError(f"No subscription had been paid for by {date_of(as_of)}.")
        if not (has_prices := bool(found.price or found.monthly_price or found.yearly_price)):
            notes.append(Note("There is no price, so each payment counts 1.", problem=True))
        first_day = first_day_covered(rows, notes)
        return Contracts.of(rows, as_of, first_day, has_prices, notes, options.remembered())


def _subscribed(
    table: UserTable, found: SubscriptionColumns, start: str, notes: list[Note]
) -> UserTable:
    is_out = found.starts(table).is_null()
    if found.status:
        is_out |= table.text(found.status).str.contains(_NEVER_PAID).fill_null(False)
    if is_out.all():
        raise InputError(f"{table.name} has no subscription with a start date.")
    if n_rows := int(is_out.sum()):
        text = "with no start date, as a total has none, or never paid for"
        notes.append(Note(f"Left out {counted(n_rows, 'row')} {text}.", problem=True))
    return table.filter(~is_out) if n_rows else table


def _wanted(
    table: UserTable,
    found: SubscriptionColumns,
    users: UserTable | None,
    options: ReadOptions,
    notes: list[Note],
) -> UserTable:
    """The rows that pass every --where, on their own columns or on the users file's."""
    if users is not None and not found.user:
        raise InputError(f"{table.name} has no ids to look up in --users.", "Pass --user-col.")
    n_before = table.height
    for test in map(RowTest.parse, options.where):
        if users is not None and users.find(test.column) and not table.find(test.column):
            wanted = ids_of(users, options).filter(users.passing(test))
            table = table.filter(_ids(table, found).is_in(wanted.implode()))
        else:
            table = table.filter(table.passing(test))
        if not table.height:
            raise InputError(f"No subscription passes --where on {test.column!r}.")
    if options.where:
        notes.append(Note(f"--where kept {table.height:,} of {counted(n_before, 'row')}."))
    return table


def _ids(table: UserTable, found: SubscriptionColumns) -> pl.Series:
    """A row with no id is its own subscriber."""
    numbers = "row " + pl.int_range(1, table.height + 1, eager=True).cast(pl.String)
    return table.ids(found.user).fill_null(numbers) if found.user else numbers


def _dates(table: UserTable, found: SubscriptionColumns, start: str, end: str) -> pl.DataFrame:
    """Also `notice`, and whether a row `is_cancelled` or `is_active` as the table has it."""
    signup, ends = found.starts(table).cast(pl.Int64), found.ends(table).cast(pl.Int64)
    table.refuse(signup < _EARLIEST, f"{start!r} is before 1900")
    table.refuse(ends < signup, f"{end!r} is before {start!r}", "Mend it, or leave it blank.")
    is_active = is_cancelled = pl.repeat(False, table.height, eager=True)
    if found.status:
        status = table.text(found.status).fill_null("")
        has_ended = status.str.contains(_HAS_ENDED)
        is_cancelled = has_ended | status.str.contains(_WILL_END)
        is_active = status.str.contains(_RUNS) & has_ended.any()
        table.refuse(
            has_ended & ends.is_null(),
            f"{found.status!r} says that it has ended, and {end!r} is blank",
            f"Name the column of end dates with --end-col, or pass --ignore-col {found.status}.",
        )
    if found.is_cancelled:
        is_cancelled |= table.flags(found.is_cancelled).fill_null(False)
    notice = found.notices(table) if found.notice else pl.repeat(None, table.height, eager=True)
    paid_from = table.dates(found.trial_end).cast(pl.Int64) if found.trial_end else signup
    rows = pl.DataFrame({"signup": signup, "end": ends, "start": paid_from})
    return rows.with_columns(
        start=pl.max_horizontal("signup", "start"),
        notice=notice.cast(pl.Int64),
        is_cancelled=is_cancelled,
        is_active=is_active,
    )


def _paid_through(rows: pl.DataFrame) -> pl.DataFrame:
    """From `end` as the day of the last payment, which may have come a little early or late."""
    start, period = rows["start"], rows["period"].clip(WEEK)
    renewals = np.floor(periods_between(start, rows["end"].fill_null(start) + 1, period))
    paid_through = advanced(start, period, renewals + 1)
    return rows.with_columns(end=pl.when(pl.col("end").is_not_null()).then(paid_through))


def _with_exclusive_ends(rows: pl.DataFrame) -> pl.DataFrame:
    """With `end` as a day on which no renewal is paid, where the table's is the last day served.

    So it is if every row ends on the eve of a renewal. And where people leave on any day, one who
    leaves on the day of a renewal has been charged it: that is often why.
    """
    end, n_ends = pl.col("end"), rows["end"].count()
    ends = rows["end"].fill_null(rows["start"])
    on_the_day, on_the_eve = (
        pl.Series(periods_between(rows["start"], ends + ahead, rows["period"]) % 1 == 0)
        & (ends > rows["start"])
        for ahead in (0, 1)
    )
    if n_ends == rows.height and 2 * on_the_eve.sum() > n_ends:
        return rows.with_columns(end + 1)
    is_any_day = n_ends >= _MANY_ENDS and (on_the_day | on_the_eve).sum() < _BY_CHANCE * n_ends
    return rows.with_columns(end + (on_the_day & is_any_day).cast(pl.Int64))


def _by_status(rows: pl.DataFrame, exported: int, notes: list[Note]) -> pl.DataFrame:
    """A status is of the day of the export, so it is no notice on any earlier day."""
    end, is_latest = pl.col("end"), pl.col("user_id").ne_missing(pl.col("user_id").shift(-1))
    is_stale = pl.col("is_active") & is_latest & (end <= exported)
    if n_rows := rows.select(is_stale.sum()).item():
        text = f"{counted(n_rows, 'row')} with a past end date and an active status still run."
        notes.append(Note(text, problem=True))
    is_open = (end > exported).fill_null(True)
    # Whoever has renewed since cancelling, with no end in sight, has changed their mind.
    is_withdrawn = end.is_null() & (pl.col("notice") < exported - pl.col("period"))
    notice = pl.when(~is_withdrawn).then("notice")
    return rows.with_columns(
        end=pl.when(~is_stale).then(end),
        notice=notice.fill_null(pl.when(pl.col("is_cancelled") & is_open).then(exported)),
    ).drop("is_cancelled", "is_active")


def _without_hindsight(
    rows: pl.DataFrame, attributes: dict[str, pl.Series], options: ReadOptions, notes: list[Note]
) -> pl.DataFrame:
    """With the attributes, but for those that were plainly written once the outcome was known."""
    has_ended, dropped = rows["end"].is_not_null(), []
    for name, cells in attributes.items():
        if not cells.count():
            continue
        bare = name.removeprefix("attribute:")
        levels = pl.DataFrame({"level": cells, "ended": has_ended}).group_by("level")
        counts = levels.agg(n=pl.len(), ended=pl.sum("ended"))
        is_pure = (pl.col("n") >= _FEWEST_TO_JUDGE) & (pl.col("ended") % pl.col("n") == 0)
        told = counts.filter(is_pure)["n"].sum()
        gives_away = 0 < min(has_ended.sum(), (~has_ended).sum()) / 2 < told
        if (gives_away or _LATER_FACTS.fullmatch(bare)) and not is_asked_for(bare, options):
            dropped.append(bare)
        else:
            is_text = cells.dtype == pl.Enum
            kept = in_usual_spelling(cells.cast(pl.String)) if is_text else cells
            rows = rows.with_columns(kept.alias(name))
    if dropped:
        text = f"Not used, as they seem to say how a subscription ended: {listed(dropped)}."
        notes.append(Note(f"{text} --attribute overrides."))
    return rows


def _recurring(rows: pl.DataFrame, notes: list[Note]) -> pl.DataFrame:
    if once := rows.filter(period=ONE_OFF).height:
        notes.append(Note(f"Left out {counted(once, 'row')} that never renew.", problem=True))
    return rows.filter(pl.col("period") > 0)


def _without_copies(rows: pl.DataFrame, table: UserTable, notes: list[Note]) -> pl.DataFrame:
    """Sorted. Rows that are equal in every column are one subscription, listed twice."""
    rows = rows.sort("user_id", "signup", "end", "plan", "price", nulls_last=True)
    same = pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))
    if not (n_rows := rows.select(same.sum()).item()) or not table.frame.is_duplicated().any():
        return rows
    notes.append(Note(f"Left out {counted(n_rows, 'row')}: listed twice.", problem=True))
    return rows.filter(~same)


def _joined_terms(rows: pl.DataFrame, notes: list[Note]) -> pl.DataFrame:
    """Some tables have a row for every period that was paid for."""
    goes_on = rows.select(FOLLOWS_ON & (pl.col("plan") == pl.col("plan").shift())).to_series()
    if goes_on.sum() <= _TERMS_NOT_CONTRACTS * rows.height:
        return rows
    text = f"{counted(int(goes_on.sum()), 'row')} begin as the last one ends, and are its renewals."
    notes.append(Note(text))
    last = rows.select("end", "price", "notice", "is_cancelled", "is_active").filter(
        ~goes_on.shift(-1, fill_value=False)
    )
    return rows.filter(~goes_on).with_columns(last)
