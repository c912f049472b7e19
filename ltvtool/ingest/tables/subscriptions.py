"""A row per subscription: when it began, when it ended, and what it costs."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

import numpy as np
import polars as pl

from ltvtool.activity import Needs
from ltvtool.days import date_of, day_number
from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.features.subscriptions.contracts import FOLLOWS_ON, Contracts
from ltvtool.features.subscriptions.periods import (
    MONTH,
    ONE_OFF,
    WEEK,
    YEAR,
    Billing,
    name_of,
    names_of,
    periods_named,
)
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.personal import is_asked_for
from ltvtool.ingest.tables.kinds import SUBSCRIPTIONS, Kind
from ltvtool.ingest.tables.subscription_headings import SubscriptionColumns
from ltvtool.ingest.tables.user_table import UserTable, read_table
from ltvtool.ingest.tables.users import attributes_of
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_NEVER_PAID = r"(?i)^incomplete"
_HAS_ENDED = r"(?i)^(cancel+ed|churned|expired|ended|terminated|lapsed|inactive)$"
_LATER_FACTS = re.compile(r".*(status|churn|cancel|reason|active|renew|ended|lapse|current|last).*")
_TERMS_NOT_CONTRACTS = 0.25  # Of rows that begin where the same user's row before them ends.
_FEWEST_TO_JUDGE = 20
_EARLIEST = day_number(datetime(1900, 1, 2, tzinfo=UTC).date())


@dataclass(frozen=True)
class SubscriptionsReader:
    kind: ClassVar[Kind] = SUBSCRIPTIONS

    def read(self, source: Inputs, options: ReadOptions) -> Contracts:
        table, notes = read_table(source, options), list[Note]()
        found = SubscriptionColumns.of(table.columns, options)
        start = found.start or table.require(options.start_col or "start_date")
        end = found.end or table.require(options.end_col or "end_date")
        for flagged in filter(None, (options.user_col, options.revenue_col)):
            table.require(flagged)
        table = _subscribed(table, found, start, notes)
        rows = _dates(table, found, start, end).with_columns(user_id=_ids(table, found))
        rows = rows.hstack(_plans(table, found, options, notes))
        taken = set(vars(found).values())
        attributes = attributes_of(table, rows["user_id"], taken, options, Needs(), Audit(), notes)
        rows = _recurring(_without_hindsight(rows, attributes, options, notes), notes)
        rows = _joined_terms(_without_copies(rows, table, notes), notes)
        as_of = day_number(options.as_of) if options.as_of else _last_day(rows, notes)
        if not (rows["start"] <= as_of).any():
            raise NotEnoughDataError(f"No subscription had been paid for by {date_of(as_of)}.")
        if not (has_prices := bool(found.price or found.monthly_price or found.yearly_price)):
            notes.append(Note("There is no price, so each payment counts 1.", problem=True))
        first_day = _first_day(rows, notes)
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


def _ids(table: UserTable, found: SubscriptionColumns) -> pl.Series:
    """A row with no id is its own subscriber."""
    numbers = "row " + pl.int_range(1, table.height + 1, eager=True).cast(pl.String)
    return table.ids(found.user).fill_null(numbers) if found.user else numbers


def _dates(table: UserTable, found: SubscriptionColumns, start: str, end: str) -> pl.DataFrame:
    signup, ends = found.starts(table).cast(pl.Int64), found.ends(table).cast(pl.Int64)
    table.refuse(signup < _EARLIEST, f"{start!r} is before 1900")
    table.refuse(ends < signup, f"{end!r} is before {start!r}", "Mend it, or leave it blank.")
    if found.status:
        table.refuse(
            table.text(found.status).str.contains(_HAS_ENDED) & ends.is_null(),
            f"{found.status!r} says that it has ended, and {end!r} is blank",
            f"Name the column of end dates with --end-col, or pass --ignore-col {found.status}.",
        )
    paid_from = table.dates(found.trial_end).cast(pl.Int64) if found.trial_end else signup
    rows = pl.DataFrame({"signup": signup, "end": ends, "start": paid_from})
    return rows.with_columns(start=pl.max_horizontal("signup", "start"))


def _plans(
    table: UserTable, found: SubscriptionColumns, options: ReadOptions, notes: list[Note]
) -> pl.DataFrame:
    """plan, period and price."""
    billing = Billing.of([item for item in options.billing if not table.find(item)])
    if billing.is_off:
        raise UsageError("--billing none applies to a log, and this is a table of subscriptions.")
    amounts = found.price or found.monthly_price or found.yearly_price
    price = (
        _prices(table, found, amounts, options) if amounts else pl.ones(table.height, eager=True)
    )
    plan = _in_usual_case(table.text(found.plan)) if found.plan else None
    period = billing.periods(plan, price)
    for name in billing.by_name:
        if Billing(None, {name: MONTH}).periods(plan, price).count() == 0:
            raise UsageError(f"--billing {name}=...: no row has that plan or price.")
    if found.period:
        times = table.numbers(found.period_count).fill_null(1) if found.period_count else 1
        period = period.fill_null(periods_named(table.text(found.period)) * times)
    if plan is not None:
        period = period.fill_null(periods_named(plan))
    rows = pl.DataFrame({"plan": plan, "period": period, "price": price}).cast({"plan": pl.String})
    rows = _with_likely_periods(rows, bool(found.price), notes)
    if amounts and not found.price:
        unit = MONTH if found.monthly_price else YEAR
        rows = rows.with_columns(pl.col("price") * pl.col("period") / unit)
    rows = rows.with_columns(pl.col("plan").fill_null(names_of(rows["period"])))
    in_full = pl.col("plan") + ", " + names_of(rows["period"])
    has_several = pl.col("period").min().over("plan") < pl.col("period").max().over("plan")
    rows = rows.with_columns(plan=pl.when(has_several).then(in_full).otherwise("plan"))
    if n_blank := rows["price"].null_count():
        text = f"{counted(n_blank, 'row')} with no price took the median price of their plan."
        notes.append(Note(text, problem=True))
    usual = pl.col("price").median()
    return rows.with_columns(price=pl.coalesce("price", usual.over("plan"), usual, 0))


def _in_usual_case(names: pl.Series) -> pl.Series:
    counts = names.alias("name").drop_nulls().value_counts().sort("count", "name", descending=True)
    usual = pl.col("name").first().over(pl.col("name").str.normalize("NFKC").str.to_lowercase())
    return names.replace(counts["name"], counts.select(usual).to_series())


def _prices(
    table: UserTable, found: SubscriptionColumns, column: str, options: ReadOptions
) -> pl.Series:
    price = table.numbers(column) * options.revenue_scale
    table.refuse(~price.is_between(0, 1e12), f"{column!r} is not a price")
    if found.quantity and column == found.price:
        price *= table.numbers(found.quantity).fill_null(1)
    if not found.currency:
        return price
    codes, rates = table.text(found.currency).str.to_uppercase(), options.rates()
    if len(unconverted := sorted(set(codes.drop_nulls().unique()) - rates.keys())) > 1:
        raise InputError(
            f"{table.name} mixes currencies: {listed(unconverted)}.",
            hint="Convert all but one, as in --rate EUR=1.08.",
        )
    return price * codes.replace_strict(rates, default=1.0, return_dtype=pl.Float64)


def _with_likely_periods(rows: pl.DataFrame, by_price: bool, notes: list[Note]) -> pl.DataFrame:
    """Monthly, unless another stated period brings the plan's price per day nearer the others'."""
    unstated = rows.filter(pl.col("period").is_null())
    if unstated.is_empty():
        return rows
    stated = rows.filter(pl.col("period") > 0, pl.col("price") > 0)
    choices = np.array([MONTH, *(stated["period"].unique().sort() if by_price else [])])
    daily = stated.select((pl.col("price") / pl.col("period")).median()).item() or 1.0
    prices = unstated.group_by("plan").agg(pl.median("price").fill_null(1).clip(0.01)).sort("plan")
    likely = choices[
        np.abs(np.log(prices["price"].to_numpy()[:, None] / choices / daily)).argmin(1)
    ]
    plans = prices.select("plan", likely=likely)
    for (period,), group in plans.group_by("likely", maintain_order=True):
        names = f" for {listed(group['plan'].drop_nulls(), 4)}" * bool(group["plan"].count())
        text = f"No billing period is stated{names}, so it is taken to be a {name_of(period)}."
        notes.append(Note(f"{text} --billing overrides.", problem=True))
    rows = rows.join(plans, on="plan", how="left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(pl.col("period").fill_null(pl.col("likely"))).drop("likely")


def _without_hindsight(
    rows: pl.DataFrame, attributes: dict[str, pl.Series], options: ReadOptions, notes: list[Note]
) -> pl.DataFrame:
    """With the attributes, but for those that were plainly written once the outcome was known."""
    has_ended, dropped = rows["end"].is_not_null(), []
    for name, cells in attributes.items():
        bare = name.removeprefix("attribute:")
        levels = pl.DataFrame({"level": cells, "ended": has_ended}).group_by("level")
        counts = levels.agg(n=pl.len(), ended=pl.sum("ended"))
        is_pure = (pl.col("n") >= _FEWEST_TO_JUDGE) & (pl.col("ended") % pl.col("n") == 0)
        told = counts.filter(is_pure)["n"].sum()
        gives_away = 0 < min(has_ended.sum(), (~has_ended).sum()) / 2 < told
        if (gives_away or _LATER_FACTS.fullmatch(bare)) and not is_asked_for(bare, options):
            dropped.append(bare)
        else:
            rows = rows.with_columns(
                cells.cast(pl.String).alias(name) if cells.dtype == pl.Enum else cells.alias(name)
            )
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
    last = rows.select("end", "price").filter(~goes_on.shift(-1, fill_value=False))
    return rows.filter(~goes_on).with_columns(last)


def _last_day(rows: pl.DataFrame, notes: list[Note]) -> int:
    """The latest date, but for ends that are only the last day paid for."""
    today = day_number(datetime.now(UTC).date())
    last_start = int(rows["signup"].to_numpy().max())
    later = rows.filter(pl.col("end") > last_start)
    ahead = later["end"] - last_start
    is_scheduled = (ahead <= later["period"] + later["start"] - later["signup"] + 1).all()
    last_end = int(later["end"].to_numpy().max(initial=last_start))
    is_past = last_end <= today and (last_end - last_start <= WEEK or not is_scheduled)
    day = last_end if is_past else last_start
    which = "end" if day > last_start else "start"
    text = f"As of the latest {which}, {date_of(day)}. If it was exported later, pass --as-of."
    notes.append(Note(text))
    return day


def _first_day(rows: pl.DataFrame, notes: list[Note]) -> int:
    """A table may hold only those who were still there on some day, and their predecessors not."""
    first_start = int(rows["signup"].to_numpy().min())
    if not rows["end"].count():
        return first_start
    first_end = int(rows["end"].drop_nulls().to_numpy().min())
    early = rows.filter(pl.col("start") + pl.col("period") < first_end - WEEK)
    last = rows["end"].fill_null(
        rows.select(pl.max_horizontal(pl.max("end"), pl.max("start"))).item()
    )
    rate = rows["end"].count() / max(float((last - rows["start"]).clip(0).sum()), 1)
    if rate * float((first_end - early["start"] - early["period"]).sum()) < _FEWEST_TO_JUDGE:
        return first_start
    text = (
        f"Nothing ends before {date_of(first_end)}, though subscriptions start on "
        f"{date_of(first_start)}: those who left earlier seem to be missing. Forecasts learn from "
        "later renewals only, and the observed curve is too high."
    )
    notes.append(Note(text, problem=True))
    return first_end
