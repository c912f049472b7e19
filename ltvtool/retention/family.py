"""Retention as `evaluate` and `backtest` see it."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of, day_number
from ltvtool.errors import UsageError
from ltvtool.evaluation.family import DEFAULT, Candidate, Family, Metrics, Trainer
from ltvtool.evaluation.regression import bias, mape, weighted_mape
from ltvtool.features.cohorts import Scope, cohort_needs, cohorts_of, count_cells
from ltvtool.features.installs import Installs, find_installs
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.retention import CurveOptions
from ltvtool.retention import projection
from ltvtool.retention.forecast import with_sampling_noise
from ltvtool.retention.model import KIND, RetentionModel
from ltvtool.retention.training import Training, check_choices

OUTCOME = "observed"

_BASELINES = ("power", "sbg")


@dataclass(frozen=True, kw_only=True)
class RetentionMetrics(Metrics):
    weighted_mape: float | None
    coverage: float | None


def outcomes(predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    """Retention counted over what the fit never saw: later installs, and later periods of life."""
    first = predictions.row(0, named=True)
    unit = first.get("unit", "day")
    if unit not in DAYS_PER_PERIOD:
        raise UsageError(
            f"These predictions count {unit}s, which cannot be found in a log.",
            hint="Fit again with --period day, week or month.",
        )
    if "installed_through" in first:
        scope = Scope(day_number(first["as_of"]), first["installed_through"])
    elif first.get("as_of"):
        seen_through = first.get("fitted_through") or np.inf
        scope = Scope(seen_by_day=day_number(first["as_of"]), seen_through_period=seen_through)
    else:
        scope = Scope()
    by = _grouped_by(predictions)
    installs = find_installs(activity, first.get("burn_in"))
    cells = count_cells(activity, installs, cast(Period, unit), by, scope)
    known = cells.filter(pl.col("period") > 0).select(
        *by, "period", pl.col("users").cast(pl.Int64), observed=pl.col("active") / pl.col("users")
    )
    rows = predictions.drop("observed", "users", strict=False).cast(dict.fromkeys(by, pl.String))
    rows = rows.join(known, on=[*by, "period"], how="left", maintain_order="left")
    return rows.with_columns(in_sample=False)


def retention_metrics(rows: pl.DataFrame) -> RetentionMetrics:
    """Period 0 is left out, as it is not a forecast. Periods weigh as many users as they count."""
    rows = rows.filter(pl.col("period") > 0)
    users = rows["users"].fill_null(1) if "users" in rows.columns else 1
    actual, predicted = rows[OUTCOME] * users, rows["predicted"] * users
    coverage = None
    if {"lower", "upper"} <= set(rows.columns):
        coverage = rows.select(pl.col(OUTCOME).is_between("lower", "upper").mean()).item()
    return RetentionMetrics(
        bias=bias(actual, predicted),
        mape=mape(actual, predicted),
        weighted_mape=weighted_mape(actual, predicted),
        coverage=coverage,
    )


class RetentionFamily(Family):
    name = KIND
    columns = projection.COLUMNS
    key = ("period", "group")
    outcome = OUTCOME
    default_horizon = 90
    scores_new_installs = True

    outcomes = staticmethod(outcomes)
    metrics = staticmethod(retention_metrics)

    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer:
        own = options.chosen(CurveOptions, self.name)
        check_choices(own.model, None)
        return Trainer(cohort_needs(()), partial(_train, own), own.period or "day")

    def needs(self, predictions: pl.DataFrame) -> Needs:
        return cohort_needs(_grouped_by(predictions))


def _train(options: CurveOptions, activity: Activity, horizon: int) -> dict[str, Candidate]:
    model, unit = options.model, options.period or "day"
    installs = find_installs(activity, options.burn_in)
    training = Training.of(cohorts_of(activity, installs, unit))
    rivals = {name: name for name in _BASELINES if name != model and name in training.estimates}
    return {
        label: partial(_deployed, training.model(name, horizon), installs)
        for label, name in {DEFAULT: model, **rivals}.items()
    }


def _deployed(
    model: RetentionModel, installs: Installs, activity: Activity, day: int, until: int
) -> pl.DataFrame:
    """The curve for those who install after `day`, with the range for as many as they are."""
    spec = model.spec
    arrivals = count_cells(activity, installs, "day", (), Scope(day, until))
    curve = with_sampling_noise(
        model.forecast(spec.horizon), arrivals["users"].to_numpy().max(initial=1)
    )
    return pl.DataFrame({"period": np.arange(spec.horizon + 1), **vars(curve)}).with_columns(
        unit=pl.lit(spec.unit),
        as_of=date_of(day),
        installed_through=until,
        burn_in=installs.burn_in_end - installs.log_start,
    )


def _grouped_by(predictions: pl.DataFrame) -> list[str]:
    return predictions["grouped_by"][0].split(",") if "grouped_by" in predictions.columns else []
