"""What every job returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from ltvtool.errors import GateError, UsageError

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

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

    @property
    def charts(self) -> Mapping[str, Figure]:
        """The report's charts by name, each drawn as a matplotlib figure when it is looked up."""
        from ltvtool.report.figures import Figures

        return Figures.of(self.report)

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

    def __repr__(self) -> str:
        as_of = f", as of {self.report.as_of}" if self.report.as_of else ""
        held = [name for name in ("table", "model") if getattr(self, name) is not None]
        held += [f"tables[{name!r}]" for name in self.tables]
        return f"<Result: {self.report.title}{as_of}{'; has ' * bool(held)}{', '.join(held)}>"

    def _repr_html_(self) -> str:
        """What Jupyter displays."""
        from ltvtool.report.html import as_notebook_html

        return as_notebook_html(self.report)
