"""A chart's axes: where each value falls, and round ticks. Shared by the page and the terminal."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

from ltvtool.report.content import Chart, Series
from ltvtool.wording import Unit, Value, shown

_MOST_TICKS = 6
_LABEL_CHARACTERS = 40  # What fits side by side under a chart on a phone.


@dataclass(frozen=True)
class Axis:
    """Dates count as day numbers, and categories as their places in order of first sight."""

    low: float
    high: float
    ticks: Mapping[float, str]
    categories: Mapping[Value, int] = field(default_factory=dict)

    def number(self, value: Value) -> float:
        return self.categories[value] if self.categories else _number(value)

    def share(self, number: float) -> float:
        """How far along the axis a number lies, from 0 to 1."""
        return (number - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Point:
    x: Value
    y: float
    band: tuple[float, float] | None


def stretches(series: Series) -> Iterator[list[Point]]:
    """The known points, in runs that unknown values break: a line must not bridge a gap."""
    unknown = [None] * len(series.x)
    lowers = unknown if series.lower is None else series.lower
    uppers = unknown if series.upper is None else series.upper
    run: list[Point] = []
    for x, y, lower, upper in zip(series.x, series.y, lowers, uppers, strict=True):
        if y is not None and is_known(x) and is_known(y):
            banded = lower is not None and upper is not None and is_known(upper - lower)
            run.append(Point(x, y, (_number(lower), _number(upper)) if banded else None))
        elif run:
            yield run
            run = []
    if run:
        yield run


def points_of(*series: Series) -> list[Point]:
    return [point for each in series for run in stretches(each) for point in run]


def is_known(value: Value) -> bool:
    return value is not None and (isinstance(value, str | date) or math.isfinite(value))


def x_axis(chart: Chart) -> Axis:
    values = list(dict.fromkeys(point.x for point in points_of(*chart.series)))
    if any(isinstance(value, str) for value in values):
        return _category_axis(values)
    numbers = sorted(map(_number, values))
    has_bars = any(series.style == "bars" for series in chart.series)
    margin = slot_width(numbers) / 2 if has_bars or len(numbers) == 1 else 0
    low, high = numbers[0] - margin, numbers[-1] + margin
    if isinstance(values[0], date):
        return Axis(low, high, _date_ticks(math.ceil(low), math.floor(high)))
    whole = all(number == int(number) for number in numbers)
    step = _step(high - low, whole, 12 if has_bars else _MOST_TICKS)
    if not whole and not has_bars:
        low, high = math.floor(low / step) * step, math.ceil(high / step - 1e-9) * step
    return Axis(low, high, _number_ticks(low, high, step, chart.x_unit))


def y_axis(chart: Chart) -> Axis:
    """It includes zero, so that heights compare truly. A score such as AUC has no such zero."""
    numbers = [y for point in points_of(*chart.series) for y in (point.y, *(point.band or ()))]
    if chart.y_unit != "score" or any(series.style == "bars" for series in chart.series):
        numbers.append(0)
    low, high = min(numbers), max(numbers)
    if low == high:
        high = low + 1
    step = _step(high - low, chart.y_unit == "count", _MOST_TICKS - 1)
    low, high = math.floor(low / step) * step, math.ceil(high / step - 1e-9) * step
    return Axis(low, high, _number_ticks(low, high, step, chart.y_unit))


def slot_width(numbers: Sequence[float]) -> float:
    """The least distance between neighbours: the room that a bar has."""
    ordered = sorted(set(numbers))
    return min((b - a for a, b in pairwise(ordered)), default=1)


def _number(value: Value) -> float:
    assert value is not None
    return value.toordinal() if isinstance(value, date) else float(value)


def _category_axis(values: Sequence[Value]) -> Axis:
    labels = [shown(value, "text") for value in values]
    every = math.ceil(len(labels) * (max(map(len, labels)) + 1) / _LABEL_CHARACTERS)
    ticks = {float(place): label for place, label in enumerate(labels) if place % every == 0}
    return Axis(-0.5, len(values) - 0.5, ticks, {value: at for at, value in enumerate(values)})


def _step(span: float, whole: bool, most: int) -> float:
    """The least of 1, 2 and 5 times a power of ten that gives no more than `most` intervals."""
    power = 10.0 ** math.floor(math.log10(span / most))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * most >= span)
    return max(step, 1) if whole else step


def _number_ticks(low: float, high: float, step: float, unit: Unit) -> dict[float, str]:
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return {count * step: _tick_label(count * step, step, unit) for count in multiples}


def _tick_label(number: float, step: float, unit: Unit) -> str:
    if number == 0:
        return "0"
    if unit in ("percent", "change"):
        scale, suffix = 0.01, "%"
    elif step >= 5e5:
        scale, suffix = 1e6, "M"
    elif step >= 2e3:
        scale, suffix = 1e3, "k"
    else:
        scale, suffix = 1, "x" if unit == "times" else ""
    decimals = max(0, -math.floor(math.log10(step / scale) + 1e-9))
    return f"{number / scale:{'+' if unit == 'change' else ''},.{decimals}f}{suffix}"


def _date_ticks(first: int, last: int) -> dict[float, str]:
    days = [date.fromordinal(day) for day in range(first, last + 1)]
    months = [day for day in days if day.day == 1]
    marks, pattern = (months, "%b %Y") if len(months) >= 3 else (days, "%d %b %Y")
    every = math.ceil(len(marks) / (4 if marks is months else 3))
    return {day.toordinal(): day.strftime(pattern).lstrip("0") for day in marks[::every]}
