"""The jobs that `run` chains: what each is asked, and which files it leaves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.errors import NotEnoughDataError
from ltvtool.jobs.backtest import backtest
from ltvtool.jobs.features import build_features
from ltvtool.jobs.fit_retention import fit_retention
from ltvtool.jobs.p_alive import p_alive
from ltvtool.jobs.predict import predict
from ltvtool.jobs.run_plan import Plan
from ltvtool.jobs.train_churn import train_churn
from ltvtool.jobs.train_ltv import train_ltv
from ltvtool.modelfile import Model
from ltvtool.notes import Note
from ltvtool.output.tables import Frame
from ltvtool.report.content import Report

# Reports by the name of their part, and files by name. A table's extension follows --format.
Made = tuple[Mapping[str, Report], Mapping[str, Frame | Model | None]]

_BACKTEST_DATES = 3
_SHORTER_HORIZONS = (90, 30, 14)
_LEAST_STEP, _MOST_STEP = 7, 60

_SILENCES = (14, 30, 60, 90)
_GAPS_OUTLASTED = 0.75
_GAP_SAMPLE = 50_000
_HORIZONS_IN_LOG = 6  # One each to have a history, to label and to check, with as much to spare.


@dataclass(frozen=True)
class Step:
    name: str
    do: Callable[[Plan, Activity], Made]
    files: tuple[str, ...]


def _features(plan: Plan, activity: Activity) -> Made:
    made = build_features(activity, window=plan.window, horizon=plan.horizon, burn_in=plan.burn_in)
    return {}, {"features.parquet": made.table}


def _ltv(plan: Plan, activity: Activity) -> Made:
    _require_revenue(activity)
    trained = train_ltv(
        activity, window=plan.window, horizon=plan.horizon, burn_in=plan.burn_in, seed=plan.seed
    )
    assert trained.model is not None
    score = partial(
        predict,
        trained.model,
        activity,
        recent=plan.recent,
        store_fee=plan.store_fee,
        target_roas=plan.target_roas,
        burn_in=plan.burn_in,
    )
    by = plan.by or [name for name in activity.attributes if name == "channel"]
    try:
        scored = score(by=by, costs=plan.costs)
        report = scored.report
    except NotEnoughDataError as error:
        scored = score(by=by)
        report = _noted(scored.report, Note(f"The costs are left out. {error}", problem=True))
    return {"ltv": report, "ltv_model": trained.report}, {
        "ltv": scored.table,
        "campaigns": scored.tables["campaigns"],
        "ltv.model": trained.model,
        "ltv_out_of_time": trained.table,
    }


def _backtest(plan: Plan, activity: Activity) -> Made:
    """At the horizon if the log is long enough, or else at the longest usual one that it allows."""
    _require_revenue(activity)
    last_install = max(activity.map(_last_install))
    shorter = [days for days in _SHORTER_HORIZONS if plan.last_window < days < plan.last_horizon]
    reason = "Too few days of installs are old enough to check a past forecast against them."
    for horizon in (plan.last_horizon, *shorter):
        # Long steps hold more installs, so luck counts for less. Half is left to learn from.
        usable_days = min(activity.as_of - horizon, last_install) - activity.first_day + 1
        step = min(usable_days // (2 * _BACKTEST_DATES), _MOST_STEP)
        if step < _LEAST_STEP:
            continue
        try:
            replayed = backtest(
                activity,
                horizon=horizon,
                window=plan.last_window,
                every=step,
                dates=_BACKTEST_DATES,
                baselines=False,
                burn_in=plan.burn_in,
                seed=plan.seed,
            )
        except NotEnoughDataError as error:
            reason = error.message
        else:
            return {"backtest": replayed.report}, {"backtest": replayed.table}
    raise NotEnoughDataError(reason)


def _last_install(shard: Shard) -> int:
    return int(shard.users.select(pl.max("install_day").fill_null(0)).item())


def _retention(plan: Plan, activity: Activity) -> Made:
    """Without revenue: its rougher LTV would only contradict the LTV model's."""
    fitted = fit_retention(activity, horizon=plan.last_horizon, burn_in=plan.burn_in, revenue=False)
    return {"retention": fitted.report}, {
        "retention": fitted.table,
        "retention.model": fitted.model,
    }


def _churn(plan: Plan, activity: Activity) -> Made:
    horizon = _churn_horizon(activity) if plan.churn_horizon is None else plan.churn_horizon
    trained = train_churn(activity, horizon=horizon, seed=plan.seed)
    assert trained.model is not None
    scored = predict(trained.model, activity)
    report = scored.report
    if plan.churn_horizon is None and horizon != _SILENCES[0]:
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


def _alive(plan: Plan, activity: Activity) -> Made:
    fitted = p_alive(activity, seed=plan.seed)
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
    Step("retention", _retention, ("retention", "retention.model")),
    Step("p-alive", _alive, ("p_alive", "p_alive.model")),
    Step("features", _features, ("features.parquet",)),
)
