"""Where a table's header is, and what separates its fields."""

import csv
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ltvtool.errors import UsageError
from ltvtool.ingest.files.unpacking import MAX_LINE_BYTES
from ltvtool.ingest.rows.spellings import is_usual_heading

HEADER_SEARCH_ROWS = 50

_SEPARATORS = ",;\t|"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Layout:
    separator: str
    header: tuple[str, ...]
    header_line: int  # Counted from 1.
    usual_fields: int  # Of the first rows, which may all end in a separator; 0 if there are none.
    has_padded_quotes: bool  # As in `a, "b"`.


def find_layout(lines: Sequence[str], separator: str | None) -> Layout:
    """Of the usual separators, the one that gives the most convincing header."""
    separators = _SEPARATORS
    if separator is not None:
        separators = {"tab": "\t", "\\t": "\t"}.get(separator, separator)
        if len(separators.encode()) != 1 or separators in '"\r\n':
            raise UsageError(f"--separator {separator!r} is not one character.", "Try ';' or tab.")
    text = "".join(lines)
    layouts = {}
    for candidate in [it for it in separators if it in text] or separators[0]:
        reader = csv.reader(lines, delimiter=candidate, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in reader]
        at = header_row([row for row, _ in rows])
        header, line = rows[at]
        widths = Counter(len(row) or len(header) for row, _ in rows[at + 1 :])
        usual = max(widths, key=widths.__getitem__, default=0)
        layout = Layout(candidate, tuple(header), line, usual, f'{candidate} "' in text)
        like_it = sum(len(row) == len(header) > 1 for row, _ in rows)
        layouts[layout] = _usual_headings(header), like_it, _filled(header)
    return max(layouts, key=layouts.__getitem__)


def header_row(rows: Sequence[Sequence[str | None]]) -> int:
    """The header's index: titles and notes above a table are narrower, or name no columns."""
    rows = rows[:HEADER_SEARCH_ROWS]
    widths = Counter(len(row) for row in rows if _filled(row) > 1)
    usual = widths.most_common(1)[0][0] if widths else 1
    named = [_usual_headings(row) if 2 * len(row) > usual else 0 for row in rows]
    if max(named) >= 2:
        return next(index for index, count in enumerate(named) if count >= max(2, max(named) / 2))
    fullest = max(map(_filled, rows))
    return next(index for index, row in enumerate(rows) if _filled(row) > 0.6 * fullest - 0.1)


def distinct_names(header: Iterable[str | None]) -> list[str]:
    """Names without stray spaces; a blank or repeated one gets its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = (cell or "").strip() or f"unnamed {position}"
        names[f"{name} (column {position})" if name in names else name] = None
    return list(names)


def _filled(row: Iterable[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def _usual_headings(row: Sequence[str | None]) -> int:
    return sum(is_usual_heading(cell) for cell in set(row) if cell)
