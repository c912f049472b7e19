"""Features of users as they stood on a day. Nothing after a snapshot's day is read."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import MONEY_SCALE, Shard
from ltvtool.arrays import FloatArray
from ltvtool.days import DAYS_PER_PERIOD
from ltvtool.features.snapshot_spec import (
    RATE_HALF_LIVES,
    RECENT_DAYS,
    REVENUE_HALF_LIVES,
    USAGE_HALF_LIVES,
    VISIT_HALF_LIVES,
    SnapshotSpec,
)
from ltvtool.features.snapshot_timeline import Snapshots, Timeline
from ltvtool.features.window import Columns, event_rows, slug
from ltvtool.outages import MissingDays, Outages

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.


def snapshot_features(
    shard: Shard,
    at: Snapshots,
    spec: SnapshotSpec,
    outages: Outages,
    subscriptions: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """A row for each snapshot. See `snapshot_spec` for each column.

    `subscriptions` has a row (user, day) for each start or restart of one.
    """
    wanted = np.zeros(shard.users.height, dtype=np.bool_)
    wanted[at.user] = True

    def of_wanted(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(wanted[rows["user"].to_numpy()])

    days = of_wanted(shard.days)
    active = days.filter(pl.col("events") > 0)
    missing = outages.activity
    visits = Timeline(active, at, missing)
    install_day = shard.users["install_day"].to_numpy()[at.user]
    days_lived = missing.observed_time(at.day) - missing.observed_time(install_day) + 1
    usage = active[f"sum:{spec.usage}"].fill_null(0) if spec.usage else active["events"]

    columns: Columns = {
        "tenure_days": at.day - install_day,
        "weekday": (at.day + _EPOCH_WEEKDAY) % 7,
    }
    columns |= _narrowed(_gaps(visits) | _visits(visits, days_lived))
    columns |= _narrowed(_usage(visits, usage.to_numpy(), days_lived))
    if spec.has_revenue:
        columns |= _narrowed(_spend(days, at, outages))
    if subscriptions is not None:
        columns |= _subscription(Timeline(subscriptions, at, MissingDays()))
    counts = of_wanted(shard.event_counts)
    for name in spec.events:
        columns |= _narrowed(_event(event_rows(counts, name), name, at, missing))
    for name in spec.numerics:
        columns |= _narrowed(_numeric(days, name, at, missing))

    found = pl.DataFrame(_narrowed(columns), nan_to_null=True).to_dict()
    found |= _attributes(shard, at, spec)
    return pl.DataFrame({feature.name: found[feature.name] for feature in spec.features})


def _attributes(shard: Shard, at: Snapshots, spec: SnapshotSpec) -> dict[str, pl.Series]:
    if not spec.attributes:
        return {}
    users = shard.users[at.user].with_columns(snapshot=at.day)
    known = replace(shard, users=users).attributes(known_by=pl.col("snapshot"))
    return {column: known.get_column(name) for name, column in spec.attribute_columns.items()}


def _gaps(visits: Timeline) -> Columns:
    idle = visits.days_since_last()
    longest = visits.last(visits.running(np.fmax, visits.gaps))
    mean = _ratio(
        visits.last(visits.observed_times) - visits.first(visits.observed_times), visits.count() - 1
    )
    return {
        "idle_days": idle,
        "idle_over_longest_gap": _ratio(idle, longest),
        "idle_over_mean_gap": _ratio(idle, mean),
        "mean_gap": mean,
        "longest_gap": longest,
        "last_gap": visits.last(visits.gaps),
    }


def _visits(visits: Timeline, days_lived: NDArray[Any]) -> Columns:
    columns: Columns = {f"active_days_{days}d": visits.count(days) for days in (7, RECENT_DAYS, 90)}
    columns |= _decayed("visits", visits, np.ones(len(visits.day)), VISIT_HALF_LIVES)
    rates = []
    for half_life in RATE_HALF_LIVES:
        kept = 0.5 ** (1 / half_life)
        # A pseudo-count of absence, a quarter half-life, keeps one visit from being "every day".
        possible = (1 - kept ** (days_lived + half_life / 4)) / (1 - kept)
        rates.append(columns[f"visits_decayed_{half_life}d"] / possible)
        columns[f"visit_rate_{half_life}d"] = rates[-1]
    return columns | {
        "active_days": visits.count(),
        "active_share": visits.count() / days_lived,
        "visit_trend": _ratio(rates[1], rates[2]),
        "visit_trend_short": _ratio(rates[0], rates[1]),
    }


def _usage(visits: Timeline, usage: NDArray[Any], days_lived: NDArray[Any]) -> Columns:
    total = visits.total(usage)
    recent_mean = visits.total(usage, RECENT_DAYS) / days_lived.clip(max=RECENT_DAYS)
    return {
        "usage": total,
        "usage_mean_30d": recent_mean,
        "usage_ratio_30d": _ratio(recent_mean, total / days_lived),
        "usage_per_visit": _ratio(total, visits.count()),
        "usage_last": visits.last(usage),
        "usage_highest": visits.last(visits.running(np.fmax, usage)),
        "usage_lowest": visits.last(visits.running(np.fmin, usage)),
        **_decayed("usage", visits, usage, USAGE_HALF_LIVES),
    }


def _spend(days: pl.DataFrame, at: Snapshots, outages: Outages) -> Columns:
    rows = days.filter((pl.col("revenue") != 0) | (pl.col("purchases") > 0))
    money = Timeline(rows, at, outages.purchases)
    revenue, refunds = rows["revenue"].to_numpy(), rows["refunds"].to_numpy()
    spent = money.total(revenue - refunds - rows["ad_revenue"].to_numpy())
    purchases = money.total(rows["purchases"].to_numpy())
    # Renewals fall due by the calendar, so only a feed that died while users went on stops these.
    paid = Timeline(
        rows.select("user", "day").filter(rows["purchases"] > 0), at, outages.alone("purchases")
    )
    if outages.ads == outages.purchases:
        recent = _recent_revenue(money, revenue)
    else:
        ads = rows["ad_revenue"].to_numpy()
        of_ads = _recent_revenue(Timeline(rows, at, outages.ads), ads)
        recent = {
            key: it + of_ads[key] for key, it in _recent_revenue(money, revenue - ads).items()
        }
    return {
        "revenue": money.total(revenue) / MONEY_SCALE,
        **recent,
        "purchases": purchases,
        "mean_purchase": spent / purchases.clip(1) / MONEY_SCALE,
        "days_since_purchase": paid.days_since_last(),
        "days_to_next_purchase": paid.last(paid.gaps) - paid.days_since_last(),
        "refunds": money.total(refunds) / MONEY_SCALE,
    }


def _recent_revenue(money: Timeline, revenue: NDArray[Any]) -> Columns:
    return {
        "revenue_30d": money.total(revenue, RECENT_DAYS) / MONEY_SCALE,
        **_decayed("revenue", money, revenue / MONEY_SCALE, REVENUE_HALF_LIVES),
    }


def _subscription(starts: Timeline) -> Columns:
    days = starts.days_since_last()
    return {
        "subscribed_days": days,
        "days_into_month": np.floor(days % DAYS_PER_PERIOD["month"]),
        "cancellations": starts.count() - 1,
    }


def _event(rows: pl.DataFrame, name: str, at: Snapshots, missing: MissingDays) -> Columns:
    timeline, counts = Timeline(rows, at, missing), rows["count"].to_numpy()
    total, recent = timeline.total(counts), timeline.total(counts, RECENT_DAYS)
    return {
        f"event_30d_{name}": recent,
        f"event_count_{name}": total,
        f"event_share_30d_{name}": _ratio(recent, total),
    }


def _numeric(days: pl.DataFrame, name: str, at: Snapshots, missing: MissingDays) -> Columns:
    rows = days.select("user", "day", high=f"max:{name}", total=f"sum:{name}").drop_nulls("high")
    timeline, highs = Timeline(rows, at, missing), rows["high"].to_numpy()
    best = timeline.running(np.fmax, highs)
    records = rows.filter(np.isnan(timeline.gaps) | (best > np.roll(best, 1)))
    return {
        f"highest_{slug(name)}": timeline.last(best),
        f"latest_{slug(name)}": timeline.last(highs),
        f"total_30d_{slug(name)}": timeline.total(rows["total"].to_numpy(), RECENT_DAYS),
        f"days_since_best_{slug(name)}": Timeline(records, at, missing).days_since_last(),
    }


def _decayed(
    name: str, timeline: Timeline, values: NDArray[Any], half_lives: tuple[int, ...]
) -> Columns:
    totals = zip(half_lives, timeline.decayed(values, half_lives), strict=True)
    return {f"{name}_decayed_{half_life}d": total for half_life, total in totals}


def _ratio(above: NDArray[Any], below: NDArray[Any]) -> FloatArray:
    return np.asarray(np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0))


def _narrowed(columns: Columns) -> Columns:
    """Single precision is all that trees use, at half the memory."""
    with np.errstate(over="ignore"):
        return {name: values.astype(np.float32, copy=False) for name, values in columns.items()}
