"""A made-up shop whose expected revenue is known exactly. It shares nothing with the simulator."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from ltvtool import forecast

START = date(2021, 1, 1)


@dataclass(frozen=True)
class Shop:
    """`events` goes on past `today`, so that forecasts can be checked."""

    events: pl.DataFrame
    today: date

    def forecast(self, **options):
        return forecast(self.events, as_of=self.today, **{"burn_in": 0, **options})

    def revenue(self, first, last):
        """Of the days so far after today."""
        days = (pl.col("date") - self.today).dt.total_days()
        return self.events.filter(days.is_between(first, last))["revenue"].sum()


def made_up_shop(per_day=12, days=300, ahead=90, calendar=None, seed=0):
    """Customers order on arrival, then at their own rate until they leave.

    Those from "ads" spend twice as much. `calendar(day)` multiplies the rate of repeat orders.
    """
    random = np.random.default_rng(seed)
    n_days = days + ahead
    arrival = np.repeat(np.arange(n_days), random.poisson(per_day, n_days))
    lifetime = random.exponential(random.gamma(2, 60, len(arrival)))
    rate, from_ads = random.gamma(1.5, 0.03, len(arrival)), random.random(len(arrival)) < 0.4
    day = np.arange(n_days)
    age = day - arrival[:, None]
    chance = (
        rate[:, None] * (age > 0) * (age <= lifetime[:, None]) * (calendar(day) if calendar else 1)
    )
    user, day = np.nonzero((age == 0) | (random.random(age.shape) < chance))
    events = pl.DataFrame(
        {
            "user_id": pl.Series(user).cast(pl.String),
            "date": pl.Series((START - date(1970, 1, 1)).days + day).cast(pl.Date),
            "revenue": (random.gamma(4, 5, len(user)) * (1 + from_ads[user])).round(2),
            "channel": np.where(from_ads[user], "ads", "organic"),
        }
    )
    return Shop(events, START + timedelta(days - 1))


@pytest.fixture(scope="session")
def make_shop():
    return made_up_shop


@pytest.fixture(scope="session")
def shop():
    return made_up_shop()


@pytest.fixture(scope="session")
def result(shop):
    return shop.forecast()
