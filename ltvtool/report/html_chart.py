"""A Chart as inline SVG. Places are percentages: it fits any screen, and text keeps its size."""

from collections.abc import Iterator, Sequence

from ltvtool.report.axes import Axis, Point, points_of, slot_width, stretches, x_axis, y_axis
from ltvtool.report.content import Chart, Series
from ltvtool.report.markup import Markup, percent, tag
from ltvtool.wording import shown

_COLOURS = 8  # .c0 to .c7 in report.css
_MOST_TOOLTIPS = 45
_FEW_POINTS, _MANY_POINTS = 8, 40


def chart_html(chart: Chart) -> list[Markup]:
    x, y = x_axis(chart), y_axis(chart)
    styled = list(_with_classes(chart.series))
    legend = tag("ul.legend", [tag(f"li.{classes}", series.label) for series, classes in styled])
    has_bars = any(series.style == "bars" for series in chart.series)
    # Names are read more easily beside bars than under them.
    is_long = any(len(str(name)) > 3 for name in x.categories)
    is_sideways = has_bars and (is_long or len(x.ticks) < len(x.categories))
    body = _sideways(chart, styled, x, y) if is_sideways else _upright(chart, styled, x, y)
    return [legend, *body] if len(styled) > 1 else body


def _with_classes(all_series: Sequence[Series]) -> Iterator[tuple[Series, str]]:
    coloured = 0
    for series in all_series:
        if points_of(series):
            yield series, f"{series.style}.c{coloured % _COLOURS}"
            coloured += series.style != "guide"


def _upright(chart: Chart, styled: list[tuple[Series, str]], x: Axis, y: Axis) -> list[Markup]:
    bars = [series for series, _ in styled if series.style == "bars"]
    slot = slot_width([x.number(point.x) for point in points_of(*chart.series)]) / (x.high - x.low)
    groups = []
    for series, classes in sorted(styled, key=lambda each: not _is_background(each[0])):
        if series.style == "bars":
            width = 0.76 * slot / len(bars)
            place = next(place for place, other in enumerate(bars) if other is series)
            marks = _bars(chart, series, x, y, width, (place - (len(bars) - 1) / 2) * width)
        elif series.style == "points":
            marks = _dots(chart, series, x, y)
        else:
            marks = _lines(chart, series, x, y)
        few = ".few" if len(points_of(series)) <= _FEW_POINTS else ""
        groups.append(tag(f"g.{classes}{few}", marks))
    margin = max(map(len, y.ticks.values()))
    picture = tag("svg", _grid(x, y), groups, role="img", aria_label=chart.title)
    return [
        tag("p.y-label", chart.y_label),
        tag(
            "div.plot.crowded" if len(styled) > 2 else "div.plot",
            picture,
            style=f"margin-left:calc({margin}ch + 12px)",
        ),
        tag("p.x-label", chart.x_label),
    ]


def _is_background(series: Series) -> bool:
    """Drawn first, or it would hide the lines."""
    return series.style == "bars" or (series.style == "points" and len(series.x) > _MANY_POINTS)


def _grid(x: Axis, y: Axis) -> Iterator[Markup]:
    for number, label in y.ticks.items():
        height = _down(y, number)
        yield tag(
            "line.rule" if number else "line.rule.zero", x1=0, x2="100%", y1=height, y2=height
        )
        yield tag("text.y", label, x=-8, y=height)
    for number, label in x.ticks.items():
        yield tag("text.x", label, x=percent(x.share(number)), y="100%", dy=18)


