"""The part of a retention report that tells of the fit: the models compared, and the cohorts."""

import numpy as np
import polars as pl

from ltvtool.features.cohorts import Cohorts
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, HeatMap, Report, Table
from ltvtool.retention.comparison import Comparison
from ltvtool.retention.curves import FORMULAS
from ltvtool.retention.evidence import Evidence
from ltvtool.retention.model import AUTO, Spec
from ltvtool.retention.training import Training
from ltvtool.wording import Value, counted, shown

_FAR = 10  # Times the last fitted period.
_FEW_RETURNS = 30
_JAGGED = 10
_HEAT_MAP_ROWS, _HEAT_MAP_COLUMNS = 24, 24


def fit_sections(
    spec: Spec, training: Training, comparison: Comparison, cohorts: Cohorts, stated_kind: bool
) -> list[Report]:
    notes = _cautions(spec, training, stated_kind)
    return [
        _compared(spec, training, comparison),
        _parameters(spec, training),
        Report("", None, blocks=_heat_map(cohorts), notes=notes),
    ]


def _compared(spec: Spec, training: Training, comparison: Comparison) -> Report:
    unit, held_out = spec.unit, comparison.held_out
    rows: list[dict[str, Value]] = []
    for name, fit in comparison.in_sample.items():
        later, estimate = held_out.get(name), training.estimates.get(name)
        rows.append(
            {
                "model": name,
                "in_sample_mape": fit.mape,
                "held_out_mape": later.mape if later else None,
                "held_out_error": later.error if later else None,
                "held_out_bias": later.bias if later else None,
                "log_likelihood": estimate.log_likelihood if estimate else None,
                **(estimate.parameters if estimate else {}),
            }
        )
    columns = [
        Column("model", "Model", "text"),
        Column("in_sample_mape", "In-sample MAPE", "percent"),
    ]
    own = held_out.get(spec.model)
    values = {
        "in_sample_mape": comparison.in_sample[spec.model].mape,
        "held_out_after": comparison.split if own else None,
        **{
            f"held_out_{key}": getattr(own, key, None)
            for key in ("mape", "error", "bias", "coverage")
        },
    }
    answers, caption = [], "Too few periods to hold any out. A close fit alone proves little."
    if held_out:
        columns += [
            Column("held_out_mape", "Held-out MAPE", "percent"),
            Column("held_out_error", "Error", "percent"),
            Column("held_out_bias", "Bias", "change"),
        ]
        span = f"{unit} {comparison.last}"
        caption = (
            f"Held out: fitted through {unit} {comparison.split}, judged on the rest to {span}. "
            "Error is the sum of absolute errors over the sum of actuals."
        )
        if own and own.error is not None:
            power = held_out.get("power") if spec.model != "power" else None
            rival = f" (a power trendline: {shown(power.error, 'percent')})" if power else ""
            answers.append(
                f"Fitted only through {unit} {comparison.split}, this method was "
                f"{shown(own.error, 'percent')} off on the rest, to {span}{rival}."
            )
    blocks: list[Block] = [
        Figure(
            "users",
            "Users" if training.cohorts.sized else "Users (assumed)",
            spec.whole.users,
            "count",
        ),
        Table("models", "The models compared", columns, rows, caption),
    ]
    return Report("", None, answers, blocks, values=values)


