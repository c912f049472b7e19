"""Activity as recency, frequency and money: a row per user, in days, weeks or months."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import MONEY_SCALE, Activity, Shard
from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.columnwise import rows_where, with_series
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of
from ltvtool.errors import InputError
from ltvtool.names import listed, squeezed
from ltvtool.outages import MONEY_STREAMS, MissingDays, Stream

StreamName = Literal["purchase", "ad"]
STREAMS: tuple[StreamName, ...] = ("purchase", "ad")

_POLARS_UNITS = {"day": "d", "week": "w", "month": "mo"}


@dataclass(frozen=True)
class Counting:
    """What a visit is: a period with activity, or with one of `events` where any are named.

    Periods are counted back from the as-of day, so the last one is always finished.
    """

    period: Period = "day"
    events: tuple[str, ...] = ()

    def last_days(self, as_of: int, offsets: Sequence[int] | IntArray) -> IntArray:
        """The last day of the period so many after the one that ends on `as_of`."""
        steps = pl.Series(offsets).cast(pl.String) + _POLARS_UNITS[self.period]
        next_starts = pl.select(pl.lit(date_of(as_of + 1)).dt.offset_by(pl.lit(steps))).to_series()
        return (next_starts.cast(pl.Int64) - 1).to_numpy()

    def last_day(self, as_of: int, offset: int) -> int:
        return int(self.last_days(as_of, [offset])[0])


@dataclass(frozen=True)
class VisitPeriods:
    """For each day of the log, how many periods ago it was.

    `logged_since[n]` is how many of the last n periods were observed, and so could show a visit.
    """

    first_day: int
    ago_by_day: NDArray[np.int32]
    logged_since: IntArray

    @classmethod
    def of(cls, activity: Activity, counting: Counting) -> "VisitPeriods":
        days = np.arange(activity.first_day, activity.as_of + 1)
        n_periods = int(len(days) / DAYS_PER_PERIOD[counting.period]) + 2
        ends = counting.last_days(activity.as_of, np.arange(1 - n_periods, 1))
        ago = (n_periods - 1 - np.searchsorted(ends, days)).astype(np.int32)
        shares = observed_shares(missing_visits(activity, counting), ends)[::-1][: ago[0]]
        return cls(activity.first_day, ago, np.rint(np.append(0, shares.cumsum())).astype(np.int64))

    @property
    def n_periods(self) -> int:
        return len(self.logged_since)

    @property
    def has_lost(self) -> bool:
        return bool(self.logged_since[-1] < self.n_periods - 1)

    @property
    def lost_at_end(self) -> int:
        """How many of the latest periods in a row were not observed."""
        return int((self.logged_since == 0).sum()) - 1

    def lost_shares(self, missing: MissingDays) -> NDArray[np.float64]:
        """By periods ago: the share of its days that are missing."""
        days = self.first_day + np.arange(len(self.ago_by_day))
        return np.bincount(self.ago_by_day, missing.is_lost(days)) / np.bincount(self.ago_by_day)

    def ago(self, days: pl.Series) -> NDArray[np.int32]:
        return np.asarray(self.ago_by_day.take(days.to_numpy() - self.first_day, mode="clip"))


def observed_shares(missing: MissingDays, ends: IntArray) -> NDArray[np.float64]:
    """Of each period between these last days, the share that was logged."""
    return np.asarray(missing.observed(ends[:-1] + 1, ends[1:]) / np.diff(ends))


def missing_visits(activity: Activity, counting: Counting) -> MissingDays:
    """The days without visits. Where a visit is, say, a purchase, its feed's outages count too."""
    streams: list[Stream] = ["activity"]
    if counting.events and activity.outages.alone(*MONEY_STREAMS):
        counted = activity.reduce(partial(_paid_visits, counting)).sum()
        streams += [it for it in MONEY_STREAMS if 2 * counted[it].item() > counted["len"].item()]
    return activity.missing(*streams)


def _paid_visits(counting: Counting, shard: Shard) -> pl.DataFrame:
    visits = _active_days(counting, shard).join(shard.days, on=["user", "day"])
    return visits.select(
        pl.len(), (pl.col("purchases") > 0).sum(), ads=(pl.col("ad_revenue") > 0).sum()
    )


@dataclass(frozen=True)
class Gaps:
    """What the logged periods between visits say beyond frequency and recency, over all users.

    `log_shortfall` sums log(gap / its user's mean gap). `regularity` is the shape of the gamma
    distribution that successive gaps suggest (Wheat and Morrison 1990): 1 for visits at random.
    """

    log_shortfall: float
    regularity: float


@dataclass(frozen=True)
class Summary:
    """`users` has user_id, frequency, recency and age. With revenue it has `first_purchase` (the
    amount in the first visit) and, for each stream, `STREAM_periods` and `STREAM_amount` (net);
    where the stream had outages of its own, also `STREAM_unseen`: the visits that fell in them.

    `visit_ages[n]` counts the repeat visits made n logged periods after a user's first. `gaps`
    takes another pass over the log when first called. A summary that was read from a table has
    neither, and no `periods`.
    """

    users: pl.DataFrame
    visit_ages: IntArray | None = None
    periods: VisitPeriods | None = None
    gaps: Callable[[], Gaps] | None = None


