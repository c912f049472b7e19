"""A picture's known values, and how its axes read. Shared by matplotlib and the terminal."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

from ltvtool.report.content import Block, Chart, HeatMap, Series
from ltvtool.wording import Unit, Value


@dataclass(frozen=True)
class Point:
    x: Value
    y: float
    band: tuple[float, float] | None


def segments(series: Series) -> Iterator[list[Point]]:
    """The known points, in runs that unknown values break: a line must not bridge a gap."""
    unknown = [None] * len(series.x)
    lowers = unknown if series.lower is None else series.lower
    uppers = unknown if series.upper is None else series.upper
    run: list[Point] = []
    for x, y, lower, upper in zip(series.x, series.y, lowers, uppers, strict=True):
        if y is not None and is_known(x) and is_known(y):
            band = None if lower is None or upper is None else (lower, upper)
            run.append(Point(x, y, band if band and all(map(is_known, band)) else None))
        elif run:
            yield run
            run = []
    if run:
        yield run


def points_of(*series: Series) -> list[Point]:
    return [point for each in series for run in segments(each) for point in run]


def is_known(value: Value) -> bool:
    return value is not None and (isinstance(value, str | date) or math.isfinite(value))


def known_cells(heat: HeatMap) -> list[float]:
    return [cell for row in heat.cells for cell in row if cell is not None and is_known(cell)]


def is_drawable(block: Block) -> bool:
    if isinstance(block, Chart):
        return bool(points_of(*block.series))
    return isinstance(block, HeatMap) and bool(known_cells(block))


def shaded_range(heat: HeatMap) -> tuple[float, float]:
    """To the 95th percentile: a few cells such as day 0's 100% would leave the rest one shade."""
    known = sorted(known_cells(heat))
    return known[0], known[int(0.95 * (len(known) - 1))]


def x_positions(
    chart: Chart, day_number: Callable[[date], float] = date.toordinal
) -> dict[Value, float]:
    """Where each x lies. Categories are numbered in order of first sight."""
    values = dict.fromkeys(point.x for point in points_of(*chart.series))
    if any(isinstance(value, str) for value in values):
        return {value: place for place, value in enumerate(values)}
    return {
        value: day_number(value) if isinstance(value, date) else float(value)
        for value in [*values, chart.forecast_from]
        if value is not None
    }


def starts_at_zero(chart: Chart) -> bool:
    """So that heights compare truly. A score such as AUC has no such zero."""
    return chart.y_unit != "score" or any(each.style in ("bars", "area") for each in chart.series)


def tick_label(number: float, step: float, unit: Unit) -> str:
    """As short as tells apart ticks that are `step` apart."""
    if abs(number) < step / 2:
        return "0"
    if unit in ("percent", "change"):
        scale, suffix = 0.01, "%"
    elif step >= 5e8:
        scale, suffix = 1e9, "B"
    elif step >= 5e5:
        scale, suffix = 1e6, "M"
    elif step >= 2e3:
        scale, suffix = 1e3, "k"
    else:
        scale, suffix = 1, "x" if unit == "times" else ""
    decimals = max(0, -math.floor(math.log10(step / scale) + 1e-6))
    return f"{number / scale:{'+' if unit == 'change' else ''},.{decimals}f}{suffix}"
