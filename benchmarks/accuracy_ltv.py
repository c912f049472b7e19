"""LTV accuracy out of time: train on one day, and judge on the users who installed after it.

    python -m benchmarks.accuracy_ltv shifts|losses|young|coverage [--seeds 3]
    python -m benchmarks.accuracy_ltv real --data DATA_FOLDER

The folder holds online_retail_ii.parquet and cdnow_master.csv; docs/ltv.md gives their sources.
Every other part runs on simulated games.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.tables import markdown
from ltvtool import backtest, read_events
from ltvtool.days import day_number
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_plan import TablePlan, training_table
from ltvtool.groups import COHORT
from ltvtool.ltv.metrics import ltv_metrics
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.training.baselines import Predictor, fit_candidates
from ltvtool.ltv.training.fit import train
from ltvtool.options.ltv import AgeOptions
from ltvtool.simulation import simulate_game
from ltvtool.simulation.scenarios import SCENARIOS

WINDOW, HORIZON, TEST_DAYS = 7, 180, 28
FIRST_SEED = 1_000  # No setting was chosen on these games.
REAL = {
    "online_retail_ii.parquet": (
        80,
        "2010-07-01 2010-08-15 2010-09-26 2010-11-05 2010-12-15 2011-02-01 2011-03-15",
    ),
    "cdnow_master.csv": (20, "1997-01-21 1997-02-01 1997-02-15 1997-03-05"),
}
RECIPES = {
    "auto": Recipe(),
    "auto, --immature td": Recipe(immature="td"),
    "auto, --immature off": Recipe(immature="off"),
    **{loss: Recipe(loss) for loss in ("hurdle", "tweedie", "l2", "huber", "l1")},
    **{
        f"{loss}, --no-calibrate": Recipe(loss, calibrate=False)
        for loss in ("tweedie", "huber", "l1")
    },
}

Row = dict[str, Any]


def game_tables(
    scenario: str, seed: int, players: int, days: int, test_players: int
) -> tuple[FeatureTable, FeatureTable]:
    """A game as known on its last day, and the next four weeks' installs with their outcomes."""
    game = simulate_game(
        players,
        days,
        seed,
        scenario=scenario,
        revenue="purchases",
        details=(),
        days_after=TEST_DAYS + HORIZON,
        install_days_after=TEST_DAYS,
        install_scale_after=test_players / TEST_DAYS / (players / days),
    )
    table = training_table(
        read_events(game.events, users=game.users, as_of=game.last_day),
        AgeOptions(window=WINDOW, horizon=HORIZON),
    )
    today = day_number(game.today)
    return table.cut(today), table.keep_users(pl.col("install_day") > today)


def judged(models: Mapping[str, Predictor], test: FeatureTable, by: str | None) -> Iterator[Row]:
    for name, model in models.items():
        rows = model.predict(test).with_columns((pl.col(by) if by else pl.lit("all")).alias(COHORT))
        yield {"model": name, **asdict(ltv_metrics(rows))}


def show(rows: pl.DataFrame, index: str, value: str, form: str) -> None:
    """The mean of `value` for each model, with a last row over everything."""
    rows = pl.concat([rows, rows.with_columns(pl.lit("mean").alias(index))])
    means = rows.pivot("model", index=index, values=value, aggregate_function="mean")
    cells = (
        [label, *("-" if cell is None else format(cell, form) for cell in figures)]
        for label, *figures in means.iter_rows()
    )
    print(markdown([value, *means.columns[1:]], cells), end="\n\n", flush=True)


def shifts(seeds: int) -> None:
    found = []
    for index, scenario in enumerate(SCENARIOS):
        for seed in range(FIRST_SEED + 100 * index, FIRST_SEED + 100 * index + seeds):
            known, test = game_tables(scenario, seed, 300_000, 450, 700_000)
            rows = judged(fit_candidates(known), test, "channel")
            found += [{"scenario": scenario, **row} for row in rows]
    rows = pl.DataFrame(found).with_columns(size_of_bias=pl.col("bias").abs())
    for value, form in (
        ("mape", ".1%"),
        ("size_of_bias", ".1%"),
        ("bias", "+.1%"),
        ("gini", ".4f"),
    ):
        show(rows, "scenario", value, form)


def losses(seeds: int) -> None:
    found = []
    for index, scenario in enumerate(("steady", "fading")):
        for seed in range(FIRST_SEED + 100 * index, FIRST_SEED + 100 * index + seeds):
            known, test = game_tables(scenario, seed, 300_000, 450, 700_000)
            models = {name: train(known, recipe) for name, recipe in RECIPES.items()}
            rows = judged(models, test, "channel")
            found += [row | {"recipe": row["model"], "model": scenario} for row in rows]
    for value, form in (("bias", "+.1%"), ("mape", ".1%"), ("gini", ".4f")):
        show(pl.DataFrame(found), "recipe", value, form)


def young(seeds: int) -> None:
    lines = []
    for days in (21, 60, 90, 120):
        found = []
        for seed in range(FIRST_SEED + 1_000 + days, FIRST_SEED + 1_000 + days + 2 * seeds):
            known, test = game_tables("steady", seed, days * 1_000, days, 200_000)
            found += judged({"default": train(known)}, test, None)
        bias = np.array([row["bias"] for row in found])
        figures = (f"{bias.mean():+.1%}", f"{np.abs(bias).mean():.1%}", f"{np.abs(bias).max():.1%}")
        inside = f"{sum(row['coverage'] for row in found):.0f} of {len(found)}"
        lines.append([str(days), *figures, inside])
    print(markdown(["days of history", "mean bias", "mean size", "worst", "in range"], lines))


def coverage(seeds: int) -> None:
    lines = []
    for players in (16_000, 150_000):
        for index, scenario in enumerate(("steady", "fading", "seasonal")):
            covered = []
            for seed in range(FIRST_SEED + 2_000, FIRST_SEED + 2_000 + seeds):
                game = simulate_game(
                    players, 630, seed + 100 * index, scenario=scenario, details=()
                )
                made = backtest(game.events, users=game.users, dates=8, baselines=False)
                covered.append(made.summary()["coverage"])
            lines.append([f"{players:,}", scenario, f"{np.mean(covered):.0%}"])
    print(markdown(["players", "scenario", "weekly cohorts inside their 80% interval"], lines))


def real(folder: Path) -> None:
    for name, (test_days, dates) in REAL.items():
        log = read_events(folder / name)
        found = []
        for text in dates.split():
            day = day_number(date.fromisoformat(text))
            known = training_table(log.cut(day), AgeOptions(window=WINDOW, horizon=HORIZON))
            test = TablePlan.of(log, known.spec, burn_in=0).build()
            last = min(day + test_days, log.as_of - HORIZON)
            test = test.keep_users(pl.col("install_day").is_between(day + 1, last))
            models = fit_candidates(known)
            weekly = asdict(ltv_metrics(models["default"].predict(test)))["coverage"]
            found += [
                {"as_of": text, **row, "weekly": weekly} for row in judged(models, test, None)
            ]
        rows = pl.DataFrame(found)
        print(name, f"weekly coverage {rows.unique('as_of')['weekly'].mean():.0%}\n")
        show(rows, "as_of", "bias", "+.1%")
        show(rows, "as_of", "gini", ".2f")


def main() -> None:
    simulated = {part.__name__: part for part in (shifts, losses, young, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*simulated, "real"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path())
    given = parser.parse_args()
    if given.part == "real":
        real(given.data)
    else:
        simulated[given.part](given.seeds)


if __name__ == "__main__":
    main()
