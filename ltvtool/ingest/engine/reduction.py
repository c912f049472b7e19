"""The one reduction: the typed rows of a range of users to a Shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ltvtool.activity import Needs, Shard
from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.enums import is_marked, values_of
from ltvtool.ingest.checks.mailings import sample_events
from ltvtool.ingest.checks.span import Span
from ltvtool.ingest.engine.grouping import Array, Groups, starts_of
from ltvtool.ingest.rows.repeats import without_repeats

BEFORE_INSTALL = "before the user's install date"
NEVER_ACTIVE = "no activity and no install date"
NOT_IN_USERS_FILE = "are of users missing from the users file"

_NEVER = np.iinfo(np.int32).max
_BUSIEST_KEPT = 10


@dataclass(frozen=True)
class Rules:
    """What the whole log settled, so that every range of users is reduced alike."""

    span: Span
    needs: Needs
    schema: pl.Schema
    users_schema: pl.Schema
    session_events: tuple[str, ...]
    install_events: tuple[str, ...]
    ignored_ids: tuple[str, ...]
    only_listed_users: bool  # A --where tests the users file.
    transactions_repeat: bool  # Equal rows of a transaction are resent, not lines of a basket.
    spellings: dict[str, dict[str, str]]  # The usual letter case of attributes' values.
    mailings: tuple[str, ...]  # Events that turned out not to be activity.
    sampled_share: float  # Of the users, whose events are searched for mailings.


@dataclass(frozen=True)
class Tally:
    """What a shard adds to the checks on the whole log."""

    audit: Audit
    calendar: pl.DataFrame
    busiest: list[tuple[int, str]]
    n_users: int
    n_stated_installs: int
    n_active_before_install: int
    has_baskets: bool
    sampled_events: pl.DataFrame | None


def reduce_rows(
    ids: pl.Series, rows: pl.DataFrame, listed: pl.DataFrame, rules: Rules
) -> tuple[Shard, Tally]:
    """`user` in the event rows and in the users file's `listed` rows is a position in `ids`."""
    audit = Audit()
    rows = _in_scope(ids, rows, listed, rules, audit)
    rows, has_baskets = without_repeats(rows, rules.transactions_repeat, audit)
    if rules.mailings:
        rows = rows.with_columns(pl.col("active") & ~pl.Series(_is_event(rows, rules.mailings)))
    stated = _stated_installs(len(ids), rows, listed)
    is_stated = stated != _NEVER
    install = np.where(is_stated, stated, _first_active_days(len(ids), rows))
    rows, n_early = _from_install_on(rows, install, is_stated, audit)
    first_day = _first_active_days(len(ids), rows) if is_stated.any() else install

    user, span = rows["user"].to_numpy(), rules.span
    day_bits = (span.last - span.first + 1).bit_length()
    by_day = Groups.of(user.astype(np.int64) << day_bits | (rows["day"].to_numpy() - span.first))
    owner, offset = by_day.keys >> day_bits, by_day.keys & ((1 << day_bits) - 1)
    keys = {"user": owner.astype(np.uint32), "day": (offset + span.first).astype(np.int32)}
    days = pl.DataFrame({**keys, **dict(_day_columns(rows, by_day, rules))})
    described = [name for name in rows.columns if name.startswith("attribute:")]
    described += ["event"] if rules.install_events else []
    on_first_day = rows[["user", *described]]
    if described:
        on_first_day = on_first_day.filter(rows["day"].to_numpy() == first_day.take(user))
    users = pl.DataFrame(
        {
            "user": np.arange(len(ids), dtype=np.uint32),
            "user_id": ids,
            "install_day": install,
            "install_known": is_stated | _did_any(len(ids), on_first_day, rules.install_events),
            "first_day": pl.Series(first_day).replace(_NEVER, None),
            **_attributes(len(ids), on_first_day, listed),
            **{f"dates:{n}": _dates(len(ids), n, rows, listed) for n in rules.needs.dates},
        }
    )
    users = users.with_columns(pl.col(name).replace(to) for name, to in rules.spellings.items())
    logged = [name for name in rows.columns if name not in listed.columns]
    shard = Shard(
        users,
        days,
        _event_counts(rows, by_day, days, rules),
        span.last,
        tuple(name.partition(":")[2] for name in logged if name.startswith("attribute:")),
    )
    exists = install <= span.last
    if rules.ignored_ids:
        exists &= ~ids.is_in(rules.ignored_ids).to_numpy()
    if listed.height:
        has_no_rows = np.bincount(user, minlength=len(ids))[listed["user"].to_numpy()] == 0
        is_undated = ~is_stated[listed["user"].to_numpy()]
        audit.dropped_users["in the users file with no events and no install date"] = int(
            (has_no_rows & is_undated).sum()
        )
    tally = Tally(
        audit,
        _calendar(days, first_day, span),
        _busiest(ids, days),
        int(exists.sum()),
        int((is_stated & exists).sum()),
        n_early,
        has_baskets,
        sample_events(ids, rows, rules.sampled_share) if "event" in rows.columns else None,
    )
    return shard.keep_users(pl.Series(exists)).cut(span.last), tally


