"""The jobs that `run` chains: what each is asked, and which files it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.errors import NotEnoughDataError
from ltvtool.jobs.backtest import backtest
from ltvtool.jobs.features import build_features
from ltvtool.jobs.fit_retention import fit_retention
from ltvtool.jobs.forecast import forecast
from ltvtool.jobs.p_alive import p_alive
from ltvtool.jobs.predict import predict
from ltvtool.jobs.train_churn import train_churn
from ltvtool.jobs.train_ltv import train_ltv
from ltvtool.modelfile import Model
from ltvtool.notes import Note
from ltvtool.options.alive import PAliveOptions
from ltvtool.options.any_family import BacktestOptions, FeaturesOptions, PredictOptions
from ltvtool.options.churn import TrainChurnOptions
from ltvtool.options.forecast import ForecastOptions
from ltvtool.options.ltv import TrainLtvOptions
from ltvtool.options.retention import FitRetentionOptions
from ltvtool.options.run import RunOptions
from ltvtool.output.tables import Frame
from ltvtool.report.content import Report
from ltvtool.report.pages.run import of_shorter_horizon
from ltvtool.result import Result

# Reports by the name of their part, and files by name. A table's extension follows --format.
Made = tuple[Mapping[str, Report], Mapping[str, Frame | Model | None]]
Data = TypeVar("Data")

_BACKTEST_DATES = 3
_SHORTER_HORIZONS = (90, 30, 14)
_LEAST_STEP, _MOST_STEP = 7, 60

_SILENCES = (14, 30, 60, 90)
_GAPS_OUTLASTED = 0.75
_GAP_SAMPLE = 50_000
_HORIZONS_IN_LOG = 6  # One each to have a history, to label and to check, with as much to spare.


@dataclass(frozen=True)
class Step(Generic[Data]):
    name: str
    do: Callable[[RunOptions, Data], Made]
    files: tuple[str, ...]


def _features(options: RunOptions, activity: Activity) -> Made:
    own = FeaturesOptions.of(options.picked("window", "horizon", "burn_in"))
    return {}, {"features.parquet": build_features(activity, options=own).table}


def _ltv(options: RunOptions, activity: Activity) -> Made:
    _require_revenue(activity)
    own = TrainLtvOptions.of(options.picked("window", "horizon", "burn_in", "seed", "calendar"))
    trained = train_ltv(activity, options=own)
    assert trained.model is not None
    model = trained.model
    scored, report = with_campaigns(options, lambda asked: predict(model, activity, options=asked))
    return {"ltv": report, "ltv_model": trained.report}, {
        "ltv": scored.table,
        "campaigns": scored.tables["campaigns"],
        "ltv.model": trained.model,
        "ltv_out_of_time": trained.table,
    }


def with_campaigns(
    options: RunOptions, score: Callable[[PredictOptions], Result]
) -> tuple[Result, Report]:
    """Costs that match no install do not take the LTV down with them."""
    scoring = options.picked("recent", "burn_in") | options.campaigns.given()
    try:
        scored = score(PredictOptions.of(scoring))
    except NotEnoughDataError as error:
        scored = score(PredictOptions.of(scoring | {"costs": None}))
        return scored, _noted(scored.report, Note(f"The costs are left out. {error}", problem=True))
    return scored, scored.report


def _forecast(options: RunOptions, activity: Activity) -> Made:
    _require_revenue(activity)
    own = options.picked("burn_in", "seed", "calendar") | options.campaigns.picked("store_fee")
    made = forecast(activity, options=ForecastOptions.of(own))
    return {"forecast": made.report}, {
        "forecast": made.table,
        "clv": made.tables["per_user"],
        "forecast.model": made.model,
    }


def _backtest(options: RunOptions, activity: Activity) -> Made:
    """At the horizon if the log is long enough, or else at the longest usual one that it allows."""
    _require_revenue(activity)
    last_install = max(activity.map(_last_install))
    shorter = [
        days for days in _SHORTER_HORIZONS if options.window[-1] < days < options.horizon[-1]
    ]
    reason = "Too few days of installs are old enough to check a past forecast against them."
    for horizon in (options.horizon[-1], *shorter):
        # Long steps hold more installs, and so less noise. Half is left to learn from.
        usable_days = min(activity.as_of - horizon, last_install) - activity.first_day + 1
        step = min(usable_days // (2 * _BACKTEST_DATES), _MOST_STEP)
        if step < _LEAST_STEP:
            continue
        dates = {"horizon": horizon, "every": step, "dates": _BACKTEST_DATES, "baselines": False}
        own = options.picked("burn_in", "seed") | dates | {"window": options.window[-1]}
        try:
            replayed = backtest(activity, options=BacktestOptions.of(own))
        except NotEnoughDataError as error:
            reason = error.message
        else:
            return {
                "backtest": of_shorter_horizon(replayed.report, horizon, options.horizon[-1])
            }, {"backtest": replayed.table}
    raise NotEnoughDataError(reason)


def _last_install(shard: Shard) -> int:
    return int(shard.users.select(pl.max("install_day").fill_null(0)).item())


def _retention(options: RunOptions, activity: Activity) -> Made:
    """Without revenue: its rougher LTV would only contradict the LTV model's."""
    own = {"horizon": options.horizon[-1], "burn_in": options.burn_in, "revenue": False}
    fitted = fit_retention(activity, options=FitRetentionOptions.of(own))
    return {"retention": fitted.report}, {
        "retention": fitted.table,
        "retention.model": fitted.model,
    }


