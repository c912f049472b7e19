"""What the report says of the fit: parameters, the comparison of models, and their problems."""

from collections.abc import Mapping
from typing import Any

from ltvtool.alive.spend import SpendFit
from ltvtool.alive.stacking import AUTO
from ltvtool.alive.training import AliveFit
from ltvtool.alive.visit_models.registry import MODELS
from ltvtool.alive.visits import Visits
from ltvtool.fitting.likelihood import Fit
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.sections import joined, too_high_or_low
from ltvtool.wording import counted, shown

_FEW_REPEATERS = 100


def fit_report(trained: AliveFit, source: Visits) -> Report:
    is_auto = trained.model.name == AUTO
    sections = [_blend(trained, source) if is_auto else _single(trained)]
    sections += [_spend(fit, in_terminal=not is_auto) for fit in trained.spend]
    notes = []
    if (n_repeaters := source.grouped[0].n_repeaters) < _FEW_REPEATERS:
        text = f"Only {n_repeaters} users ever came back, so these figures are rough."
        notes.append(Note(text, problem=True))
    return joined("", None, sections, notes)


def _single(trained: AliveFit) -> Report:
    ((name, fit),) = trained.fits.items()
    label = MODELS[name].label
    notes = []
    if fit.problem:
        advice = "Do not interpret those parameters, and check the forecast with --holdout."
        notes.append(Note(f"{label}: {fit.problem} {advice}", problem=True))
    if name == "bg-nbd":
        notes.append(Note("BG/NBD calls every one-time user alive. The default model does not."))
    blocks: list[Block] = [
        Figure("log_likelihood", "Log-likelihood", fit.log_likelihood),
        _parameters_table("parameters", f"{label} parameters", fit, in_terminal=True),
    ]
    return Report("", None, (), blocks, notes, _described(fit))


def _blend(trained: AliveFit, source: Visits) -> Report:
    weights = {member.name: member.weight for member in trained.model.blend.members}
    members = {
        name: {"weight": weights[name], "parameters": dict(fit.parameters)}
        for name, fit in trained.fits.items()
    }
    recipe = " and ".join(f"{weight:.0%} {name}" for name, weight in weights.items())
    notes = [
        Note(f"{MODELS[name].label}: {fit.problem}", problem=True)
        for name, fit in trained.fits.items()
        if not fit.converged
    ]
    if (errors := trained.errors) is None:
        why = "the log is too short" if source.activity else "a summary table has no dates"
        notes.append(Note(f"The model is {recipe}, unchecked: {why} to hold any out."))
        return Report("", None, notes=notes, values={"members": members})

    period, length, biases = source.counting.period, errors.n_periods, errors.biases
    last = f"the last {period if length == 1 else counted(length, period)}"
    columns = [
        Column("model", "Model", "text"),
        Column("predicted", f"Active {period}s", "count"),
        Column("actual", "Actual", "count"),
        Column("bias", "Bias", "change"),
        Column("auc", "AUC", "score"),
        Column("brier", "Brier", "score"),
    ]
    caption = (
        f"{counted(errors.n_users, 'user')}, each model fitted to earlier data only. AUC and "
        "Brier score p_active: higher and lower are better. Today's auto is "
        f"{recipe}, corrected for its errors on {counted(len(biases), 'such test')}."
    )
    answer = f"On {last}, held out, its total of active {period}s was {too_high_or_low(biases[-1])}"
    if len(biases) > 1:
        worst = shown(max(map(abs, biases)), "percent")
        answer += f" ({worst} off at worst, over {len(biases)} such tests)"
    table = Table(
        "comparison", f"Models compared on {last}", columns, errors.by_model.to_dicts(), caption
    )
    values = {"members": members, "held_out_biases": biases}
    return Report(
        "", None, [f"{answer}."], [table], notes, values, headline=Headline(error=[f"{answer}."])
    )


def _spend(fit: SpendFit, in_terminal: bool) -> Report:
    stream = fit.stream
    key = "gamma_gamma" if stream.name == "purchase" else "ad_gamma_gamma"
    title = f"Gamma-Gamma parameters of {stream.name} revenue"
    notes = []
    if fit.uses_observed_mean and stream.name == "purchase":
        text = (
            "Purchase amounts are too skewed for Gamma-Gamma's own mean, so "
            f"each user's is pulled toward the observed mean, {shown(stream.mean, 'money')}."
        )
        notes.append(Note(text))
    described = _described(fit.amounts) | {"log_likelihood": fit.amounts.log_likelihood}
    table = _parameters_table(key, title, fit.amounts, in_terminal)
    return Report("", None, (), [table], notes, {key: described})


def _described(fit: Fit) -> dict[str, Any]:
    return {
        "parameters": dict(fit.parameters),
        "standard_errors": dict(fit.standard_errors),
        "converged": fit.converged,
        "unidentified": list(fit.unidentified),
    }


def _parameters_table(key: str, title: str, fit: Fit, in_terminal: bool) -> Table:
    columns = [
        Column("parameter", "Parameter", "text"),
        Column("estimate", "Estimate"),
        Column("standard_error", "Standard error"),
    ]
    rows: list[Mapping[str, Any]] = [
        {"parameter": name, "estimate": value, "standard_error": fit.standard_errors[name]}
        for name, value in fit.parameters.items()
    ]
    caption = "The data leaves open those with no standard error." if fit.unidentified else ""
    return Table(key, title, columns, rows, caption, in_terminal)
