"""Error and interval coverage of `fit-retention`, on real and simulated curves.

    python -m benchmarks.accuracy_retention DATA_FOLDER

The folder holds the public data sets that docs/retention.md names. Error is the sum of absolute
errors over the sum of actuals, on the periods after those fitted.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy_retention_worlds import ACTIVE_WORLDS, SURVIVAL_WORLDS, between, shoppers
from ltvtool import read_events
from ltvtool.days import DAYS_PER_PERIOD
from ltvtool.features.cohorts import MONEY, Cohorts, Scope, cohorts_of, count_cells, split
from ltvtool.features.installs import find_installs
from ltvtool.ingest.inputs import read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout
from ltvtool.options.reading import ReadOptions
from ltvtool.retention.curve import with_sampling_noise
from ltvtool.retention.forecast import fit_curve
from ltvtool.retention.formulas import FORMULAS, Trials
from ltvtool.retention.observations import Points
from ltvtool.retention.training import Training
from ltvtool.simulation import simulate_game

# The forecast's constants were chosen on worlds and a game with other seeds.
SEED = 2027
DRAWS_PER_WORLD = 12
LEAST_HELD_OUT_RETURNS = 100
BLENDED = ("power", "sbg", "bdw", "weibull")
MODELS = ("power", "sbg", "blend", "auto")

# Each fit is (the last period fitted, the last period judged).
DAILY = [(3, 30), (7, 30), (7, 90), (14, 90), (30, 180)]
WEEKLY = [(4, 26), (7, 26), (14, 52)]
MONTHLY = [(3, 12), (7, 12)]
LONG_MONTHLY = [*MONTHLY, (7, 24), (12, 24)]
# Burn-in days, and the fits for each period. Old customers look new in the shop's first months.
LOGS = {
    "dodge_the_mud.parquet": (0, {"day": DAILY, "week": WEEKLY, "month": MONTHLY}),
    "game_launch.csv": (0, {"day": [(3, 14), (7, 21), (7, 28), (14, 28)]}),
    "cdnow_master.csv": (0, {"day": DAILY, "week": WEEKLY, "month": MONTHLY}),
    "online_retail_ii.parquet": (90, {"week": WEEKLY, "month": MONTHLY}),
    "logs/essec.parquet": (150, {"month": LONG_MONTHLY}),
    "logs/monthly_plan.parquet": (45, {"month": MONTHLY}),
    "logs/services.parquet": (0, {"day": DAILY, "week": WEEKLY, "month": LONG_MONTHLY}),
    "logs/shop.parquet": (365, {"day": DAILY, "week": WEEKLY, "month": LONG_MONTHLY}),
    "logs/signups.parquet": (0, {"day": DAILY[:-1], "week": [(4, 16), (7, 16)]}),
}
TABLES = {
    "flood_it_retention.csv": [(3, 30), (7, 30), (14, 30)],
    "fader_hardie_regular.csv": [(3, 12), (4, 12), (7, 12)],
    "fader_hardie_high_end.csv": [(3, 12), (4, 12), (7, 12)],
}
HEADLINE = {
    ("flood_it_retention", 30),
    ("dodge_the_mud, day", 30),
    ("dodge_the_mud, day", 90),
    ("game_launch, day", 21),
    ("fader_hardie_regular", 12),
    ("fader_hardie_high_end", 12),
}


@dataclass(frozen=True)
class Case:
    source: str
    cohorts: Cohorts
    through: int
    last: int
    is_slice: bool = False


def error(predicted, points):
    return np.abs(predicted[points.periods.astype(int)] - points.rates).sum() / points.rates.sum()


def coverage(forecast, points):
    periods, rates = points.periods.astype(int), points.rates
    return ((rates >= forecast.lower[periods]) & (rates <= forecast.upper[periods])).mean()


def judged(case):
    training = Training.of(case.cohorts, case.through)
    held_out = Points.pooled(case.cohorts.cells).between(case.through + 1, case.last)
    ages = np.arange(case.last + 1.0).clip(1)
    trials = Trials.of_activity(training.points)
    lines = {
        name: FORMULAS[name].at(FORMULAS[name].fit(training.points, trials).parameters, ages)
        for name in BLENDED
    }
    lines["blend"] = np.prod(list(lines.values()), axis=0) ** (1 / len(lines))
    forecast = training.model("auto", case.last).forecast(case.last)
    lines["auto"] = forecast.predicted
    return {
        "source": case.source,
        "is_slice": case.is_slice,
        "through": case.through,
        "last": case.last,
        **{name: error(lines[name], held_out) for name in MODELS},
        "coverage": coverage(with_sampling_noise(forecast, training.points.size), held_out),
    }


def weekly_cohorts(activity, installs, unit, scope):
    cells = count_cells(activity, installs, unit, ["cohort"], scope)
    return Cohorts(cells.select("cohort", "period", "users", "active"), unit)


def log_cases(source, activity, installs, fits_by_unit):
    """Users observed to the last period: all of them, and each third of them by install date."""
    days = activity.reduce(lambda shard: shard.keep_users(installs.is_new()).users)["install_day"]
    for unit, fits in fits_by_unit.items():
        for through, last in fits:
            latest = activity.as_of + 1 - np.ceil((last + 1) * DAYS_PER_PERIOD[unit])
            if (days <= latest).sum() < 500:
                continue
            edges = [-np.inf, *np.quantile(days.filter(days <= latest), [1 / 3, 2 / 3]), latest]
            for first, final in [(0, 3), (0, 1), (1, 2), (2, 3)]:
                cohorts = weekly_cohorts(
                    activity, installs, unit, Scope(edges[first], edges[final])
                )
                held_out = cohorts.cells.filter(pl.col("period").is_between(through + 1, last))
                if held_out["active"].sum() >= LEAST_HELD_OUT_RETURNS:
                    yield Case(f"{source}, {unit}", cohorts, through, last, final - first == 1)


def real_cases(folder, logs):
    for name, (activity, installs) in logs.items():
        yield from log_cases(Path(name).stem, activity, installs, LOGS[name][1])
    for name, fits in TABLES.items():
        size = 1000 if name.startswith("fader") else None
        cohorts = read_cohorts(folder / name, ReadOptions(), CohortLayout(cohort_size=size))
        yield from (Case(Path(name).stem, cohorts, *fit) for fit in fits)


def world_cases():
    for number, world in enumerate([*ACTIVE_WORLDS, *SURVIVAL_WORLDS]):
        is_monthly = world is shoppers or world in SURVIVAL_WORLDS
        fits = [*MONTHLY, (7, 24), (12, 36)] if is_monthly else DAILY
        for draw in range(DRAWS_PER_WORLD):
            rng = np.random.default_rng([SEED, number, draw])
            users = round(between(rng, 2_000, 40_000))
            active = world(rng, users, fits[-1][1]).sum(axis=0).astype(float)
            cells = pl.DataFrame({"period": np.arange(len(active)) + 1, "active": active})
            cohorts = Cohorts(cells.with_columns(users=float(users), cohort=pl.lit("")), "period")
            for through, last in fits:
                if active[through:last].sum() >= LEAST_HELD_OUT_RETURNS:
                    yield Case(world.__name__, cohorts, through, last)


def later_cohorts(source, activity, installs, unit, history, last):
    """Fit what was known on each of several days, and judge each of the next four install weeks."""
    wait = round((last + 1) * DAYS_PER_PERIOD[unit]) + 28
    for day in range(installs.burn_in_end + history, activity.as_of - wait, 28):
        known = cohorts_of(activity.cut(day), installs, unit)
        forecast = Training.of(known).model("auto", last).forecast(last)
        later = weekly_cohorts(activity, installs, unit, Scope(day, day + 28)).cells
        for cells in split(later, ["cohort"]).values():
            points = Points.pooled(cells).between(1, last)
            if points.active.sum() >= LEAST_HELD_OUT_RETURNS:
                ranged = with_sampling_noise(forecast, points.size)
                yield {"source": source, "coverage": coverage(ranged, points)}


def small_groups(activity, installs):
    """Channels by country, fitted through day 7 on a twentieth of their users, judged on all."""
    by = ["channel", "country"]
    truth = cohorts_of(activity, installs, "day", by).groups
    few = cohorts_of(activity.sample(activity.n_users // 20), installs, "day", by)
    training = Training.of(few, 7)
    model = training.model("auto", 30)
    for curve in model.groups:
        actual = Points.pooled(truth[curve.group]).between(8, 30)
        own = Points.pooled(training.cohorts.groups[curve.group])
        if actual.size >= 1_000:
            yield {
                "users": curve.users,
                "alone": error(fit_curve(own).through(30).predicted, actual),
                "whole": error(model.forecast(30).predicted, actual),
                "pooled": error(model.forecast(30, curve).predicted, actual),
            }


def ltv_trials(source, activity, installs, unit, through, last, span):
    """LTV from the log's revenue, for each `span` days of installs, against what they earned."""
    latest = activity.as_of - round((last + 1) * DAYS_PER_PERIOD[unit])
    for day in range(installs.burn_in_end - 1, latest - span + 1, span):
        cells = count_cells(activity, installs, unit, ["cohort"], Scope(day, day + span))
        if cells.is_empty():
            continue
        model = Training.of(Cohorts(cells, unit), through).model("auto", last)
        predicted, lower, upper = model.whole.arpdau.ltv(model.forecast(last)).last
        earned = cells.filter(pl.col("period") <= last).select(MONEY).to_numpy().sum()
        actual = earned / model.whole.users
        yield {
            "source": f"{source}, {unit} {through} to {last}",
            "bias": predicted / actual - 1,
            "error": abs(predicted / actual - 1),
            "coverage": lower <= actual <= upper,
        }