def _churn(options: RunOptions, activity: Activity) -> Made:
    horizon = _churn_horizon(activity) if options.churn_horizon is None else options.churn_horizon
    trained = train_churn(
        activity, options=TrainChurnOptions.of({"horizon": horizon, "seed": options.seed})
    )
    assert trained.model is not None
    scored = predict(trained.model, activity, options=PredictOptions.of({}))
    report = scored.report
    if options.churn_horizon is None and horizon != _SILENCES[0]:
        text = (
            f"Churn is {horizon} silent days, as many users come back after more than "
            f"{_SILENCES[0]} (--churn-horizon overrides)."
        )
        report = _noted(report, Note(text))
    return {"churn": report, "churn_model": trained.report}, {
        "churn": scored.table,
        "churn.model": trained.model,
        "churn_out_of_time": trained.table,
    }


def _churn_horizon(activity: Activity) -> int:
    """The shortest usual silence that outlasts most gaps between visits, and that the log allows.

    Two quiet weeks are churn in a game, and nothing special in a shop.
    """
    gaps = activity.sample(_GAP_SAMPLE).reduce(_gaps)["gap"]
    usual = gaps.quantile(_GAPS_OUTLASTED) or 0
    longest = (activity.as_of - activity.first_day) / _HORIZONS_IN_LOG
    allowed = [_SILENCES[0], *(days for days in _SILENCES[1:] if days <= longest)]
    return next((days for days in allowed if days >= usual), allowed[-1])


def _gaps(shard: Shard) -> pl.DataFrame:
    visits = shard.days.filter(pl.col("events") > 0)
    return visits.select(gap=pl.col("day").diff().filter(pl.col("user").diff() == 0))


def _alive(options: RunOptions, activity: Activity) -> Made:
    fitted = p_alive(activity, options=PAliveOptions.of(options.picked("seed")))
    return {"p_alive": fitted.report}, {"p_alive": fitted.table, "p_alive.model": fitted.model}


def _noted(report: Report, note: Note) -> Report:
    return replace(report, notes=[*report.notes, note])


def _require_revenue(activity: Activity) -> None:
    if not activity.has_revenue:
        raise NotEnoughDataError("The log has no revenue.")


# The longest come first, so that side by side they finish together.
STEPS = (
    Step("ltv", _ltv, ("ltv", "campaigns", "ltv.model", "ltv_out_of_time")),
    Step("churn", _churn, ("churn", "churn.model", "churn_out_of_time")),
    Step("backtest", _backtest, ("backtest",)),
    Step("forecast", _forecast, ("forecast", "clv", "forecast.model")),
    Step("p-alive", _alive, ("p_alive", "p_alive.model")),
    Step("retention", _retention, ("retention", "retention.model")),
    Step("features", _features, ("features.parquet",)),
)
