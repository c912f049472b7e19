"""Out-of-time accuracy of `p-alive`, on real logs and simulated games.

    python -m benchmarks.accuracy_alive DATA_FOLDER

The folder holds the files named in REAL_LOGS; any that are missing are skipped. Each model is
fitted as of a past date and judged on the days that followed. The rival is the best score that
lifetimes offers: MBG/NBD's expected count. Its fit here is ours, which finds the same maximum.
"""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from ltvtool import p_alive, read_events
from ltvtool.activity import Activity
from ltvtool.alive import metrics
from ltvtool.days import day_number
from ltvtool.evaluation.classification import auc
from ltvtool.simulation import simulate_game

REAL_LOGS = (
    "cdnow_master.csv",
    "dodge_the_mud.parquet",
    "online_retail_ii.parquet",
    "game_launch.csv",
)
NAMED_CASES = {
    "cdnow_master.csv": (date(1998, 4, 1), 90),
    "dodge_the_mud.parquet": (date(2015, 8, 1), 30),
}
GAMES = {
    "simulated: steady": {"seed": 11},
    "simulated: veterans, 8 months": {"seed": 12, "days": 240, "days_before": 365},
    "simulated: seasonal": {"seed": 13, "scenario": "seasonal"},
    "simulated: ads only, 2 months": {"seed": 14, "days": 60, "revenue": "ads"},
}
HORIZONS = (7, 30, 90)
SHARES_OF_LOG = (0.3, 0.5, 0.7, 0.9)
RIVAL = "mbg-nbd"


def logs(folder: Path) -> Iterator[tuple[str, Activity]]:
    for name in REAL_LOGS:
        if (folder / name).exists():
            yield name, read_events(folder / name)
    for name, settings in GAMES.items():
        yield name, read_events(simulate_game(players=30_000, details=(), **settings).events)


def grid(activity: Activity) -> Iterator[tuple[date, int]]:
    """Every horizon at even steps through the log, where the history before is no shorter."""
    span = activity.as_of - activity.first_day
    for horizon in HORIZONS:
        for share in SHARES_OF_LOG:
            history = round(share * (span - horizon))
            if history >= horizon:
                yield activity.as_of_date - timedelta(span - history), horizon


def judged(activity: Activity, as_of: date, horizon: int, model: str) -> dict:
    table = p_alive(activity.cut(day_number(as_of)), model=model, horizon=horizon).table
    rows = metrics.outcomes(table, activity).drop_nulls(metrics.OUTCOME)
    if rows.is_empty():
        return {}
    figures = asdict(metrics.alive_metrics(rows))
    if model == RIVAL:
        figures["auc"] = auc(rows[metrics.OUTCOME] > 0, rows[metrics.EXPECTED])
    return {"as_of": as_of, "horizon": horizon, "model": model, **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description="Out-of-time accuracy of p-alive.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["auto", RIVAL])
    parser.add_argument("--each", action="store_true", help="print every case")
    arguments = parser.parse_args()

    named, cases = [], []
    for name, activity in logs(arguments.folder):
        for model in arguments.models:
            if name in NAMED_CASES:
                named.append({"log": name, **judged(activity, *NAMED_CASES[name], model)})
            cases += [{"log": name, **judged(activity, *case, model)} for case in grid(activity)]
    table = pl.DataFrame(cases, infer_schema_length=None).drop_nulls("model")
    means = table.group_by("log", "model", maintain_order=True).agg(
        pl.len().alias("cases"),
        pl.col("auc", "brier", "mape").mean(),
        pl.col("^.*bias$").abs().mean().name.prefix("size_of_"),
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=4):
        if arguments.each:
            print(table.sort("log", "horizon", "as_of", maintain_order=True))
        print(pl.DataFrame(named), means, sep="\n")


if __name__ == "__main__":
    main()
