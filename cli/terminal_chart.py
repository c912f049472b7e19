"""A Chart in characters. Markers tell the series apart, so it needs no colour."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import cycle

import plotext

from ltvtool.report.content import Chart, Series
from ltvtool.report.points import points_of, segments, starts_at_zero, tick_label, x_positions
from ltvtool.wording import Unit, Value, printable, shown

HEIGHT = 14
_MOST_STEPS = 5

# plotext's marker, and the sample of it that the legend shows.
_LINE_MARKERS = (("braille", "⠤⠤"), ("*", "**"), ("~", "~~"), ("=", "=="))
_POINT_MARKERS = (("o", "o"), ("x", "x"), ("+", "+"), ("#", "#"))
_GUIDE_MARKER = (".", "..")


def drawn(chart: Chart, width: int) -> str:
    x, all_series = x_positions(chart), list(_with_areas_summed(chart))
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, HEIGHT)
    lines, points = cycle(_LINE_MARKERS), cycle(_POINT_MARKERS)
    legend = []
    # Points go on top of lines.
    for series in sorted(all_series, key=lambda series: series.style in ("points", "bars")):
        if not points_of(series):
            continue
        is_joined = series.style in ("line", "guide")
        is_guide = series.style == "guide"
        marker, sample = _GUIDE_MARKER if is_guide else next(lines if is_joined else points)
        for run in segments(series):
            across, up = [x[point.x] for point in run], [point.y for point in run]
            signal = figure.signal(across, up, marker=marker)
            figure.draw(signal.lines() if is_joined else signal)
        legend.append(f"{sample} {series.label}")
    heights = [point.y for point in points_of(*all_series)] + [0] * starts_at_zero(chart)
    y_ticks = _round_ticks(min(heights), max(heights), chart.y_unit)
    figure.ruler("y").lim(min(y_ticks), max(y_ticks))
    for name, ticks in (("x", _x_ticks(x, chart.x_unit)), ("y", y_ticks)):
        figure.ruler(name).ticks(list(ticks), list(ticks.values()))
    picture = figure.build().string(colorless=True).rstrip()
    axes = f"{chart.y_label} by {chart.x_label.lower()}:" if chart.x_label and chart.y_label else ""
    key = textwrap.fill(printable("   ".join([axes, *legend]).strip()), width)
    return f"{picture}\n{key}"


def _with_areas_summed(chart: Chart) -> Iterator[Series]:
    """Characters cannot tell layers apart, so a stack shows as the line of its top."""
    totals: dict[Value, float] = {}
    for point in points_of(*(series for series in chart.series if series.style == "area")):
        totals[point.x] = totals.get(point.x, 0) + point.y
    across = sorted(totals, key=x_positions(chart).__getitem__)
    yield Series("Total", across, [totals[x] for x in across])
    yield from (series for series in chart.series if series.style != "area")


def _x_ticks(positions: Mapping[Value, float], unit: Unit) -> dict[float, str]:
    values = sorted(positions, key=positions.__getitem__)
    if any(isinstance(value, str | date) for value in values):
        sample = values[:: math.ceil(len(values) / _MOST_STEPS)]
        return {positions[value]: shown(value, "text") for value in sample}
    low, high = positions[values[0]], positions[values[-1]]
    whole = all(place == int(place) for place in positions.values())
    ticks = _round_ticks(low, high, unit, whole)
    return {place: label for place, label in ticks.items() if low <= place <= high}


def _round_ticks(low: float, high: float, unit: Unit, whole: bool = False) -> dict[float, str]:
    """Steps of 1, 2 or 5 times a power of ten. matplotlib's would add 0.2 s to every command."""
    high = high if high > low else low + 1
    least = max((high - low) / _MOST_STEPS, whole or unit == "count")
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    multiples = range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)
    return {count * step: tick_label(count * step, step, unit) for count in multiples}
