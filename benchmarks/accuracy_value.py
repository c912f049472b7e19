"""The value model out of time, on four questions.

    python -m benchmarks.accuracy_value real FOLDER [--logs NAME ...]
    python -m benchmarks.accuracy_value running [--seeds 1]

FOLDER holds NAME.parquet files of user_id, timestamp and revenue, and a logs.toml with each one's
first_install, last_day, horizon and ahead, and any questions to skip. docs/forecast.md gives the
sources. `running` is on simulated games, beside the MBG/NBD of lifetimes.
"""

import argparse
import tomllib
from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.tables import markdown
from ltvtool import forecast, predict, read_events, train_ltv
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.simulation import simulate_game
from ltvtool.simulation.scenarios import SCENARIOS

WINDOW, MONTH, DATES = 7, 30, 5
FIRST_SEED = 5_000  # No setting was chosen on these games.
QUESTIONS = ("new", "running", "base", "calendar")

INSTALL, DAY = pl.col("install_date"), pl.col("date")


def earned(events: pl.DataFrame, rows: pl.DataFrame, after: Any, through: Any) -> pl.DataFrame:
    """The rows with `actual`: each user's revenue after one date and through another."""
    days = events.join(rows.select("user_id", "install_date"), on="user_id")
    sums = (
        days.filter(after < DAY, through >= DAY).group_by("user_id").agg(actual=pl.sum("revenue"))
    )
    return rows.join(sums, on="user_id", how="left").with_columns(pl.col("actual").fill_null(0))


def running(events: pl.DataFrame, rows: pl.DataFrame, today: date, horizon: int) -> pl.DataFrame:
    """Users on their way to the horizon, in three groups by age."""
    age = (today - INSTALL).dt.total_days()
    rows = rows.filter(age > WINDOW, age < horizon).with_columns(
        group=age * 3 // horizon, forecast=pl.col("updated_ltv") - pl.col("revenue_to_date")
    )
    return earned(events, rows, today, INSTALL + timedelta(horizon))