def summarise(activity: Activity, counting: Counting, with_money: bool = True) -> Summary:
    """A user who installed and was never active counts as seen once, on that day."""
    periods = VisitPeriods.of(activity, counting)
    streams = _streams_of(activity) if with_money else {}
    pieces = list(activity.map(partial(_summarised, counting, periods, streams)))
    users = pl.concat(users for users, _ in pieces)
    gaps = cache(partial(_gaps, activity, counting, periods))
    return Summary(users, np.sum([ages for _, ages in pieces], axis=0), periods, gaps)


def _gaps(activity: Activity, counting: Counting, periods: VisitPeriods) -> Gaps:
    sums = np.sum(list(activity.map(partial(_gap_sums, counting, periods))), axis=0).round(6)
    shortfall, unevenness, by_chance = sums.tolist()
    # Under Gamma(k) the first of two gaps is a share of their sum with variance 1 / (8 k + 4).
    # One pair more, as uneven as by chance, keeps a handful of pairs from looking regular.
    ratio = (unevenness + 1 / 12) / (by_chance + 1 / 12)
    return Gaps(shortfall, (3 / ratio - 1) / 2)


def _gap_sums(
    counting: Counting, periods: VisitPeriods, shard: Shard
) -> tuple[float, float, float]:
    user, ago = _visits(counting, periods, shard)
    repeats = user[1:] == user[:-1]
    user, gaps = user[1:][repeats], (-np.diff(periods.logged_since[ago])[repeats]).clip(1)
    counts, spans = np.bincount(user), np.bincount(user, gaps)
    shortfall = np.log(gaps).sum() - counts @ np.log(spans.clip(1) / counts.clip(1))
    paired = user[1:] == user[:-1]
    first, both = gaps[1:][paired], (gaps[1:] + gaps[:-1])[paired]
    # In whole periods, chance makes the first gap uniform from 1 to their sum less 1.
    return shortfall, np.square(first / both - 0.5).sum(), ((both - 2) / (12 * both)).sum()


def _streams_of(activity: Activity) -> dict[str, MissingDays]:
    """Each stream that earned, with the days on which it alone was lost."""
    earned = activity.calendar.select((pl.col("purchases", "ad_revenue") > 0).any()).row(0)
    return {
        name: activity.outages.alone(stream)
        for name, stream, has in zip(STREAMS, MONEY_STREAMS, earned, strict=True)
        if has
    }


@dataclass(frozen=True)
class DailyVisits:
    """Active days, by day of the log and by days since a user's first. Lost days have none."""

    newcomers: FloatArray
    repeats: FloatArray
    repeats_by_age: FloatArray
    is_logged: BoolArray


def daily_visits(activity: Activity, counting: Counting) -> DailyVisits:
    days = np.arange(activity.first_day, activity.as_of + 1)
    is_logged = ~missing_visits(activity, counting).is_lost(days)
    counts = np.sum(list(activity.map(partial(_by_day, counting, days[0], is_logged))), axis=0)
    return DailyVisits(counts[0], counts[1], counts[2], is_logged)


def _by_day(counting: Counting, first_day: int, is_logged: BoolArray, shard: Shard) -> FloatArray:
    active = _active_days(counting, shard)
    user, day = active["user"].to_numpy(), (active["day"].to_numpy() - first_day).clip(0)
    opens = _opens_period(user, day)
    user, day = user[opens], day[opens]
    is_first = _opens_period(user, user)
    age = day - day[is_first][is_first.cumsum() - 1]
    repeats = ~is_first & is_logged[day]
    columns = day[is_first], day[repeats], age[repeats]
    return np.array([np.bincount(each, minlength=len(is_logged)) for each in columns], np.float64)


def require_events(activity: Activity, counting: Counting) -> None:
    """Refuse an event that the log does not have, as it is likely misspelt."""
    if not counting.events:
        return
    logged = set(activity.reduce(_event_names)["event"])
    for name in counting.events:
        if squeezed(name) not in map(squeezed, logged):
            raise InputError(
                f"--event {name}: the log has no such event by {activity.as_of_date}.",
                hint=f"It has {listed(sorted(logged))}."
                if logged
                else "Name its event column with --event-col.",
            )


def visits_between(
    activity: Activity, counting: Counting, after: int, periods: int
) -> pl.DataFrame:
    """Every user's `visits` and `revenue` in so many periods that follow the day `after`."""
    ends = counting.last_days(after, np.arange(periods + 1))
    return activity.reduce(partial(_later, counting, ends))


def visit_days(activity: Activity, counting: Counting, user_id: str) -> pl.Series:
    return activity.reduce(partial(_days_of_user, counting, user_id))["day"]


def _event_names(shard: Shard) -> pl.DataFrame:
    return shard.event_counts.select(pl.col("event").unique().cast(pl.String))


