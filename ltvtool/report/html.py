"""A Report as one page: no script, no other file, no network. templates/ has the markup."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Figure, HeatMap, Report, Table
from ltvtool.report.points import is_drawable, is_known, known_cells, shaded_range
from ltvtool.wording import printable, shown

MAX_ROWS = 500
_MOST_OPEN_ROWS = 15
_MOST_ROWS_BESIDE_A_CHART = 14
# A drawing is scaled to its card, so one that fills a row is drawn again for phones.
_WIDTHS = {"narrow": 400, "wide": 900}

_MARKED = re.compile(
    r"(`[^`]+`|\b\d{4}-\d\d-\d\d"
    r"|[+-]?\b\d[\d,]*(?:\.\d+[%x]?|%(?! range| interval)(?: to \d+%)?|(?= \(\d+% interval)))"
)
_INTERVAL = re.compile("range|interval")


@dataclass(frozen=True)
class _Section:
    """With `folded`, tables that have pictures to speak for them start closed."""

    name: str
    title: str
    answers: Sequence[str]
    blocks: Sequence[Block]
    notes: Sequence[Note]
    folded: bool = False


def as_html(report: Report, *, with_links: bool = True) -> str:
    """The answers first, then each part with its pictures, and last the notes on the data."""
    page = _templates().get_template("page.html")
    sections = [*_part_sections(report), *_data_section(report)]
    return page.render(report=report, sections=sections, with_links=with_links, serial=count())


def as_notebook_html(report: Report) -> str:
    """The page in a frame, so that its styles and the notebook's leave each other alone."""
    # In a frame without an address, a link to a section would load the notebook's own.
    page = Markup.escape(as_html(report, with_links=False))
    return _templates().get_template("notebook.html").render(title=report.title, page=page)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("ltvtool.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        shown=shown,
        marked=_marked,
        laid_out=_laid_out,
        drawing=_drawing,
        known_cells=known_cells,
        shaded_range=shaded_range,
    )
    environment.tests.update(
        figure=lambda block: isinstance(block, Figure),
        table=lambda block: isinstance(block, Table) and bool(block.rows),
        chart=lambda block: isinstance(block, Chart),
        known=is_known,
    )
    environment.globals.update(MAX_ROWS=MAX_ROWS, MOST_OPEN_ROWS=_MOST_OPEN_ROWS)
    return environment


def _part_sections(report: Report) -> Iterator[_Section]:
    """Without the charts and tables that open the page. The first part follows its answers
    closely, and alone shows its tables beside its charts."""
    opening = [block for topic in report.topics for block in topic.blocks]
    for place, (name, part) in enumerate(report.parts.items()):
        answers = [answer for answer in part.answers if place or answer not in report.answers]
        blocks = [block for block in part.blocks if block not in opening]
        yield _Section(name, part.title, answers, blocks, part.notes, folded=place > 0)


def _data_section(report: Report) -> Iterator[_Section]:
    """Whatever is not shown above, or in the part that it was quoted from."""
    quoted = [each for part in report.parts.values() for each in (*part.blocks, *part.notes)]
    notes = [note for note in report.notes if not note.problem and note not in quoted]
    blocks = [
        block
        for block in report.other_blocks
        if report.parts and block not in quoted and not isinstance(block, Figure)
    ]
    if notes or blocks:
        yield _Section("data", "About the data", (), blocks, notes)


def _marked(text: str, stress: bool) -> Iterator[tuple[str, str]]:
    """Pieces, each with its element if any. With `stress`, the first figure before a range."""
    for place, piece in enumerate(_MARKED.split(text)):
        if place % 2 == 0:
            stress = stress and not _INTERVAL.search(piece)
            yield "", piece
        elif piece.startswith("`"):
            yield "code", piece.strip("`")
        elif piece.count("-") == 2:
            yield "time", piece
        else:
            yield "strong" if stress else "", piece
            stress = False


def _laid_out(blocks: Sequence[Block]) -> list[tuple[Block, bool]]:
    """The pictures, each with whether it fills a row: a big one does, and one with no partner."""
    laid = []
    for are_big, group in groupby(filter(is_drawable, blocks), _is_big):
        row = list(group)
        n_paired = 0 if are_big else len(row) - len(row) % 2
        laid += [(picture, place >= n_paired) for place, picture in enumerate(row)]
    return laid


def _is_big(picture: Block) -> bool:
    if isinstance(picture, Chart):
        return any(series.style == "area" for series in picture.series)
    return isinstance(picture, HeatMap) and len(picture.rows) > _MOST_ROWS_BESIDE_A_CHART


def _drawing(chart: Chart, fills_row: bool, serial: Iterator[int]) -> dict[str, Any]:
    from ltvtool.report.palette import legend
    from ltvtool.report.svg import as_svg, themed

    svgs = {}
    for size in _WIDTHS if fills_row else ["narrow"]:
        svgs[size], is_sideways = as_svg(chart, _WIDTHS[size], salt=str(next(serial)))
    return {
        "legend": [(series, themed(colour)) for series, colour in legend(chart)],
        "svgs": svgs,
        "above": "" if is_sideways else chart.y_label,
        "below": chart.y_label if is_sideways else chart.x_label,
    }
