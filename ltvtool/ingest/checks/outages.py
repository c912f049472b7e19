"""Days missing from a log: outages, on which silence says nothing, and closures, which are real."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
import polars as pl

from ltvtool.days import date_of, day_number
from ltvtool.errors import UsageError
from ltvtool.ingest.checks.span import Span
from ltvtool.ingest.engine.grouping import Array
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.outages import Outages
from ltvtool.wording import counted

_TELLING_USERS = 12  # Fewer expected users than this can all stay away by chance.


def find_outages(
    calendar: pl.DataFrame, span: Span, options: ReadOptions
) -> tuple[Outages, list[Note]]:
    """Days with no users, or almost none, between busy ones, unless the business was closed."""
    days = np.arange(span.first, span.last + 1)
    users = np.zeros(len(days))
    users[calendar["day"].to_numpy() - span.first] = calendar["active_users"].to_numpy()
    is_missing, closes_weekly = np.zeros(len(days), dtype=bool), False
    for weekday in range(7):
        same = np.flatnonzero(days % 7 == weekday)
        if len(same) > 1 and (users[same] > 0).mean() <= 0.5:
            closes_weekly = True
        elif len(same):
            is_missing[same] = _far_below_neighbours(users, same)
    stated = _named(options.outage, "--outage", span)
    missing = sorted(
        set(days[is_missing].tolist()) - stated - _named(options.closed, "--closed", span)
    )
    holidays = [
        day for it in _stretches(missing, 2) if closes_weekly and _is_holiday(it) for day in it
    ]
    outages = sorted(stated | set(missing) - set(holidays))
    notes = []
    if holidays:
        text = f"Taken for holiday closures: {_described(holidays)} (--outage overrides)."
        notes.append(Note(text))
    if outages:
        text = (
            f"The log is missing {_described(outages)}. That counts as unknown, not as users "
            "staying away (--closed overrides)."
        )
        notes.append(Note(text, problem=bool(set(outages) - stated)))
    return Outages.everywhere(outages), notes


def _is_holiday(stretch: Sequence[int]) -> bool:
    """A business that closes every week also closes for long weekends and at the year's end."""
    dates = list(map(date_of, stretch))
    is_long_weekend = all(day.weekday() in (4, 5, 6, 0) for day in dates)
    return is_long_weekend or all(not (1, 6) < (day.month, day.day) < (12, 20) for day in dates)


def _named(ranges: Iterable[str], flag: str, span: Span) -> set[int]:
    days: set[int] = set()
    for text in ranges:
        try:
            ends = [day_number(date.fromisoformat(end.strip())) for end in text.split("..", 1)]
        except ValueError:
            raise UsageError(
                f"{flag} {text} is not a date.", "Write 2024-12-25, or 2024-12-24..2025-01-02."
            ) from None
        days.update(range(max(min(ends), span.first), min(max(ends), span.last) + 1))
    return days


def _stretches(days: Sequence[int], step: int) -> list[list[int]]:
    """Runs of days that are at most `step` apart."""
    return [part.tolist() for part in np.split(days, np.flatnonzero(np.diff(days) > step) + 1)]


def _described(days: Sequence[int]) -> str:
    spans = [
        " to ".join(dict.fromkeys(str(date_of(day)) for day in (it[0], it[-1])))
        for it in _stretches(days, 1)
    ]
    more = " and others" if len(spans) > 3 else ""
    return f"{counted(len(days), 'day')} ({', '.join(spans[:3])}{more})"


def _far_below_neighbours(users: Array, candidates: Array) -> Array:
    """Against the quieter side of each day, and against that weekday's usual share of the week."""
    busy = np.flatnonzero(users >= max(1, 0.02 * np.median(users[users > 0])))
    if len(busy) < 5:
        return np.zeros(len(candidates), dtype=bool)
    before = np.searchsorted(busy, candidates)[:, None] - np.arange(1, 8)
    after = np.searchsorted(busy, candidates, side="right")[:, None] + np.arange(7)
    sides = [
        np.median(users[busy[side.clip(0, len(busy) - 1)]], axis=1) for side in (before, after)
    ]
    usual = np.minimum(*sides)
    expected = usual * min(1.0, float(np.median(users[candidates] / usual)) or 1.0)
    seen = users[candidates]
    is_inside = candidates > busy[0]
    return np.asarray(is_inside & (expected >= _TELLING_USERS * (1 + seen)))
