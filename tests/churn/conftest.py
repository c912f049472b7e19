from datetime import date

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events, train_churn
from ltvtool.days import day_number

START = day_number(date(2024, 1, 1))


def _dates(days):
    return pl.Series(np.asarray(days) + START, dtype=pl.Int32).cast(pl.Date)


def _ids(users):
    return "u" + pl.Series(users).cast(pl.String).str.zfill(5)


@pytest.fixture(scope="session")
def start():
    """The day number of day 0 in these logs: Monday 2024-01-01."""
    return START


@pytest.fixture(scope="session")
def shard_of():
    """A shard from rows of (user, day, event, revenue), as of a day."""

    def build(rows, as_of):
        user, day, event, revenue = zip(*rows, strict=True)
        log = {"user_id": user, "date": _dates(day), "event": event, "revenue": revenue}
        filler = {"user_id": "~", "date": _dates(range(as_of + 1)), "event": "x", "revenue": 0}
        events = pl.concat([pl.DataFrame(log), pl.DataFrame(filler)], how="vertical_relaxed")
        shard = next(read_events(events, as_of=_dates([as_of])[0]).map(lambda shard: shard))
        return shard.keep_users(pl.col("user_id") != "~")

    return build


@pytest.fixture(scope="session")
def game():
    """A simulated log: each player comes at a rate of their own until a random day."""
    rng = np.random.default_rng(0)
    n_users, n_days = 900, 150
    joined, rate = rng.integers(0, n_days, n_users), rng.beta(2, 3, n_users)
    left = joined + rng.exponential(15 + 100 * rate)
    days = np.arange(n_days)
    playing = (days > joined[:, None]) & (days < left[:, None])
    came = playing & (rng.random((n_users, n_days)) < rate[:, None]) | (days == joined[:, None])
    user, day = np.nonzero(came)
    pays = (user % 4 == 0) & (rng.random(len(user)) < 0.3)
    return pl.DataFrame(
        {
            "user_id": _ids(user),
            "date": _dates(day),
            "event": np.where(pays, "purchase", "play"),
            "revenue": pays * (1.0 + user % 20),
            "minutes": rng.integers(1, 60, len(user)),
            "country": np.array(["US", "DE", "BR"])[user % 3],
        }
    )


@pytest.fixture(scope="session")
def trained(game):
    """Trained as of day 120, which leaves 29 days to judge it on."""
    return train_churn(game, as_of="2024-04-30", usage_col="minutes")


@pytest.fixture(scope="session")
def business():
    """Simulated subscribers, as events and a users table. About 3% cancel in a fortnight.

    Each has a steady daily hazard, ten times higher for those who write to support. A cancellation
    is both an event and a date in the table.
    """
    rng = np.random.default_rng(1)
    n_users, n_days = 2500, 240
    joined, unhappy = rng.integers(0, 120, n_users), rng.random(n_users) < 0.25
    cancelled = joined + rng.geometric(np.where(unhappy, 0.01, 0.001))
    days = np.arange(n_days)
    age = days - joined[:, None]
    subscribed = (age >= 0) & (days < cancelled[:, None])
    luck = rng.random(age.shape)
    kinds = {
        "payment": subscribed & (age % 30 == 0),
        "login": subscribed & (luck < 0.05),
        "support_ticket": subscribed & unhappy[:, None] & (luck > 0.93),
        "cancel": days == cancelled[:, None],
    }
    events = pl.concat(
        pl.DataFrame({"user_id": _ids(user), "date": _dates(day), "event": name}).with_columns(
            revenue=10.0 * (name == "payment")
        )
        for name, happened in kinds.items()
        for user, day in [np.nonzero(happened)]
    )
    users = pl.DataFrame({"user_id": _ids(range(n_users)), "cancel_date": _dates(cancelled)})
    is_gone = pl.Series(cancelled < n_days)
    return events, users.with_columns(cancel_date=pl.when(is_gone).then("cancel_date"))
