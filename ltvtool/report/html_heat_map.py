"""A HeatMap as an HTML table of shaded cells."""

import math

from ltvtool.report.axes import is_known
from ltvtool.report.content import HeatMap
from ltvtool.report.markup import Markup, tag
from ltvtool.wording import shown

_MOST_LABELS = 10


def known_cells(heat: HeatMap) -> list[float]:
    return [cell for row in heat.cells for cell in row if cell is not None and is_known(cell)]


def heat_map_html(heat: HeatMap) -> list[Markup]:
    known = sorted(known_cells(heat))
    # A few extreme cells, such as day 0's 100%, would leave all the others one shade.
    low, high = known[0], known[int(0.95 * (len(known) - 1))]

    def cell(row: str, column: str, value: float | None) -> Markup:
        if value is None or not is_known(value):
            return tag("td.unknown")
        depth = min(1, (value - low) / (high - low)) if high > low else 0.5
        return tag(
            "td.dark" if depth > 0.65 else "td",
            tag("span", _brief(value, heat)),
            style=f"--depth:{depth:.0%}",
            title=f"{row}, {column}: {shown(value, heat.unit)}",
        )

    every = math.ceil(len(heat.columns) / _MOST_LABELS) if len(heat.columns) > 14 else 1
    heads = [
        tag("th", name, colspan=min(every, len(heat.columns) - place))
        for place, name in enumerate(heat.columns)
        if place % every == 0
    ]
    rows = [
        tag(
            "tr",
            tag("th", name),
            [cell(name, *each) for each in zip(heat.columns, cells, strict=True)],
        )
        for name, cells in zip(heat.rows, heat.cells, strict=True)
    ]
    top = shown(high, heat.unit) + (" or more" if high < known[-1] else "")
    columns = [tag("col", style=f"width:{max(map(len, heat.rows)) + 1}ch")]
    table = tag(
        "table.heat" if every == 1 else "table.heat.dense",
        tag("colgroup", columns, tag("col", span=len(heat.columns))),
        tag("tbody", rows),
        tag("tfoot", tag("tr", tag("td.unknown"), heads)),
    )
    return [
        tag("p.y-label", heat.row_label),
        table,
        tag("p.x-label", heat.column_label),
        tag("p.scale", shown(low, heat.unit), tag("i"), top),
    ]


def _brief(value: float, heat: HeatMap) -> str:
    return f"{value:.0%}" if heat.unit == "percent" else shown(value, heat.unit)
