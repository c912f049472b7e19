"""Which charges of a log are a subscription's, and with what period.

A price point renews if its buyers' next charge of a like amount comes a billing period later, to
the day. Habit is never so punctual, which is what tells a contract from a weekly shopper.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.features.subscriptions.periods import (
    MONTH,
    ONE_OFF,
    USUAL_PERIODS,
    YEAR,
    Billing,
    advanced,
)

# How the period of a price point is known.
GIVEN, OBSERVED, EXPORTED, ASSUMED = "--billing", "renewals", "the export", "assumed"

_LIKE = 0.1  # In the log of the amount: exchange rates and taxes move a price by less.
PRICE_RISE = 0.4  # The same, between the prices before and after a change.
_BAND = 0.15  # Amounts that are not common are judged together, in bands this wide in the log.
_COMMON = 0.005  # Of all charges.
_LOOKED_AHEAD = 8
# Billing logs have over 0.85 of their gaps on time, and the most regular service seen has 0.3.
# Retries and win-backs need the room between.
_ON_TIME = 0.65
_ON_TIME_BY_CONTRACT = 0.85
_SECOND_PERIOD = 0.15  # One price may be both a large monthly plan's and a small annual one's.
_LATEST = 3  # Days by which a renewal on time can seem late.
_FEWEST_GAPS, _MANY_GAPS = 3, 20
_FEWEST_OF_A_PERIOD = 4  # Users.
_HARDLY_ANY = 0.1
_MOSTLY_EXTRAS = 0.25
# Retries and charges a day early leave two thirds; a day's play either way, a third.
_TO_THE_DAY = 0.5
_MOST_SKIPPED = 4


def with_periods(charges: pl.DataFrame, as_of: int, billing: Billing) -> pl.DataFrame:
    """`charges` are sorted by user and day, and have an `amount` and a `stated` period.

    They gain `price_point`, `period` (ONE_OFF if they do not renew) and `known_from`.
    """
    charges = charges.with_columns(price_point=_price_points(charges), age=as_of - pl.col("day"))
    amount = charges["amount"].to_numpy()
    charges = _with_gaps(charges, lambda one, other: is_like(amount[one], amount[other]))
    since = pl.col("day").diff().over("user", "stated")
    charges = charges.with_columns(
        repeats=pl.col("ahead").is_not_null(),
        is_paid_up=(since < pl.col("stated") / 2).fill_null(False),
    )
    observed, stated = pl.lit(_observed(charges)), _stated()
    ways = {
        GIVEN: pl.lit(billing.periods(None, charges["amount"])),
        # What is called monthly may be billed every 30 days, or every four weeks.
        EXPORTED: pl.when((observed - stated).abs() <= _LATEST).then(observed).otherwise(stated),
        OBSERVED: observed,
    }
    charges = charges.with_columns(**ways).with_columns(period=pl.coalesce(list(ways)))
    charges = charges.with_columns(_unreached(charges).alias(ASSUMED))
    names = [*ways, ASSUMED]
    return charges.select(
        *("user", "day", "amount", "price_point"),
        period=pl.coalesce(*names, ONE_OFF),
        known_from=pl.coalesce(pl.when(pl.col(it).is_not_null()).then(pl.lit(it)) for it in names),
    )


def punctual_amount(charges: pl.DataFrame) -> float:
    """Of the charges that a like one follows a period later, for the period that has most."""
    amount = charges["amount"].to_numpy()
    gaps = _with_gaps(charges, lambda one, other: is_like(amount[one], amount[other], PRICE_RISE))
    sums = gaps.filter(pl.col("ahead") > 0).group_by("ahead").agg(pl.sum("amount"))
    return float(sums["amount"].to_numpy().max(initial=0))


def is_habit_in_coarse_dates(charges: pl.DataFrame) -> bool:
    """Dates cut to the week or month make any habit punctual. But a contract seldom skips."""
    dates = charges["day"].cast(pl.Date).dt
    if dates.weekday().n_unique() > 1 and dates.day().n_unique() > 1:
        return False
    amount = charges["amount"].to_numpy()
    gaps = _with_gaps(charges, lambda one, other: is_like(amount[one], amount[other]))["ahead"]
    on_time = gaps.filter(gaps > 0).unique_counts().to_numpy().max(initial=0)
    n_repeats = charges.filter(pl.col("day") < pl.col("day").max().over("user")).height
    return bool(on_time < _ON_TIME_BY_CONTRACT * n_repeats)


def is_habit(renewing: pl.DataFrame) -> bool:
    """Regular buyers come a day early or late, and skip a turn. A contract seldom does either."""
    usual = pl.col("period").mode().min().over("user")
    pairs = renewing.select("day", usual, following=pl.col("day").shift(-1).over("user")).filter(
        pl.col("following") > pl.col("day")
    )
    day, period, following = (column.to_numpy() for column in pairs)
    exact, *skips = (
        (following == advanced(day, period, turns)).sum() for turns in range(1, _MOST_SKIPPED + 1)
    )
    is_loose = exact < _TO_THE_DAY * pairs.height
    return bool(is_loose or exact < _ON_TIME_BY_CONTRACT * (exact + sum(skips)))


def is_like(one: FloatArray, other: FloatArray, within: float = _LIKE) -> BoolArray:
    return np.asarray(np.abs(np.log(one / other)) < within)


def pairs_of_a_user(user: IntArray, most_apart: int) -> Iterator[tuple[IntArray, IntArray]]:
    """The positions of two charges of one user: adjacent ones first, then those further apart."""
    for lag in range(1, most_apart + 1):
        earlier = np.flatnonzero(user[lag:] == user[:-lag])
        yield earlier, earlier + lag


def _price_points(charges: pl.DataFrame) -> pl.Expr:
    price = pl.col("amount").round(2)
    band = (pl.col("amount").log() / _BAND).floor()
    is_common = pl.len().over(price) >= max(_COMMON * charges.height, _FEWEST_GAPS)
    in_band = pl.col("amount").median().over(band, is_common).round(2)
    return pl.when(is_common).then(price).otherwise(in_band)


def _with_gaps(
    charges: pl.DataFrame, follows: Callable[[IntArray, IntArray], BoolArray]
) -> pl.DataFrame:
    """`ahead` is the period to the user's next charge that `follows`, and `behind` that from the
    charge before. Either is ONE_OFF if the gap is no period, and null if there is no such charge.
    """
    user, day = charges["user"].to_numpy(), charges["day"].to_numpy()
    after, before = np.full((2, charges.height), -1)
    for earlier, later in pairs_of_a_user(user, _LOOKED_AHEAD):
        is_open = (after[earlier] < 0) & (day[later] > day[earlier])
        earlier, later = earlier[is_open], later[is_open]
        is_match = follows(earlier, later)
        after[earlier[is_match]], before[later[is_match]] = later[is_match], earlier[is_match]
    ahead = np.full(charges.height, np.nan)
    ahead[after >= 0] = _period_of_gaps(day[after >= 0], day[after[after >= 0]])
    found = {"ahead": ahead, "behind": np.where(before >= 0, ahead[before], np.nan)}
    return charges.with_columns(pl.DataFrame(found, nan_to_null=True))


def _period_of_gaps(first: IntArray, second: IntArray) -> FloatArray:
    """Where periods overlap, as a month and 30 days do, the one that fits more gaps exactly."""
    late = {period: second - advanced(first, period) for period in USUAL_PERIODS}
    found = np.full(len(first), ONE_OFF)
    for period in sorted(late, key=lambda period: -int((late[period] == 0).sum())):
        # A time zone moves a date by a day, and February moves the 31st by three.
        earliest, latest = (-1, _LATEST) if period % MONTH == 0 else (0, 1)
        found[(found == ONE_OFF) & (late[period] >= earliest) & (late[period] <= latest)] = period
    return found


def _stated() -> pl.Expr:
    """A column such as `plan` may describe the user, and so also stand beside their one-offs."""
    is_due = pl.col("age") > pl.col("stated") + _LATEST
    n_due = is_due.sum().over("price_point")
    n_renewed = (is_due & (pl.col("ahead") > 0)).sum().over("price_point")
    is_belied = (n_due >= _MANY_GAPS) & (n_renewed < _HARDLY_ANY * n_due)
    is_extra = pl.col("is_paid_up").mean().over("price_point", "stated") > _MOSTLY_EXTRAS
    return pl.when(~is_belied & ~is_extra).then("stated")


def _observed(charges: pl.DataFrame) -> pl.Series:
    """By a price's own renewals. One that has few is judged by the charges around it."""
    amount = charges["amount"].to_numpy()
    ahead, behind = pl.col("ahead"), pl.col("behind")
    has_few = ahead.count().over("price_point") < pl.max_horizontal(
        _MANY_GAPS, _HARDLY_ANY * pl.len().over("price_point")
    )
    charges = charges.with_columns(period=_voted(ahead, ahead.count()), has_few=has_few)
    period = pl.col("period")

    def amended(rows: pl.DataFrame, *others: pl.Expr) -> pl.DataFrame:
        return rows.with_columns(period.fill_null(pl.when("has_few").then(pl.coalesce(others))))

    # A change of price, or a rare one.
    charges = _with_gaps(
        charges, lambda one, other: is_like(amount[one], amount[other], PRICE_RISE)
    )
    charges = amended(charges, _voted(ahead, ahead.count()), _voted(behind, pl.len()))
    known = period.drop_nulls().unique().implode()
    charges = amended(charges, *(pl.when(gap.is_in(known)).then(gap) for gap in (behind, ahead)))
    # An introductory price, which leads to one that renews.
    renews = charges["period"].is_not_null().to_numpy()
    is_alone = charges.select(period.is_null().all().over("user", "day")).to_series().to_numpy()
    charges = _with_gaps(charges, lambda one, other: is_alone[one] & renews[other])
    charges = amended(charges, _voted(ahead, ahead.count().clip(_HARDLY_ANY * pl.len())))
    is_chance = pl.col("user").n_unique().over(period) < _FEWEST_OF_A_PERIOD
    return charges.select(pl.when(~is_chance).then(period)).to_series()


