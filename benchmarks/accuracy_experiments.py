"""How often `compare` finds what is not there, and whether it finds what is.

python -m benchmarks.accuracy_experiments aa|late [--log FILE]
"""

import argparse
from datetime import timedelta

import numpy as np
import polars as pl

from benchmarks.tables import markdown
from ltvtool import compare, read_events
from ltvtool.experiments.adjustment import Covariates, levels_of
from ltvtool.experiments.inference import Difference
from ltvtool.experiments.lifetime import Lifetime, bands_for
from ltvtool.experiments.outcomes import ATTRIBUTE, Tracking
from ltvtool.features.installs import find_installs
from ltvtool.options.compare import Design
from ltvtool.simulation import simulate_game

HORIZON = 180
N_TESTS = 500
LATE_FROM, LATE_LIFT = 14, 0.5


def aa(log: str | None) -> None:
    """The same users, split at random many times. No outcome depends on the arm, so each is
    worked out once, as `compare` does it, and only the comparison is repeated."""
    if log is None:
        game = simulate_game(players=20_000, days=60, details=(), seed=101)
        events, users = game.events, game.users.with_columns(arm=pl.lit("all"))
    else:
        events, users = pl.read_parquet(log).with_columns(arm=pl.lit("all")), None
    activity = read_events(events, users=users, attribute="arm")
    installs = find_installs(activity, 0)
    lived = activity.as_of - activity.reduce(lambda shard: shard.users)["install_day"].to_numpy()
    known = [name for name in activity.attributes if name != "arm"]
    design, bands = Design.of({"by": "arm"}), bands_for(lived, HORIZON)
    tracking = Tracking(design, installs, 0.0, HORIZON, bands, (), known)
    rows = activity.reduce(tracking.of_shard)
    levels = [levels_of(rows[ATTRIBUTE + name]) for name in known]
    covariates = Covariates.of(lived[:, None] * 1.0, levels, rows["draw"].to_numpy())
    ltv = Lifetime.of(activity, tracking, rows, lived, 0).ltv
    top = np.sort(ltv)[-len(ltv) // 1000 :].sum() / ltv.sum()
    print(f"{len(ltv):,} users, of whom the top 0.1% have {top:.0%} of LTV.\n")
    adjusted, random, lines = covariates.residuals(ltv), np.random.default_rng(0), []
    for share in (0.5, 0.1):
        alarms = []
        for test in range(N_TESTS):
            is_b = random.random(len(ltv)) < share
            found = Difference.of(adjusted, is_b, np.zeros(len(ltv), int), 0.95, test)
            lower, upper = found.interval()
            a, b = ltv[~is_b], ltv[is_b]
            welch = (b.mean() - a.mean()) / np.sqrt(a.var() / len(a) + b.var() / len(b))
            alarms.append((lower > 0 or upper < 0, abs(welch) > 1.96))
        lines.append([f"{share:.0%}", *(f"{rate:.1%}" for rate in np.mean(alarms, axis=0))])
    print(markdown(["share treated", "compare", "Welch's t test"], lines))


def late(_: str | None) -> None:
    """Purchases from day 14 on are raised in one arm. The log ends on day 60 of the test."""
    lines = []
    for seed in (102, 103, 104):
        game = simulate_game(
            players=60_000, days=60, days_after=HORIZON, details=(), payer_scale=3, seed=seed
        )
        is_b = np.random.default_rng(seed).random(game.users.height) < 0.5
        users = game.users.with_columns(arm=pl.Series(np.where(is_b, "b", "a")))
        age = pl.col("timestamp").dt.date() - pl.col("install_date")
        is_late = (age >= timedelta(LATE_FROM)) & (pl.col("event") == "purchase")
        events = game.events.join(users, on="user_id").filter(age <= timedelta(HORIZON))
        plain, added = events.select("revenue", added=LATE_LIFT * is_late * pl.col("revenue")).sum()
        events = events.select(
            *game.events.drop("revenue").columns,
            pl.col("revenue") * (1 + LATE_LIFT * (is_late & (pl.col("arm") == "b"))),
        )
        table = compare(events, users=users, by="arm", as_of=game.today).table.filter(group="b")
        ltv, to_date = table.head(2).to_dicts()
        interval = f"{ltv['lift_lower']:+.0%} to {ltv['lift_upper']:+.0%}"
        truth = added[0] / plain[0]
        lines.append([f"{truth:+.0%}", f"{ltv['lift']:+.0%}", interval, f"{to_date['lift']:+.0%}"])
    print(markdown(["true lift in LTV", "found", "95% interval", "lift in revenue to date"], lines))


if __name__ == "__main__":
    studies = {"aa": aa, "late": late}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--log", help="For aa: a Parquet log, in place of a simulated game.")
    arguments = parser.parse_args()
    studies[arguments.study](arguments.log)
