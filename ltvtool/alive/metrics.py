"""How a table of predictions compares with what its users went on to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from ltvtool.activity import Activity
from ltvtool.alive.holdout import logged_periods
from ltvtool.alive.scoring import EVENT_SEPARATOR
from ltvtool.alive.training import counting_of
from ltvtool.days import DAYS_PER_PERIOD, MAX_DURATION_DAYS, day_number
from ltvtool.errors import InputError
from ltvtool.evaluation import classification, regression
from ltvtool.evaluation.family import Metrics
from ltvtool.features.rfm import require_events, visits_between
from ltvtool.groups import COHORT
from ltvtool.options.alive import VisitOptions

EXPECTED = "expected_active_days"
OUTCOME = "actual_active_days"

_SETTINGS = ("as_of", "horizon", "period", "event")
_MAX_SETTINGS = 400
_LEAST_IN_TOP_BAND = 100
_BAND_STARTS = (1, 2, 3, 4, 7, 15, 30, 60, 120)


def outcomes(predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    """With the visits and revenue of each row's horizon, where the log covers it."""
    _require(predictions, ("user_id", "as_of", "horizon"))
    settings = [name for name in _SETTINGS if name in predictions.columns]
    if predictions.select(settings).n_unique() > _MAX_SETTINGS:
        raise InputError(f"The table mixes more runs than the limit of {_MAX_SETTINGS}.")
    runs = predictions.drop(OUTCOME, "actual_revenue", strict=False).partition_by(settings)
    return pl.concat((_with_outcomes(run, activity) for run in runs), how="diagonal_relaxed")


def _with_outcomes(run: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    first = run.row(0, named=True)
    events = first["event"].split(EVENT_SEPARATOR) if first.get("event") else ()
    counting = counting_of(VisitOptions.of({"period": first.get("period"), "event": events}))
    horizon, most = first["horizon"], MAX_DURATION_DAYS / DAYS_PER_PERIOD[counting.period]
    if first["as_of"] is None or not 1 <= (horizon or 0) <= most:
        raise InputError(
            "The predictions do not say when they were made, or for how long.",
            hint="When scoring a summary table, give its last day with --as-of.",
        )
    as_of = day_number(first["as_of"])
    logged_share = logged_periods(activity, counting, as_of, horizon) / horizon
    is_covered = as_of + 1 >= activity.first_day and as_of < activity.as_of
    is_over = is_covered and counting.last_day(as_of, horizon) <= activity.as_of
    if not is_over or not logged_share:
        return run.with_columns(pl.lit(None, pl.Int64).alias(OUTCOME))
    require_events(activity, counting)
    later = visits_between(activity, counting, as_of, horizon)
    later = later.rename({"visits": OUTCOME, "revenue": "actual_revenue"})
    run = run.join(later, on="user_id", how="left", maintain_order="left")
    if not run[OUTCOME].count():
        raise InputError(
            "None of the predicted users is in --events.", "Pass a later log of the same game."
        )
    if logged_share < 1 and {"p_alive", "p_active"} <= {*run.columns}:
        # Of those alive, as if visits came at a steady rate.
        stays_away = (1 - pl.col("p_active") / pl.col("p_alive")).fill_nan(1).clip(0, 1)
        run = run.with_columns(p_active=pl.col("p_alive") * (1 - stays_away**logged_share))
    return run.with_columns(
        pl.col(OUTCOME, "actual_revenue").fill_null(0),
        pl.col("^expected_(active_days|revenue)$") * logged_share,
        logged_share=logged_share,
    )


@dataclass(frozen=True, kw_only=True)
class AliveMetrics(Metrics):
    """`mape` is over the cohorts of `--by`, or else over bands of frequency."""

    brier: float
    returners_bias: float | None
    revenue_bias: float | None


def alive_metrics(rows: pl.DataFrame) -> AliveMetrics:
    _require(rows, (EXPECTED, "p_active"))
    returned, chances = rows[OUTCOME] > 0, rows["p_active"]
    cohort = pl.col(COHORT) if COHORT in rows.columns else _band(_band_starts(rows))
    cohorts = _totals(rows, cohort)
    revenue_bias = None
    if {"expected_revenue", "actual_revenue"} <= set(rows.columns):
        priced = rows.drop_nulls(["expected_revenue", "actual_revenue"])
        revenue_bias = regression.bias(priced["actual_revenue"], priced["expected_revenue"])
    return AliveMetrics(
        bias=regression.bias(rows[OUTCOME], rows[EXPECTED]),
        mape=regression.mape(cohorts["actual"], cohorts["predicted"]),
        auc=classification.auc(returned, chances),
        brier=classification.brier(returned, chances),
        returners_bias=regression.bias(returned, chances),
        revenue_bias=revenue_bias,
    )


def frequency_bands(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Predicted and actual totals of each band of frequency, and of everyone."""
    starts = _band_starts(rows)
    labels = [
        str(low) if high == low + 1 else f"{low}-{high - 1}" for low, high in pairwise(starts)
    ]
    names = pl.Series([*labels, f"{starts[-1]}+"])
    bands = _totals(rows, _band(starts))
    bands = bands.with_columns(frequency=names.gather(bands["group"])).drop("group")
    everyone = _totals(rows, pl.lit(0)).drop("group").with_columns(frequency=pl.lit("all"))
    return bands, everyone


def _band_starts(rows: pl.DataFrame) -> list[int]:
    """The top band takes in those above it until it has enough users to judge by."""
    _require(rows, ("frequency",))
    enough = min(_LEAST_IN_TOP_BAND, rows.height)
    return [0, *(start for start in _BAND_STARTS if (rows["frequency"] >= start).sum() >= enough)]


def _band(starts: Sequence[int]) -> pl.Expr:
    return pl.sum_horizontal(pl.lit(0), *(pl.col("frequency") >= start for start in starts[1:]))


def _totals(rows: pl.DataFrame, group: pl.Expr) -> pl.DataFrame:
    totals = (
        rows.with_columns(group=group)
        .group_by("group")
        .agg(
            users=pl.len(),
            # Polars adds a group's floats in no fixed order, which shows in the last digits.
            predicted=pl.col(EXPECTED).sum().round(6),
            actual=pl.col(OUTCOME).sum(),
            p_active=pl.col("p_active").mean().round(9),
            returned=(pl.col(OUTCOME) > 0).mean(),
        )
    )
    return regression.with_bias(totals.sort("group"))


def _require(rows: pl.DataFrame, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in rows.columns]:
        raise InputError(f"The P(alive) table cannot be judged without {', '.join(missing)}.")
