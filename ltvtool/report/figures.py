"""A Report's pictures as matplotlib figures, for a notebook or a slide. pyplot is not involved."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter

from ltvtool.report.content import Chart, HeatMap, Report, Series
from ltvtool.report.palette import SHADES, THEME, legend
from ltvtool.report.plot import FONT_SIZE, PLAIN, Plot, set_name_ticks
from ltvtool.report.points import is_drawable, known_cells, shaded_range
from ltvtool.wording import printable, shown

_WIDTH_INCHES = 8
_POINTS_PER_INCH = 72
_MOST_ROW_NAMES = 20
_COLUMN_NAME_CHARACTERS = 50


class ReportFigure(Figure):
    """Jupyter shows a plain Figure only once pyplot has been started."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@dataclass(frozen=True, repr=False, eq=False)
class Figures(Mapping[str, Figure]):
    """Each look-up draws a new figure."""

    pictures: Mapping[str, Chart | HeatMap]

    @classmethod
    def of(cls, report: Report) -> "Figures":
        return cls(dict(_pictures(report)))

    def __getitem__(self, key: str) -> Figure:
        if key not in self.pictures:
            raise KeyError(f"There is no chart {key!r} among {list(self)}.")
        return as_figure(self.pictures[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self.pictures)

    def __len__(self) -> int:
        return len(self.pictures)

    def __repr__(self) -> str:
        return f"<Charts: {', '.join(self) or 'none'}>"


def as_figure(picture: Chart | HeatMap) -> Figure:
    figure = ReportFigure((_WIDTH_INCHES, 5), layout="constrained", facecolor=THEME["card"])
    axes = figure.add_subplot(facecolor="none")
    axes.grid(False)
    if isinstance(picture, Chart):
        x_label, y_label = _draw_chart(figure, axes, picture)
    else:
        x_label, y_label = _draw_heat_map(figure, axes, picture)
    text: dict[str, Any] = {"size": FONT_SIZE, "color": THEME["soft"], **PLAIN}
    axes.set_xlabel(printable(x_label), **text)
    axes.set_ylabel(printable(y_label), **text)
    text |= {"color": THEME["ink"], "weight": "bold"}
    axes.set_title(printable(picture.title), loc="left", pad=12, **text)
    return figure


def _pictures(report: Report, prefix: str = "") -> Iterator[tuple[str, Chart | HeatMap]]:
    for block in report.blocks:
        if isinstance(block, Chart | HeatMap) and is_drawable(block):
            yield prefix + block.key, block
    for name, part in report.parts.items():
        yield from _pictures(part, f"{prefix}{name}.")


def _draw_chart(figure: Figure, axes: Axes, chart: Chart) -> tuple[str, str]:
    plot = Plot(chart, axes, _WIDTH_INCHES * _POINTS_PER_INCH)
    figure.set_figheight(1.3 + plot.height / _POINTS_PER_INCH)
    for markers in plot.hidden:
        markers.remove()
    if entries := legend(chart):
        keys = [_legend_key(series, colour) for series, colour in entries]
        # Labels are set afterwards, as matplotlib drops those that start with an underscore.
        box = figure.legend(
            keys, [""] * len(keys), loc="outside lower center", ncols=4, frameon=False
        )
        for text, (series, _) in zip(box.get_texts(), entries, strict=True):
            text.set(text=printable(series.label), color=THEME["ink"], **PLAIN)
    return (chart.y_label, "") if plot.is_sideways else (chart.x_label, chart.y_label)


def _legend_key(series: Series, colour: str) -> Artist:
    if series.style in ("bars", "area"):
        return Patch(color=colour)
    if series.style == "points":
        return Line2D([], [], color=colour, marker="o", linestyle="")
    return Line2D([], [], color=colour, linestyle="--" if series.style == "guide" else "-")


def _draw_heat_map(figure: Figure, axes: Axes, heat: HeatMap) -> tuple[str, str]:
    low, high = shaded_range(heat)
    image = axes.imshow(np.array(heat.cells, float), SHADES, vmin=low, vmax=high, aspect="auto")
    figure.colorbar(
        image,
        format=FuncFormatter(lambda value, _: shown(value, heat.unit)),
        extend="max" if high < max(known_cells(heat)) else "neither",
    )
    set_name_ticks(axes.xaxis, heat.columns, _COLUMN_NAME_CHARACTERS)
    rows = range(0, len(heat.rows), 1 + len(heat.rows) // _MOST_ROW_NAMES)
    axes.set_yticks(rows, [printable(heat.rows[row]) for row in rows], **PLAIN)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=THEME["soft"])
    return heat.column_label, heat.row_label
