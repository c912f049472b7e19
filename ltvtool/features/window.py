"""Features of a user's first days: all that the LTV model may see."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import MONEY_SCALE, Shard
from ltvtool.columnwise import rows_where, with_series, without

Columns = dict[str, NDArray[Any]]


@lru_cache(maxsize=10_000)
def slug(name: str) -> str:
    """A name as it stands inside a column's name. Spellings such as "Level up" fall together."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_") or "unnamed"


def through_age(rows: pl.DataFrame, users: pl.DataFrame, last_age: int) -> pl.DataFrame:
    """The rows from each user's days 0 to last_age, with that `age`."""
    age = rows["day"] - users["install_day"][rows["user"]]
    return rows_where(with_series(rows, age=age), age <= last_age)


def window_features(
    shard: Shard, window: int, events: Sequence[str], numerics: Sequence[str]
) -> pl.DataFrame:
    """A row for each of the shard's users, from days 0 to `window`. See `window_spec` for each."""
    n_users = shard.users.height
    days = through_age(shard.days, shard.users, window)
    daily = _Daily(days, n_users, window)
    columns = _retention(days, n_users, window) | _monetization(days, daily)
    sessions = daily.moments(days["sessions"].to_numpy())
    columns |= {
        "sessions": sessions[0].astype(np.int64),
        "sessions_std": sessions[1],
        "sessions_gradient": sessions[2],
        "events": daily.total(days["events"].to_numpy()).astype(np.int64),
    }
    if events:
        counts = through_age(shard.event_counts, shard.users, window)
        columns |= _per_event_type(counts, events, n_users, window)
    for name in numerics:
        columns |= _progress(days, name, n_users, window)
    return pl.DataFrame([pl.Series(name, it, nan_to_null=True) for name, it in columns.items()])


