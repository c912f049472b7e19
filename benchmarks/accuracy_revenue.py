"""Error and interval coverage of `fit-revenue`, beside the chain ladder, and of `--reference`.

    python -m benchmarks.accuracy_revenue LOGS_FOLDER

Each log is cut into weekly cohort tables as they stood on several Sundays, and each goes through
the job as a frame. Error is the sum of absolute misses over the sum of actuals, of the revenue
still to come through the log's horizon: by row, and for the totals of three age groups.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import ltvtool
from benchmarks.accuracy_retention import show
from benchmarks.user_days import real_logs, simulated_log

CHECKPOINTS = (0, 1, 3, 7, 14, 30, 60, 90, 120, 180, 270, 360)
# The constants were chosen on games with other seeds.
GAMES = {
    "steady": "both",
    "fading": "purchases",
    "relaunch": "both",
    "seasonal": "ads",
    "channel-mix": "both",
}
SEED = 2027


def weekly_table(log, as_of, by=(), first=0):
    """The cells that had finished by that day, and what each row came to at the horizon."""
    ages = [*(age for age in CHECKPOINTS if age < log.horizon), log.horizon]
    monday = pl.col("install") - (pl.col("install") + 3) % 7
    rows = log.rows.filter(pl.col("install").is_between(first, as_of))
    table = (
        rows.group_by(*by, cohort=monday)
        .agg(
            pl.col("user").n_unique().alias("installs"),
            *(
                pl.col("revenue").filter(pl.col("age") <= age).sum().alias(f"revenue_d{age}")
                for age in ages
            ),
        )
        .sort("cohort", *by)
    )
    end = pl.col("cohort") + 6
    final = table.select(pl.when(end + log.horizon <= log.last_day).then(f"revenue_d{log.horizon}"))
    known = (pl.when(end + age <= as_of).then(f"revenue_d{age}") for age in ages)
    return table.with_columns(*known, pl.col("cohort").cast(pl.Date)), final.to_series().to_numpy()


def chain_ladder(table):
    """Written apart from the product's own. The first factor is revenue per install."""
    before = table["installs"].to_numpy().astype(float)
    for cells in table.select("^revenue_d.*$").to_numpy().T:
        known = ~np.isnan(cells)
        before = np.where(known, cells, before * cells[known].sum() / before[known].sum())
    return before


def sundays(first, last, n):
    days = np.linspace(first, last, n).astype(int)
    return (days - (days + 4) % 7).tolist()


def judged(log, as_of, table, final, **options):
    result = ltvtool.fit_revenue(table, horizon=log.horizon, **options)
    rows = result.table.with_columns(final=final, age=as_of - pl.col("cohort").cast(pl.Int64))
    is_open = table[f"revenue_d{log.horizon}"].is_null().to_numpy() & ~np.isnan(final)
    return rows.with_columns(
        pl.col("ltv_per_install", "lower", "upper") * pl.col("installs")
    ), is_open


def errors(rows, forecast, horizon):
    miss = forecast - rows["final"].to_numpy()
    to_come = (rows["final"] - rows["revenue_to_date"]).sum()
    third = np.minimum(rows["age"].to_numpy() * 3 // horizon, 2)
    return np.abs(miss).sum() / to_come, np.abs(np.bincount(third, miss)).sum() / to_come


def coverage(rows):
    return rows.select(
        pl.col("final").is_between(pl.col("lower") - 0.01, pl.col("upper") + 0.01).mean()
    ).item()


def against_chain_ladder(log, n_dates, by=()):
    first, last = log.rows["install"].min(), log.rows["install"].max()
    earliest = first + log.horizon + 21
    latest = max(min(log.last_day - log.horizon, last + log.horizon // 2), earliest + 14)
    for as_of in sundays(earliest, latest, n_dates):
        table, final = weekly_table(log, as_of, by)
        rows, is_open = judged(log, as_of, table, final)
        rows = rows.filter(is_open)
        ours = errors(rows, rows["ltv_per_install"].to_numpy(), log.horizon)
        ladder = errors(rows, chain_ladder(table)[is_open], log.horizon)
        yield {
            "log": " by ".join([log.name, *by]),
            "row": ours[0],
            "row_ladder": ladder[0],
            "groups": ours[1],
            "groups_ladder": ladder[1],
            "coverage": coverage(rows),
        }


def soft_launch(log, references):
    """Eight weeks of installs, from three dates, as if nothing had come before."""
    first = log.rows["install"].min()
    for start in sundays(
        first + 7,
        max(first + 7, min(log.last_day - log.horizon, log.rows["install"].max()) - 63),
        3,
    ):
        table, final = weekly_table(log, start + 56, first=start + 1)
        for name, reference in references.items():
            rows, is_open = judged(log, start + 56, table, final, reference=reference)
            rows = rows.filter(is_open)
            forecast, actual, so_far = (
                rows.select("ltv_per_install", "final", "revenue_to_date").sum().row(0)
            )
            yield {
                "reference": name,
                "error": abs(forecast - actual) / (actual - so_far),
                "coverage": coverage(rows),
            }


def curve_of(log):
    return ltvtool.fit_revenue(weekly_table(log, log.last_day)[0]).model


def show_means(title, rows, key):
    means = pl.DataFrame(rows).group_by(key, maintain_order=True).mean()
    show(title, pl.concat([means, means.mean().with_columns(pl.lit("mean").alias(key))]))


def simulated_games(seed):
    return [
        simulated_log(name, scenario=name, revenue=revenue, seed=seed + number)
        for number, (name, revenue) in enumerate(GAMES.items())
    ]


def soft_launches(logs):
    """Each log alone, and with the curve of each other log."""
    curves = {log.name: curve_of(log) for log in logs}
    for log in logs:
        yield from soft_launch(log, {"none": None})
        for name in curves.keys() - {log.name}:
            yield from soft_launch(log, {"unlike": curves[name]})


def main(folder):
    real, games = list(real_logs(folder)), simulated_games(SEED)
    show_means("Real logs", [row for log in real for row in against_chain_ladder(log, 7)], "log")
    for by in ((), ("channel",)):
        rows = [row for log in games for row in against_chain_ladder(log, 3, by)]
        show_means("Simulated games", rows, "log")
    rows = soft_launches([log for log in real if 90 <= log.horizon <= 365])
    show_means("Real soft launches", rows, "reference")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
