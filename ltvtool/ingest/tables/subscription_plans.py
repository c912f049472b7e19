"""The plan, billing period and price of each row of a table of subscriptions."""

import numpy as np
import polars as pl

from ltvtool.errors import InputError, UsageError
from ltvtool.features.subscriptions.periods import (
    MONTH,
    WEEK,
    YEAR,
    Billing,
    advanced,
    name_of,
    names_of,
    periods_between,
    periods_named,
)
from ltvtool.ingest.tables.subscription_headings import SubscriptionColumns
from ltvtool.ingest.tables.user_table import UserTable
from ltvtool.names import listed, snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_PERIODS = (YEAR, 6 * MONTH, 3 * MONTH, MONTH, 30.0, 4 * WEEK, 2 * WEEK, WEEK)  # Longest first.
_MOST_PRICES = 12  # Of a plan, for each to be judged alone.
_ENDS_JUDGED = 2_000
_FEWEST_ENDS = 8
# Of ends, on an anniversary or its eve. By chance 2 in 7 are for a week, and a half of a monthly
# plan's may fall on a quarter's.
_ON_TIME = 0.8
_DEARER = 2


def plans_of(
    table: UserTable,
    found: SubscriptionColumns,
    dates: pl.DataFrame,
    options: ReadOptions,
    notes: list[Note],
) -> pl.DataFrame:
    """plan, period and price. `dates` has each row's start and end."""
    billing = Billing.of([item for item in options.billing if not table.find(item)])
    if billing.is_off:
        raise UsageError("--billing none applies to a log, and this is a table of subscriptions.")
    amounts = found.price or found.monthly_price or found.yearly_price
    price = (
        _prices(table, found, amounts, options) if amounts else pl.ones(table.height, eager=True)
    )
    plan = in_usual_spelling(table.text(found.plan)) if found.plan else None
    period = billing.periods(plan, price)
    for name in billing.by_name:
        if Billing(None, {name: MONTH}).periods(plan, price).count() == 0:
            raise UsageError(f"--billing {name}=...: no row has that plan or price.")
    if found.period:
        period = period.fill_null(_stated_periods(table, found))
    if plan is not None:
        period = period.fill_null(periods_named(plan))
    rows = pl.DataFrame({"plan": plan, "period": period, "price": price}).cast({"plan": pl.String})
    rows = rows.cast({"price": pl.Float64}).hstack(dates["start", "end"])
    rows = _with_likely_periods(_by_the_calendar(rows), bool(found.price), notes)[
        "plan", "period", "price"
    ]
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


def in_usual_spelling(names: pl.Series) -> pl.Series:
    """Names that differ only in letter case or by a full stop are the commonest of them."""
    folded = pl.col("name").str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    counts = names.alias("name").drop_nulls().value_counts().sort("count", "name", descending=True)
    usual = pl.col("name").first().over(folded)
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


def _stated_periods(table: UserTable, found: SubscriptionColumns) -> pl.Series:
    """A bare number is of the unit in its heading. Without one, up to 24 are months."""
    text, heading = table.text(str(found.period)), snake_case(str(found.period))
    number = text.cast(pl.Float64, strict=False)
    is_months = "day" not in heading and ("month" in heading or not (number > 24).any())
    text = text.str.replace(r"^(\d+)(\.0+)?$", "$1 months" if is_months else "$1 days")
    times = table.numbers(found.period_count).fill_null(1) if found.period_count else 1
    return periods_named(text) * times


def _by_the_calendar(rows: pl.DataFrame) -> pl.DataFrame:
    """30 and 90 days often stand for a month and a quarter, as the end dates then show."""
    for days in rows.filter(pl.col("period") % 30 == 0, pl.col("period") > 0)["period"].unique():
        if (shown := _period_of_ends(rows.filter(period=days))) == days / 30 * MONTH:
            rows = rows.with_columns(pl.col("period").replace(days, shown))
    return rows


