"""What `--reference` adds to a soft launch of two to four weeks, on made-up games.

    python -m benchmarks.accuracy_reference [--games N]

The simulator's games all age alike, so these come from a generator of their own, in which each has
its own retention and its own drift of spending with age. A launch is valued alone, with an older
game of the same parameters, and with an unrelated one.
"""

import argparse
from datetime import date, timedelta

import numpy as np
import polars as pl

import ltvtool
from benchmarks.accuracy_retention import show
from benchmarks.accuracy_revenue import CHECKPOINTS

HORIZON, START, FIRST_SEED = 180, date(2024, 1, 1), 500
DAY = pl.col("install") + pl.col("age")


def parameters(random):
    """The shape and log scale of a Weibull lifetime, and the slope and curvature of spending."""
    return random.normal([0.42, 3.2, 0, 0], [0.07, 0.55, 0.22, 0.07])


def user_days(random, game, n_users, n_days):
    """Six in a hundred would pay. They stay eight times as long, and have log-normal budgets."""
    shape, log_scale, slope, curvature = game
    pays = random.random(n_users) < 0.06
    life = random.weibull(shape, n_users) * np.exp(log_scale) * np.where(pays, 2, 0.25)
    days = np.minimum(life, HORIZON).astype(int) + 1
    user = np.repeat(np.arange(n_users), days)
    age = np.arange(len(user)) - (days.cumsum() - days)[user]
    plays = (age == 0) | (random.random(len(user)) < random.beta(2, 2, n_users)[user])
    user, age = user[plays], age[plays]
    x = np.log((age + 2) / 10)
    rate = (
        0.15 * np.exp(slope * x + curvature * x**2) * (pays * random.gamma(2, 0.5, n_users))[user]
    )
    revenue = random.poisson(rate) * random.lognormal(1, 1, n_users)[user]
    install = random.integers(n_days, size=n_users)[user]
    return pl.DataFrame({"user_id": user, "install": install, "age": age, "revenue": revenue})


def dated(days):
    return START + pl.duration(days=days)


def as_log(rows, n_days):
    return rows.filter(n_days > DAY).select("user_id", pl.col("revenue").round(2), date=dated(DAY))


def as_table(rows, n_days):
    cells = (
        pl.when(pl.first("install") + age < n_days)
        .then(pl.col("revenue").filter(pl.col("age") <= age).sum())
        .alias(f"revenue_d{age}")
        for age in CHECKPOINTS
        if age <= HORIZON
    )
    table = rows.group_by("install").agg(*cells, installs=pl.col("user_id").n_unique())
    return table.with_columns(cohort=dated(pl.col("install"))).drop("install").sort("cohort")


def from_table(rows, n_days, reference):
    found = ltvtool.fit_revenue(as_table(rows, n_days), reference=reference, values="total")
    return found.summary(), rows


def from_log(rows, n_days, reference):
    log = ltvtool.read_events(as_log(rows, n_days), as_of=START + timedelta(n_days - 1))
    model = ltvtool.train_ltv(log, window=3, burn_in=0, reference=reference).model
    return ltvtool.predict(model, log, burn_in=0).summary(), rows.filter(
        pl.col("install") + 3 < n_days
    )


def main(n_games):
    randoms = [np.random.default_rng(FIRST_SEED + number) for number in range(n_games)]
    games = [parameters(random) for random in randoms]
    older = [
        ltvtool.forecast(as_log(user_days(random, game, 25_000, 300), 300), burn_in=0).model
        for random, game in zip(randoms, games, strict=True)
    ]
    found = []
    for number, (random, game) in enumerate(zip(randoms, games, strict=True)):
        n_days = (14, 21, 28)[number % 3]
        launch = user_days(random, game, 8_000, n_days)
        references = {"none": None, "like": older[number], "unlike": older[number - 1]}
        for command, value in (("fit-revenue", from_table), ("train-ltv", from_log)):
            for name, reference in references.items():
                summary, rows = value(launch, n_days, reference)
                truth = rows["revenue"].sum() / rows["user_id"].n_unique()
                found.append(
                    {
                        "command": command,
                        "reference": name,
                        "error": abs(summary["ltv_per_install"] / truth - 1),
                        "coverage": summary["lower"] <= truth <= summary["upper"],
                        "width": (summary["upper"] - summary["lower"]) / truth,
                    }
                )
    means = pl.DataFrame(found).group_by("command", "reference", maintain_order=True).mean()
    show("Soft launches: LTV per install", means)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=24)
    main(parser.parse_args().games)
