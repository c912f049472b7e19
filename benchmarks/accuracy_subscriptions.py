"""Forecasts of billing against two usual recipes, and observed curves against statsmodels.

python benchmarks/accuracy_subscriptions.py FILE...

Each file is a table with start_date and end_date, or a log of monthly charges.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from statsmodels.duration.survfunc import SurvfuncRight

import ltvtool
from ltvtool.days import day_number
from ltvtool.features.subscriptions.periods import advanced
from ltvtool.features.subscriptions.table import IS_RUNNING, Subscriptions
from ltvtool.ingest.inputs import read_subscriptions
from ltvtool.options.reading import ReadOptions

MONTHS = 24
DATES = 12
FEWEST_AT_RISK = 30
GRACE = pd.Timedelta(days=27)


def lifetimes_in(path: Path, as_of: pd.Timestamp) -> pd.DataFrame:
    """`months` and `ended` of each subscription, worked out apart from ltvtool."""
    rows = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    if "start_date" in rows:
        start, end = (pd.to_datetime(rows[name]) for name in ("start_date", "end_date"))
        last = end.fillna(as_of)
        whole = 12 * (last.dt.year - start.dt.year) + last.dt.month - start.dt.month
        day = np.minimum(start.dt.day, last.dt.days_in_month)
        # These tables' ends fall on any day, and are the last one served.
        return pd.DataFrame(
            {"months": whole + (last.dt.day - day + 0.5 * end.notna()) / 31, "ended": end.notna()}
        )
    rows = rows.sort_values(["user_id", "timestamp"])
    gap = rows.groupby("user_id")["timestamp"].diff()
    spell = (gap.isna() | (gap > pd.Timedelta(days=31) + GRACE)).cumsum()
    spells = rows.groupby(spell)["timestamp"].agg(["size", "max"])
    ended = spells["max"] + pd.DateOffset(months=1) + pd.Timedelta(days=5) <= as_of
    return pd.DataFrame({"months": spells["size"] - 0.5 * ~ended, "ended": ended})


def largest_gap(path: Path) -> float:
    """Between the two Kaplan-Meier curves, where 100 or more are at risk."""
    result = ltvtool.fit_retention(path, period="month", horizon=MONTHS, burn_in=0)
    curve = result.table.filter(group="all").to_pandas().query("period > 0 and users >= 100")
    lives = lifetimes_in(path, pd.Timestamp(result.report.as_of))
    other = SurvfuncRight(lives["months"], lives["ended"])
    at = np.searchsorted(other.surv_times, curve["period"], "right")
    return float(np.abs(np.append(1, other.surv_prob)[at] - curve["observed"]).max())


def by_plain_hazard(past: Subscriptions, horizon: int) -> tuple[float, float]:
    """Billing by each plan's Kaplan-Meier curve, and its variance if that curve were the truth.

    Past the ages that enough have reached, the hazard is that of the later half of them.
    """
    total, variance = 0.0, 0.0
    for rows in past.rows.partition_by("plan"):
        unit = 1.0 if past.ends_on_notice else rows["period"][0]
        age, has_ended = past.lifetimes(rows, unit)
        age = np.floor(age + 1e-9).astype(int)
        at_risk = np.bincount(age, minlength=age.max() + horizon + 2)[::-1].cumsum()[::-1]
        ends = np.bincount(age, has_ended, len(at_risk))
        seen = max(int((at_risk >= FEWEST_AT_RISK).sum()), 2)
        hazard = ends / at_risk.clip(1)
        hazard[seen:] = ends[seen // 2 : seen].sum() / max(at_risk[seen // 2 : seen].sum(), 1)
        survival = np.cumprod(1 - hazard)
        running = rows.filter(IS_RUNNING)
        start, due, period, price = running["start", "due", "period", "price"].to_numpy().T
        now = past.as_of - start if past.ends_on_notice else running["payments"].to_numpy() - 1
        mean, squares, step = 0 * price, 0 * price, 0
        while (is_due := (day := advanced(due, period, step)) <= past.as_of + horizon).any():
            then = np.minimum(day - start if past.ends_on_notice else now + step + 1, len(ends) - 1)
            chance = is_due * survival[then.astype(int)] / survival[now.astype(int)]
            mean, squares = mean + chance * price, squares + chance * price**2 * (2 * step + 1)
            step += 1
        total, variance = total + mean.sum(), variance + (squares - mean**2).sum()
    return total, variance


def main(paths: list[Path]) -> None:
    print("| data | days | error | last year's rate | ratio | plain | noise | in range | KM gap |")
    print("|---|---|---|---|---|---|---|---|---|")
    for path in paths:
        data = read_subscriptions(path, ReadOptions())
        horizon = ltvtool.backtest(path, dates=1).summary()["horizon"]
        # The dates span the later two thirds of the time that can be judged.
        n_days = data.as_of - data.rows.select(pl.min("start")).item()
        result = ltvtool.backtest(
            path, dates=DATES, every=2 * (n_days - horizon) // (3 * DATES - 3)
        )
        found, actual = result.summary(), result.table["actual"].to_numpy()
        pasts = (data.cut(day_number(day)) for day in result.table["as_of"])
        plain, variance = np.transpose([by_plain_hazard(past, horizon) for past in pasts])
        noise = np.sqrt(2 / np.pi * variance) / actual  # The mean size of a normal error.
        error, baseline = found["mape"], found["baseline_mape"]
        print(
            f"| {path.stem} | {horizon} | {error:.2%} | {baseline:.2%} | {error / baseline:.2f} | "
            f"{np.abs(plain / actual - 1).mean():.2%} | {noise.mean():.2%} | "
            f"{found['coverage'] * len(actual):.0f} of {len(actual)} | {largest_gap(path):.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
