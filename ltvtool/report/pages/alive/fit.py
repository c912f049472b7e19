"""What the report says of the fit: parameters, the comparison of models, and their problems."""

from collections.abc import Mapping
from typing import Any

from ltvtool.alive import auto
from ltvtool.alive.auto import AUTO
from ltvtool.alive.models import MODELS
from ltvtool.alive.source import Source
from ltvtool.alive.spend import StreamFit
from ltvtool.alive.training import Trained
from ltvtool.fitting.likelihood import Fit
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.sections import joined, too_high_or_low
from ltvtool.wording import counted, shown

_FEW_REPEATERS = 100


def fit_report(trained: Trained, source: Source) -> Report:
    is_auto = trained.model.name == AUTO
    sections = [_blend(trained, source) if is_auto else _single(trained)]
    sections += [_spend(fit, in_terminal=not is_auto) for fit in trained.spend]
    notes = []
    if (n_repeaters := source.grouped[0].n_repeaters) < _FEW_REPEATERS:
        text = f"Only {n_repeaters} users ever came back, so these figures are rough."
        notes.append(Note(text, problem=True))
    return joined("", None, sections, notes)


def _single(trained: Trained) -> Report:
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


def _blend(trained: Trained, source: Source) -> Report:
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
    if not trained.trials:
        why = "the log is too short" if source.activity else "a summary table has no dates"
        notes.append(Note(f"The model is {recipe}, unchecked: {why} to hold any out."))
        return Report("", None, notes=notes, values={"members": members})

    trials, period = trained.trials, source.counting.period
    stretch = trials[-1].stretch
    replays = [auto.replayed(trials[: index + 1], list(weights)) for index in range(len(trials))]
    biases = [trial.stretch.bias(each) for trial, each in zip(trials, replays, strict=True)]
    forecasts = {AUTO: replays[-1], **auto.single_models(trials[-1])}
    rows = [{"model": name, **stretch.scores(forecast)} for name, forecast in forecasts.items()]
    length = stretch.logged_periods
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
        f"{counted(len(stretch.groups), 'user')}, each model fitted to earlier data only. AUC and "
        "Brier judge p_active: higher and lower are better. Today's auto is "
        f"{recipe}, corrected for its errors on {counted(len(trials), 'such test')}."
    )
    answer = (
        f"Tried on {last} without seeing {'it' if length == 1 else 'them'}, this method's total of "
        f"active {period}s was {too_high_or_low(biases[-1])}"
    )
    if len(biases) > 1:
        lowest, highest = map(too_high_or_low, (min(biases), max(biases)))
        answer += f"; over {len(biases)} such tests it ran from {lowest} to {highest}"
    table = Table("comparison", f"Models compared on {last}", columns, rows, caption)
    values = {"members": members, "held_out_biases": biases}
    return Report(
        "", None, [f"{answer}."], [table], notes, values, headline=Headline(error=[f"{answer}."])
    )


def _spend(fit: StreamFit, in_terminal: bool) -> Report:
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
