"""What every job returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from ltvtool.errors import GateError, UsageError

if TYPE_CHECKING:
    import polars as pl

    from ltvtool.modelfile import Model
    from ltvtool.report.content import Report


@dataclass(frozen=True)
class Result:
    """A job's report, and whatever else it made.

    `table` is the main table, `tables` are further ones by name, and `text` is the content of a
    text file. Each of `failed_gates` is a sentence.
    """

    report: Report
    table: pl.DataFrame | pl.LazyFrame | None = None
    model: Model | None = None
    tables: Mapping[str, pl.DataFrame | pl.LazyFrame] = field(default_factory=dict)
    failed_gates: Sequence[str] = ()
    text: str | None = None

    def summary(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        from ltvtool.report.document import as_document

        return as_document(self.report) | {"failed_gates": list(self.failed_gates)}

    def check_gates(self) -> None:
        if self.failed_gates:
            raise GateError(" ".join(self.failed_gates))

    def write_table(self, path: str | PathLike[str]) -> None:
        """Write the main table, whole or not at all, in the format that the extension names."""
        from ltvtool.output.tables import write_table

        if self.table is None:
            raise UsageError("This job made no table.")
        write_table(self.table, path)

    def write_html(self, path: str | PathLike[str]) -> None:
        """Write the report as one page that needs no other file."""
        from ltvtool.output.files import write_bytes
        from ltvtool.report.html import as_html

        write_bytes(path, as_html(self.report).encode())
