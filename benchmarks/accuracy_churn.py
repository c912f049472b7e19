"""Churn accuracy on real logs: train as of each date, and judge on what happened next.

    python -m benchmarks.accuracy_churn DATA_FOLDER

The folder holds dodge_the_mud.parquet, online_retail_ii.parquet, cdnow_master.csv and
game_launch.csv; docs/churn.md gives their sources. Figures are means over the dates.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ltvtool import read_events, train_churn
from ltvtool.activity import Activity, Shard
from ltvtool.churn.examples import gather
from ltvtool.churn.labels import Labeller
from ltvtool.churn.model import ChurnModel
from ltvtool.churn.outcomes import with_outcomes
from ltvtool.churn.scoring import score_active
from ltvtool.days import day_number
from ltvtool.evaluation.classification import auc, brier
from ltvtool.fitting.boosting import Examples, train
from ltvtool.outages import Outages

CASES = [
    ("dodge_the_mud.parquet", 14, "2015-04-13 2015-05-23 2015-07-02"),
    ("online_retail_ii.parquet", 60, "2011-04-15 2011-07-04 2011-09-22"),
    ("cdnow_master.csv", 90, "1997-09-01 1997-12-01 1998-03-01"),
    ("game_launch.csv", 7, "2016-05-13 2016-05-16 2016-05-20"),
]
USAGE_FEATURES = [
    *("idle_days", "tenure_days", "usage_highest", "usage_lowest", "usage_mean_30d"),
    *("usage_ratio_30d", "longest_gap", "idle_over_longest_gap"),
]
FOREST = {
    "boosting": "rf",
    "num_iterations": 100,
    "num_leaves": 256,
    "bagging_fraction": 0.63,
    "feature_fraction": 0.5,
}
PLAIN = {"objective": "binary", "num_iterations": 100, "learning_rate": 0.05, "num_leaves": 15}


def recipes(model: ChurnModel, known: Activity) -> Iterator[tuple[str, Any]]:
    """The usual recipes' chances for today's active users, learnt from the same snapshots."""
    examples = gather(known, model.task, seed=0)[0].filter(~pl.col("is_check"))
    today = known.reduce(lambda shard: model.task.active_now(shard, known.outages)[1])
    churned = examples["churned"]
    balanced = np.where(churned == 1, 1 / churned.mean(), 1 / (1 - churned.mean()))
    forest = train(Examples(examples.features[USAGE_FEATURES], churned, balanced), FOREST)
    yield "oversampled forest", forest.predict(today)
    names = USAGE_FEATURES + [name for name in examples.features.columns if "_decayed_" in name]
    yield "plain LightGBM", train(Examples(examples.features[names], churned), PLAIN).predict(today)


def trial(log: Activity, horizon: int, day: date) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Each method's figures on one date, and how the stakes turned out."""
    known = log.cut(day_number(day))
    model = train_churn(known, horizon=horizon).model
    # Judged by the calendar, as a tool that knows nothing of outages would be.
    rows = with_outcomes(
        score_active(model, known, model.selection), replace(log, outages=Outages())
    )
    chances = {"idle-days rule": rows["p_idle_rule"], **dict(recipes(model, known))}
    churned = rows["churned"]
    figures = [
        {
            "method": method,
            "auc": auc(churned, rows["idle_days"] if method == "idle-days rule" else chance),
            "brier": brier(churned, chance),
            "bias": abs(chance.mean() / churned.mean() - 1),
        }
        for method, chance in {**chances, "ltvtool": rows["p_churn"]}.items()
    ]
    return figures, stakes(model, rows.join(log.reduce(partial(what_followed, model)), "user_id"))


def what_followed(model: ChurnModel, shard: Shard) -> pl.DataFrame:
    labeller = Labeller(shard, model.task.definition)
    at = labeller.spells.on(day_number(model.as_of))
    stayed, followed = labeller.remaining_days(at)
    later = {"stayed": stayed, "followed": followed, "revenue": labeller.later_revenue(at)}
    return pl.DataFrame(later).with_columns(shard.users["user_id"].gather(at.user))


def stakes(model: ChurnModel, rows: pl.DataFrame) -> dict[str, Any]:
    """Stays are judged only on dates from which the log follows users as far as the cap."""
    cap = model.scorer.remaining_days.cap
    days, stayed = pl.col("expected_remaining_days"), pl.col("stayed").clip(upper_bound=cap)
    is_known, stays = pl.min("followed") >= cap, ~pl.col("churned")
    stayer_revenue = pl.col("revenue_at_risk") / pl.col("p_churn")
    return rows.select(
        days_predicted=pl.when(is_known).then(days.mean()),
        days_actual=pl.when(is_known).then(stayed.mean()),
        days_r2=pl.when(is_known).then(1 - (days - stayed).pow(2).mean() / stayed.var()),
        stayers_revenue_bias=stayer_revenue.filter(stays).sum()
        / pl.col("revenue").filter(stays).sum()
        - 1,
    ).row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, horizon, days in CASES:
        log = read_events(folder / name)
        trials = [trial(log, horizon, date.fromisoformat(day)) for day in days.split()]
        figures = pl.DataFrame([row for rows, _ in trials for row in rows])
        by_method = figures.group_by("method", maintain_order=True)
        print(f"{name}, horizon {horizon}, as of {days}")
        for row in by_method.agg(pl.mean("auc", "brier"), pl.max("bias")).iter_rows():
            print("  {:20} AUC {:.3f}  Brier {:.3f}  worst bias {:.0%}".format(*row))
        for column in pl.DataFrame([row for _, row in trials]).fill_nan(None):
            if column.count():
                print(f"  {column.name:20}", *(f"{value:.2f}" for value in column.drop_nulls()))


if __name__ == "__main__":
    main()
