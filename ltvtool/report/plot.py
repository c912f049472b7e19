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
_HEIGHT = 245
_TICKS_HEIGHT = 37
_NAME_HEIGHT, _BAR_HEIGHT, _GAP, _TALLEST_ROW = 16, 15, 7, 58
_LEAST_WIDTH_FOR_NAMES_BESIDE = 550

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
        self.height: float = _HEIGHT
        self.right_margin: float = 20

        axes.spines[:].set_visible(False)
        axes.set_axisbelow(True)
        axes.tick_params(length=0, pad=7, labelcolor=THEME["soft"], labelsize=FONT_SIZE)
        axes.xaxis.set_tick_params(pad=10)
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
            area = self.axes.fill_between(across, bottom, top, fc=colour, ec=THEME["card"], lw=0.4)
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
        size, layer = (4.2, 1.8) if len(points) > _MANY_POINTS else (6, 3)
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
        if lone := [run[0] for run in runs if len(run) == 1]:
            self._markers(series, lone, colour, 3)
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
        """A row for each category, with its name and values. Other series are marks across it."""
        is_roomy = self.width >= _LEAST_WIDTH_FOR_NAMES_BESIDE
        name_height = 0 if is_roomy else _NAME_HEIGHT
        least = name_height + _BAR_HEIGHT * len(self.bars) + _GAP
        row_height = max(least, min((_HEIGHT - _TICKS_HEIGHT) / len(self.x), _TALLEST_ROW))
        self.height = _TICKS_HEIGHT + row_height * len(self.x)
        thickness = _BAR_HEIGHT / row_height
        reach = thickness * len(self.bars) / 2

        for place, (series, colour) in enumerate(self.bars):
            self._sideways_bars(series, colour, thickness, (place + 0.5) * thickness - reach)
        marks = [
            (self.x[point.x], point.y, colour)
            for series, colour in self.series
            if series.style != "bars"
            for point in points_of(series)
        ]
        if self.chart.y_unit == "times" and self.axes.dataLim.x1 >= 1:
            marks += [(row, 1, THEME["soft"]) for row in self.x.values()]
        for row, value, colour in marks:
            self.axes.plot([value] * 2, [row - 1.3 * reach, row + 1.3 * reach], color=colour)

        self._label_rows(None if is_roomy else reach + 5 / row_height)
        self._value_axis(self.axes.xaxis, *self.axes.dataLim.intervalx)
        top = -0.5 - name_height / row_height / 2
        self.axes.set_ylim(top + len(self.x), top)
        self.axes.spines["bottom"].set(visible=True, color=THEME["line"])

    def _sideways_bars(self, series: Series, colour: str, thickness: float, offset: float) -> None:
        points = points_of(series)
        rows, lengths = [self.x[each.x] + offset for each in points], [each.y for each in points]
        opacity = 0.55 if any(point.band for point in points) else 1
        bars = self.axes.barh(rows, lengths, 0.94 * thickness, color=colour, alpha=opacity)
        for bar, point in zip(bars, points, strict=True):
            self.readings[bar] = [self._reading(series, point)]
        self.axes.hlines(*_bands(rows, points), color=THEME["ink"], linewidth=1.3, alpha=0.7)

    def _label_rows(self, rise: float | None) -> None:
        """Names and values stand beside their bars, or `rise` above the middle of them."""
        values: dict[float, list[str]] = {row: [] for row in self.x.values()}
        for point in points_of(*(series for series, _ in self.bars)):
            values[self.x[point.x]].append(shown(point.y, self.chart.y_unit))
        totals = [" / ".join(each) for each in values.values()]
        room, widest = self.width / CHARACTER_WIDTH, max(map(len, totals))
        ink = {"color": THEME["ink"], "size": FONT_SIZE, **PLAIN}
        in_row = {"transform": self.axes.get_yaxis_transform(), **ink}
        if rise is None:
            names = [_shortened(shown(x, "text"), room / 2) for x in self.x]
            self.axes.set_yticks(list(values), names, **ink)
            for row, total in zip(values, totals, strict=True):
                self.axes.text(1.01, row, total, va="center_baseline", **in_row)
            self.right_margin = 12 + widest * CHARACTER_WIDTH
            return
        self.axes.set_yticks([])
        for (x, row), total in zip(self.x.items(), totals, strict=True):
            self.axes.text(0, row - rise, _shortened(shown(x, "text"), room - widest - 5), **in_row)
            self.axes.text(1, row - rise, total, ha="right", **in_row)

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
