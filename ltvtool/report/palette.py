"""The colours of a picture."""

from collections.abc import Sequence

from matplotlib.colors import LinearSegmentedColormap, to_hex

from ltvtool.report.content import Chart, Series
from ltvtool.report.points import points_of

# The light theme of templates/report.css, whose variables replace these in a page.
THEME = {
    "card": "#ffffff",
    "ink": "#18202b",
    "soft": "#5b6675",
    "line": "#e2e6eb",
    "accent": "#1f5fbf",
    "pale": "#eef4fc",
}
# After Okabe and Ito's colours, which colour-blind readers can tell apart.
_DISTINCT = (
    *(THEME["accent"], "#e58a00", "#009e73", "#cc79a7"),
    *("#8a8f3c", "#d5500a", "#7d62c9", "#56b4e9"),
)
_ORDERED = LinearSegmentedColormap.from_list("areas", ["#3b4fa8", "#2f8fc9", "#35b79a", "#ecc440"])
_MOST_KEYS = len(_DISTINCT)

SHADES = LinearSegmentedColormap.from_list("shades", [THEME["pale"], THEME["accent"]])

Coloured = tuple[Series, str]


def coloured(chart: Chart) -> list[Coloured]:
    """The series that have points. Areas run through a ramp, as cohorts are many and in order."""
    drawn = [series for series in chart.series if points_of(series)]
    n_areas = sum(series.style == "area" for series in drawn)
    ramp = (to_hex(_ORDERED(place / max(n_areas - 1, 1))) for place in range(n_areas))
    colours = (THEME["ink"], *_DISTINCT[1:]) if n_areas else _DISTINCT
    distinct = (colours[place % len(colours)] for place in range(len(drawn)))

    def colour(series: Series) -> str:
        if series.style == "guide":
            return THEME["soft"]
        return next(ramp if series.style == "area" else distinct)

    return [(series, colour(series)) for series in drawn]


def legend(chart: Chart) -> Sequence[Coloured]:
    """None for a lone series. Of many areas, an even sample that holds the first and the last."""
    entries = coloured(chart)
    areas = [entry for entry in entries if entry[0].style == "area"]
    if len(areas) > _MOST_KEYS:
        areas = [areas[round(fifth * (len(areas) - 1) / 4)] for fifth in range(5)]
    others = [entry for entry in entries if entry[0].style != "area"]
    return [*areas, *others] if len(entries) > 1 else []