def _in_scope(
    ids: pl.Series, rows: pl.DataFrame, listed: pl.DataFrame, rules: Rules, audit: Audit
) -> pl.DataFrame:
    span = rules.span
    if span.rows_outside:
        rows = rows.filter(pl.col("day").is_between(span.first, span.last))
    if rules.ignored_ids:
        is_ignored = ids.is_in(rules.ignored_ids).gather(rows["user"])
        audit.dropped[ANONYMOUS] += int(is_ignored.sum())
        rows = rows.filter(~is_ignored)
    if len(rules.users_schema) > 1 or rules.only_listed_users:
        is_listed = np.zeros(len(ids), dtype=bool)
        is_listed[listed["user"].to_numpy()] = True
        is_kept = is_listed[rows["user"].to_numpy()]
        unlisted = len(is_kept) - int(is_kept.sum())
        if rules.only_listed_users:
            audit.dropped["--where, on the users file"] += unlisted
            return rows.filter(pl.Series(is_kept))
        audit.remarks[NOT_IN_USERS_FILE] += unlisted
    return rows


def _lowest(n_users: int, user: pl.Series, values: pl.Series) -> Array:
    lowest = np.full(n_users, _NEVER, dtype=np.int32)
    np.minimum.at(lowest, user.to_numpy(), values.cast(pl.Int32).fill_null(_NEVER).to_numpy())
    return lowest


def _first_active_days(n_users: int, rows: pl.DataFrame) -> Array:
    active = rows if rows["active"].all() else rows["user", "day"].filter(rows["active"])
    return _lowest(n_users, active["user"], active["day"])


def _stated_installs(n_users: int, rows: pl.DataFrame, listed: pl.DataFrame) -> Array:
    """The users file's date, else the earliest in the events. 1970-01-01 stands for none."""
    stated = np.full(n_users, _NEVER, dtype=np.int32)
    for table in (rows, listed):
        if "install" in table.columns:
            dated = table["user", "install"].filter(pl.col("install") > 1)
            found = _lowest(n_users, dated["user"], dated["install"])
            stated = np.where(found != _NEVER, found, stated)
    return stated


def _from_install_on(
    rows: pl.DataFrame, install: Array, is_stated: Array, audit: Audit
) -> tuple[pl.DataFrame, int]:
    """Rows from day 0 on, and how many users were active well before their stated install."""
    user, day = rows["user"].to_numpy(), rows["day"].to_numpy()
    early = np.flatnonzero(day < install.take(user))
    if not len(early):
        return rows, 0
    who = user[early]
    # Two systems in different time zones can disagree by a day.
    is_day_before = is_stated[who] & (day[early] + 1 == install[who])
    is_orphan = install[who] == _NEVER
    audit.remarks["are from the day before install, and count as day 0"] += int(is_day_before.sum())
    audit.dropped[NEVER_ACTIVE] += int(is_orphan.sum())
    audit.dropped_users[NEVER_ACTIVE] += len(np.unique(who[is_orphan]))
    is_contradicted = is_stated[who] & ~is_day_before
    audit.dropped[BEFORE_INSTALL] += int(is_contradicted.sum())
    audit.dropped["a refund or passive event before any activity"] += int(
        (~is_stated[who] & ~is_orphan).sum()
    )
    day = day.copy()
    day[early[is_day_before]] += 1
    is_kept = np.ones(len(day), dtype=bool)
    is_kept[early[~is_day_before]] = False
    n_early = len(np.unique(who[is_contradicted & rows["active"].to_numpy()[early]]))
    return rows.with_columns(day=pl.Series(day)).filter(pl.Series(is_kept)), n_early


