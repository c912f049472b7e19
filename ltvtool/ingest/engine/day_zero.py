"""Each user's install day, and what becomes of rows from before it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.columnwise import contiguous, rows_where
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.engine.grouping import Array

BEFORE_INSTALL = "before the user's install date"
NEVER_ACTIVE = "no activity and no install date"
NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class DayZero:
    """Arrays by user. A day is NEVER where there is none."""

    install: Array
    first_active: Array
    is_stated: Array
    n_contradicted: int  # Users who were active well before their stated install.


def from_day_zero(
    n_users: int, rows: pl.DataFrame, listed: pl.DataFrame, audit: Audit
) -> tuple[pl.DataFrame, DayZero]:
    """The rows from each user's day 0 on: the stated install, or the first active or paid day."""
    stated = _stated_installs(n_users, rows, listed)
    first_active = _first_active_days(n_users, rows)
    is_stated = stated != NEVER
    # Two systems in different time zones can disagree by a day.
    is_contradicted = is_stated & (first_active < stated - 1)
    install = np.where(is_stated, stated, first_active)
    if "revenue" in rows.columns and (is_stated.any() or not rows["active"].all()):
        # Money outweighs the date: imported history predates the install that a vendor saw, and
        # a store's own record of a sale can precede any activity.
        paid = rows_where(rows["user", "day"], rows["revenue"] > 0)
        first_paid = lowest_by_user(n_users, paid["user"], paid["day"])
        is_moved = is_stated & (first_paid < stated - 1)
        install = np.where(is_moved | ~is_stated, np.minimum(first_paid, install), install)
        is_stated &= ~is_moved
        is_early = paid["day"].to_numpy() < np.where(is_moved, stated, 0).take(paid["user"])
        audit.remarks["are payments from before the install date, which was moved back"] += int(
            is_early.sum()
        )
    rows = _without_early_rows(rows, install, is_stated, audit)
    if (first_active < install).any():
        first_active = _first_active_days(n_users, rows)
    return rows, DayZero(install, first_active, is_stated, int(is_contradicted.sum()))


def lowest_by_user(n_users: int, user: pl.Series, values: pl.Series) -> Array:
    lowest = np.full(n_users, NEVER, dtype=np.int32)
    if values.has_nulls():
        user, values = user.filter(values.is_not_null()), values.drop_nulls()
    np.minimum.at(lowest, user.to_numpy(), values.cast(pl.Int32).to_numpy())
    return lowest


def _first_active_days(n_users: int, rows: pl.DataFrame) -> Array:
    return lowest_by_user(n_users, *rows_where(rows["user", "day"], rows["active"]))


def _stated_installs(n_users: int, rows: pl.DataFrame, listed: pl.DataFrame) -> Array:
    """The users file's date, else the earliest in the events. 1970-01-01 stands for none."""
    stated = np.full(n_users, NEVER, dtype=np.int32)
    for table in (rows, listed):
        if "install" in table.columns:
            dated = table["user", "install"].filter(pl.col("install") > 1)
            found = lowest_by_user(n_users, dated["user"], dated["install"])
            stated = np.where(found != NEVER, found, stated)
    return stated


def _without_early_rows(
    rows: pl.DataFrame, install: Array, is_stated: Array, audit: Audit
) -> pl.DataFrame:
    is_early = rows["day"] < pl.Series(install)[rows["user"]]
    if not is_early.any():
        return rows
    early = rows_where(rows, is_early)
    who = early["user"].to_numpy()
    is_day_before = is_stated[who] & (early["day"].to_numpy() + 1 == install[who])
    is_orphan = install[who] == NEVER
    reasons = {
        NEVER_ACTIVE: is_orphan,
        BEFORE_INSTALL: is_stated[who] & ~is_day_before,
        "a refund or passive event before any activity": ~is_stated[who] & ~is_orphan,
    }
    for reason, is_out in reasons.items():
        audit.leave_out(reason, early.filter(is_out))
    audit.dropped_users[NEVER_ACTIVE] += len(np.unique(who[is_orphan]))
    audit.remarks["are from the day before install, and count as day 0"] += int(is_day_before.sum())
    on_day_zero = early.filter(is_day_before).with_columns(pl.col("day") + 1)
    return contiguous(rows_where(rows, ~is_early).vstack(on_day_zero))
