"""The `backtest` job: replay deployment at past dates, for any family."""

import math
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of, parse_duration
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.evaluation.arguments import Rate, parse_day, parse_period
from ltvtool.evaluation.backtest import Replay
from ltvtool.evaluation.backtest_report import backtest_report, trials_table
from ltvtool.evaluation.family import accepted
from ltvtool.evaluation.gates import Gates
from ltvtool.evaluation.groups import By, parse_by
from ltvtool.features.leaks import without_leaks
from ltvtool.ingest.inputs import read_input
from ltvtool.jobs.families import (
    FAMILIES,
    NotApplicableError,
    family_named,
    options_for,
    split_reading,
)
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.result import Result
from ltvtool.wording import counted

DEFAULT_DATES = 6
MAX_DATES = 120


def backtest(
    events: Any,
    *,
    for_: str = "ltv",
    horizon: int | str | None = None,
    every: int | str = 30,
    dates: int | None = None,
    start: date | str | None = None,
    by: By = None,
    baselines: bool = True,
    max_bias: Rate = None,
    max_mape: Rate = None,
    min_auc: Rate = None,
    seed: int = 0,
    **options: Any,
) -> Result:
    """Train on each of several past dates, `every` days apart, and judge by what came next.

    The dates are the latest whose outcomes are known, or run from `start`. Other options are the
    reading options and the family's own, such as `window`. The table has a row per date and model.
    """
    family = family_named(for_)
    reading, given = split_reading(options)
    own = options_for(family.train, for_, given)
    if by and for_ != "ltv":
        raise NotApplicableError(["by"], for_)
    gates = Gates.of(max_bias, max_mape, min_auc)
    period = parse_period(own.get("period", "day"))
    periods = parse_duration(
        f"{family.DEFAULT_HORIZON}d" if horizon is None else horizon, "--horizon", period
    )
    step = parse_duration(every, "--every")
    first = None if start is None else parse_day(start, "--start")
    if dates is not None and not 1 <= dates <= MAX_DATES:
        raise UsageError(f"--dates {dates} is not from 1 to the limit of {MAX_DATES}.")

    # A column written with hindsight shows best in the whole log, and would flatter every date.
    activity = without_leaks(
        read_input(
            events, ReadOptions.of(reading), family.needs(None, **accepted(family.needs, own))
        )
    )
    entry = FAMILIES[for_]
    last = activity.as_of - _days_to_wait(periods, period, entry.scores_new_installs)
    if entry.scores_new_installs:
        last = min(last, _last_install_day(activity)) - step
    days = _replay_days(activity, last, step, first, dates)
    replay = Replay(family, activity, periods, step, seed, parse_by(by), baselines, own)
    trials, skipped = replay.run(days)
    if not trials:
        raise NotEnoughDataError(
            f"No past date could be replayed. As of {date_of(days[-1])}: {skipped[days[-1]]}"
        )
    report = backtest_report(
        entry.subject,
        trials,
        entry.error,
        entry.total.format(horizon=periods, period=period, span=counted(periods, period)),
        "one group's" if by else entry.part,
    )
    notes = [Note(f"{date_of(day)} is skipped: {why}") for day, why in skipped.items()]
    report = replace(
        report,
        as_of=activity.as_of_date,
        notes=[*activity.notes, *notes],
        values={"kind": for_, "horizon": periods, "period": period, **report.values},
    )
    failed = gates.failures({**report.values, "bias": report.values["absolute_bias"]})
    return Result(report, trials_table(trials), failed_gates=failed)


def _days_to_wait(periods: int, period: Period, from_install: bool) -> int:
    """Until the horizon is surely over. A life starts with period 0, and months vary in length."""
    days = math.ceil((periods + from_install) * DAYS_PER_PERIOD[period]) - from_install
    return days + (period == "month")


def _last_install_day(activity: Activity) -> int:
    """Where acquisition has stopped, a few stragglers do not make a cohort to score."""
    installs = activity.reduce(_installs_by_day).sort("install_day")
    is_reached = installs["len"].cum_sum() >= 0.995 * int(installs["len"].sum())
    return int(installs["install_day"].filter(is_reached)[0])


def _installs_by_day(shard: Shard) -> pl.DataFrame:
    return shard.users.group_by("install_day").len()


def _replay_days(
    activity: Activity, last: int, step: int, first: int | None, n_dates: int | None
) -> list[int]:
    """`last` is the latest day whose predictions can all be judged."""
    if first is None:
        days = sorted(range(last, activity.first_day, -step)[: n_dates or DEFAULT_DATES])
    else:
        days = list(range(first, last + 1, step)[:n_dates])
    if first is not None and not (days and first > activity.first_day):
        raise NotEnoughDataError(
            f"--start {date_of(first)} must be after the log starts, on "
            f"{date_of(activity.first_day)}, and no later than {date_of(last)} to be judged."
        )
    if not days:
        raise NotEnoughDataError(
            f"The log covers {activity.as_of - activity.first_day + 1} days: too few, or with "
            "too short a run of installs, to train on a past date and then judge by what followed.",
            hint="Use a shorter --horizon or --every.",
        )
    if len(days) > MAX_DATES:
        raise UsageError(
            f"--start and --every give {len(days):,} dates; the limit is {MAX_DATES}.",
        )
    return days