def _day_columns(rows: pl.DataFrame, by_day: Groups, rules: Rules) -> Iterator[tuple[str, Any]]:
    weight = rows["active"].to_numpy().astype(np.int32)
    if "count" in rows.columns:
        weight *= rows["count"].to_numpy().astype(np.int32)
    events = by_day.fold(np.add, weight)
    yield "events", events
    if rules.needs.event_counts:
        if rules.session_events:
            weight = weight * _is_event(rows, rules.session_events)
        if "sessions" in rows.columns:
            given = rows["sessions"].cast(pl.Int32).fill_null(-1).to_numpy()
            weight = np.where(given >= 0, given, weight if rules.session_events else 0)
        is_any_row = not rules.session_events and "sessions" not in rows.columns
        yield "sessions", events if is_any_row else by_day.fold(np.add, weight)
    yield from _money_columns(rows, by_day, with_largest=rules.needs.event_counts)
    for name in rows.columns:
        if name.startswith("max:"):
            yield from _numeric_columns(rows, by_day, name.removeprefix("max:"))


def _numeric_columns(rows: pl.DataFrame, by_day: Groups, name: str) -> Iterator[tuple[str, Any]]:
    largest = rows[f"max:{name}"]
    present = largest.is_not_null().arg_true()
    totals = rows.get_column(f"sum:{name}", default=largest).gather(present).cast(pl.Float64)
    highest = by_day.fold(np.maximum, largest.drop_nulls().to_numpy(), -np.inf, present.to_numpy())
    yield f"max:{name}", pl.Series(highest).set(pl.Series(highest == -np.inf), None)
    # Float32 values add exactly as Float64, so the sum does not depend on row order.
    summed = by_day.fold(np.add, totals.to_numpy(), 0, present.to_numpy())
    yield f"sum:{name}", summed.astype(np.float32)


def _money_columns(
    rows: pl.DataFrame, by_day: Groups, with_largest: bool
) -> Iterator[tuple[str, Array]]:
    revenue = rows["revenue"].to_numpy() if "revenue" in rows.columns else np.zeros(0, np.int64)
    paid = np.flatnonzero(revenue != 0)
    amounts = revenue[paid]
    is_ad = rows["is_ad"].to_numpy()[paid] if "is_ad" in rows.columns else np.zeros(len(paid), bool)
    ads = by_day.fold(np.add, amounts[is_ad], rows=paid[is_ad])
    if "ad_revenue" in rows.columns:
        ads += by_day.fold(np.add, rows["ad_revenue"].to_numpy())
    paid, amounts = paid[~is_ad], amounts[~is_ad]
    net = by_day.fold(np.add, amounts, rows=paid)
    has_ads = is_ad.any() or "ad_revenue" in rows.columns
    yield "revenue", np.add(net, ads, out=net) if has_ads else net
    yield "ad_revenue", ads
    yield "refunds", by_day.fold(np.add, np.minimum(amounts, 0), rows=paid)
    bought, counts, sizes = _purchases(rows, paid[amounts > 0])
    yield "purchases", by_day.fold(np.add, counts, rows=bought)
    if with_largest:
        yield "largest_purchase", by_day.fold(np.maximum, sizes, rows=bought)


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


def _is_event(rows: pl.DataFrame, names: tuple[str, ...]) -> Array:
    marks = [name in names for name in values_of(rows["event"].dtype)]
    return is_marked(rows["event"], marks).to_numpy()


def _did_any(n_users: int, rows: pl.DataFrame, events: tuple[str, ...]) -> Array:
    did = np.zeros(n_users, dtype=bool)
    if events:
        did[rows["user"].to_numpy()[_is_event(rows, events)]] = True
    return did