def show(title, frame):
    with pl.Config(
        tbl_rows=-1, float_precision=3, tbl_formatting="ASCII_MARKDOWN", fmt_str_lengths=40
    ):
        print(f"\n{title}\n{frame}", flush=True)


def show_errors(title, rows):
    means = pl.col(*MODELS, "coverage").mean()
    by_source = rows.group_by("source", maintain_order=True).agg(pl.len(), means)
    overall = by_source.select(pl.lit("mean of sources").alias("source"), pl.sum("len"), means)
    show(title, pl.concat([by_source, overall]))


def main(folder):
    logs = {}
    for name, (burn_in, _) in LOGS.items():
        activity = read_events(folder / name)
        logs[name] = activity, find_installs(activity, burn_in)
    real = pl.DataFrame(map(judged, real_cases(folder, logs)))
    is_headline = [
        (source, last) in HEADLINE for source, last in real.select("source", "last").rows()
    ]
    headline = real.filter(pl.Series(is_headline), through=7, is_slice=False)
    show_errors(
        "Six curves, fitted through 7",
        headline.with_columns(source=pl.format("{} to {}", "source", "last")),
    )
    others = real.join(headline, on=real.columns[:4], how="anti", maintain_order="left")
    show_errors("Other real curves", others)

    game = simulate_game(players=120_000, days=360, seed=SEED, details=())
    activity = read_events(game.events, users=game.users)
    installs = find_installs(activity)
    cases = [*log_cases("game", activity, installs, {"day": DAILY, "week": WEEKLY}), *world_cases()]
    simulated = pl.DataFrame(map(judged, cases))
    show_errors("Simulated curves", simulated)
    both = pl.concat([real.with_columns(is_real=True), simulated.with_columns(is_real=False)])
    lengths = both.group_by("is_real", "through").agg(pl.len(), pl.col(*MODELS, "coverage").mean())
    show("By the last period fitted", lengths.sort("is_real", "through"))

    later = [
        *later_cohorts("dodge_the_mud", *logs["dodge_the_mud.parquet"], "day", 21, 30),
        *later_cohorts("cdnow_master", *logs["cdnow_master.csv"], "week", 42, 26),
        *later_cohorts("online_retail_ii", *logs["online_retail_ii.parquet"], "month", 150, 6),
        *later_cohorts("simulated game", activity, installs, "day", 21, 90),
    ]
    covered = pl.DataFrame(later).group_by("source", maintain_order=True)
    show("Cohorts that installed after the fit", covered.agg(pl.len(), pl.mean("coverage")))
    values = [
        *ltv_trials("cdnow_master", *logs["cdnow_master.csv"], "week", 7, 52, 7),
        *ltv_trials("online_retail_ii", *logs["online_retail_ii.parquet"], "month", 3, 12, 28),
        *ltv_trials("simulated game", activity, installs, "day", 7, 90, 14),
        *ltv_trials("simulated game", activity, installs, "day", 30, 180, 14),
    ]
    by_source = pl.DataFrame(values).group_by("source", maintain_order=True)
    show("LTV from the log's own revenue", by_source.agg(pl.len(), pl.all().mean()))
    groups = pl.DataFrame(small_groups(activity, installs))
    show("Small groups of the simulated game", groups.select(pl.len(), pl.all().mean()))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