def _parameters(spec: Spec, training: Training) -> Report:
    """Of the chosen formula. The default has none of its own, so it lists all the formulas'."""
    names = list(training.estimates) if spec.model == AUTO else [spec.model]
    # Under the composite likelihood of activity, the curvature understates the error.
    has_errors = training.survival and training.cohorts.sized
    rows: list[dict[str, Value]] = [
        {
            "model": name,
            "parameter": parameter,
            "value": value,
            "standard_error": estimate.standard_errors.get(parameter) if has_errors else None,
            "meaning": FORMULAS[name].meanings[parameter].format(unit=spec.unit),
        }
        for name, estimate in zip(names, map(training.estimate, names), strict=True)
        for parameter, value in estimate.parameters.items()
    ]
    columns = [
        *([Column("model", "Model", "text")] if spec.model == AUTO else []),
        Column("parameter", "Parameter", "text"),
        Column("value", "Value"),
        *([Column("standard_error", "Std. error")] if has_errors and spec.model != AUTO else []),
        Column("meaning", "Meaning", "text"),
    ]
    if spec.model == AUTO:
        return Report(
            "", None, blocks=[Table("parameters", "The formulas' parameters", columns, rows)]
        )
    formula, estimate = FORMULAS[spec.model], training.estimate(spec.model)
    blocks: list[Block] = [
        Figure("log_likelihood", "Log-likelihood", estimate.log_likelihood),
        Table("parameters", f"Parameters of the {formula.title}", columns, rows),
    ]
    notes = [Note(estimate.problem, problem=True)] if estimate.problem else []
    if formula.trendline and (n_zeros := int((training.points.active == 0).sum())):
        text = f"The trendline leaves out {counted(n_zeros, spec.unit)} of zero, so it runs high."
        notes.append(Note(text, problem=True))
    first, second = formula.at(estimate.parameters, training.points.periods[-1] + np.arange(2))
    if second > first:
        notes.append(
            Note("The trendline rises, so it is no forecast: use --model auto.", problem=True)
        )
    return Report("", None, blocks=blocks, notes=notes)


def _cautions(spec: Spec, training: Training, stated_kind: bool) -> list[Note]:
    notes = []
    points = training.points.between(1)
    if training.survival and not stated_kind and spec.model != AUTO:
        notes.append(
            Note(
                "The curve never rises, so it is fitted as survival. If users who miss a "
                f"{spec.unit} may come back, pass --kind active."
            )
        )
    if training.survival and stated_kind and spec.unit == "day":
        notes.append(
            Note(
                "Survivors are not all active every day. Active days, LTV and DAU here count "
                "every day until a user leaves, so give --arpdau per survivor.",
                problem=True,
            )
        )
    if spec.horizon > _FAR * spec.fitted_through:
        notes.append(
            Note(
                f"The forecast runs to {spec.unit} {spec.horizon} from data through "
                f"{spec.unit} {spec.fitted_through}: go by its range."
            )
        )
    if Evidence.of(points).jaggedness > _JAGGED:
        text = (
            f"Retention jumps from {spec.unit} to {spec.unit} far more than luck explains, and the "
            "forecast smooths that out. A longer --period may suit it better."
        )
        notes.append(Note(text))
    if len(points) == 2 or points.active.sum() < _FEW_RETURNS:
        text = (
            "So little data hardly shows the curve's shape, and the forecast leans on typical ones."
        )
        notes.append(Note(text))
    return notes


def _heat_map(cohorts: Cohorts) -> list[Block]:
    """The latest cohorts' first periods."""
    later = cohorts.cells.filter(pl.col("period") > 0)
    names = later["cohort"].unique(maintain_order=True).tail(_HEAT_MAP_ROWS).to_list()
    if len(names) < 2:
        return []
    later = later.filter(pl.col("cohort").is_in(names))
    periods = later["period"].unique().sort().head(_HEAT_MAP_COLUMNS).to_list()
    shown_cells = later.filter(pl.col("period") <= np.max(periods))
    rates = {
        (cohort, period): active / users
        for cohort, period, active, users in shown_cells.select(
            "cohort", "period", "active", "users"
        ).rows()
    }
    cells = [[rates.get((name, period)) for period in periods] for name in names]
    columns = [str(period) for period in periods]
    return [
        HeatMap(
            "cohorts",
            "Retention by cohort",
            names,
            columns,
            cells,
            "Cohort",
            cohorts.unit.capitalize(),
        )
    ]