def _event_counts(
    rows: pl.DataFrame, by_day: Groups, days: pl.DataFrame, rules: Rules
) -> pl.DataFrame:
    enum = rules.schema.get("event", pl.Enum([]))
    if not rules.needs.event_counts or "event" not in rows.columns:
        schema = {"user": pl.UInt32(), "day": pl.Int32(), "event": enum, "count": pl.Int32()}
        return pl.DataFrame(schema=schema)
    names = values_of(enum).cast(enum)
    bits = len(names).bit_length()
    keys = by_day.of_row << bits | rows["event"].to_physical().fill_null(len(names)).to_numpy()
    if "count" in rows.columns:
        by_event = Groups.of(keys)
        keys, counts = by_event.keys, by_event.fold(np.add, rows["count"].to_numpy())
    else:
        keys = keys.astype(np.uint32) if days.height << bits < 2**32 else keys
        keys.sort()
        starts = np.flatnonzero(starts_of(keys))
        keys, counts = keys[starts], np.diff(starts, append=len(keys))
    codes = pl.Series(keys & ((1 << bits) - 1))
    counted = days["user", "day"][pl.Series(keys >> bits)].with_columns(
        event=names.extend_constant(None, 1).gather(codes), count=pl.Series(counts.astype(np.int32))
    )
    has_blanks = rows["event"].null_count() or "count" in rows.columns
    return counted.drop_nulls().filter(pl.col("count") > 0) if has_blanks else counted


def _attributes(
    n_users: int, on_first_day: pl.DataFrame, listed: pl.DataFrame
) -> dict[str, pl.Series]:
    """The users file's value, else the first day's; of several that day, the first by spelling."""
    row_of_user = pl.repeat(None, n_users, dtype=pl.UInt32, eager=True).scatter(
        listed["user"], pl.int_range(listed.height, dtype=pl.UInt32, eager=True)
    )
    found = {}
    for name in sorted({*on_first_day.columns, *listed.columns}):
        if not name.startswith("attribute:"):
            continue
        if name in listed.columns:
            found[name] = listed[name].gather(row_of_user)
        else:
            cells = on_first_day[name]
            codes = pl.Series(_lowest(n_users, on_first_day["user"], cells.to_physical()))
            found[name] = values_of(cells.dtype).gather(codes.replace(_NEVER, None))
    return {
        name: cells.cast(pl.String) if cells.dtype == pl.Enum else cells
        for name, cells in found.items()
    }


def _dates(n_users: int, name: str, rows: pl.DataFrame, listed: pl.DataFrame) -> pl.Series:
    column = f"dates:{name}"
    found = [rows["user", column]] if column in rows.columns else []
    found += [listed["user", column].explode(column)] if column in listed.columns else []
    days = pl.concat(found).drop_nulls().group_by("user").agg(pl.col(column).unique().sort())
    everyone = pl.int_range(n_users, dtype=pl.UInt32, eager=True).to_frame("user")
    joined = everyone.join(days, on="user", how="left", maintain_order="left")
    return joined[column].fill_null([])


def _calendar(days: pl.DataFrame, first_day: Array, span: Span) -> pl.DataFrame:
    every_day = np.arange(span.first, span.last + 2, dtype=np.int32)
    by_date = Groups(every_day, (days["day"].to_numpy() - span.first).astype(np.intp))
    summed = days.select(
        (pl.col("events") > 0).alias("active_users"),
        *("events", "purchases", "revenue", "ad_revenue"),
        payers=pl.col("purchases") > 0,
        ad_users=pl.col("ad_revenue") > 0,
    )
    totals = {part.name: by_date.fold(np.add, part.cast(pl.Int64).to_numpy()) for part in summed}
    first_seen = first_day[first_day <= span.last] - span.first
    totals["first_seen_users"] = np.bincount(first_seen, minlength=len(every_day))
    return pl.DataFrame({"day": every_day, **totals})[:-1]


def _busiest(ids: pl.Series, days: pl.DataFrame) -> list[tuple[int, str]]:
    events = np.bincount(days["user"].to_numpy(), days["events"].to_numpy(), len(ids))
    top = pl.DataFrame({"events": events, "id": ids}).top_k(_BUSIEST_KEPT, by="events")
    return [(int(count), name) for count, name in top.iter_rows()]
