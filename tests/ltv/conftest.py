"""A toy game whose true LTV is known exactly, and that shares nothing with the simulator."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.days import day_number
from ltvtool.features.table_plan import training_table
from ltvtool.options.ltv import AgeOptions
from ltvtool.outages import Outages

START = date(2023, 1, 1)


@dataclass(frozen=True)
class Toy:
    """`known` is the table on the last day; `later` holds the next 14 days' installs, matured."""

    events: pl.DataFrame
    users: pl.DataFrame
    today: date
    known: object
    later: object

    def bias(self, model):
        """Of the revenue after the window."""
        rows = model.predict(self.later)
        actual = (rows["actual_ltv"] - rows["observed_revenue"]).sum()
        return rows["predicted_future"].sum() / actual - 1


def toy_game(users=6_000, days=200, horizon=60, window=7, shift=None, seed=0, later_users=6_000):
    """Each user has a fixed lifetime, and a third pay at a steady rate while it lasts.

    Channel "b" pays twice as much a time. `shift(install_day, age)` multiplies amounts.
    """
    random = np.random.default_rng(seed)
    install = np.append(random.integers(0, days, users), random.integers(0, 14, later_users) + days)
    count = len(install)
    channel = random.integers(0, 2, count)
    lifetime = random.pareto(0.8, count) * 6
    rate = (random.random(count) < 1 / 3) * random.uniform(0.1, 0.5, count)
    user, age = np.nonzero(np.arange(horizon + 1) <= lifetime[:, None])
    pays = random.random(len(user)) < rate[user]
    amount = pays * random.choice([1.0, 2.0, 5.0], len(user)) * (1 + channel[user])
    amount *= 1 if shift is None else shift(install[user], age)
    first = day_number(START)
    events = pl.DataFrame(
        {
            "user_id": pl.Series(user).cast(pl.String),
            "date": pl.Series(first + install[user] + age).cast(pl.Date),
            "revenue": amount.round(2),
        }
    ).filter(pays | (age <= 30))
    people = pl.DataFrame(
        {
            "user_id": pl.Series(np.arange(count)).cast(pl.String),
            "install_date": pl.Series(first + install).cast(pl.Date),
            "channel": np.array(["a", "b"])[channel],
        }
    )
    last = START + timedelta(days + 13 + horizon)
    closing = pl.DataFrame({"user_id": ["0"], "date": [last], "revenue": [0.0]})
    # The log thins out once installs stop, which is no outage.
    log = read_events(pl.concat([events, closing]), users=people, as_of=last)
    table = training_table(
        replace(log, outages=Outages()),
        AgeOptions(window=window, horizon=horizon),
    )
    today = START + timedelta(days - 1)
    later = table.keep_users(pl.col("install_day") > day_number(today))
    return Toy(events, people, today, table.cut(day_number(today)), later)


@pytest.fixture(scope="session")
def toy():
    return toy_game


@pytest.fixture(scope="session")
def steady():
    return toy_game()


@pytest.fixture(scope="session")
def steady_model(steady):
    from ltvtool.ltv.training.fit import train

    return train(steady.known, n_origins=0)
