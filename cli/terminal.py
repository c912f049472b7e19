"""A Report for a terminal or a pipe. All text enters rich as Text, so none of it is markup."""

import io
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from ltvtool.report.content import Block, Chart, Column, Figure, Report, Table
from ltvtool.report.points import is_drawable
from ltvtool.wording import printable, shown

from .streams import MAX_WIDTH

PIPED_WIDTH = 80
MAX_ROWS = 60
_GAP = 2
_LEAST_TEXT_WIDTH = 18


def rendered(report: Report, stream: TextIO) -> str:
    """The report as text, in colour and at the window's width if the stream is a terminal."""
    target = Console(file=stream)
    console = Console(
        file=io.StringIO(),
        width=min(target.width, MAX_WIDTH) if stream.isatty() else PIPED_WIDTH,
        color_system="standard" if target.color_system and not target.no_color else None,
        force_terminal=target.is_terminal,
    )
    with console.capture() as capture:
        for piece in _pieces(report, console.width):
            console.print(piece)
            console.print()
    text = "\n".join(line.rstrip() for line in capture.get().splitlines()).rstrip() + "\n"
    return text.encode(target.encoding, "replace").decode(target.encoding)


def _pieces(report: Report, width: int) -> Iterator[RenderableType]:
    as_of = f", as of {report.as_of}" if report.as_of else ""
    yield Text.assemble((printable(report.title), "bold cyan"), (as_of, "cyan"))
    for topic in report.topics:
        yield Text(printable(topic.title).upper(), "bold cyan")
        yield _answers([*topic.answers, *topic.error])
        yield from _blocks(topic.blocks, width)
    if report.other_answers:
        yield _answers(report.other_answers)
    yield from _blocks(report.other_blocks, width)


def _blocks(every: Sequence[Block], width: int) -> Iterator[RenderableType]:
    for are_figures, blocks in groupby(every, lambda block: isinstance(block, Figure)):
        if are_figures:
            yield _figures([block for block in blocks if isinstance(block, Figure)])
            continue
        for block in blocks:
            if isinstance(block, Table) and block.in_terminal and block.rows:
                yield _titled(block, list(_tables(block, width)))
            elif isinstance(block, Chart) and block.in_terminal and is_drawable(block):
                from .terminal_chart import drawn

                yield _titled(block, [Text(drawn(block, width), no_wrap=True)])


def _answers(answers: Sequence[str]) -> Grid:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for answer in answers:
        grid.add_row("*", Text(printable(answer)))
    return grid


def _figures(figures: Sequence[Figure]) -> Grid:
    grid = Grid.grid(padding=(0, _GAP))
    grid.add_column(overflow="fold", max_width=36)
    grid.add_column(justify="right", style="bold", overflow="fold", max_width=36)
    grid.add_column(style="dim", overflow="fold")
    for figure in figures:
        cells = (figure.label, shown(figure.value, figure.unit), figure.meaning)
        grid.add_row(*(Text(printable(cell)) for cell in cells))
    return grid


def _titled(block: Table | Chart, bodies: Sequence[RenderableType]) -> Grid:
    grid = Grid.grid()
    grid.add_column(overflow="fold")
    grid.add_row(Text(printable(block.title), "bold"))
    for body in bodies:
        grid.add_row(body)
    if block.caption:
        grid.add_row(Text(printable(block.caption), "dim"))
    return grid


def _tables(table: Table, width: int) -> Iterator[RenderableType]:
    """A table too wide for the window continues below, so that no number is cut or folded."""
    rows = table.rows[:MAX_ROWS]
    cells = {
        column: [shown(row.get(column.key), column.unit) for row in rows]
        for column in table.columns
    }
    first, *others = table.columns
    page = [first]
    for column in others:
        least = [_least_width(each, cells[each]) + _GAP for each in [*page, column]]
        if sum(least) - _GAP > width and len(page) > 1:
            yield from (_table({each: cells[each] for each in page}, width), Text())
            page = [first]
        page.append(column)
    yield _table({each: cells[each] for each in page}, width)
    if len(table.rows) > MAX_ROWS:
        yield Text(f"and {len(table.rows) - MAX_ROWS:,} more rows: --json has all", "dim")


def _table(cells: dict[Column, list[str]], width: int) -> Grid:
    """To fit a table, rich narrows its widest columns: so there, those of numbers are fixed."""
    needed = sum(max(map(cell_len, [each.label, *texts])) + _GAP for each, texts in cells.items())
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, texts in cells.items():
        is_text = column.unit == "text"
        grid.add_column(
            Text(printable(column.label)),
            justify="left" if is_text else "right",
            overflow="fold",
            width=None if is_text or needed - _GAP <= width else _least_width(column, texts),
        )
    for row in zip(*cells.values(), strict=True):
        grid.add_row(*map(Text, row))
    return grid


def _least_width(column: Column, cells: Sequence[str]) -> int:
    widest = max(map(cell_len, cells))
    longest_word = max(map(cell_len, printable(column.label).split()), default=1)
    if column.unit == "text":
        return min(max(widest, longest_word), _LEAST_TEXT_WIDTH)
    return max(widest, min(longest_word, _LEAST_TEXT_WIDTH))
