"""A Chart as SVG for a page: repeatable, with real text, tooltips and the page's colours."""

import io
import re
import threading
import warnings
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from ltvtool.report.content import Chart
from ltvtool.report.palette import THEME
from ltvtool.report.plot import CHARACTER_WIDTH, Plot
from ltvtool.wording import printable

_POINTS_PER_INCH = 72
_VARIABLES = {colour: f"var(--{name})" for name, colour in THEME.items()}
_FONT = re.compile(r"font[\w-]*: [^;]*;? ?")
# matplotlib's settings and Python's warning filters belong to the whole process.
_DRAWING = threading.Lock()


def themed(style: str) -> str:
    """The CSS with the theme's colours as variables, which dark mode changes."""
    return re.sub(r"#[0-9a-f]{6}", lambda colour: _VARIABLES.get(colour[0], colour[0]), style)


def as_svg(chart: Chart, width: int, salt: str) -> tuple[Markup, bool]:
    """The picture, and whether it lies sideways. `salt` keeps its ids apart from another's."""
    with _DRAWING, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": salt})
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure()
        plot = Plot(chart, figure.add_axes((0, 0, 1, 1)), width)
        _set_margins(figure, plot)
        for number, artist in enumerate(plot.readings):
            artist.set_gid(f"reading{number}")
        drawn = io.BytesIO()
        figure.savefig(drawn, format="svg", transparent=True, metadata={"Date": None})
    svg = _for_page(ElementTree.fromstring(drawn.getvalue()), plot)
    return Markup(ElementTree.tostring(svg, encoding="unicode", method="html")), plot.is_sideways


def _set_margins(figure: Figure, plot: Plot) -> None:
    """By counting characters: a layout engine would draw everything twice, in the wrong font."""
    widest = max((len(label.get_text()) for label in plot.axes.get_yticklabels()), default=0)
    left, right, top, bottom = 14 + widest * CHARACTER_WIDTH, plot.right_margin, 10, 27
    width, height = plot.width, plot.height
    figure.set_size_inches(width / _POINTS_PER_INCH, height / _POINTS_PER_INCH)
    plot.axes.set_position(
        (left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
    )


def _for_page(svg: ElementTree.Element, plot: Plot) -> ElementTree.Element:
    """Without what would clash in HTML: namespaces, a global style, fonts and numbered ids."""
    picture = svg.find("{*}g")
    assert picture is not None
    svg[:] = [picture, *(each for each in svg.findall("{*}defs") if each.find("{*}style") is None)]
    svg.attrib = {
        "viewBox": svg.attrib["viewBox"],
        "role": "img",
        "aria-label": printable(plot.chart.title),
    }
    artists = {artist.get_gid(): artist for artist in plot.readings}
    for element in list(svg.iter()):
        element.tag = _local(element.tag)
        element.attrib = {_local(key): value for key, value in element.items()}
        if style := element.get("style"):
            element.set("style", themed(_FONT.sub("", style)))
        if element.tag == "g" and (artist := artists.get(element.attrib.pop("id", None))):
            element.set("class", "reading hidden" if artist in plot.hidden else "reading")
            marks = element.findall(".//{*}use") or [element]
            for mark, reading in zip(marks, plot.readings[artist], strict=False):
                ElementTree.SubElement(mark, "title").text = printable(reading)
    return svg


def _local(name: str) -> str:
    return name.rpartition("}")[2]
