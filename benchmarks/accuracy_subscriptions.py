"""Forecasts of billing against last year's churn rate, and observed curves against statsmodels.

python benchmarks/accuracy_subscriptions.py FILE...

Each file is a table with start_date and end_date, or a log of monthly charges.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.duration.survfunc import SurvfuncRight

import ltvtool

MONTHS = 24
DATES = 8
GRACE = pd.Timedelta(days=27)


def lifetimes_in(path: Path, as_of: pd.Timestamp) -> pd.DataFrame:
    """`months` and `ended` of each subscription, worked out apart from ltvtool."""
    rows = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    if "start_date" in rows:
        start, end = (pd.to_datetime(rows[name]) for name in ("start_date", "end_date"))
        last = end.fillna(as_of)
        whole = 12 * (last.dt.year - start.dt.year) + last.dt.month - start.dt.month
        day = np.minimum(start.dt.day, last.dt.days_in_month)
        return pd.DataFrame({"months": whole + (last.dt.day - day) / 31, "ended": end.notna()})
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


def main(paths: list[Path]) -> None:
    print("| data | days ahead | dates | error | last year's rate | ratio | in range | KM gap |")
    print("|---|---|---|---|---|---|---|---|")
    for path in paths:
        probe = ltvtool.backtest(path, dates=1)
        n_days = (probe.report.as_of - ltvtool.p_alive(path).table["install_date"].min()).days
        horizon = probe.summary()["horizon"]
        # The dates span the later two thirds of the time that can be judged.
        every = 2 * (n_days - horizon) // (3 * (DATES - 1))
        result = ltvtool.backtest(path, dates=DATES, every=every)
        found = result.summary()
        error, baseline = found["mape"], found["baseline_mape"]
        print(
            f"| {path.stem} | {horizon} | {result.table.height} | {error:.1%} | {baseline:.1%} | "
            f"{error / baseline:.2f} | {found['coverage']:.0%} | {largest_gap(path):.2%} |",
            flush=True,
        )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
