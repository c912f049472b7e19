"""The days that a log really covers: not stray dates, and not a last day cut short."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from ltvtool.days import date_of, day_number
from ltvtool.errors import GateError, InputError
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.checks.daily_counts import DEAD, DailyCounts
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

Integers = NDArray[np.int64]

_LOOK_BACK_DAYS = 14
_STRAY_GAP_DAYS = 14
_ABSURD_GAP_DAYS = 5 * 365
_MOST_STRAY_SHARE = 0.03  # Of the log's rows. More than this are users, not wrong clocks.
_TELLING_ROWS = 10  # Fewer expected rows than this can fail to appear by chance.
# Exports often end within a day, and leaving one out costs little, so less evidence is asked.
_CUT_SHORT = 0.75
_CUT_SHORT_SIGNIFICANCE = 0.003


@dataclass(frozen=True)
class Span:
    first: int
    last: int  # The as-of day.
    last_logged: int  # The end of the data, which --as-of may lie before or after.
    stray_rows: int
    later_rows: int
    notes: tuple[Note, ...]

    @property
    def rows_outside(self) -> int:
        return self.stray_rows + self.later_rows


def find_span(rows_by_slot: Mapping[int, int], options: ReadOptions) -> Span:
    slots = np.fromiter(rows_by_slot, dtype=np.int64)
    weights = np.fromiter(rows_by_slot.values(), dtype=np.int64)
    days, position = np.unique(slots // SLOTS_PER_DAY, return_inverse=True)
    counts = np.bincount(position, weights).astype(np.int64)
    first, data_end = _sound_days(days, counts)
    check_fresh("The log ends on", data_end, options.max_staleness)
    notes = []
    if options.as_of is not None:
        last = day_number(options.as_of)
    elif _is_cut_short(slots, weights, first, last := data_end):
        last -= 1
        text = f"As of {date_of(last)}: the data after that is cut short (--as-of overrides)."
        notes.append(Note(text))
    is_stray = (days < first) | ((days > data_end) & (options.as_of is None))
    last -= options.settle_days
    if last < first:
        raise InputError(
            f"The log starts on {date_of(first)}, after the as-of day, {date_of(last)}.",
            hint="Check --as-of and --settle-days.",
        )
    if is_stray.any():
        strays = days[is_stray]
        dates = ", ".join(dict.fromkeys(str(date_of(day)) for day in (strays[0], strays[-1])))
        text = (
            f"Left out {counted(int(counts[is_stray].sum()), 'row')} with a stray date, far from "
            f"the rest ({dates}): a trickle outside {date_of(first)} to {date_of(data_end)}, as "
            "from wrong clocks or a feed that has all but stopped."
        )
        notes.append(Note(text, problem=True))
    later = int(counts[(days > last) & ~is_stray].sum())
    return Span(first, last, data_end, int(counts[is_stray].sum()), later, tuple(notes))


def check_fresh(what_ends: str, last: int, max_staleness: int | None) -> None:
    age = day_number(date.today()) - last
    if max_staleness is not None and age > max_staleness:
        raise GateError(
            f"{what_ends} {date_of(last)}, {counted(age, 'day')} ago; "
            f"--max-staleness allows {max_staleness}."
        )


def _sound_days(days: Integers, counts: Integers) -> tuple[int, int]:
    """The first and last day, but for a trickle of rows that runs on beyond either end."""
    era = np.append(0, np.diff(days) > _ABSURD_GAP_DAYS).cumsum()
    is_main = era == era[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    days, counts = days[is_main], counts[is_main]
    rows = np.bincount(days - days[0], counts).astype(np.float64)
    rows = rows[: _trickle_start(rows)]
    # An early trickle may be a beta, so it is stray only where a long silence sets it apart.
    before_traffic = days[days <= days[0] + len(rows) - _trickle_start(rows[::-1])]
    after_gaps = before_traffic[1:][np.diff(before_traffic) >= _STRAY_GAP_DAYS]
    last = days[days < days[0] + len(rows)][-1]
    return int(after_gaps.max(initial=days[0])), int(last)


def _trickle_start(rows: NDArray[np.float64]) -> int:
    """The position from which the log is dead but for a few rows; its length if there is none."""
    few = max(3, _MOST_STRAY_SHARE * rows.sum())
    for run in DailyCounts(rows).shortfalls():
        # A run may open with the day on which the export was made, or lie amid the trickle.
        start = run.start + int(rows[run.start] > DEAD * rows[: run.start][-7:].mean())
        before = rows[: run.start][-_LOOK_BACK_DAYS:]
        usual = np.quantile(before[before > 0], 0.5, method="lower") if before.any() else 0
        tail = rows[start:]
        is_few = 0 < tail.sum() <= min(few, DEAD * usual * len(tail))
        if is_few and tail.max() <= max(3, 4 * DEAD * usual):
            return start
    return len(rows)


def _is_cut_short(slots: Integers, weights: Integers, first: int, day: int) -> bool:
    """Whether that day has too few rows, or ends hours before the days before it did."""
    slot_days, clock = np.divmod(slots, SLOTS_PER_DAY)
    is_inside = (slot_days >= first) & (slot_days <= day)
    position, clock, weights = slot_days[is_inside] - first, clock[is_inside], weights[is_inside]
    rows = np.bincount(position, weights).astype(np.float64)
    if DailyCounts(rows).is_last_day_low(_CUT_SHORT, _CUT_SHORT_SIGNIFICANCE):
        return True
    last = day - first
    earlier = np.flatnonzero(rows[:last])
    earlier = earlier[earlier >= last - _LOOK_BACK_DAYS]
    if len(earlier) < 3:
        return False
    late = np.bincount(position, weights * (clock > clock[position == last].max()))[earlier]
    shares = late / rows[earlier]
    return bool(
        (late > 0).mean() >= 0.9
        and np.median(late) >= _TELLING_ROWS
        and np.median(shares) >= 0.03
        and (shares[(last - earlier) % 7 == 0] >= 0.03).all()
    )
