"""The one backtest loop: deploy on a past date with what was known then, and evaluate later."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of, day_number
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.evaluation.family import DEFAULT, Candidate, Family, Metrics, Trainer
from ltvtool.evaluation.rows import in_groups
from ltvtool.evaluation.splits import Split, rolling_origins
from ltvtool.options.any_family import DEFAULT_DATES, MAX_DATES, BacktestOptions
from ltvtool.progress import track

FROZEN = "frozen"  # The first date's default model, never retrained.

_ACQUIRED_SHARE = 0.995  # Where acquisition has stopped, a few stragglers make no cohort.


@dataclass(frozen=True)
class Trial:
    """How one model did, deployed on one day."""

    day: int
    model: str
    n_rows: int
    metrics: Metrics


@dataclass(frozen=True)
class Backtest:
    """`skipped` says why a day allowed no trial."""

    horizon: int
    period: Period
    trials: Sequence[Trial]
    skipped: Mapping[int, str]

    @property
    def typical(self) -> Metrics:
        """The default model's means over the dates, with `bias` as the mean of its size."""
        own = [trial.metrics for trial in self.trials if trial.model == DEFAULT]
        return Metrics(
            bias=_mean_size([each.bias for each in own]),
            mape=_mean_size([each.mape for each in own]),
            auc=_mean_size([each.auc for each in own]),
        )


def run_backtest(
    family: Family, trainer: Trainer, activity: Activity, horizon: int, options: BacktestOptions
) -> Backtest:
    splits = _splits(family, activity, _days_of(horizon, trainer.period, family), options)
    trials: list[Trial] = []
    skipped: dict[int, str] = {}
    frozen: dict[str, Candidate] = {}
    for split in track(splits, "Replaying past dates", len(splits)):
        try:
            trained = trainer.train(activity.cut(split.origin), horizon)
            deployed = {**trained, **frozen} if options.baselines else {DEFAULT: trained[DEFAULT]}
            trials += list(_trials(family, deployed, split, options))
            frozen = frozen or {FROZEN: trained[DEFAULT]}
        except NotEnoughDataError as error:
            skipped[split.origin] = error.message
    if not trials:
        last = max(skipped)
        raise NotEnoughDataError(
            f"No past date could be replayed. As of {date_of(last)}: {skipped[last]}"
        )
    return Backtest(horizon, trainer.period, trials, skipped)


def last_install_day(activity: Activity) -> int:
    installs = activity.reduce(_installs_by_day).sort("install_day")
    is_reached = installs["len"].cum_sum() >= _ACQUIRED_SHARE * int(installs["len"].sum())
    return int(installs["install_day"].filter(is_reached)[0])


def _installs_by_day(shard: Shard) -> pl.DataFrame:
    return shard.users.group_by("install_day").len()


def _trials(
    family: Family,
    candidates: Mapping[str, Candidate],
    split: Split[Activity],
    options: BacktestOptions,
) -> Iterator[Trial]:
    activity, day = split.data, split.origin
    until = min(day + options.every, activity.as_of)
    deployed = activity.cut(until)
    for name, candidate in candidates.items():
        rows = family.outcomes(candidate(deployed, day, until), activity).drop_nulls(family.outcome)
        if rows.is_empty():
            raise NotEnoughDataError(f"No outcome is known for {date_of(day)}.")
        rows = in_groups(rows, options.by, family, activity)
        yield Trial(day, name, rows.height, family.metrics(rows))


def _days_of(horizon: int, period: Period, family: Family) -> int:
    """Until the horizon is surely over. A life starts with period 0, and months vary in length."""
    from_install = family.scores_new_installs
    days = math.ceil((horizon + from_install) * DAYS_PER_PERIOD[period]) - from_install
    return days + (period == "month")


def _splits(
    family: Family, activity: Activity, horizon_days: int, options: BacktestOptions
) -> list[Split[Activity]]:
    step, n_dates = options.every, options.dates or DEFAULT_DATES
    last = activity.as_of - horizon_days  # The latest day whose outcomes are all known.
    if family.scores_new_installs:
        last = min(last, last_install_day(activity)) - step
    if options.start is not None:
        first = day_number(options.start)
        if not activity.first_day < first <= last:
            raise NotEnoughDataError(
                f"--start {options.start} must be after the log starts, on "
                f"{date_of(activity.first_day)}, and no later than {date_of(last)} to be evaluated."
            )
        days = range(first, last + 1, step)[: options.dates]
        last, n_dates = days[-1], len(days)
    if n_dates > MAX_DATES:
        raise UsageError(f"--start and --every give {n_dates:,} dates; the limit is {MAX_DATES}.")
    wait, earliest = activity.as_of - last, activity.first_day + 1
    splits = list(rolling_origins(activity, wait, step, n_dates, earliest=earliest))
    if not splits:
        raise NotEnoughDataError(
            f"The log covers {activity.as_of - activity.first_day + 1} days: too few, or with "
            "too short a run of installs, to train on a past date and test on what followed.",
            hint="Use a shorter --horizon or --every.",
        )
    return splits


def _mean_size(values: Sequence[float | None]) -> float | None:
    known = [abs(value) for value in values if value is not None]
    return fmean(known) if known else None
