"""A command that does no analysis, to test what surrounds every command. It stands in for `run`."""

import os
import sys
import time
from datetime import date
from typing import Any

from ltvtool.cli import main
from ltvtool.cli.commands import COMMANDS, Command, Input, Writes

from ltvtool.errors import InputError
from ltvtool.modelfile import Model
from ltvtool.notes import Note
from ltvtool.options.fields import Options, option
from ltvtool.options.reading import ReadOptions
from ltvtool.options.values import Names, seed_option
from ltvtool.report.content import Figure, Report
from ltvtool.result import Result


class Constant(Model):
    kind = "constant"


class StandInOptions(Options):
    rows: int = option("Own", "N", "Rows.", 3)
    window: str = option("Own", "DAYS", "Windows.", "7")
    param: Names = option("Own", "KEY=VALUE", "Settings.", ())
    costs: Any = option("Own", "FILE", "Costs.")
    trouble: str = option("Own", "KIND", "gate, data, pause or query.")
    seed: int = seed_option()
    reading: ReadOptions


COMMAND = Command(
    f"{__name__}:stand_in",
    f"{__name__}:StandInOptions",
    "Stand in.",
    "",
    "ltvtool run events.csv",
    [Input("events", "Events.")],
    {"output": Writes("table", "The table."), "save_model": Writes("model", "The model.")},
)


def stand_in(events, options):
    rows, trouble, reading = options.rows, options.trouble, options.reading.given()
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
    given = {"events": events} | options.picked("seed", "window", "param", "costs")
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
    COMMANDS["run"] = COMMAND
    main.app(["run", *sys.argv[1:]], prog_name="ltvtool")
