"""Typed rows summed by user and day: a Shard's `days` and `event_counts`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ltvtool.columnwise import named, rows_at, rows_where, with_series
from ltvtool.ingest.cells.enums import is_marked, values_of
from ltvtool.ingest.checks.span import Span
from ltvtool.ingest.engine.grouping import Array, Groups, starts_of

Columns = Iterator[tuple[str, Any]]


def group_by_day(rows: pl.DataFrame, span: Span) -> tuple[Groups, pl.DataFrame]:
    """The groups, and each one's `user` and `day`."""
    day_bits = (span.last - span.first + 1).bit_length()
    keys = rows["user"].to_numpy().astype(np.int64)
    keys <<= day_bits
    keys += rows["day"].to_numpy()
    keys -= span.first
    by_day = Groups.of(keys)
    user = (by_day.keys >> day_bits).astype(np.uint32)
    day = (by_day.keys & ((1 << day_bits) - 1)).astype(np.int32) + span.first
    return by_day, pl.DataFrame({"user": user, "day": day})


def day_sums(
    rows: pl.DataFrame, by_day: Groups, session_events: tuple[str, ...], in_detail: bool
) -> Columns:
    """`in_detail` adds the sessions and the largest purchase."""
    weight = rows["active"].to_numpy().astype(np.int32)
    if "count" in rows.columns:
        weight = weight * rows["count"].to_numpy().astype(np.int32)
    events = by_day.fold(np.add, weight)
    yield "events", events
    if in_detail:
        if session_events:
            weight = weight * is_event(rows, session_events)
        if "sessions" in rows.columns:
            given = rows["sessions"].cast(pl.Int32).fill_null(-1).to_numpy()
            weight = np.where(given >= 0, given, weight if session_events else 0)
        is_any_row = not session_events and "sessions" not in rows.columns
        yield "sessions", events if is_any_row else by_day.fold(np.add, weight)
    yield from _money_sums(rows, by_day, with_largest=in_detail)
    for name in rows.columns:
        if name.startswith("max:"):
            yield from _numeric_sums(rows, by_day, name.removeprefix("max:"))


def count_events(
    rows: pl.DataFrame, by_day: Groups, days: pl.DataFrame, is_wanted: Array | None
) -> pl.DataFrame:
    """Counts by user, day and event, on the `days` that are wanted."""
    names = values_of(rows["event"].dtype).cast(rows["event"].dtype)
    bits = len(names).bit_length()
    is_counted = rows["event"].is_not_null()
    if is_wanted is not None:
        is_counted &= pl.Series(is_wanted.take(by_day.of_row))
    keys = by_day.among(is_counted).of_row
    keys = keys.astype(np.uint32 if days.height << bits < 2**32 else np.int64)
    keys <<= bits
    keys |= rows["event"].filter(is_counted).to_physical().to_numpy()
    if "count" in rows.columns:
        by_event = Groups.of(keys.astype(np.int64))
        counts = by_event.fold(np.add, rows["count"].filter(is_counted).to_numpy())
        keys, counts = by_event.keys[counts > 0], counts[counts > 0]
    else:
        keys.sort()
        starts = np.flatnonzero(starts_of(keys))
        keys, counts = keys.take(starts), np.diff(starts, append=len(keys))
    event = names[pl.Series(keys & ((1 << bits) - 1))].alias("event")
    counted = rows_at(days["user", "day"], pl.Series(keys >> bits))
    return counted.hstack([event, pl.Series("count", counts.astype(np.int32))])


def is_event(rows: pl.DataFrame, names: tuple[str, ...]) -> Array:
    marks = [name in names for name in values_of(rows["event"].dtype)]
    return is_marked(rows["event"], marks).to_numpy()


def _numeric_sums(rows: pl.DataFrame, by_day: Groups, name: str) -> Columns:
    largest = rows[f"max:{name}"]
    is_given = largest.is_not_nan()  # Null where the file had no such column.
    by_day = by_day.among(is_given)
    highest = pl.Series(by_day.fold(np.maximum, largest.filter(is_given).to_numpy(), -np.inf))
    yield f"max:{name}", highest.zip_with(highest > -np.inf, highest.clear(1))
    # Float32 values add exactly as Float64, so the sum does not depend on row order.
    totals = rows.get_column(f"sum:{name}", default=largest).filter(is_given).cast(pl.Float64)
    yield f"sum:{name}", by_day.fold(np.add, totals.to_numpy()).astype(np.float32)


def _money_sums(rows: pl.DataFrame, by_day: Groups, with_largest: bool) -> Columns:
    if "revenue" in rows.columns:
        revenue = rows["revenue"]
    else:
        revenue = pl.Series(np.zeros(rows.height, np.int64))

    def summed(is_counted: pl.Series) -> Array:
        return by_day.among(is_counted).fold(np.add, revenue.filter(is_counted).to_numpy())

    has_money = revenue != 0
    is_ad = has_money & rows.get_column("is_ad", default=pl.Series([False]))
    ads = summed(is_ad)
    if "ad_revenue" in rows.columns:
        ads += by_day.fold(np.add, rows["ad_revenue"].to_numpy())
    net = summed(has_money & ~is_ad)
    net += ads
    yield "revenue", net
    yield "ad_revenue", ads
    yield "refunds", summed((revenue < 0) & ~is_ad)
    is_sale = (revenue > 0) & ~is_ad
    on_day, counts, sizes = _purchases(rows, is_sale, by_day.among(is_sale).of_row)
    bought = Groups(by_day.keys, on_day)
    yield "purchases", bought.fold(np.add, counts)
    if with_largest:
        yield "largest_purchase", bought.fold(np.maximum, sizes)


def _purchases(rows: pl.DataFrame, is_sale: pl.Series, groups: Array) -> tuple[Array, Array, Array]:
    """Each purchase's group, how many purchases it stands for, and the size of one.

    `groups` are those of the rows that are sales.
    """
    if not len(groups):
        return groups, np.zeros(0, np.int32), np.zeros(0, np.int64)
    used = ("user", "day", "revenue", "order", "transaction", "purchases", "count", "event")
    bought = rows_where(named(rows, *used), is_sale)
    bought = with_series(
        bought, group=pl.Series(groups), n=pl.Series(np.ones(len(groups), np.int32))
    )
    # In a summed log, a row's count is of purchases only where the row is of one event type.
    stated = [pl.col("purchases")] if "purchases" in rows.columns else []
    if {"count", "event"} <= set(rows.columns):
        stated.append(pl.when(pl.col("event").is_not_null()).then("count"))
    if stated:
        bought = bought.with_columns(n=pl.coalesce(*stated, 1).clip(1).cast(pl.Int32))
    if {"order", "transaction"} & set(rows.columns):
        alone = -1.0 - pl.int_range(pl.len())
        order = pl.coalesce(pl.col("^(order|transaction)$"), alone).alias("key")
        bought = bought.group_by("user", order).agg(
            pl.col("group").min(),  # A user's groups are in the order of their days.
            pl.col("revenue").filter(pl.col("day") == pl.col("day").min()).sum(),
            n=pl.lit(1, pl.Int32),
        )
    counts = bought["n"].to_numpy()
    return bought["group"].to_numpy(), counts, bought["revenue"].to_numpy() // counts
