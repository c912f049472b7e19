"""Retention, as `predict`, `evaluate` and `backtest` reach it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.days import DAYS_PER_PERIOD, Period, date_of, day_number
from ltvtool.errors import InputError, UsageError
from ltvtool.evaluation.arguments import Rate, parse_period
from ltvtool.evaluation.regression import bias, mape, weighted_mape
from ltvtool.evaluation.sections import joined
from ltvtool.features.cohorts import Cohorts, Scope, cohorts_of, count_cells
from ltvtool.features.installs import Installs as RealInstalls
from ltvtool.features.installs import find_installs
from ltvtool.ingest.inputs import cohort_needs, read_cohorts
from ltvtool.ingest.tables.retention import CohortLayout
from ltvtool.ingest.tables.schedule import Installs, read_installs
from ltvtool.modelfile import ModelFile
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.report.content import Chart, Figure, Report, Series
from ltvtool.result import Result
from ltvtool.retention import projection
from ltvtool.retention.decisions import Terms, parse_periods
from ltvtool.retention.forecast import with_sampling_noise
from ltvtool.retention.model import AUTO, RetentionModel
from ltvtool.retention.outlook_report import outlook_sections
from ltvtool.retention.projection import Projection
from ltvtool.retention.training import Training, check_choices
from ltvtool.wording import counted, shown

COLUMNS = projection.COLUMNS
KEY = ("period", "group")
OUTCOME = "observed"
DEFAULT_HORIZON = 90

_BASELINES = ("power", "sbg")


@dataclass(frozen=True)
class _Deployed:
    model: RetentionModel
    installs: RealInstalls


def load(file: ModelFile) -> RetentionModel:
    return RetentionModel.from_file(file)


def predict(
    model: RetentionModel,
    source: Any,
    reading: dict[str, Any],
    *,
    horizon: int | str | None = None,
    burn_in: int | str | None = None,
    values: str | None = None,
    arpdau: float | None = None,
    ad_share: Rate = None,
    cpi: float | None = None,
    store_fee: Rate = None,
    installs: Installs = None,
    target_dau: float | None = None,
) -> Result:
    """The saved curve and its decisions, beside what a log or table shows if one is given."""
    spec = model.spec
    planned = read_installs(installs, spec.unit)
    terms = Terms.of(arpdau, ad_share, cpi, store_fee, planned, target_dau)
    last = spec.horizon if horizon is None else parse_periods(horizon, "--horizon", spec.unit)
    cohorts = None
    if source is not None:
        period = spec.unit if spec.unit in DAYS_PER_PERIOD else None
        layout = CohortLayout(period, spec.by, burn_in, values)
        cohorts = read_cohorts(source, ReadOptions.of(reading), layout)
        if cohorts.unit != spec.unit and "period" not in (cohorts.unit, spec.unit):
            raise InputError(f"The model counts {spec.unit}s, and this input {cohorts.unit}s.")
    projected = Projection(model, cohorts, last, terms, _is_after(cohorts, model))
    table = projected.table()
    sections = outlook_sections(projected)
    seen = table.filter(pl.col("period") > 0, pl.col(OUTCOME).is_not_null())
    if seen.height:
        caveat = " The fit may have seen some of it." if seen["in_sample"].any() else ""
        sections.append(Report("", None, [_verdict(seen) + caveat]))
    if n_new := len(projected.groups) - len(spec.groups):
        text = f"Not in the model, so given everyone's curve: {counted(n_new, 'group')}."
        sections.append(Report("", None, notes=[Note(text)]))
    as_of = cohorts.as_of if cohorts else spec.as_of
    return Result(joined("Retention", as_of, sections, cohorts.notes if cohorts else ()), table)


def needs(predictions: pl.DataFrame | None) -> Needs:
    return cohort_needs(() if predictions is None else _grouped_by(predictions))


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


def metrics(rows: pl.DataFrame) -> Sequence[Figure]:
    """Period 0 is left out, as it is not a forecast. Periods weigh as many users as they count."""
    rows = rows.filter(pl.col("period") > 0)
    users = rows["users"].fill_null(1) if "users" in rows.columns else 1
    actual, predicted = rows[OUTCOME] * users, rows["predicted"] * users
    coverage = None
    if {"lower", "upper"} <= set(rows.columns):
        coverage = rows.select(pl.col(OUTCOME).is_between("lower", "upper").mean()).item()
    error = weighted_mape(actual, predicted)
    return [
        Figure("bias", "Bias", bias(actual, predicted), "change", "forecast over actual, less 1"),
        Figure("mape", "MAPE", mape(actual, predicted), "percent", "the mean error of a period"),
        Figure("weighted_mape", "Error", error, "percent", "absolute errors over actuals"),
        Figure("coverage", "In 80% range", coverage, "percent", "of the periods"),
    ]


def judge(rows: pl.DataFrame) -> Report:
    users = pl.col("users").fill_null(1) if "users" in rows.columns else pl.col("period") * 0 + 1
    curve = (
        rows.filter(pl.col("period") > 0)
        .group_by("period")
        .agg((pl.col("predicted", OUTCOME) * users).sum() / users.sum())
        .sort("period")
    )
    periods = curve["period"].to_list()
    series = [
        Series("forecast", periods, curve["predicted"].to_list()),
        Series("observed", periods, curve[OUTCOME].to_list(), "points"),
    ]
    title = "Forecast and observed retention"
    chart = Chart(
        "retention", title, series, "Period", "Retention", y_unit="percent", in_terminal=True
    )
    return Report("", None, [_verdict(rows)], [chart] if periods else [])


def train(
    activity: Activity,
    horizon: int,
    seed: int,
    *,
    model: str = AUTO,
    period: str = "day",
    burn_in: int | str | None = None,
) -> Mapping[str, Any]:
    check_choices(model, None)
    unit = parse_period(period)
    installs = find_installs(activity, burn_in)
    training = Training.of(cohorts_of(activity, installs, unit))
    rivals = {name: name for name in _BASELINES if name != model and name in training.estimates}
    return {
        label: _Deployed(training.model(name, horizon), installs)
        for label, name in {"default": model, **rivals}.items()
    }


def forecast(model: _Deployed, activity: Activity, day: int, until: int) -> pl.DataFrame:
    """The curve for those who install after `day`, with the range for as many as they are."""
    spec = model.model.spec
    arrivals = count_cells(activity, model.installs, "day", (), Scope(day, until))
    curve = with_sampling_noise(
        model.model.forecast(spec.horizon), arrivals["users"].to_numpy().max(initial=1)
    )
    return pl.DataFrame({"period": np.arange(spec.horizon + 1), **vars(curve)}).with_columns(
        unit=pl.lit(spec.unit),
        as_of=date_of(day),
        installed_through=until,
        burn_in=model.installs.burn_in_end - model.installs.log_start,
    )


def _grouped_by(predictions: pl.DataFrame) -> list[str]:
    return predictions["grouped_by"][0].split(",") if "grouped_by" in predictions.columns else []


def _is_after(cohorts: Cohorts | None, model: RetentionModel) -> bool:
    """Whether every user is known to have installed after the fit. Cohorts are named by date."""
    as_of = model.spec.as_of
    if cohorts is None or as_of is None or not cohorts.is_log:
        return False
    return bool((cohorts.cells["cohort"] > as_of.isoformat()).all())


def _verdict(rows: pl.DataFrame) -> str:
    figures = {figure.key: shown(figure.value, figure.unit) for figure in metrics(rows)}
    return (
        f"The forecast is {figures['weighted_mape']} off the retention observed, with a bias of "
        f"{figures['bias']}."
    )
