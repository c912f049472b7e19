"""Retention as `evaluate` and `backtest` see it."""

from functools import partial
from typing import cast

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of, day_number
from ltvtool.errors import UsageError
from ltvtool.evaluation.family import DEFAULT, Candidate, Family, Trainer
from ltvtool.features.cohorts import Scope, cohort_needs, cohorts_of, count_cells
from ltvtool.features.installs import Installs, find_installs
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.retention import CurveOptions
from ltvtool.retention import projection
from ltvtool.retention.curve import with_sampling_noise
from ltvtool.retention.metrics import OUTCOME, retention_metrics
from ltvtool.retention.model import KIND, RetentionModel, check_model_name
from ltvtool.retention.training import Training

_BASELINES = ("power", "sbg")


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
        check_model_name(own.model)
        return Trainer(cohort_needs(()), partial(_train, own), own.period or "day")

    def needs(self, predictions: pl.DataFrame) -> Needs:
        return cohort_needs(_grouped_by(predictions))


def _train(options: CurveOptions, activity: Activity, horizon: int) -> dict[str, Candidate]:
    model, unit = options.model, options.period or "day"
    installs = find_installs(activity, options.burn_in)
    training = Training.of(cohorts_of(activity, installs, unit))
    rivals = {name: name for name in _BASELINES if name != model and name in training.formula_fits}
    return {
        label: partial(_deployed, training.model(name, horizon), installs)
        for label, name in {DEFAULT: model, **rivals}.items()
    }


def _deployed(
    model: RetentionModel, installs: Installs, activity: Activity, day: int, until: int
) -> pl.DataFrame:
    """The curve for those who install after `day`, with the range for as many as they are."""
    arrivals = count_cells(activity, installs, "day", (), Scope(day, until))
    curve = with_sampling_noise(
        model.forecast(model.horizon), arrivals["users"].to_numpy().max(initial=1)
    )
    return pl.DataFrame({"period": np.arange(model.horizon + 1), **vars(curve)}).with_columns(
        unit=pl.lit(model.unit),
        as_of=date_of(day),
        installed_through=until,
        burn_in=installs.burn_in_end - installs.log_start,
    )


def _grouped_by(predictions: pl.DataFrame) -> list[str]:
    return predictions["grouped_by"][0].split(",") if "grouped_by" in predictions.columns else []