class _Daily:
    """Per-user summaries of daily values. A day without a row counts as zero."""

    def __init__(self, rows: pl.DataFrame, n_users: int, window: int) -> None:
        self.user = rows["user"].to_numpy().astype(np.intp, copy=False)
        self.age = rows["age"].to_numpy()
        self.n_users = n_users
        self.window = window

    def total(self, values: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(self.user, values, self.n_users).astype(np.float64, copy=False)

    def gradient(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """The least-squares slope against age, per day."""
        spread = np.square(np.arange(self.window + 1) - self.window / 2).sum()
        covariance = self.total(values * (self.age - self.window / 2))
        return np.asarray(covariance / (spread or 1.0), dtype=np.float32)

    def moments(self, counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The total, the (population) standard deviation and the gradient."""
        values = counts.astype(np.float64)
        total = self.total(values)
        n_days = self.window + 1
        deviation = np.sqrt((n_days * self.total(values * values) - total * total).clip(0)) / n_days
        return total, deviation.astype(np.float32), self.gradient(values)

    def extreme(self, pick: np.ufunc, values: NDArray[Any]) -> NDArray[np.float64]:
        """Each user's np.fmax or np.fmin; NaN for a user without rows."""
        found = np.full(self.n_users, np.nan)
        pick.at(found, self.user, values.astype(np.float64))
        return found

    def ends(self, values: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The value on each user's first and last row; NaN for a user without rows."""
        first, last = np.full(self.n_users, np.nan), np.full(self.n_users, np.nan)
        starts = np.flatnonzero(np.diff(self.user, prepend=-1) != 0)
        stops = np.append(starts, len(self.user))[1:] - 1
        first[self.user[starts]] = values[starts]
        last[self.user[stops]] = values[stops]
        return first, last


def _retention(days: pl.DataFrame, n_users: int, window: int) -> Columns:
    visits = _Daily(rows_where(days["user", "age"], days["events"] > 0), n_users, window)
    active = np.zeros((window + 1, n_users), dtype=np.bool_)
    active[visits.age, visits.user] = True
    return {
        "active_days": active.sum(axis=0, dtype=np.int32),
        "last_active_day": visits.ends(visits.age)[1].astype(np.float32),
        "longest_gap": _longest_run(~active),
        "longest_streak": _longest_run(active),
    }


def _longest_run(days_by_users: NDArray[np.bool_]) -> NDArray[np.int32]:
    run = np.zeros(days_by_users.shape[1], dtype=np.int32)
    longest = run.copy()
    for day in days_by_users:
        run += 1
        run *= day
        np.maximum(longest, run, out=longest)
    return longest


def _monetization(days: pl.DataFrame, daily: _Daily) -> Columns:
    def money(column: str) -> NDArray[np.float64]:
        return daily.total(days[column].to_numpy()) / MONEY_SCALE

    paid = rows_where(days, days["purchases"] > 0)
    paying = _Daily(paid, daily.n_users, daily.window)
    counts = paid["purchases"].to_numpy()
    purchases = paying.total(counts)
    spent = paying.total((paid["revenue"] - paid["ad_revenue"] - paid["refunds"]).to_numpy())
    largest = np.nan_to_num(paying.extreme(np.fmax, paid["largest_purchase"].to_numpy()))
    first_day, last_day = paying.ends(paying.age)
    return {
        "observed_revenue": money("revenue"),
        "ad_revenue": money("ad_revenue"),
        "refunds": money("refunds"),
        "purchases": purchases.astype(np.int64),
        "purchase_days": np.bincount(paying.user, minlength=daily.n_users).astype(np.int32),
        "first_purchase_day": first_day.astype(np.float32),
        "last_purchase_day": last_day.astype(np.float32),
        "largest_purchase": largest / MONEY_SCALE,
        "mean_purchase": spent / purchases.clip(1) / MONEY_SCALE,
        "purchases_gradient": paying.gradient(counts),
        "revenue_gradient": daily.gradient(days["revenue"].to_numpy() / MONEY_SCALE),
    }


def event_types(shard: Shard) -> list[str]:
    """The slugs of all event types in the log, which every shard knows."""
    return _slugs(shard.event_counts)


def _slugs(counts: pl.DataFrame) -> list[str]:
    return list(map(slug, cast(pl.Enum, counts["event"].dtype).categories.to_list()))


def event_rows(counts: pl.DataFrame, event: str) -> pl.DataFrame:
    """The rows of `event_counts` with that slug, one per user and day, less the event column."""
    spellings = [code for code, name in enumerate(_slugs(counts)) if name == event]
    codes = counts["event"].to_physical()
    if len(spellings) == 1:
        return rows_where(without(counts, "event"), codes == spellings[0])
    rows = counts.drop("event").filter(codes.is_in(spellings))
    return rows.group_by(pl.exclude("count"), maintain_order=True).sum().select(rows.columns)


def _per_event_type(
    counts: pl.DataFrame, events: Sequence[str], n_users: int, window: int
) -> Columns:
    """All types are summed at once, each as another set of users. The last set is the unwanted."""
    place_of = {event: place for place, event in enumerate(events)}
    places = [place_of.get(name, len(events)) for name in _slugs(counts)]
    first_users = pl.Series(places, dtype=pl.Int64) * n_users
    user = first_users[counts["event"].to_physical()] + counts["user"]
    rows = with_series(counts["age", "count"], user=user)
    wanted = [place for place in places if place < len(events)]
    if len(set(wanted)) < len(wanted):
        rows = rows.group_by("user", "age").sum()
    daily = _Daily(rows, (len(events) + 1) * n_users, window)
    moments = np.array(daily.moments(rows["count"].to_numpy()), np.float32)
    return {
        f"event_{name}_{event}": own[place * n_users : (place + 1) * n_users]
        for place, event in enumerate(events)
        for name, own in zip(("count", "std", "gradient"), moments, strict=True)
    }


def _progress(days: pl.DataFrame, name: str, n_users: int, window: int) -> Columns:
    high, total = f"max:{name}", f"sum:{name}"
    rows = rows_where(days["user", "age", high, total], days[high].is_not_null())
    daily = _Daily(rows, n_users, window)
    highs = rows[high].to_numpy()
    first, last = daily.ends(highs)
    return {
        f"highest_{slug(name)}": daily.extreme(np.fmax, highs).astype(np.float32),
        f"total_{slug(name)}": daily.total(rows[total].to_numpy()).astype(np.float32),
        f"progress_{slug(name)}": (last - first).astype(np.float32),
    }
