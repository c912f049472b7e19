"""The `simulate` job: a made-up game's events, users and costs."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from ltvtool.notes import Note
from ltvtool.options.simulation import SimulateOptions
from ltvtool.output.files import Destination, Outputs
from ltvtool.report.content import Column, Figure, Report, Table
from ltvtool.result import Result
from ltvtool.simulation import Simulation
from ltvtool.simulation.files import write_pieces
from ltvtool.simulation.scenarios import scenario_of
from ltvtool.wording import counted


def simulate(output: Destination | None = None, *, options: SimulateOptions) -> Result:
    """Simulate a game into the folder `output`, or without one into the Result's `tables`."""
    simulation = Simulation(options.game)
    totals = _Totals()
    # Each is a generator, so users and costs are made only once the events have been.
    pieces = {
        "events": totals.counting(simulation.events()),
        "users": simulation.users(),
        "costs": simulation.costs(),
    }
    if output is None:
        tables = {name: pl.concat(list(frames)) for name, frames in pieces.items()}
        return Result(_report(simulation, totals), table=tables["events"], tables=tables)
    with Outputs() as outputs:
        for name, frames in pieces.items():
            kind = options.format if name == "events" else options.format.removesuffix(".gz")
            outputs.write(Path(output) / f"{name}.{kind}", partial(write_pieces, frames, kind))
    return Result(_report(simulation, totals))


class _Totals:
    """What passed by on its way to a file."""

    def __init__(self) -> None:
        self._by_event: list[pl.DataFrame] = []

    def counting(self, pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        thousandths = (pl.col("revenue") * 1000).round().cast(pl.Int64)
        for piece in pieces:
            sums = piece.group_by("event").agg(thousandths.sum(), rows=pl.len().cast(pl.Int64))
            self._by_event.append(sums)
            yield piece

    def by_event(self) -> pl.DataFrame:
        name = pl.col("event").str.replace(r"^feature_\d+$", "feature_*")
        return (
            pl.concat(self._by_event)
            .group_by(name)
            .agg(pl.col("rows").sum(), pl.col("revenue").sum() / 1000)
            .sort("rows", "event", descending=[True, False])
        )


def _report(simulation: Simulation, totals: _Totals) -> Report:
    settings = simulation.settings
    by_event = totals.by_event()
    events, users = int(by_event["rows"].sum()), simulation.n_users
    answers = [
        f"This game is simulated: {counted(users, 'player')} made {counted(events, 'event')} "
        f"from {settings.start} to {settings.last_day}.",
        f"The scenario: {scenario_of(settings).description or 'your own'}.",
    ]
    notes = []
    if settings.days_after:
        answers.append(f"Train with --as-of {settings.today}; the days after it hold the truth.")
    if settings.days_before:
        notes.append(Note("Only the users file shows who installed before the log's start."))
    columns = [
        Column("event", "Event", "text"),
        Column("rows", "Rows", "count"),
        Column("revenue", "Revenue", "money"),
    ]
    return Report(
        "A simulated game",
        settings.last_day,
        answers,
        [
            Figure("users", "Players", users, "count"),
            Figure("payers", "Players who paid", simulation.n_payers, "count"),
            Figure("events", "Events", events, "count"),
            Figure("revenue", "Revenue", float(by_event["revenue"].sum()), "money"),
            Table("by_event", "Events", columns, by_event.to_dicts()),
        ],
        notes,
        values={"simulated": True, "today": settings.today.isoformat(), "seed": settings.seed},
    )
