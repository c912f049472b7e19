"""The days that a table of subscriptions covers, which it does not state."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from ltvtool.arrays import IntArray
from ltvtool.days import date_of, day_number
from ltvtool.features.subscriptions.periods import WEEK, advanced
from ltvtool.notes import Note

_FEWEST_TO_JUDGE = 20
# Dates set ahead of the export are a few, after a fall to a tenth from one month to the next.
_MONTH, _FALL, _MOST_AHEAD = 30, 0.1, 0.02


def export_day(rows: pl.DataFrame, signups: IntArray) -> tuple[int, Note]:
    """The latest date, but for those that were set ahead. `signups` are of the whole file."""
    today = day_number(datetime.now(UTC).date())
    given = rows.filter(pl.col("notice") < pl.col("end"))["notice"].to_numpy()
    dates = {"start": signups, "cancellation": given}
    last_start = _last_before_a_fall(signups[signups <= max(today, signups.min())])
    later = rows.filter(pl.col("end") > last_start)
    ends = later["end"].to_numpy()
    opened = advanced(ends, later["period"], -1)
    if not rows["end"].has_nulls():  # Each has the day that it is paid through.
        dates["renewal"] = opened if (opened <= last_start + _MONTH).all() else opened[:0]
    else:
        is_scheduled = (opened <= later["start"].to_numpy().clip(last_start) + 1).all()
        is_soon = (ends <= last_start + WEEK).all()
        if (is_soon or not is_scheduled) and (ends <= today).all() and not later["is_active"].any():
            dates["end"] = rows["end"].drop_nulls().to_numpy()
    every = np.concatenate(list(dates.values())).astype(np.int64)
    day = _last_before_a_fall(every[every <= max(today, last_start)])
    which = next(name for name, days in dates.items() if day in days)
    text = f"As of the latest {which}, {date_of(day)}"
    if n_ahead := int((every > day).sum()):
        text += f", but for {n_ahead:,} that seem to be set ahead"
    return day, Note(f"{text}. If it was exported later, pass --as-of.")


def _last_before_a_fall(days: IntArray) -> int:
    days = np.sort(days)
    late = np.unique(days[int(len(days) * (1 - _MOST_AHEAD)) :])
    before, through, after = (
        np.searchsorted(days, late + it, "right") for it in (-_MONTH, 0, _MONTH)
    )
    # Only so much of the month after is known as there are dates for.
    expected = (through - before) * (days[-1] - late).clip(0, _MONTH) / _MONTH
    shortfall = (_FALL * expected - (after - through)) * (expected >= _FEWEST_TO_JUDGE)
    return int(late[shortfall.argmax()] if shortfall.max() > 0 else days[-1])


def first_day_covered(rows: pl.DataFrame, notes: list[Note]) -> int:
    """A table may hold only those who were still there on some day, and their predecessors not."""
    first_start = int(rows["signup"].to_numpy().min())
    if not rows["end"].count():
        text = "No subscription has ended. If those that did are missing, forecasts are too high."
        notes.append(Note(text, problem=True))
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
