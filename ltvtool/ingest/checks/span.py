"""The days that a log really covers: not stray dates, and not a last day cut short."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.days import date_of, day_number
from ltvtool.errors import GateError, InputError
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.checks.daily_counts import DEAD, DailyCounts
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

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
    """`unsound` has the ranges of days that were left out unasked, each after its reason."""

    first: int
    last: int  # The as-of day.
    last_logged: int  # The end of the data, which --as-of may lie before or after.
    rows_outside: int = 0
    later_rows: int = 0  # Of those, the sound ones: left out by --as-of or --settle-days.
    unsound: tuple[tuple[str, int, int], ...] = ()
    notes: tuple[Note, ...] = ()


def find_span(rows_by_slot: Mapping[int, int], options: ReadOptions) -> Span:
    slots = np.fromiter(rows_by_slot, dtype=np.int64)
    weights = np.fromiter(rows_by_slot.values(), dtype=np.int64)
    days, counts = _summed(slots // SLOTS_PER_DAY, weights)
    first, data_end = _sound_days(days, counts)
    check_fresh("The log ends on", data_end, options.max_staleness)
    notes, unsound = [], []
    if days[0] < first:
        unsound.append(_strays(days[days < first]))
    last = data_end if options.as_of is None else day_number(options.as_of)
    if options.as_of is None and days[-1] > data_end:
        unsound.append(_strays(days[days > data_end]))
        text = (
            f"The log ends on {date_of(data_end)}: what follows is a trickle, as from wrong clocks "
            "or a feed that has all but stopped (--as-of overrides)."
        )
        notes.append(Note(text, problem=True))
    if options.as_of is None and _is_cut_short(slots, weights, first, last):
        unsound.append(("the last day is cut short", last, last))
        last -= 1
        text = f"As of {date_of(last)}: the data after that is cut short (--as-of overrides)."
        notes.append(Note(text))
    last_sound = days[-1] if options.as_of else last
    last -= options.settle_days
    if last < first:
        raise InputError(
            f"The log starts on {date_of(first)}, after the as-of day, {date_of(last)}.",
            hint="Check --as-of and --settle-days.",
        )
    outside = int(counts[(days < first) | (days > last)].sum())
    later = int(counts[(days > last) & (days <= last_sound)].sum())
    return Span(first, last, data_end, outside, later, tuple(unsound), tuple(notes))


def coarsened(slots: IntArray, rows: IntArray) -> Counter[int]:
    """Rows by slot, with the same span. Only the log's last days keep their times."""
    days = slots // SLOTS_PER_DAY
    data_end = _sound_days(*_summed(days, rows))[1]
    kept, sums = _summed(
        np.where(days < data_end - _LOOK_BACK_DAYS, days * SLOTS_PER_DAY, slots), rows
    )
    return Counter(dict(zip(kept.tolist(), sums.tolist(), strict=True)))


def _summed(keys: IntArray, weights: IntArray) -> tuple[IntArray, IntArray]:
    distinct, position = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(position, weights).astype(np.int64)


def _strays(days: IntArray) -> tuple[str, int, int]:
    dates = " to ".join(dict.fromkeys(str(date_of(day)) for day in (days[0], days[-1])))
    return f"a stray date, far from the rest ({dates})", int(days[0]), int(days[-1])


def check_fresh(what_ends: str, last: int, max_staleness: int | None) -> None:
    age = day_number(date.today()) - last
    if max_staleness is not None and age > max_staleness:
        raise GateError(
            f"{what_ends} {date_of(last)}, {counted(age, 'day')} ago; "
            f"--max-staleness allows {max_staleness}."
        )


def _sound_days(days: IntArray, counts: IntArray) -> tuple[int, int]:
    """The first and last day, but for a trickle of rows that runs on beyond either end."""
    era = np.append(0, np.diff(days) > _ABSURD_GAP_DAYS).cumsum()
    is_main = era == era[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    days, counts = days[is_main], counts[is_main]
    rows = np.bincount(days - days[0], counts).astype(np.float64)
    rows = rows[: _trickle_start(rows)]
    # An early trickle may be a beta, so it is stray only where a long silence sets it apart.
    after_gaps = days[1:][np.diff(days) >= _STRAY_GAP_DAYS]
    if len(after_gaps):
        after_gaps = after_gaps[after_gaps <= days[0] + len(rows) - _trickle_start(rows[::-1])]
    last = days[days < days[0] + len(rows)][-1]
    return int(after_gaps.max(initial=days[0])), int(last)


def _trickle_start(rows: FloatArray) -> int:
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


def _is_cut_short(slots: IntArray, weights: IntArray, first: int, day: int) -> bool:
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