def _voted(gaps: pl.Expr, out_of: pl.Expr) -> pl.Expr:
    """The price point's period, if enough of its gaps keep to it. A charge may have its own."""
    n_gaps = out_of.over("price_point")

    def usual(own: pl.Expr) -> pl.Expr:
        votes = own.count().over("price_point", own)
        return pl.when((own > 0) & (votes >= _SECOND_PERIOD * n_gaps)).then(own)

    commonest = gaps.filter(gaps > 0).mode().max().over("price_point")
    # A band of prices, as for seats, may hold several plans, which the exact amount tells apart.
    of_amount = gaps.filter(gaps > 0).mode().max().over(pl.col("amount").round(2))
    n_usual = usual(gaps).count().over("price_point")
    return pl.when(n_usual >= pl.max_horizontal(_ON_TIME * n_gaps, _FEWEST_GAPS)).then(
        pl.coalesce(usual(gaps), usual(pl.col("behind")), of_amount, commonest)
    )


def _unreached(charges: pl.DataFrame) -> pl.Series:
    """A longer plan that is too young to have renewed.

    It costs more than two payments of the main plan and less than a year of them, and its buyers
    pay nothing after it. A purchase for life looks the same, so reports say that it is assumed.
    """
    renewing = charges.filter(pl.col("period") > 0)
    if renewing.is_empty():
        return pl.repeat(None, charges.height, dtype=pl.Float64, eager=True)
    period = renewing["period"].mode().sort()[0]
    usual = renewing.filter(pl.col("period") == period)["amount"].median()
    times = pl.col("price_point") / pl.lit(usual)
    last_renewal = pl.when(pl.col("period") > 0).then("day").max().over("user")
    # As a column: a window inside another would see only the rows of its price.
    charges = charges.with_columns(renews_later=last_renewal > pl.col("day"))
    goes_on = pl.col("repeats") | pl.col("renews_later").fill_null(False)
    oldest = pl.col("age").max().over("price_point")
    # The first few buyers may all have lapsed, so it is the tenth oldest who must be young.
    tenth = pl.col("age").top_k(_MANY_GAPS // 2).min().over("price_point")
    is_quarterly = (times * period <= 3 * MONTH) & (oldest < 3 * MONTH) & (period >= 4 * 7)
    is_assumed = pl.when(
        times.is_between(2, (YEAR + MONTH) / period),
        goes_on.mean().over("price_point") < 2 * _HARDLY_ANY,
        pl.len().over("price_point") >= _FEWEST_GAPS,
        tenth <= YEAR + _LATEST,
    )
    length = pl.when(is_quarterly).then(3 * MONTH).otherwise(YEAR)
    return charges.select(is_assumed.then(length)).to_series()
