"""The days that a log really covers: not stray dates, not a last day cut short, not outages."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from ltvtool.days import date_of, day_number
from ltvtool.errors import GateError, InputError
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.engine.grouping import Array
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_LOOK_BACK_DAYS = 14
_STRAY_GAP_DAYS = 14
_ABSURD_GAP_DAYS = 5 * 365
_TELLING_ROWS = 20  # Fewer expected rows than this can fail to appear by chance.


@dataclass(frozen=True)
class Span:
    first: int
    last: int  # The as-of day.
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
    middle = int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
    end = _last_sound(days, counts, middle)
    start = len(days) - 1 - _last_sound(-days[::-1], counts[::-1], len(days) - 1 - middle)
    first, data_end = int(days[start]), int(days[end])
    notes = []
    if options.as_of is None:
        sound = (slots >= first * SLOTS_PER_DAY) & (slots < (data_end + 1) * SLOTS_PER_DAY)
        last = _last_whole_day(
            days[start : end + 1], counts[start : end + 1], slots[sound], weights[sound]
        )
        if last < data_end:
            notes.append(
                Note(
                    f"As of {date_of(last)}: the data after that is cut short (--as-of overrides)."
                )
            )
    else:
        last = day_number(options.as_of)
        _check_covered(last, days[start : end + 1], counts[start : end + 1])
    _check_fresh(data_end, options.max_staleness)
    last -= options.settle_days
    if last < first:
        raise InputError(
            f"The log starts on {date_of(first)}, after the as-of day, {date_of(last)}.",
            hint="Check --as-of and --settle-days.",
        )
    is_stray = (days < first) | (days > max(last, data_end))
    if options.as_of is not None:
        is_stray &= days <= last
    if is_stray.any():
        strays = days[is_stray]
        dates = ", ".join(dict.fromkeys(str(date_of(day)) for day in (strays[0], strays[-1])))
        rows = counted(int(counts[is_stray].sum()), "row")
        notes.append(Note(f"Left out {rows} with a stray date, far from the rest ({dates}).", True))
    later = int(counts[(days > last) & ~is_stray].sum())
    return Span(first, last, int(counts[is_stray].sum()), later, tuple(notes))


def _last_sound(days: Array, counts: Array, middle: int) -> int:
    """Walk from the middle of the log to the first gap beyond which there are only strays."""
    for at in np.flatnonzero(np.diff(days) >= _STRAY_GAP_DAYS).tolist():
        if at < middle:
            continue
        gap, beyond = days[at + 1] - days[at], counts[at + 1 :]
        if gap > _ABSURD_GAP_DAYS:
            return int(at)
        inside = counts[: at + 1].sum()
        is_few = beyond.sum() <= max(1, 0.01 * inside) and inside >= 10 * _TELLING_ROWS
        near = counts[: at + 1][days[: at + 1] > days[at] - 2 * _LOOK_BACK_DAYS]
        daily = near.sum() / (2 * _LOOK_BACK_DAYS)
        is_thin = beyond[days[at + 1 :] < days[at + 1] + 7].sum() <= max(3, 0.2 * daily)
        if is_few and is_thin and daily * gap >= 3 * _TELLING_ROWS:
            return int(at)
    return len(days) - 1


def _last_whole_day(days: Array, counts: Array, slots: Array, weights: Array) -> int:
    end = len(days) - 1
    # A trickle of rows can run on past the end, from wrong clocks or late refunds.
    for at in range(max(7, end - 6), end + 1):
        usual = np.median(counts[max(0, at - _LOOK_BACK_DAYS) : at])
        if usual >= 5 * _TELLING_ROWS and counts[at:].max() < 0.03 * usual:
            end = at - 1
            break
    day = int(days[end])
    earlier = (days >= day - _LOOK_BACK_DAYS) & (days < day)
    if earlier.sum() < 3:
        return day
    if counts[earlier].min() >= _TELLING_ROWS and counts[end] < 0.35 * counts[earlier].min():
        return day - 1
    slot_days, clock = np.divmod(slots, SLOTS_PER_DAY)
    is_late = clock > clock[slot_days == day].max()
    late = np.array([weights[is_late & (slot_days == other)].sum() for other in days[earlier]])
    shares = late / counts[earlier]
    same_weekday = (day - days[earlier]) % 7 == 0
    is_cut = (
        (late > 0).mean() >= 0.9
        and np.median(late) >= _TELLING_ROWS / 2
        and np.median(shares) >= 0.03
        and (shares[same_weekday] >= 0.03).all()
    )
    return day - 1 if is_cut else day


def _check_covered(as_of: int, days: Array, counts: Array) -> None:
    """Days that the log does not reach would look as if everyone had left."""
    recent = days > days[-1] - _LOOK_BACK_DAYS
    open_weekdays = np.unique(days[recent] % 7)
    missing = np.isin(np.arange(days[-1] + 1, min(as_of, days[-1] + 400) + 1) % 7, open_weekdays)
    if missing.any() and recent.sum() >= 7 and counts[recent].min() >= _TELLING_ROWS:
        raise InputError(
            f"--as-of is {date_of(as_of)}, but the log ends on {date_of(days[-1])}: "
            "every user would seem to have gone quiet.",
            hint="Add the missing days, or pass an earlier --as-of.",
        )


def _check_fresh(last: int, max_staleness: int | None) -> None:
    age = day_number(date.today()) - last
    if max_staleness is not None and age > max_staleness:
        raise GateError(
            f"The log ends on {date_of(last)}, {counted(age, 'day')} ago; "
            f"--max-staleness allows {max_staleness}."
        )
