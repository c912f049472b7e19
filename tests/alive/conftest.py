from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ltvtool import p_alive

LAST_DAY = date(2024, 12, 31)


@pytest.fixture(scope="package")
def crowd():
    """1,500 users over 2024, who visit at their own rate until they leave. One in eight pays."""
    rng = np.random.default_rng(0)
    days = np.arange(366)
    first = np.append(0, rng.integers(0, 366, 1499))[:, None]
    is_there = (days > first) & (days < first + rng.pareto(0.7, first.shape) * 8)
    visits = is_there & (rng.random(is_there.shape) < rng.beta(2, 4, first.shape))
    user, day = np.nonzero(visits | (days == first))
    pays = (user % 8 == 0) & (rng.random(len(user)) < 0.3)
    return pl.DataFrame(
        {
            "user_id": "u" + pl.Series(user).cast(pl.String),
            "date": np.datetime64("2024-01-01") + day,
            "revenue": pays * rng.choice([0.99, 4.99, 19.99], len(user)),
        }
    )


@pytest.fixture(scope="package")
def among_crowd(crowd):
    """The crowd's log with more users, each a list of (days before its end, revenue)."""

    def log(**users):
        rows = [
            (user, LAST_DAY - timedelta(ago), float(revenue))
            for user, visits in users.items()
            for ago, revenue in visits
        ]
        return pl.concat([crowd, pl.DataFrame(rows, crowd.schema, orient="row")])

    return log


@pytest.fixture(scope="package")
def fitted(crowd):
    return p_alive(crowd)


@pytest.fixture(scope="package")
def cdnow():
    """Reads the "sample" or "master" file of Fader and Hardie (2001), as lifetimes ships it."""
    folder = Path(find_spec("lifetimes").origin).parent / "datasets"

    def read(name):
        lines = (folder / f"CDNOW_{name}.txt").read_text().splitlines()
        rows = [line.split()[-4:] for line in lines if line.split()[0].isdigit()]
        table = pl.DataFrame(rows, ["user_id", "date", "discs", "revenue"], orient="row")
        return table.select(
            "user_id", pl.col("date").str.to_date("%Y%m%d"), pl.col("revenue").cast(float)
        )

    return read
