"""Logs as a row per user and day, from which the accuracy benchmarks cut cohort tables."""

import tomllib
from dataclasses import dataclass
from datetime import date

import polars as pl

from ltvtool.days import day_number
from ltvtool.simulation import simulate_game


@dataclass(frozen=True)
class UserDays:
    """`rows` has user, install, age, revenue, active and channel, of the users known to be new."""

    name: str
    rows: pl.DataFrame
    last_day: int
    horizon: int

    @classmethod
    def of(cls, name, events, first_install, last_day, horizon):
        day = pl.col("timestamp").cast(pl.Date).cast(pl.Int32)
        channel = pl.first("channel") if "channel" in events.columns else pl.lit("all")
        rows = (
            events.group_by(user=pl.col("user_id").rank("dense"), day=day)
            .agg(
                pl.sum("revenue"),
                active=(pl.col("revenue").fill_null(0) >= 0).any(),
                channel=channel,
            )
            .with_columns(install=pl.col("day").filter("active").min().over("user"))
            .filter(
                pl.col("install") >= first_install, pl.col("day").is_between("install", last_day)
            )
            .with_columns(age=pl.col("day") - pl.col("install"))
        )
        return cls(name, rows.drop("day").sort("user", "age"), last_day, horizon)


def real_logs(folder):
    """Each NAME.parquet that the folder's logs.toml gives first_install, last_day and horizon."""
    for name, about in tomllib.loads((folder / "logs.toml").read_text()).items():
        days = (day_number(date.fromisoformat(about[it])) for it in ("first_install", "last_day"))
        yield UserDays.of(
            name, pl.read_parquet(folder / f"{name}.parquet"), *days, about["horizon"]
        )


def simulated_log(name, **settings):
    game = simulate_game(**{"players": 20_000, "days": 540, "details": ()} | settings)
    events = game.events.join(game.users.select("user_id", "channel"), on="user_id")
    return UserDays.of(name, events, 0, day_number(events["timestamp"].max().date()), 180)
