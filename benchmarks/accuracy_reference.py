"""What `--reference` adds to a soft launch of two to four weeks, on made-up games.

    python -m benchmarks.accuracy_reference [--games N]

A launch is valued alone, with an older game of the same parameters, and with an unrelated one.
"""

import argparse
from datetime import timedelta

import numpy as np
import polars as pl

import ltvtool
from benchmarks.accuracy_retention import show
from benchmarks.accuracy_revenue import CHECKPOINTS
from benchmarks.weibull_games import HORIZON, START, as_log, dated, parameters, user_days

FIRST_SEED = 500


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
