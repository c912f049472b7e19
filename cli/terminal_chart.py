"""A Chart in characters. Markers tell the series apart, so it needs no colour."""

import textwrap
from itertools import cycle

import plotext

from ltvtool.report.axes import points_of, stretches, x_axis, y_axis
from ltvtool.report.content import Chart
from ltvtool.wording import printable

HEIGHT = 14

# plotext's marker, and the sample of it that the legend shows.
_LINE_MARKERS = (("braille", "⠤⠤"), ("*", "**"), ("~", "~~"), ("=", "=="))
_POINT_MARKERS = (("o", "o"), ("x", "x"), ("+", "+"), ("#", "#"))
_GUIDE_MARKER = (".", "..")


def drawn(chart: Chart, width: int) -> str:
    x, y = x_axis(chart), y_axis(chart)
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.plot_size(width, HEIGHT)
    lines, points = cycle(_LINE_MARKERS), cycle(_POINT_MARKERS)
    legend = []
    # Points go on top of lines.
    for series in sorted(chart.series, key=lambda series: series.style in ("points", "bars")):
        if not points_of(series):
            continue
        is_joined = series.style in ("line", "guide")
        is_guide = series.style == "guide"
        marker, sample = _GUIDE_MARKER if is_guide else next(lines if is_joined else points)
        for run in stretches(series):
            across, up = [x.number(point.x) for point in run], [point.y for point in run]
            signal = figure.signal(across, up, marker=marker)
            figure.draw(signal.lines() if is_joined else signal)
        legend.append(f"{sample} {series.label}")
    for name, axis in (("x", x), ("y", y)):
        figure.ruler(name).lim(axis.low, axis.high)
        figure.ruler(name).ticks(list(axis.ticks), list(axis.ticks.values()))
    picture = figure.build().string(colorless=True).rstrip()
    axes = f"{chart.y_label} by {chart.x_label.lower()}:" if chart.x_label and chart.y_label else ""
    key = textwrap.fill(printable("   ".join([axes, *legend]).strip()), width)
    return f"{picture}\n{key}"