def _lines(chart: Chart, series: Series, x: Axis, y: Axis) -> Iterator[Markup]:
    def corner(point: Point, number: float) -> str:
        return f"{x.share(x.number(point.x)) * 1000:.1f},{(1 - y.share(number)) * 1000:.1f}"

    shapes = []
    for run in stretches(series):
        uppers = [corner(point, point.band[1]) for point in run if point.band]
        lowers = [corner(point, point.band[0]) for point in reversed(run) if point.band]
        if uppers:
            shapes.append(tag("polygon", points=" ".join(uppers + lowers)))
        # The first corner is repeated so that a lone point still shows, as a dot.
        corners = [corner(point, point.y) for point in [run[0], *run]]
        shapes.append(tag("polyline", points=" ".join(corners)))
    yield tag("svg", shapes, viewBox="0 0 1000 1000", preserveAspectRatio="none")
    if series.style == "line":
        points = points_of(series)
        for point in points[:: 1 + len(points) // _MOST_TOOLTIPS]:
            yield _dot(chart, series, point, x, y, 3.5)


def _dots(chart: Chart, series: Series, x: Axis, y: Axis) -> Iterator[Markup]:
    points = points_of(series)
    for point in points:
        yield from _whisker(point, x.share(x.number(point.x)), y)
        yield _dot(chart, series, point, x, y, 2 if len(points) > _MANY_POINTS else 3.5)


def _dot(chart: Chart, series: Series, point: Point, x: Axis, y: Axis, radius: float) -> Markup:
    across = percent(x.share(x.number(point.x)))
    tooltip = tag("title", _reading(chart, series, point))
    return tag("circle", tooltip, cx=across, cy=_down(y, point.y), r=radius)


def _bars(
    chart: Chart, series: Series, x: Axis, y: Axis, width: float, offset: float
) -> Iterator[Markup]:
    for point in points_of(series):
        middle = x.share(x.number(point.x)) + offset
        yield tag(
            "rect",
            tag("title", _reading(chart, series, point)),
            x=percent(middle - width / 2),
            y=_down(y, max(point.y, 0)),
            width=percent(width * 0.94),
            height=percent(abs(y.share(point.y) - y.share(0))),
            rx=1.5,
        )
        yield from _whisker(point, middle, y)


def _whisker(point: Point, across: float, y: Axis) -> Iterator[Markup]:
    if point.band:
        lower, upper = (_down(y, number) for number in point.band)
        yield tag("line.whisker", x1=percent(across), x2=percent(across), y1=lower, y2=upper)


def _sideways(chart: Chart, styled: list[tuple[Series, str]], x: Axis, y: Axis) -> list[Markup]:
    """A row per category. Series that are not bars show as marks across each row."""

    def span(kind: str, start: float, end: float, title: str = "") -> Markup:
        left, right = sorted((y.share(start), y.share(end)))
        return tag(kind, style=f"left:{percent(left)};width:{percent(right - left)}", title=title)

    tracks: dict[object, list[Markup]] = {name: [] for name in x.categories}
    values: dict[object, list[Markup]] = {name: [] for name in x.categories}
    for series, classes in styled:
        for point in points_of(series):
            reading = _reading(chart, series, point)
            if series.style != "bars":
                tracks[point.x].append(span(f"i.mark.{classes}", point.y, point.y, reading))
                continue
            band = span("i.band", *point.band) if point.band else None
            tracks[point.x].append(tag(f"div.{classes}", span("i.bar", 0, point.y, reading), band))
            values[point.x].append(tag("div", shown(point.y, chart.y_unit)))
    if chart.y_unit == "times" and y.high >= 1:
        for track in tracks.values():
            track.append(span("i.mark.guide", 1, 1, "1x"))
    rows = [
        cell
        for name in x.categories
        for cell in (
            tag("div.name", shown(name, "text")),
            tag("div.track", tracks[name]),
            tag("div.value", values[name]),
        )
    ]
    ticks = [tag("i", label, style=f"left:{percent(y.share(at))}") for at, label in y.ticks.items()]
    return [tag("div.sideways", rows, tag("div.ticks", ticks)), tag("p.x-label", chart.y_label)]


def _down(y: Axis, number: float) -> str:
    return percent(1 - y.share(number))


def _reading(chart: Chart, series: Series, point: Point) -> str:
    text = f"{series.label}, {shown(point.x, chart.x_unit)}: {shown(point.y, chart.y_unit)}"
    if point.band:
        text += f" ({' to '.join(shown(number, chart.y_unit) for number in point.band)})"
    return text
