"""A Report as one page: no script, no other file, no network."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

from ltvtool.notes import Note
from ltvtool.report.axes import points_of
from ltvtool.report.content import Block, Chart, Figure, HeatMap, Report, Table
from ltvtool.report.html_chart import chart_html
from ltvtool.report.html_heat_map import heat_map_html, known_cells
from ltvtool.report.markup import Markup, tag
from ltvtool.wording import shown

MAX_ROWS = 500
_MOST_OPEN_ROWS = 15

_MARKED = re.compile(r"(`[^`]+`|\b\d{4}-\d\d-\d\d|[+-]?\b\d[\d,]*(?:\.\d+[%x]?|%(?! range)))")

# A title, and what stands under it.
Section = tuple[str, list[Markup]]

_HEAD = Markup(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def as_html(report: Report) -> str:
    """The answers first, then each part with its pictures, and last the notes on the data."""
    sections = {**_part_sections(report), **_data_section(report)}
    links = [tag("a", title, href=f"#{name}") for name, (title, _) in sections.items()]
    summary = tag(
        "section.summary",
        _opening(report.answers, report.blocks),
        _notes([note for note in report.notes if note.problem]),
        tag("nav", links) if report.parts else _details(report.blocks, folded=False),
    )
    rest = [
        tag("section", tag("h2", title), content, id=name)
        for name, (title, content) in sections.items()
    ]
    as_of = f"As of {report.as_of.day} {report.as_of:%B %Y}" if report.as_of else ""
    body = tag(
        "body",
        tag("header", tag("p.as-of", as_of), tag("h1", report.title)),
        tag("main", summary, rest),
        tag("footer", "Made with ltvtool. Money is in the currency of the event log."),
    )
    style = Markup(files("ltvtool.report").joinpath("report.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", report.title), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _part_sections(report: Report) -> dict[str, Section]:
    """The first part follows its answers closely, and alone shows its tables beside its charts."""
    sections = {}
    for place, (name, part) in enumerate(report.parts.items()):
        answers = [answer for answer in part.answers if place or answer not in report.answers]
        details = _details(part.blocks, folded=place > 0)
        content = [*_opening(answers, part.blocks), *details, *_notes(part.notes)]
        sections[name] = (part.title, content)
    return sections


def _data_section(report: Report) -> dict[str, Section]:
    """Whatever is not shown above, or in the part that it was quoted from."""
    quoted = [each for part in report.parts.values() for each in (*part.blocks, *part.notes)]
    content = _notes([note for note in report.notes if not note.problem and note not in quoted])
    if report.parts:
        content += _details([block for block in report.blocks if block not in quoted], False)
    return {"data": ("About the data", content)} if content else {}


def _opening(answers: Sequence[str], blocks: Sequence[Block]) -> Iterator[Markup]:
    if answers:
        yield tag("ul.answers", [tag("li", _prose(answer, stress=True)) for answer in answers])
    if figures := [block for block in blocks if isinstance(block, Figure)]:
        yield tag("dl.figures", map(_figure, figures))


def _details(blocks: Sequence[Block], folded: bool) -> Iterator[Markup]:
    """With `folded`, tables that have pictures to speak for them start closed."""
    pictures = [picture for block in blocks for picture in _picture(block)]
    if pictures:
        yield tag("div.pictures", pictures)
    tables = [block for block in blocks if isinstance(block, Table) and block.rows]
    if tables:
        yield tag("div.tables", [_table(table, folded and bool(pictures)) for table in tables])


def _prose(text: str, stress: bool = False) -> Iterator[str]:
    """Dates stay on one line. With `stress`, the first amount or rate before any range is bold."""
    for place, piece in enumerate(_MARKED.split(text)):
        if place % 2 == 0:
            stress = stress and "range" not in piece
            yield piece
        elif piece.startswith("`"):
            yield tag("code", piece.strip("`"))
        elif piece.count("-") == 2:
            yield tag("time", piece)
        else:
            yield tag("strong", piece) if stress else piece
            stress = False


def _figure(figure: Figure) -> Markup:
    return tag(
        "div",
        tag("dt", figure.label),
        tag("dd.word" if isinstance(figure.value, str) else "dd", shown(figure.value, figure.unit)),
        tag("dd.meaning", figure.meaning) if figure.meaning else None,
    )


def _picture(block: Block) -> Iterator[Markup]:
    if isinstance(block, Chart) and points_of(*block.series):
        body = chart_html(block)
    elif isinstance(block, HeatMap) and known_cells(block):
        body = heat_map_html(block)
    else:
        return
    yield tag("figure", tag("h3", block.title), body, tag("figcaption", block.caption))


def _table(table: Table, folded: bool) -> Markup:
    """Long tables, and those that a terminal leaves out, always start folded."""
    kinds = {column: ".text" if column.unit == "text" else "" for column in table.columns}
    head = tag("tr", [tag(f"th{kind}", column.label) for column, kind in kinds.items()])
    rows = [
        tag(
            "tr",
            [tag(f"td{kind}", shown(row.get(each.key), each.unit)) for each, kind in kinds.items()],
        )
        for row in table.rows[:MAX_ROWS]
    ]
    cut = (
        f" The first {MAX_ROWS} of {len(table.rows):,} rows." if len(table.rows) > MAX_ROWS else ""
    )
    return tag(
        "details",
        tag("summary", table.title),
        tag("div.scroll", tag("table.data", tag("thead", head), tag("tbody", rows))),
        tag("p.caption", table.caption + cut),
        open="open"
        if not folded and table.in_terminal and len(table.rows) <= _MOST_OPEN_ROWS
        else "",
    )


def _notes(notes: Sequence[Note]) -> list[Markup]:
    items = [tag("li.problem" if note.problem else "li", _prose(note.text)) for note in notes]
    return [tag("ul.notes", items)] if items else []