def _active_days(counting: Counting, shard: Shard) -> pl.DataFrame:
    if counting.events:
        wanted = set(map(squeezed, counting.events))
        names = [name for name in _event_names(shard)["event"] if squeezed(name) in wanted]
        named = pl.col("event").cast(pl.String).is_in(names)
        return shard.event_counts.filter(named).select("user", "day")
    return rows_where(shard.days["user", "day"], shard.days["events"] > 0)


def _days_of_user(counting: Counting, user_id: str, shard: Shard) -> pl.DataFrame:
    return _active_days(counting, shard.keep_users(pl.col("user_id") == user_id))


def _opens_period(user: NDArray[np.integer], period: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which of the sorted rows are a user's first in a period."""
    opens = np.ones(len(user), dtype=bool)
    opens[1:] = (user[1:] != user[:-1]) | (period[1:] != period[:-1])
    return opens


def _visits(
    counting: Counting, periods: VisitPeriods, shard: Shard
) -> tuple[IntArray, NDArray[np.int32]]:
    """Each visit's user, and how many periods ago it was, in order."""
    active = _active_days(counting, shard)
    user, ago = active["user"].to_numpy(), periods.ago(active["day"])
    opens = _opens_period(user, ago)
    return (user, ago) if opens.all() else (user[opens], ago[opens])


def _summarised(
    counting: Counting, periods: VisitPeriods, streams: Mapping[str, MissingDays], shard: Shard
) -> tuple[pl.DataFrame, IntArray]:
    user, ago = _visits(counting, periods, shard)
    visits = np.bincount(user, minlength=shard.users.height)
    seen = visits > 0
    ends = np.cumsum(visits)[seen]
    first = periods.ago(shard.users["install_day"])
    last = first.copy()
    first[seen], last[seen] = ago[ends - visits[seen]], ago[ends - 1]

    logged = periods.logged_since.astype(np.int32)
    ages = np.maximum(np.repeat(logged[first], visits) - logged[ago], 1)
    visit_ages = np.bincount(ages, minlength=periods.n_periods + 1)
    visit_ages[1] -= len(ends)  # First visits are no repeats.

    columns = {
        "frequency": np.maximum(visits - 1, 0).astype(np.int32),
        "recency": first - last,
        "age": first,
    }
    for stream, missing in streams.items():
        if missing:
            unseen = np.bincount(user, periods.lost_shares(missing)[ago], shard.users.height)
            columns[f"{stream}_unseen"] = np.rint(unseen).astype(np.int32)
    users = shard.users.select("user_id", **columns, **_money(shard, periods, streams, first))
    return users.filter(seen) if counting.events else users, visit_ages


def _money(
    shard: Shard, periods: VisitPeriods, streams: Collection[str], first: NDArray[np.int32]
) -> dict[str, pl.Series]:
    def by_user(rows: pl.DataFrame, amount: str) -> NDArray[np.float64]:
        amounts = rows[amount].to_numpy()
        return np.bincount(rows["user"].to_numpy(), amounts, shard.users.height) / MONEY_SCALE

    def n_periods(rows: pl.DataFrame) -> NDArray[np.int32]:
        user = rows["user"].to_numpy()
        opens = _opens_period(user, periods.ago(rows["day"]))
        return np.bincount(user[opens], minlength=shard.users.height).astype(np.int32)

    days = shard.days["user", "day", "revenue", "ad_revenue", "refunds"]
    days = rows_where(
        days, (days["revenue"] != 0) | (days["ad_revenue"] != 0) | (days["refunds"] != 0)
    )
    net = days["revenue"] - days["ad_revenue"]
    days = with_series(days, net=net, gross=net - days["refunds"])
    columns: dict[str, NDArray[np.number]] = {}
    if "purchase" in streams:
        bought = rows_where(days, days["gross"] > 0)
        is_opening = periods.ago(bought["day"]) >= first[bought["user"].to_numpy()]
        opening = rows_where(bought, pl.Series(is_opening))
        amount = by_user(days, "net")
        kept = np.clip(amount / np.maximum(by_user(bought, "gross"), 1 / MONEY_SCALE), 0, 1)
        columns["purchase_periods"] = n_periods(bought)
        columns["purchase_amount"] = amount
        columns["first_purchase"] = by_user(opening, "gross") * kept
    if "ad" in streams:
        watched = rows_where(days, days["ad_revenue"] > 0)
        columns["ad_periods"] = n_periods(watched)
        columns["ad_amount"] = by_user(watched, "ad_revenue")
    return {name: pl.Series(column) for name, column in columns.items()}


def _later(counting: Counting, ends: IntArray, shard: Shard) -> pl.DataFrame:
    inside = pl.col("day").is_between(ends[0], ends[-1], closed="right")
    active = _active_days(counting, shard).filter(inside)
    user = active["user"].to_numpy()
    opens = _opens_period(user, np.searchsorted(ends, active["day"].to_numpy()))
    money = shard.days.select("user", "day", "revenue").filter(inside)
    n_users = shard.users.height
    earned = np.bincount(money["user"].to_numpy(), money["revenue"].to_numpy(), n_users)
    return shard.users.select(
        "user_id",
        visits=pl.Series(np.bincount(user[opens], minlength=n_users)),
        revenue=pl.Series(earned / MONEY_SCALE),
    )
