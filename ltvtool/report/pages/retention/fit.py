"""The report of `fit-retention`: the outlook, then the models compared and the cohorts."""

import polars as pl

from ltvtool.features.cohorts import Cohorts
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, HeatMap, Report, Table
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.report.pages.retention.outlook import outlook_sections
from ltvtool.report.sections import joined
from ltvtool.retention.model import AUTO, RetentionModel
from ltvtool.retention.projection import Projection
from ltvtool.retention.review import CurveCautions, ModelComparison
from ltvtool.retention.training import Training
from ltvtool.wording import Value, counted, shown

_HEAT_MAP_ROWS, _HEAT_MAP_COLUMNS = 24, 24

_TITLES = {
    "exponential": "exponential trendline",
    "power": "power trendline",
    "geometric": "shifted geometric",
    "sbg": "shifted-beta-geometric",
    "bdw": "beta-discrete-Weibull",
    "weibull": "Weibull",
}
_MEANINGS = {
    "c0": "the log of where the line starts",
    "c1": "each {unit} multiplies retention by exp(c1)",
    "k": "retention in {unit} 1",
    "e": "twice the age, 2^e times the retention",
    "theta": "everyone's chance of leaving in any {unit}",
    "alpha": "first churn is alpha / (alpha + beta)",
    "beta": "small alpha + beta: users differ widely",
    "c": "below 1, users settle in; above, they tire",
    "lambda": "retention in {unit} 1 is exp(-lambda)",
}


def fit_page(
    projection: Projection,
    cohorts: Cohorts,
    training: Training,
    comparison: ModelComparison,
    cautions: CurveCautions,
) -> Report:
    model = projection.model
    notes = [*_kind_notes(model, training), *_caution_notes(model, cautions)]
    sections = [
        *outlook_sections(projection),
        _compared(model, training, comparison),
        _parameters(model, training),
        Report("", None, blocks=_heat_map(cohorts), notes=notes),
    ]
    return joined("Retention", cohorts.as_of, sections, cohorts.notes)


def _compared(model: RetentionModel, training: Training, comparison: ModelComparison) -> Report:
    own = comparison.held_out.get(model.name)
    values = {
        "in_sample_mape": comparison.in_sample[model.name].mape,
        "held_out_after": comparison.split if own else None,
        **{
            f"held_out_{key}": getattr(own, key, None)
            for key in ("mape", "error", "bias", "coverage")
        },
    }
    answers = []
    if own and own.error is not None:
        answers.append(
            f"With the {model.unit}s after {comparison.split} held out, the retention forecast was "
            f"{shown(own.error, 'percent')} off."
        )
    users = f"{nouns_for(model.is_shop).user.capitalize()}s"
    label = users if training.cohorts.sized else f"{users} (assumed)"
    blocks: list[Block] = [
        Figure("users", label, model.whole.users, "count"),
        _models_table(model.unit, training, comparison),
    ]
    return Report("", None, answers, blocks, values=values, headline=Headline(error=answers))


def _models_table(unit: str, training: Training, comparison: ModelComparison) -> Table:
    rows: list[dict[str, Value]] = []
    for name, errors in comparison.in_sample.items():
        later, fit = comparison.held_out.get(name), training.formula_fits.get(name)
        rows.append(
            {
                "model": name,
                "in_sample_mape": errors.mape,
                "held_out_mape": later.mape if later else None,
                "held_out_error": later.error if later else None,
                "held_out_bias": later.bias if later else None,
                "log_likelihood": fit.log_likelihood if fit else None,
                **(fit.parameters if fit else {}),
            }
        )
    columns = [
        Column("model", "Model", "text"),
        Column("in_sample_mape", "In-sample MAPE", "percent"),
    ]
    caption = "Too few periods to hold any out. A close fit alone proves little."
    if comparison.held_out:
        columns += [
            Column("held_out_mape", "Held-out MAPE", "percent"),
            Column("held_out_error", "Error", "percent"),
            Column("held_out_bias", "Bias", "change"),
        ]
        caption = (
            f"Held out: fitted through {unit} {comparison.split}, and tested on the rest to "
            f"{unit} {comparison.last}. Error is the sum of absolute errors over that of actuals."
        )
    return Table("models", "The models compared", columns, rows, caption)


def _parameters(model: RetentionModel, training: Training) -> Report:
    """Of the chosen formula. The default has none of its own, so it lists all the formulas'."""
    is_auto, has_errors = model.name == AUTO, training.has_standard_errors
    fits = training.formula_fits if is_auto else {model.name: training.formula_fits[model.name]}
    rows: list[dict[str, Value]] = [
        {
            "model": name,
            "parameter": parameter,
            "value": value,
            "standard_error": fit.standard_errors.get(parameter) if has_errors else None,
            "meaning": _MEANINGS[parameter].format(unit=model.unit),
        }
        for name, fit in fits.items()
        for parameter, value in fit.parameters.items()
    ]
    columns = [
        *([Column("model", "Model", "text")] if is_auto else []),
        Column("parameter", "Parameter", "text"),
        Column("value", "Value"),
        *([Column("standard_error", "Std. error")] if has_errors and not is_auto else []),
        Column("meaning", "Meaning", "text"),
    ]
    if is_auto:
        table = Table("parameters", "The formulas' parameters", columns, rows)
        return Report("", None, blocks=[table])
    fit = fits[model.name]
    blocks: list[Block] = [
        Figure("log_likelihood", "Log-likelihood", fit.log_likelihood),
        Table("parameters", f"Parameters of the {_TITLES[model.name]}", columns, rows),
    ]
    notes = [Note(fit.problem, problem=True)] if fit.problem else []
    return Report("", None, blocks=blocks, notes=notes)


def _kind_notes(model: RetentionModel, training: Training) -> list[Note]:
    if training.survival and training.stated_kind is None and model.name != AUTO:
        text = (
            "The curve never rises, so it is fitted as survival. If users who miss a "
            f"{model.unit} may come back, pass --kind active."
        )
        return [Note(text)]
    if training.stated_kind == "survival" and model.unit == "day":
        text = (
            "Survivors are not all active every day. Active days, LTV and DAU here count every "
            "day until a user leaves, so give --arpdau per survivor."
        )
        return [Note(text, problem=True)]
    return []


def _caution_notes(model: RetentionModel, cautions: CurveCautions) -> list[Note]:
    unit, notes = model.unit, []
    if cautions.zeros_skipped:
        zeros = counted(cautions.zeros_skipped, unit)
        notes.append(Note(f"The trendline leaves out {zeros} of zero, so it runs high.", True))
    if cautions.rises:
        notes.append(Note("The trendline rises, so it is no forecast: use --model auto.", True))
    if cautions.reaches_far:
        text = (
            f"The forecast runs to {unit} {model.horizon} from data through {unit} "
            f"{model.fitted_through}: go by its interval."
        )
        notes.append(Note(text))
    if cautions.is_overdispersed:
        text = (
            f"Retention jumps from {unit} to {unit} far more than sampling noise explains, and the "
            "forecast smooths that out. A longer --period may suit it better."
        )
        notes.append(Note(text))
    if cautions.has_little_data:
        text = "So little data hardly shows the curve's shape, and the forecast leans on the prior."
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
    later = later.filter(pl.col("period").is_in(periods))
    rates = dict(
        zip(later["cohort", "period"].rows(), later["active"] / later["users"], strict=True)
    )
    cells = [[rates.get((name, period)) for period in periods] for name in names]
    columns, unit = list(map(str, periods)), cohorts.unit.capitalize()
    return [HeatMap("cohorts", "Retention by cohort", names, columns, cells, "Cohort", unit)]
