"""The game, a day at a time, as a stream of pieces."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from ltvtool.options.simulation import GameSettings
from ltvtool.progress import track
from ltvtool.simulation.calendar import Day, game_days
from ltvtool.simulation.events import PURCHASE, EventSampler, event_names
from ltvtool.simulation.ids import user_ids
from ltvtool.simulation.market import Market, SimulatedInstalls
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
        self._in_log, self._paid, self._is_lost = np.zeros((3, everyone), dtype=np.bool_)
        *self._streams, market = np.random.default_rng(settings.seed).spawn(4)
        self._market = Market(settings, market)
        self._codes = {name: np.zeros(everyone, dtype=np.uint8) for name in self._market.segments}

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
                    *self._attributes(numbers, tuple(self._codes)),
                ]
            )

    def costs(self) -> Iterator[pl.DataFrame]:
        """Spend and installs by date and source, as the networks count them. Organic costs 0."""
        market, names = self._market, self._market.cost_dimensions
        shape = [len(market.segments[name]) for name in names]
        ends, days = np.cumsum([day.installs for day in self._days]), []
        for day, end in zip(self._days, ends, strict=True):
            if day.logged:
                codes = {name: each[end - day.installs : end] for name, each in self._codes.items()}
                price = SimulatedInstalls(market.segments, codes).effects("price").prod(axis=0)
                cell_of = np.ravel_multi_index([codes[name] for name in names], shape)
                counts = np.bincount(cell_of)
                cells = np.flatnonzero(counts)
                paid = np.bincount(cell_of, day.install_price * price)
                days.append((np.full(len(cells), day.number), cells, paid[cells], counts[cells]))
        date, cell, spend, installs = map(np.concatenate, zip(*days, strict=True))
        # A game that earns more per install outbids others for them.
        spend *= 0.3 if self.settings.revenue == "ads" else self.settings.payer_scale
        sources = zip(names, np.array(np.unravel_index(cell, shape), np.uint8), strict=True)
        rows = pl.DataFrame(
            [
                pl.Series("date", date).cast(pl.Date),
                *(market.names(name, codes) for name, codes in sources),
                pl.Series("spend", spend.round(2)),
                pl.Series("installs", installs),
            ]
        )
        yield rows.group_by("date", *names, maintain_order=True).sum()

    def _daily_rows(self) -> Iterator[Rows]:
        arrivals, behaviour, events = self._streams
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
        installs = self._market.draw(rng, day.installs, day.moved_to_offerwall)
        numbers = slice(first_number, first_number + day.installs)
        for name, codes in self._codes.items():
            codes[numbers] = installs.codes[name]
        self._is_lost[numbers] = self._market.lose_track(installs)
        return new_players(rng, first_number, installs, day, self.settings.payer_scale)

    def _attributes(self, numbers: AnyIntegers, names: Sequence[str]) -> list[pl.Series]:
        is_lost = self._is_lost[numbers]
        return [self._market.names(name, self._codes[name][numbers], is_lost) for name in names]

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
