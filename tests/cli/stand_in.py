"""A command that does no analysis, to test what surrounds every command. It stands in for `run`."""

import os
import sys
import time
from datetime import date
from typing import Annotated, Any

import typer
from ltvtool.cli import main
from ltvtool.cli.command import Events, Writes, command

from ltvtool.errors import InputError
from ltvtool.modelfile import Model, ModelFile
from ltvtool.notes import Note
from ltvtool.report.content import Figure, Report
from ltvtool.result import Result


class Constant(Model):
    def to_file(self):
        return ModelFile("constant", {"value": 1})


@command(output=Writes("table", "The table."), save_model=Writes("model", "The model."))
def stand_in(
    events: Events,
    seed: int,
    rows: Annotated[int, typer.Option(help="Rows.")] = 3,
    window: Annotated[str, typer.Option(help="Windows.")] = "7",
    param: Annotated[list[str] | None, typer.Option(help="Settings.")] = None,
    costs: Annotated[str | None, typer.Option(metavar="FILE", help="Costs.")] = None,
    trouble: Annotated[str, typer.Option(help="gate, data, pause or query.")] = "",
    **reading: Any,
) -> Result:
    """Stand in.

    Example: ltvtool run events.csv
    """
    import polars as pl

    if trouble == "data":
        raise InputError("Row 3 holds \x1b[2J.", hint="Pass --mend.")
    table = pl.LazyFrame({"number": range(rows)})
    if trouble in ("pause", "query"):
        table = table.map_batches(_pause if trouble == "pause" else _announce)
    if trouble == "query":
        product = pl.col("number") * pl.col("number_right")
        table = table.join(pl.LazyFrame({"number": range(rows)}), how="cross")
        table = table.filter(product % 1_000_003 == 5)
    given = {"events": events, "seed": seed, "window": window, "param": param, "costs": costs}
    report = Report(
        "Stand-in",
        date(2024, 5, 1),
        ["All is well."],
        [Figure("bias", "Bias", 0.125, "change"), Figure("auc", "AUC", float("nan"), "score")],
        [Note("A remark."), Note("A worry.", problem=True)],
        given | {"reading": reading, "threads": pl.thread_pool_size()},
    )
    gates = ["Bias is too high."] if trouble == "gate" else []
    return Result(report, table, Constant(), failed_gates=gates)


def _announce(frame):
    os.write(2, b"writing\n")
    return frame


def _pause(frame):
    """Stop in the middle of writing, until a file named `go` appears."""
    _announce(frame)
    while not os.access("go", os.F_OK):
        time.sleep(0.01)
    return frame


if __name__ == "__main__":
    main.declared = lambda name: stand_in
    main.app(["run", *sys.argv[1:]], prog_name="ltvtool")
