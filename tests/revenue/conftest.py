from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

AGES = (0, 1, 3, 7, 14, 30, 60, 90)
START = date(2024, 1, 1)


class Game:
    """Weekly cohorts whose installs pay 5 at random, less often with age, on the days of `lift`."""

    def __init__(self, weeks=30, installs=20_000, decay=0.7, groups=None, lift=None, seed=0):
        rng, self.as_of = np.random.default_rng(seed), 7 * weeks - 1
        self.day = START + timedelta(self.as_of)
        ages, rows, paid = np.arange(366), [], []
        for week in range(weeks):
            for name, (size, worth) in (groups or {"all": (1, 1)}).items():
                daily = round(installs * size * rng.uniform(0.7, 1.3) / 7)
                days = 7 * week + np.arange(7)[:, None] + ages
                rate = daily * worth * 0.01 * (ages + 1.0) ** -decay * (lift(days) if lift else 1)
                paid.append((days, 5.0 * rng.poisson(np.broadcast_to(rate, days.shape))))
                rows.append((START + timedelta(7 * week), name, 7 * daily))
        self.rows = pl.DataFrame(rows, ["cohort", "channel", "installs"], orient="row")
        self.days, self.paid = map(np.array, zip(*paid, strict=True))

    def through(self, age):
        return self.paid[:, :, : age + 1].sum(axis=(1, 2))

    def so_far(self, age):
        return (self.paid * (self.days <= self.as_of))[:, :, : age + 1].sum(axis=(1, 2))

    def table(self, ages=AGES, partial=False):
        """Unfinished cells are blank, or hold the revenue so far."""
        cells = {
            f"revenue_d{age}": np.where(
                partial | (self.days[:, -1, age] <= self.as_of), self.so_far(age), np.nan
            )
            for age in ages
        }
        return self.rows.hstack(pl.DataFrame(cells).fill_nan(None))

    def bias(self, result, age):
        """Of the revenue still to come."""
        rows = result.table
        to_date = rows["revenue_to_date"].sum()
        return (rows["ltv_per_install"].dot(rows["installs"]) - to_date) / (
            self.through(age).sum() - to_date
        ) - 1


@pytest.fixture(scope="session")
def make_game():
    return Game


@pytest.fixture(scope="session")
def game():
    return Game(groups={"search": (1, 2), "video": (0.5, 0.5)})
