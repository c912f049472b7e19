"""Out-of-time accuracy of `p-alive` on real logs.

    python -m benchmarks.accuracy_alive DATA_FOLDER

The folder holds the files named in LOGS; any that are missing are skipped. Each model is fitted as
of past dates and evaluated on the days that followed. The rivals are lifetimes' three models, which
rank users by their expected count. Their fits here are ours, which find the same maxima.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ltvtool import read_events
from ltvtool.activity import Activity
from ltvtool.alive.metrics import EXPECTED, OUTCOME, alive_metrics, outcomes
from ltvtool.alive.model import AliveModel
from ltvtool.alive.scoring import score
from ltvtool.alive.training import AliveRecipe, train
from ltvtool.alive.visits import Visits
from ltvtool.evaluation.classification import auc
from ltvtool.features.rfm import Counting


class Log(NamedTuple):
    file: str
    horizon: int = 30
    last_day: str | None = None


LOGS = (
    Log("game_launch.csv", horizon=7),
    Log("dodge_the_mud.parquet"),
    Log("logs/signups.parquet", last_day="2015-07-07"),
    Log("logs/cdnow.parquet"),
    Log("logs/retail.parquet", last_day="2011-12-08"),
    Log("logs/services.parquet"),
    Log("logs/monthly_plan.parquet"),
    Log("logs/shop.parquet"),
    Log("logs/essec.parquet", horizon=90),
)
RIVALS = ("bg-nbd", "mbg-nbd", "pareto-nbd")


def pasts(activity: Activity, horizon: int, n_dates: int) -> Iterator[Visits]:
    """The log as of even steps from 35% of its length to the last day that can be evaluated."""
    earliest = activity.first_day + 0.35 * (activity.as_of - activity.first_day)
    for day in np.linspace(earliest, activity.as_of - horizon, n_dates).round().astype(int):
        yield Visits.of(activity.cut(int(day)), Counting())


def evaluated(model: AliveModel, past: Visits, activity: Activity) -> dict:
    rows = outcomes(score(model, past, model.horizon, 0), activity).drop_nulls(OUTCOME)
    if rows.is_empty():
        return {}
    metrics = alive_metrics(rows)
    ranked = metrics.auc if model.name == "auto" else auc(rows[OUTCOME] > 0, rows[EXPECTED])
    figures = {"auc": ranked, "bias": metrics.bias, "revenue_bias": metrics.revenue_bias}
    return {"as_of": past.as_of, "model": model.name, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description="Out-of-time accuracy of p-alive.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["auto", *RIVALS])
    parser.add_argument("--dates", type=int, default=8)
    parser.add_argument("--horizon", type=int, help="in days, for every log")
    parser.add_argument("--each", action="store_true", help="print every case")
    arguments = parser.parse_args()

    cases = []
    for log in (log for log in LOGS if (arguments.folder / log.file).exists()):
        activity = read_events(arguments.folder / log.file, as_of=log.last_day)
        horizon = arguments.horizon or log.horizon
        if 2 * horizon > activity.as_of - activity.first_day:
            continue
        for past in pasts(activity, horizon, arguments.dates):
            models = (train(past, AliveRecipe(name, horizon)).model for name in arguments.models)
            cases += [{"log": log.file, **evaluated(model, past, activity)} for model in models]
    table = pl.DataFrame(cases, infer_schema_length=None).drop_nulls("model")
    means = table.group_by("log", "model", maintain_order=True).agg(
        pl.len().alias("cases"),
        pl.col("auc").mean(),
        pl.col("^.*bias$").cast(pl.Float64).abs().mean().name.prefix("size_of_"),
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=4):
        print(*([table] if arguments.each else []), means, sep="\n")


if __name__ == "__main__":
    main()
