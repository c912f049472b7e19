"""A whole game in memory, with its true LTV."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import polars as pl

from ltvtool.options.simulation import GameSettings
from ltvtool.simulation.simulation import Simulation


@dataclass(frozen=True)
class Game:
    """A simulated game's tables, through its last day.

    events: user_id, timestamp, event, revenue, level.
    users: user_id, install_date, channel, any campaign, country, device.
    costs: date, channel, any campaign, country, spend, installs; with `unattributed`, device too.
    """

    events: pl.DataFrame
    users: pl.DataFrame
    costs: pl.DataFrame
    settings: GameSettings

    @property
    def today(self) -> date:
        return self.settings.today

    @property
    def last_day(self) -> date:
        return self.settings.last_day

    def true_ltv(self, horizon: int = 180) -> pl.DataFrame:
        """`users` with `true_ltv`: net revenue through that age, null unless wholly logged."""
        age = (pl.col("timestamp").dt.date() - pl.col("install_date")).dt.total_days()
        revenue = (
            self.events.filter(pl.col("revenue").is_not_null())
            .join(self.users.select("user_id", "install_date"), on="user_id")
            .filter(age <= horizon)
            .group_by("user_id")
            .agg(true_ltv=pl.col("revenue").sum().round(3))
        )
        known = pl.col("install_date").is_between(
            self.settings.start, self.last_day - timedelta(days=horizon)
        )
        return self.users.join(
            revenue, on="user_id", how="left", maintain_order="left"
        ).with_columns(pl.when(known).then(pl.col("true_ltv").fill_null(0.0)))


def simulate_game(players: int = 10_000, days: int = 450, seed: int = 0, **settings: Any) -> Game:
    """A game in memory. The keywords are the fields of `GameSettings`."""
    simulation = Simulation(GameSettings.of(dict(settings, players=players, days=days, seed=seed)))
    events = pl.concat(list(simulation.events()))
    users, costs = pl.concat(simulation.users()), pl.concat(simulation.costs())
    return Game(events, users, costs, simulation.settings)
