"""Typed rows summed by user and day: a Shard's `days` and `event_counts`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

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
    weight = rows["active"].cast(pl.Int32).to_numpy()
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
    keys: Array = by_day.of_row.astype(np.uint32 if days.height << bits < 2**32 else np.int64)
    keys <<= bits
    keys |= rows["event"].to_physical().cast(pl.UInt16).fill_null(len(names)).to_numpy()
    taken = slice(None) if is_wanted is None else np.flatnonzero(is_wanted.take(by_day.of_row))
    keys = keys[taken]
    if "count" in rows.columns:
        by_event = Groups.of(keys.astype(np.int64))
        keys, counts = by_event.keys, by_event.fold(np.add, rows["count"].to_numpy()[taken])
    else:
        keys.sort()
        starts = np.flatnonzero(starts_of(keys))
        keys, counts = keys.take(starts), np.diff(starts, append=len(keys))
    codes = pl.Series(keys & ((1 << bits) - 1))
    counted = days["user", "day"][pl.Series(keys >> bits)].with_columns(
        event=names.extend_constant(None, 1).gather(codes), count=pl.Series(counts.astype(np.int32))
    )
    has_blanks = rows["event"].null_count() or "count" in rows.columns
    return counted.drop_nulls().filter(pl.col("count") > 0) if has_blanks else counted


def is_event(rows: pl.DataFrame, names: tuple[str, ...]) -> Array:
    marks = [name in names for name in values_of(rows["event"].dtype)]
    return is_marked(rows["event"], marks).to_numpy()


def _numeric_sums(rows: pl.DataFrame, by_day: Groups, name: str) -> Columns:
    largest = rows[f"max:{name}"]
    present = largest.is_not_null().arg_true()
    by_day = by_day.among(present.to_numpy())
    highest = pl.Series(by_day.fold(np.maximum, largest.gather(present).to_numpy(), -np.inf))
    yield f"max:{name}", highest.set(highest == -np.inf, None)
    # Float32 values add exactly as Float64, so the sum does not depend on row order.
    totals = rows.get_column(f"sum:{name}", default=largest).gather(present).cast(pl.Float64)
    yield f"sum:{name}", by_day.fold(np.add, totals.to_numpy()).astype(np.float32)


def _money_sums(rows: pl.DataFrame, by_day: Groups, with_largest: bool) -> Columns:
    revenue = rows["revenue"].to_numpy() if "revenue" in rows.columns else np.zeros(0, np.int64)
    paid = np.flatnonzero(revenue != 0)
    is_ad = rows["is_ad"].to_numpy().take(paid) if "is_ad" in rows.columns else paid < 0
    shown, paid = paid.compress(is_ad), paid.compress(~is_ad)
    ads = by_day.among(shown).fold(np.add, revenue.take(shown))
    if "ad_revenue" in rows.columns:
        ads += by_day.fold(np.add, rows["ad_revenue"].to_numpy())
    amounts = revenue.take(paid)
    net = by_day.among(paid).fold(np.add, amounts)
    has_ads = len(shown) or "ad_revenue" in rows.columns
    yield "revenue", np.add(net, ads, out=net) if has_ads else net
    yield "ad_revenue", ads
    yield "refunds", by_day.among(paid[amounts < 0]).fold(np.add, amounts[amounts < 0])
    bought, counts, sizes = _purchases(rows, paid[amounts > 0])
    yield "purchases", by_day.among(bought).fold(np.add, counts)
    if with_largest:
        yield "largest_purchase", by_day.among(bought).fold(np.maximum, sizes)


def _purchases(rows: pl.DataFrame, paying: Array) -> tuple[Array, Array, Array]:
    """A row for each purchase, how many purchases it stands for, and the size of one."""
    if not len(paying):
        return paying, np.zeros(0, np.int32), np.zeros(0, np.int64)
    columns = pl.col("^(user|day|revenue|order|transaction|purchases|count|event)$")
    bought = rows.select(columns)[paying].with_columns(row=paying, n=pl.lit(1, pl.Int32))
    # In a summed log, a row's count is of purchases only where the row is of one event type.
    stated = [pl.col("purchases")] if "purchases" in rows.columns else []
    if {"count", "event"} <= set(rows.columns):
        stated.append(pl.when(pl.col("event").is_not_null()).then("count"))
    if stated:
        bought = bought.with_columns(n=pl.coalesce(*stated, 1).clip(1).cast(pl.Int32))
    if {"order", "transaction"} & set(rows.columns):
        order = pl.coalesce(pl.col("^(order|transaction)$"), -1.0 - pl.col("row")).alias("key")
        bought = bought.group_by("user", order).agg(
            pl.col("row").get(pl.col("day").arg_min()),
            pl.col("revenue").filter(pl.col("day") == pl.col("day").min()).sum(),
            n=pl.lit(1, pl.Int32),
        )
    counts = bought["n"].to_numpy()
    return bought["row"].to_numpy(), counts, bought["revenue"].to_numpy() // counts
