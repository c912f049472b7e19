"""The game, a day at a time, as a stream of pieces."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ltvtool.options.simulation import GameSettings
from ltvtool.progress import track
from ltvtool.simulation.calendar import Day, game_days
from ltvtool.simulation.events import PURCHASE, EventSampler, event_names
from ltvtool.simulation.ids import user_ids
from ltvtool.simulation.market import DIMENSIONS, SimulatedInstalls, segment_names
from ltvtool.simulation.players import AnyIntegers, Players, live_a_day, new_players
from ltvtool.simulation.rows import Rows

PIECE_ROWS = 1_000_000


class Simulation:
    """One run of a game. Read `events` to the end, and then `users` and `costs`.

    Each comes in pieces, so memory follows the number of players, not of events.
    """

    def __init__(self, settings: GameSettings) -> None:
        self.settings = settings
        self._days = list(game_days(settings))
        everyone = sum(day.installs for day in self._days)
        self._in_log, self._paid = np.zeros((2, everyone), dtype=np.bool_)
        self._codes = {name: np.zeros(everyone, dtype=np.uint8) for name in DIMENSIONS}

    @property
    def n_users(self) -> int:
        return int(self._in_log.sum())

    @property
    def n_payers(self) -> int:
        return int(self._paid.sum())

    def events(
        self, piece_rows: int = PIECE_ROWS, attributes: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """The log in time order, as whole days, at least `piece_rows` rows at a time.

        `attributes` are columns of `users` to repeat on every event, as many trackers do.
        """
        waiting: list[Rows] = []
        count = 0
        for rows in self._daily_rows():
            waiting.append(rows)
            count += len(rows.player)
            if count >= piece_rows:
                yield self._frame(Rows.stacked(waiting), attributes)
                waiting, count = [], 0
        if waiting:
            yield self._frame(Rows.stacked(waiting), attributes)

    def users(self, piece_rows: int = PIECE_ROWS) -> Iterator[pl.DataFrame]:
        """Everyone in the log, in order of install. A veteran's date is before the log's start."""
        install_day = np.repeat(
            np.array([day.number for day in self._days], dtype=np.int32),
            [day.installs for day in self._days],
        )
        everyone = np.flatnonzero(self._in_log)
        for first in range(0, len(everyone), piece_rows):
            numbers = everyone[first : first + piece_rows]
            yield pl.DataFrame(
                [
                    user_ids(numbers, self.settings),
                    pl.Series("install_date", install_day[numbers]).cast(pl.Date),
                    *self._attributes(numbers, tuple(DIMENSIONS)),
                ]
            )

    def costs(self) -> Iterator[pl.DataFrame]:
        """Spend and installs by date, channel and country. Organic installs cost 0."""
        countries = len(DIMENSIONS["country"])
        cells = len(DIMENSIONS["channel"]) * countries
        counts, spend = np.zeros((2, len(self._days), cells))
        ends = np.cumsum([day.installs for day in self._days])
        for index, (day, end) in enumerate(zip(self._days, ends, strict=True)):
            if day.logged:
                installs = SimulatedInstalls(
                    *(each[end - day.installs : end] for each in self._codes.values())
                )
                cell_of = installs.channel * countries + installs.country
                price = day.install_price * installs.effects("price").prod(axis=0)
                counts[index] = np.bincount(cell_of, minlength=cells)
                spend[index] = np.bincount(cell_of, weights=price, minlength=cells)
        # A game that earns more per install outbids others for them.
        spend *= 0.3 if self.settings.revenue == "ads" else self.settings.payer_scale
        offset, cell = np.nonzero(counts)
        yield pl.DataFrame(
            [
                pl.Series("date", offset + self._days[0].number).cast(pl.Date),
                segment_names("channel", (cell // countries).astype(np.uint8)),
                segment_names("country", (cell % countries).astype(np.uint8)),
                pl.Series("spend", spend[offset, cell].round(2)),
                pl.Series("installs", counts[offset, cell].astype(np.int64)),
            ]
        )

    def _daily_rows(self) -> Iterator[Rows]:
        arrivals, behaviour, events = np.random.default_rng(self.settings.seed).spawn(3)
        sampler = EventSampler(self.settings, events)
        players: Players | None = None
        installed = 0
        for day in track(self._days, "Simulating days", len(self._days)):
            newcomers = self._install(arrivals, day, installed)
            installed += day.installs
            players = newcomers if players is None else players.joined_by(newcomers)
            pushed, played, stays = live_a_day(behaviour, players, day)
            rows = sampler.draw(day, players, np.flatnonzero(played), np.flatnonzero(pushed))
            players = players.take(np.flatnonzero(stays))
            if day.logged:
                self._in_log[rows.player] = True
                self._paid[rows.player[rows.event == PURCHASE]] = True
                yield rows.in_time_order()

    def _install(self, rng: np.random.Generator, day: Day, first_number: int) -> Players:
        installs = SimulatedInstalls.draw(rng, day.installs, day.moved_to_offerwall)
        for name, codes in self._codes.items():
            codes[first_number : first_number + day.installs] = getattr(installs, name)
        return new_players(rng, first_number, installs, day, self.settings.payer_scale)

    def _attributes(self, numbers: AnyIntegers, names: Sequence[str]) -> list[pl.Series]:
        return [segment_names(name, self._codes[name][numbers]) for name in names]

    def _frame(self, rows: Rows, attributes: Sequence[str]) -> pl.DataFrame:
        frame = pl.DataFrame(
            [
                user_ids(rows.player, self.settings),
                pl.Series("timestamp", rows.second * 1_000_000).cast(pl.Datetime("us")),
                pl.Series("event", event_names(self.settings)).gather(rows.event),
                pl.Series("revenue", rows.revenue),
                pl.Series("level", rows.level),
                *self._attributes(rows.player, attributes),
            ]
        )
        frame = frame.with_columns(
            pl.when(pl.col(name) != 0).then(name) for name in ("revenue", "level")
        )
        return frame if "levels" in self.settings.details else frame.drop("level")
