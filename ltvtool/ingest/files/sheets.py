"""A workbook's table, as text."""

from typing import Any

import fastexcel
import polars as pl

from ltvtool.ingest.files.layout import HEADER_SEARCH_ROWS, distinct_names, header_row

# As the sheet shows them, by the names that its reader gives them.
_ERRORS = {"NA": "#N/A", "Div0": "#DIV/0!", "Name": "#NAME?", "Ref": "#REF!", "Value": "#VALUE!"}


def read_workbook(content: bytes) -> tuple[pl.DataFrame, int]:
    """The rows, and the number of the first. Hidden sheets hold copies and workings, not data."""
    try:
        book = fastexcel.read_excel(content)
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        ]
        shown = [_cells(sheet) for sheet in sheets if sheet.visible == "visible" and sheet.height]
    except fastexcel.FastExcelError as error:
        raise OSError(str(error)) from None
    tables = []
    for cells in shown:
        at = header_row(cells.head(HEADER_SEARCH_ROWS).rows())
        names = dict(zip(cells.columns, distinct_names(cells.row(at)), strict=True))
        tables.append((cells[at + 1 :].rename(names), at))
    if not tables:
        return pl.DataFrame(), 1
    # A long log continues on further sheets with the same header; other sheets are not the table.
    largest, at = max(tables, key=lambda table: table[0].height)
    return pl.concat(table for table, _ in tables if table.columns == largest.columns), at + 2


def _cells(sheet: Any) -> pl.DataFrame:
    """A formula that failed is no blank: it keeps its text, and so is seen to be unreadable."""
    batch, failed = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    texts: dict[int, dict[int, str]] = {}
    for error in failed.errors if failed else []:
        row, column = error.offset_position
        kind = error.detail.rpartition("(")[2].rstrip(")'")
        texts.setdefault(column, {})[row] = _ERRORS.get(kind, "#ERROR!")
    for column, by_row in texts.items():
        columns[column].scatter(list(by_row), list(by_row.values()))
    return pl.DataFrame(columns)