def _with_likely_periods(rows: pl.DataFrame, by_price: bool, notes: list[Note]) -> pl.DataFrame:
    """For rows that state none: by when their like have ended, or else by their price."""
    if not rows["period"].has_nulls():
        return rows
    is_listed = pl.lit(by_price) & (pl.col("price").n_unique().over("plan") <= _MOST_PRICES)
    rows = rows.with_columns(listed_price=pl.when(is_listed).then("price"))
    keys = ["plan", "listed_price"]
    unstated = rows.filter(pl.col("period").is_null())
    groups = unstated.sort(keys).partition_by(keys)
    plans = pl.concat(group[keys].head(1) for group in groups).with_columns(
        price=pl.Series([group["price"].median() for group in groups], dtype=pl.Float64),
        shown=pl.Series([_period_of_ends(group) for group in groups], dtype=pl.Float64),
        is_young=pl.Series([_has_outlasted_months(group, rows) for group in groups]),
    )
    known = pl.concat([rows["period", "price"], plans.select(period="shown", price="price")])
    guesses = _periods_of_prices(plans, known if by_price else known.clear())
    plans = plans.with_columns(likely=pl.col("shown").fill_null(guesses))
    price = pl.col("listed_price").round(2).cast(pl.String)
    named = plans.with_columns(
        name=pl.coalesce("plan", price if plans.height > 1 else None),
        is_guess=pl.col("shown").is_null(),
    )
    for (period, is_guess), group in named.group_by("likely", "is_guess", maintain_order=True):
        names = group["name"].drop_nulls().unique(maintain_order=True)
        subject = "No billing period is stated" + f" for {listed(names, 4)}" * bool(len(names))
        how = ", so it is taken to be" if is_guess else ", and the end dates show it to be"
        text = f"{subject}{how} {'a ' * name_of(period).isalpha()}{name_of(period)}."
        notes.append(Note(f"{text} --billing overrides.", problem=is_guess))
    likely = rows.join(plans, on=keys, how="left", nulls_equal=True, maintain_order="left")[
        "likely"
    ]
    return rows.with_columns(pl.col("period").fill_null(likely))


def _period_of_ends(rows: pl.DataFrame) -> float | None:
    """The longest period after a whole number of which nearly all of them end."""
    ended = rows.filter(pl.col("end") > pl.col("start") + 1)
    ended = ended.gather_every(1 + ended.height // _ENDS_JUDGED)
    start, end = ended["start"].to_numpy(), ended["end"].to_numpy()
    for period in _PERIODS if len(end) >= _FEWEST_ENDS else ():
        whole = np.floor(periods_between(start, end + 1, period))
        is_on_time = (whole > 0) & (end <= advanced(start, period, whole))
        if is_on_time.mean() >= _ON_TIME:
            return period
    return None


def _has_outlasted_months(rows: pl.DataFrame, everyone: pl.DataFrame) -> bool:
    """Whether next to none has ended in its first year, where many would at everyone's rate."""
    today = int(everyone["start"].to_numpy().max())
    lived = (pl.col("end").fill_null(today).clip(upper_bound=today) - pl.col("start")).clip(0)
    early = pl.col("end") <= pl.min_horizontal(pl.col("start") + YEAR - WEEK, today)
    figures = {"days": lived.clip(0, YEAR).sum(), "ends": early.sum()}
    (days, ends), (all_days, all_ends) = (it.select(**figures).row(0) for it in (rows, everyone))
    return bool(days * all_ends >= _FEWEST_ENDS * (ends + 1) * max(all_days, 1))


def _periods_of_prices(plans: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """Monthly, unless another known period brings the price per day nearer the others'.

    A dearer plan that hardly anyone has left within a year is annual.
    """
    known = known.filter(pl.col("period") > 0, pl.col("price") > 0)
    choices = np.array([MONTH, *known["period"].unique().sort()])
    daily = known.select((pl.col("price") / pl.col("period")).median()).item() or 1.0
    price = plans["price"].fill_null(1).clip(0.01).to_numpy()
    nearest = choices[np.abs(np.log(price[:, None] / choices / daily)).argmin(1)]
    cheapest = min(price.min(), known["price"].to_numpy().min(initial=np.inf))
    is_annual = plans["is_young"].to_numpy() & (price > _DEARER * cheapest)
    return pl.Series(np.where(is_annual, YEAR, nearest))
