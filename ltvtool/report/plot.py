"""A Chart on matplotlib axes: marks and ticks, without title, axis labels or legend."""

import math
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from ltvtool.report.content import Chart, Series
from ltvtool.report.palette import THEME, coloured
from ltvtool.report.points import (
    Point,
    points_of,
    segments,
    starts_at_zero,
    tick_label,
    x_positions,
)
from ltvtool.wording import Unit, printable, shown

# Users' text stays text, though it hold dollar signs or backslashes.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# In points, which a page shows as pixels.
FONT_SIZE = 12
CHARACTER_WIDTH = 7.5
_HEIGHT = 230
_NAME_HEIGHT, _BAR_HEIGHT = 23, 13

_FEW_POINTS, _MANY_POINTS = 8, 40
_MOST_READINGS = 45
_LEAST_DAYS_BY_MONTH = 80


class Plot:
    """Draws on creation, for a figure `width` points wide.

    `readings` has the values, in words, of each artist or of each of its markers. `hidden` are
    markers that only a pointer should reveal.
    """

    def __init__(self, chart: Chart, axes: Axes, width: float) -> None:
        self.chart, self.axes, self.width = chart, axes, width
        self.readings: dict[Artist, list[str]] = {}
        self.hidden: list[Artist] = []
        self.series = coloured(chart)
        self.x = x_positions(chart, dates.date2num)
        self.bars = [entry for entry in self.series if entry[0].style == "bars"]
        self.names = [shown(x, "text") for x in self.x if isinstance(x, str)]
        # Names are read more easily along bars than under them.
        is_wordy = len(self.names) > 12 or any(len(name) > 3 for name in self.names)
        self.is_sideways = bool(self.bars) and is_wordy
        self._row_height = _NAME_HEIGHT + _BAR_HEIGHT * len(self.bars)
        self.height = 30 + self._row_height * len(self.x) if self.is_sideways else _HEIGHT

        axes.spines[:].set_visible(False)
        axes.set_axisbelow(True)
        axes.tick_params(length=0, pad=7, labelcolor=THEME["soft"], labelsize=FONT_SIZE)
        if self.is_sideways:
            self._draw_sideways()
        else:
            self._draw_upright()

    def _draw_upright(self) -> None:
        slot = min((b - a for a, b in pairwise(sorted(set(self.x.values())))), default=1)
        self._areas()
        for place, (series, colour) in enumerate(self.bars):
            width = 0.76 * slot / len(self.bars)
            self._bars(series, colour, width, (place - (len(self.bars) - 1) / 2) * width)
        for series, colour in self.series:
            if series.style == "points":
                self._points(series, colour)
            elif series.style in ("line", "guide"):
                self._line(series, colour)
        self._value_axis(self.axes.yaxis, *self.axes.dataLim.intervaly)
        self._x_axis(margin=slot / 2 if self.bars or len(self.x) == 1 else 0)
        if self.chart.forecast_from in self.x:
            self._mark_forecast(self.x[self.chart.forecast_from])

    def _areas(self) -> None:
        areas = [entry for entry in self.series if entry[0].style == "area"]
        across = sorted({self.x[point.x] for series, _ in areas for point in points_of(series)})
        bottom = np.zeros(len(across))
        for series, colour in areas:
            heights = {self.x[point.x]: point.y for point in points_of(series)}
            top = bottom + [heights.get(x, 0) for x in across]
            area = self.axes.fill_between(across, bottom, top, color=colour, linewidth=0)
            self.readings[area] = [series.label]
            bottom = top

    def _bars(self, series: Series, colour: str, width: float, offset: float) -> None:
        points = points_of(series)
        across = [self.x[point.x] + offset for point in points]
        bars = self.axes.bar(across, [point.y for point in points], 0.94 * width, color=colour)
        for bar, point in zip(bars, points, strict=True):
            self.readings[bar] = [self._reading(series, point)]
        self.axes.vlines(*_bands(across, points), color=THEME["ink"], linewidth=1.3, alpha=0.7)

    def _points(self, series: Series, colour: str) -> None:
        points = points_of(series)
        across = [self.x[point.x] for point in points]
        self.axes.vlines(*_bands(across, points), color=colour, linewidth=2, alpha=0.45)
        # Many points go under the lines, which they would hide.
        size, layer = (3.5, 1.8) if len(points) > _MANY_POINTS else (6, 3)
        self._markers(series, points, colour, size).set_zorder(layer)

    def _line(self, series: Series, colour: str) -> None:
        is_guide = series.style == "guide"
        style: dict[str, Any] = {"lw": 1.2, "dashes": (4, 3)} if is_guide else {"lw": 2}
        is_crowded = sum(each.lower is not None for each, _ in self.series) > 2
        runs = list(segments(series))
        for run in runs:
            across = [self.x[point.x] for point in run]
            if any(point.band for point in run):
                opacity = 0.07 if is_crowded else 0.14
                band = _bands(across, run)
                self.axes.fill_between(*band, color=colour, alpha=opacity, linewidth=0, zorder=1.6)
            up = [point.y for point in run]
            self.axes.plot(across, up, color=colour, solid_capstyle="round", clip_on=False, **style)
        if is_guide:
            return
        points = points_of(series)
        if len(points) <= _FEW_POINTS:
            self._markers(series, points, colour, 6)
            return
        self._markers(series, [run[0] for run in runs if len(run) == 1], colour, 3)
        sample = points[:: 1 + len(points) // _MOST_READINGS]
        self.hidden.append(self._markers(series, sample, colour, 7))

    def _markers(self, series: Series, points: Sequence[Point], colour: str, size: float) -> Artist:
        across, up = [self.x[point.x] for point in points], [point.y for point in points]
        (markers,) = self.axes.plot(across, up, "o", color=colour, ms=size, mew=0, clip_on=False)
        self.readings[markers] = [self._reading(series, point) for point in points]
        return markers

    def _mark_forecast(self, start: float) -> None:
        soft, (left, right) = THEME["soft"], self.axes.get_xlim()
        if any(series.style == "area" for series, _ in self.series):
            self.axes.axvspan(start, right, color=THEME["card"], alpha=0.4, lw=0, zorder=1.2)
        self.axes.axvline(start, color=soft, linewidth=1, dashes=(4, 3))
        has_room = start < left + 0.8 * (right - left)
        self.axes.annotate(
            "Forecast" if has_room else "History",
            (start, 1),
            xycoords=("data", "axes fraction"),
            xytext=(5 if has_room else -5, -14),
            textcoords="offset points",
            ha="left" if has_room else "right",
            color=soft,
            size=FONT_SIZE,
        )

    def _draw_sideways(self) -> None:
        """A row for each category: its name and values, over its bars. Other series are marks."""
        thickness, ink = _BAR_HEIGHT / self._row_height, THEME["ink"]
        values: dict[float, list[str]] = {row: [] for row in self.x.values()}
        for place, (series, colour) in enumerate(self.bars):
            points = points_of(series)
            rows = [self.x[point.x] + (place + 0.5) * thickness for point in points]
            opacity = 0.55 if any(point.band for point in points) else 1
            lengths = [point.y for point in points]
            bars = self.axes.barh(rows, lengths, 0.9 * thickness, color=colour, alpha=opacity)
            for bar, point in zip(bars, points, strict=True):
                self.readings[bar] = [self._reading(series, point)]
                values[self.x[point.x]].append(shown(point.y, self.chart.y_unit))
            self.axes.hlines(*_bands(rows, points), color=ink, linewidth=1.3, alpha=0.7)
        for series, colour in self.series:
            if series.style != "bars":
                self._row_marks([(self.x[each.x], each.y) for each in points_of(series)], colour)
        if self.chart.y_unit == "times" and self.axes.dataLim.x1 >= 1:
            self._row_marks([(row, 1) for row in values], THEME["soft"])

        over_bars = {"transform": self.axes.get_yaxis_transform(), "size": FONT_SIZE, **PLAIN}
        for x, row in self.x.items():
            baseline, value = row - 5 / self._row_height, " / ".join(values[row])
            name = _shortened(shown(x, "text"), self.width / CHARACTER_WIDTH - len(value) - 5)
            self.axes.text(0, baseline, name, color=ink, **over_bars)
            self.axes.text(1, baseline, value, color=ink, ha="right", **over_bars)
        self._value_axis(self.axes.xaxis, *self.axes.dataLim.intervalx)
        top = -_NAME_HEIGHT / self._row_height
        self.axes.set(yticks=[], ylim=(len(self.x) + top + 0.15, top + 0.15))
        self.axes.spines["bottom"].set(visible=True, color=THEME["line"])

    def _row_marks(self, marks: Sequence[tuple[float, float]], colour: str) -> None:
        rows, values = np.array(marks).T
        depth = len(self.bars) * _BAR_HEIGHT / self._row_height
        self.axes.vlines(values, rows - 0.06, rows + depth + 0.06, color=colour, linewidth=1.5)

    def _value_axis(self, axis: Axis, low: float, high: float) -> None:
        if starts_at_zero(self.chart):
            low, high = min(low, 0), max(high, 0)
        unit = self.chart.y_unit
        ticks = _round_ticks(low, high if high > low else low + 1, 5, unit == "count")
        _set_number_ticks(axis, ticks, unit)
        if self.is_sideways:
            self.axes.set_xlim(ticks[0], ticks[-1])
            return
        self.axes.set_ylim(ticks[0], ticks[-1])
        for tick, line in zip(ticks, axis.get_gridlines(), strict=True):
            colour = THEME["line" if tick else "soft"]
            line.set(visible=True, color=colour, linewidth=1, linestyle="-", clip_on=False)

    def _x_axis(self, margin: float) -> None:
        axis = self.axes.xaxis
        low, high = min(self.x.values()) - margin, max(self.x.values()) + margin
        room = self.width / CHARACTER_WIDTH - 10
        if self.names:
            set_name_ticks(axis, [shown(x, "text") for x in self.x], room)
            low, high = -0.5, len(self.x) - 0.5
        elif isinstance(next(iter(self.x)), date):
            _set_date_ticks(axis, low, high, most=int(room / 10))
        else:
            whole = all(number == int(number) for number in self.x.values())
            most = 12 if self.bars and whole and high < 100 else int(min(room / 7, 10))
            ticks = _round_ticks(low, high, most, whole)
            if not whole and not self.bars:
                low, high = ticks[0], ticks[-1]
            _set_number_ticks(axis, ticks, self.chart.x_unit, low, high)
        self.axes.set_xlim(low, high)

    def _reading(self, series: Series, point: Point) -> str:
        unit = self.chart.y_unit
        text = f"{series.label}, {shown(point.x, self.chart.x_unit)}: {shown(point.y, unit)}"
        if point.band:
            text += f" ({' to '.join(shown(number, unit) for number in point.band)})"
        return text


def set_name_ticks(axis: Axis, names: Sequence[str], room: float) -> None:
    """As many of the names as fit side by side in `room` characters."""
    names = [_shortened(name, room / 3) for name in names]
    every = math.ceil(len(names) * (max(map(len, names)) + 1) / room)
    axis.set_ticks(range(0, len(names), every), names[::every], **PLAIN)


def _round_ticks(low: float, high: float, most: int, whole: bool) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from `low` or below to `high` or above."""
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
    return [float(tick) for tick in locator.tick_values(low, high)]


def _set_number_ticks(
    axis: Axis, ticks: Sequence[float], unit: Unit, low: float = -math.inf, high: float = math.inf
) -> None:
    kept = [tick for tick in ticks if low <= tick <= high]
    axis.set_ticks(kept, [tick_label(tick, ticks[1] - ticks[0], unit) for tick in kept], **PLAIN)


def _set_date_ticks(axis: Axis, low: float, high: float, most: int) -> None:
    if high - low < _LEAST_DAYS_BY_MONTH:
        ticks, pattern = _round_ticks(low, high, most - 1, whole=True), "%d %b %Y"
    else:
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(most, 5))
        ticks, pattern = locator.tick_values(*dates.num2date([low, high])), "%b %Y"
    kept = [tick for tick in ticks if low <= tick <= high]
    axis.axis_date()
    axis.set_ticks(kept, [dates.num2date(tick).strftime(pattern).lstrip("0") for tick in kept])


def _bands(places: Sequence[float], points: Sequence[Point]) -> Any:
    """Three rows: the places of the points that have a band, its lower ends and its upper ends."""
    pairs = zip(places, points, strict=True)
    return np.reshape([(place, *point.band) for place, point in pairs if point.band], (-1, 3)).T


def _shortened(text: str, most: float) -> str:
    text, most = printable(text), max(int(most), 4)
    return text if len(text) <= most else f"{text[: most - 1]}…"