def ltv_questions(
    events: pl.DataFrame, spec: Mapping[str, Any], today: date
) -> dict[str, pl.DataFrame]:
    horizon, is_new = spec["horizon"], date.fromisoformat(spec["first_install"]) <= INSTALL
    model = train_ltv(events, horizon=horizon, as_of=today, billing="none").model
    later = predict(model, events, as_of=today + timedelta(horizon // 3)).table.lazy().collect()
    later = later.filter(is_new, INSTALL + timedelta(WINDOW) > today)
    later = later.with_columns(group=0, forecast="predicted_future")
    known = predict(model, events, as_of=today).table.lazy().collect().filter(is_new)
    later = earned(events, later, INSTALL + timedelta(WINDOW), INSTALL + timedelta(horizon))
    known = running(events, known, today, horizon)
    return {
        "new": with_ltv_range(later, "future_variance", "shared_error"),
        "running": with_ltv_range(known, "updated_variance", "updated_shared_error"),
    }


def calendar_questions(
    events: pl.DataFrame, spec: Mapping[str, Any], today: date
) -> dict[str, pl.DataFrame]:
    made = forecast(events, horizon=f"{spec['ahead']}d", period="day", as_of=today, billing="none")
    users = (
        made.tables["per_user"].lazy().collect().with_columns(group=0, forecast="expected_revenue")
    )
    actual = events.group_by(period_start=DAY).agg(actual=pl.sum("revenue"))
    days = made.table.with_columns(group=pl.int_range(pl.len()) // MONTH, forecast="revenue")
    months = predict(made.model, events, horizon=f"{spec['ahead']}d", as_of=today).table
    months = (
        months.drop("group")
        .with_row_index("group")
        .join_where(
            actual.rename({"period_start": "date"}), DAY.is_between("period_start", "period_end")
        )
    )
    return {
        "months": months.with_columns(forecast=pl.col("revenue") / pl.len().over("group")),
        "base": earned(events, users, today, today + timedelta(spec["ahead"])),
        "calendar": days.join(actual, on="period_start", how="left").drop("lower", "upper"),
    }


def with_ltv_range(rows: pl.DataFrame, variance: str, shared_error: str) -> pl.DataFrame:
    """With the 80% interval of each row's group."""
    group = np.unique(rows["group"], return_inverse=True)[1]
    named = rows.select(
        predicted_future="forecast", future_variance=variance, shared_error=shared_error
    )
    lower, upper = group_quantiles(named, group, (0.1, 0.9))[group].T
    return rows.with_columns(lower=lower, upper=upper)


def past_dates(spec: Mapping[str, Any], before: int, after: int, step: int) -> list[date]:
    """Evenly spread over the days with that much history before them and outcomes after."""
    first = date.fromisoformat(spec["first_install"]) + timedelta(before + MONTH)
    span = (date.fromisoformat(spec["last_day"]) - timedelta(after) - first).days
    offsets = np.linspace(span, 0, max(0, min(DATES, span // step + 1))).round()
    return [first + timedelta(int(offset)) for offset in offsets]


def missed(rows: pl.DataFrame, column: str = "forecast") -> dict[str, float]:
    groups = rows.group_by("group").agg(pl.sum(column, "actual"))
    return groups.select(
        miss=(pl.col(column) - pl.col("actual")).abs().sum(), actual=pl.sum("actual")
    ).row(0, named=True)


def covered(rows: pl.DataFrame) -> dict[str, int]:
    """How many groups had an interval, and how many fell inside it."""
    if "lower" not in rows.columns:
        return {"inside": 0, "intervals": 0}
    groups = rows.group_by("group").agg(pl.first("lower", "upper"), pl.sum("actual"))
    is_inside = pl.col("actual").is_between("lower", "upper")
    return groups.select(inside=is_inside.sum(), intervals=pl.len()).row(0, named=True)


def misses(events: pl.DataFrame, spec: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    horizon, ahead = spec["horizon"], spec["ahead"]
    plans: list[tuple[Callable[..., dict[str, pl.DataFrame]], list[date]]] = [
        (calendar_questions, past_dates(spec, ahead, ahead, ahead // 2))
    ]
    if "new" not in spec.get("skip", ()):
        plans.append((ltv_questions, past_dates(spec, horizon, horizon * 4 // 3, horizon // 3)))
    for ask, dates in plans:
        for today in dates:
            for question, rows in ask(events, spec, today).items():
                yield {"question": question, **missed(rows), **covered(rows)}


def real(folder: Path, only: list[str]) -> None:
    lines, counts = [], []
    for name, spec in tomllib.loads((folder / "logs.toml").read_text()).items():
        if only and name not in only:
            continue
        events = pl.read_parquet(folder / f"{name}.parquet").with_columns(
            pl.col("user_id").cast(pl.String), date=pl.col("timestamp").cast(pl.Date)
        )
        sums = pl.DataFrame(misses(events.drop("timestamp"), spec)).group_by("question").sum()
        errors = {question: miss / actual for question, miss, actual, *_ in sums.iter_rows()}
        counts.append(sums.filter(pl.col("intervals") > 0))
        lines.append([name, *(f"{errors[one]:.1%}" if one in errors else "-" for one in QUESTIONS)])
    print(markdown(["log", *QUESTIONS], lines), end="\n\n")
    inside = pl.concat(counts).group_by("question").agg(pl.sum("inside", "intervals"))
    cells = ([name, f"{n / of:.0%} of {of}"] for name, n, of in inside.sort("question").rows())
    print(markdown(["totals", "inside their 80% interval"], cells))


def buy_till_you_die(
    events: pl.DataFrame, rows: pl.DataFrame, today: date, horizon: int
) -> pl.DataFrame:
    """With `mbg_nbd`: purchases to come, times a mean amount pulled toward everyone's."""
    from lifetimes import ModifiedBetaGeoFitter

    daily = (
        events.filter(today >= DAY, pl.col("revenue") > 0)
        .group_by("user_id", "date")
        .agg(pl.sum("revenue"))
    )
    payers = daily.group_by("user_id").agg(
        frequency=pl.len() - 1,
        recency=(DAY.max() - DAY.min()).dt.total_days() / 7,
        age=(today - DAY.min()).dt.total_days() / 7,
        amount=(pl.sum("revenue") + daily["revenue"].mean()) / (pl.len() + 1),
    )
    history = ("frequency", "recency", "age")
    fitted = ModifiedBetaGeoFitter(1e-3).fit(*payers.select(history).to_numpy().T)
    rows = rows.join(payers, on="user_id", how="left")
    weeks = (horizon - (today - rows["install_date"]).dt.total_days().to_numpy()) / 7
    purchases = fitted.conditional_expected_number_of_purchases_up_to_time(
        weeks, *rows.select(history).fill_null(1).to_numpy().T
    )
    return rows.with_columns(mbg_nbd=np.nan_to_num(purchases).clip(0) * rows["amount"].fill_null(0))


def simulated_running(seeds: int, horizon: int = 180) -> None:
    found = []
    for index, scenario in enumerate(SCENARIOS):
        for seed in range(FIRST_SEED + 100 * index, FIRST_SEED + 100 * index + seeds):
            game = simulate_game(
                150_000,
                450,
                seed,
                scenario=scenario,
                revenue="purchases",
                details=(),
                days_after=horizon,
            )
            known = read_events(game.events, users=game.users, as_of=game.today)
            rows = predict(train_ltv(known).model, known).table.lazy().collect()
            events = game.events.select(
                pl.col("user_id").cast(pl.String), "revenue", date=pl.col("timestamp").cast(pl.Date)
            ).drop_nulls()
            rows = buy_till_you_die(
                events, running(events, rows, game.today, horizon), game.today, horizon
            )
            found += [
                {"game": scenario, "model": name, **missed(rows, name)}
                for name in ("forecast", "mbg_nbd")
            ]
    sums = pl.DataFrame(found).group_by("game", "model", maintain_order=True).sum()
    errors = sums.with_columns(error=pl.col("miss") / pl.col("actual")).pivot(
        "model", index="game", values="error"
    )
    errors = pl.concat([errors, errors.mean().with_columns(game=pl.lit("mean"))])
    print(
        markdown(
            ["game", "ltvtool", "MBG/NBD"],
            ([game, f"{ours:.1%}", f"{theirs:.1%}"] for game, ours, theirs in errors.iter_rows()),
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=("real", "running"))
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--logs", nargs="+", default=[])
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    if options.part == "running":
        simulated_running(options.seeds)
    elif options.folder is None:
        parser.error("real needs a FOLDER")
    else:
        real(options.folder, options.logs)


if __name__ == "__main__":
    main()
