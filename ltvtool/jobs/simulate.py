"""The `simulate` job: a made-up game's events, users and costs."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from ltvtool.notes import Note
from ltvtool.options.simulation import GameSettings, SimulateOptions
from ltvtool.output.files import Destination, Outputs
from ltvtool.report.content import Column, Figure, Report, Table
from ltvtool.result import Result
from ltvtool.simulation import Simulation
from ltvtool.simulation.calendar import sales
from ltvtool.simulation.files import without_ads, write_pieces
from ltvtool.simulation.scenarios import scenario_of
from ltvtool.simulation.subscription_app import SETTINGS, SubscriptionApp
from ltvtool.wording import counted


def simulate(output: Destination | None = None, *, options: SimulateOptions) -> Result:
    """Simulate an app into the folder `output`, or without one into the Result's `tables`."""
    totals = _Totals()
    simulation: Simulation | SubscriptionApp
    others: dict[str, Iterable[pl.DataFrame]] = {}
    if options.app == "game":
        simulation = Simulation(options.game)
        report = partial(_report, simulation)
        if options.game.sale_every:
            others["calendar"] = [sales(options.game)]
    else:
        options.refuse_anywhere_but({*SETTINGS, "app", "format"}, "with --app subscriptions")
        simulation = SubscriptionApp(options.game)
        report = partial(_app_report, simulation)
        others["subscriptions"] = simulation.subscriptions()
    events = totals.counting(simulation.events())
    if options.ad_file:
        ads: list[pl.DataFrame] = []
        events, others["ad_revenue"] = without_ads(events, ads), ads
    # Each is a generator, so users and costs are made only once the events have been.
    pieces = {"events": events, "users": simulation.users(), "costs": simulation.costs(), **others}
    if output is None:
        tables = {name: pl.concat(list(frames)) for name, frames in pieces.items()}
        return Result(report(totals), table=tables["events"], tables=tables)
    with Outputs() as outputs:
        for name, frames in pieces.items():
            is_log = name in ("events", "ad_revenue")
            kind = options.format if is_log else options.format.removesuffix(".gz")
            outputs.write(Path(output) / f"{name}.{kind}", partial(write_pieces, frames, kind))
    return Result(report(totals))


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
    answers = [
        f"This game is simulated: {counted(simulation.n_users, 'player')} made "
        f"{counted(totals.by_event()['rows'].to_numpy().sum(), 'event')} "
        f"from {settings.start} to {settings.last_day}.",
        f"The scenario: {scenario_of(settings).description or 'your own'}.",
    ]
    figures = [
        Figure("users", "Players", simulation.n_users, "count"),
        Figure("payers", "Players who paid", simulation.n_payers, "count"),
    ]
    return _page("A simulated game", settings, totals, answers, figures)


def _app_report(app: SubscriptionApp, totals: _Totals) -> Report:
    settings = app.settings
    answers = [
        f"This app is simulated: {counted(settings.players, 'user')} began a trial from "
        f"{settings.start} to {settings.today}.",
        "The events are its log, and the subscriptions are the same business as a table.",
    ]
    figures = [Figure("users", "Users", settings.players, "count")]
    return _page("A simulated subscription app", settings, totals, answers, figures)


def _page(
    title: str, settings: GameSettings, totals: _Totals, answers: list[str], figures: list[Figure]
) -> Report:
    by_event = totals.by_event()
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
        title,
        settings.last_day,
        answers,
        [
            *figures,
            Figure("events", "Events", int(by_event["rows"].sum()), "count"),
            Figure("revenue", "Revenue", float(by_event["revenue"].sum()), "money"),
            Table("by_event", "Events", columns, by_event.to_dicts()),
        ],
        notes,
        values={"simulated": True, "today": settings.today.isoformat(), "seed": settings.seed},
    )
