"""The part of a retention report that a saved model can give: the forecast and the decisions."""

import numpy as np

from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.nouns import Nouns, nouns_for
from ltvtool.report.pages.retention.metrics import error_sentence
from ltvtool.report.sections import interval, joined, revenue_basis, with_interval
from ltvtool.retention.curve import CurveForecast, PeriodForecast
from ltvtool.retention.model import AUTO
from ltvtool.retention.outlook import PaybackPeriods, RetentionOutlook
from ltvtool.retention.projection import Projection
from ltvtool.wording import Value, counted, shown

_MILESTONES = {"day": (1, 3, 7, 14, 30, 60, 90, 180, 365), "week": (1, 2, 4, 8, 13, 26, 52)}
_OTHER_MILESTONES = (1, 2, 3, 6, 12, 24, 36)
_ACTIVE_USERS = {"day": "DAU", "week": "WAU", "month": "MAU"}
_MOST_CHART_POINTS = 400
_MOST_CHARTED_GROUPS = 8


def prediction_page(projection: Projection) -> Report:
    """Of `predict`: a saved curve, beside anything that was observed."""
    sections, cohorts = outlook_sections(projection), projection.cohorts
    if metrics := projection.metrics():
        caveat = " The fit may have seen some of it." if projection.is_partly_fitted else ""
        sections.append(Report("", None, [error_sentence(metrics) + caveat]))
    if n_new := len(projection.groups) - len(projection.model.groups):
        text = f"Not in the model, so given everyone's curve: {counted(n_new, 'group')}."
        sections.append(Report("", None, notes=[Note(text)]))
    as_of = cohorts.as_of if cohorts else projection.model.as_of
    return joined("Retention", as_of, sections, cohorts.notes if cohorts else ())


def outlook_sections(projection: Projection) -> list[Report]:
    whole, nouns = projection.whole, nouns_for(projection.model.is_shop)
    sections = [_retention(projection, nouns)]
    if whole.gross_ltv and whole.ltv:
        sections.append(_ltv(projection, whole.gross_ltv, whole.ltv, nouns))
    if whole.payback:
        sections.append(_returns(projection, whole.payback, nouns))
    if whole.active_users:
        sections.append(_active_users(projection, whole.active_users, nouns))
    if whole.installs_needed:
        sections.append(_installs_needed(projection, whole.installs_needed, nouns))
    if projection.groups:
        sections.append(_groups(projection, nouns))
    return sections


def _retention(projection: Projection, nouns: Nouns) -> Report:
    model, horizon, unit = projection.model, projection.horizon, projection.model.unit
    forecast, active = projection.cohort_forecast, projection.whole.active_periods.last
    spent = f"{unit}s with an order" if model.is_shop else f"active {unit}s"
    answers = [
        f"Retention at {unit} {horizon} is forecast at {with_interval(*forecast.last, 'percent')}.",
        f"By then, {nouns.an_install} has had {shown(active.predicted, 'days')} {spent}.",
    ]
    if model.rhythm and model.name == AUTO:
        answers.append(
            f"Every {model.rhythm.length} {unit}s of a life, retention is "
            f"{shown(model.rhythm.lift, 'times')} that of the {unit}s around."
        )
    figure = Figure(
        "expected_active_days",
        f"Active {unit}s per {nouns.install}",
        active.predicted,
        "days",
        f"{unit}s 0 to {horizon}; {interval(active.lower, active.upper, 'days')}",
    )
    values: dict[str, object] = {
        "model": model.name,
        "period": unit,
        "horizon": horizon,
        "fitted_through": model.fitted_through,
        "retention_kind": model.retention_kind,
        "model_id": model.model_id,
        **_ends("expected_active_days", active),
    }
    if model.whole.parameters:
        values["parameters"] = model.whole.parameters
    extrapolated = f"After {unit} {model.fitted_through}, retention is extrapolated."
    headline = Headline(answers[:1], [figure], [extrapolated] * (horizon > model.fitted_through))
    blocks: list[Block] = [figure, _milestones(projection), _retention_chart(projection)]
    return Report("", None, answers, blocks, values=values, headline=headline)


def _milestones(projection: Projection) -> Table:
    horizon, unit, seen = projection.horizon, projection.model.unit, projection.observed_rates
    ages = [age for age in _MILESTONES.get(unit, _OTHER_MILESTONES) if age < horizon]
    rows = [
        {"period": age, "observed": seen.get(age), **projection.cohort_forecast.at(age)._asdict()}
        for age in [*ages, horizon]
    ]
    columns = [
        Column("period", unit.capitalize(), "count"),
        Column("observed", "Observed", "percent"),
        Column("predicted", "Forecast", "percent"),
        Column("lower", "80% from", "percent"),
        Column("upper", "to", "percent"),
    ]
    return Table("forecast", "Retention", columns, rows)


def _retention_chart(projection: Projection) -> Chart:
    model, seen = projection.model, projection.observed_rates
    series = [_line("forecast", projection.cohort_forecast, first=1)]
    last_fitted = projection.horizon if projection.is_new_data else model.fitted_through
    for label, ages in {
        "observed": [age for age in seen if 1 <= age <= last_fitted],
        "held out": [age for age in seen if age > last_fitted],
    }.items():
        if ages:
            series.append(Series(label, list(ages), [seen[age] for age in ages], "points"))
    title, x_label = "Retention forecast", model.unit.capitalize()
    return Chart(
        "retention", title, series, x_label, "Retention", y_unit="percent", in_terminal=True
    )


def _ltv(projection: Projection, gross: CurveForecast, ltv: CurveForecast, nouns: Nouns) -> Report:
    asked, basis = projection.asked, projection.whole.basis
    horizon, unit = projection.horizon, projection.model.unit
    is_modelled = projection.model.install_value is not None and not asked.arpdau
    rate = shown(asked.arpdau, "money") if asked.arpdau else "the log's own revenue"
    subject = (
        f"For {nouns.install}s to come" if is_modelled else f"At {rate} per active {nouns.user}"
    )
    answer = (
        f"{subject}, {basis} LTV through {unit} {horizon} is "
        f"{with_interval(*ltv.last, 'money', f'per {nouns.install}')}."
    )
    amount = ltv.last.predicted
    blocks: list[Block] = [Figure("ltv_gross", "LTV, gross", gross.last.predicted, "money")]
    if asked.store_fee:
        blocks.append(
            Figure("ltv_net", "LTV, net", amount, "money", revenue_basis(asked.store_fee))
        )
    series = [_line(f"LTV, {basis}", ltv)]
    if asked.cpi:
        series.append(Series(nouns.cpi, [0, horizon], [asked.cpi, asked.cpi], "guide"))
    title, limit = f"Revenue per {nouns.install}, {basis}", f"the most {nouns.an_install} may cost"
    blocks += [
        Figure("break_even_cpi", f"Break-even {nouns.cpi}, {basis}", amount, "money", limit),
        Chart("ltv", title, series, unit.capitalize(), "LTV", y_unit="money"),
    ]
    notes = []
    if is_modelled:
        notes.append(Note("Revenue is the value model's, as in `forecast`."))
    elif not asked.arpdau and horizon > projection.model.fitted_through:
        text = (
            f"Old {nouns.user}s are taken to spend as the oldest seen do. `train-ltv` models "
            "spending."
        )
        notes.append(Note(text))
    values = {"revenue_basis": basis, **_ends("break_even_cpi", ltv.last)}
    return Report("", None, [answer], blocks, notes, values)


def _returns(projection: Projection, payback: PaybackPeriods, nouns: Nouns) -> Report:
    whole, unit = projection.whole, projection.model.unit
    horizon = f"{unit} {projection.horizon}"
    outcome = (
        f"is not expected to pay back by {horizon}"
        if payback.predicted is None
        else f"is expected to pay back at {unit} {payback.predicted}"
    )
    answer = (
        f"A {nouns.cpi} of {shown(projection.asked.cpi, 'money')} returns "
        f"{shown(whole.roas, 'times')}, and {outcome}."
    )
    latest = f"after {horizon}" if payback.upper is None else payback.upper
    span = (
        f"after {horizon}" if payback.lower is None else f"80% interval {payback.lower} to {latest}"
    )
    blocks: list[Block] = [
        Figure("roas", f"ROAS, {whole.basis}", whole.roas, "times", f"by {horizon}"),
        Figure("payback_day", f"Payback {unit}, {whole.basis}", payback.predicted, "count", span),
    ]
    return Report("", None, [answer], blocks, values=_ends("payback_day", payback))


def _active_users(projection: Projection, active: CurveForecast, nouns: Nouns) -> Report:
    horizon, unit = projection.horizon, projection.model.unit
    name, planned = _active_users_name(unit, nouns), f"planned {nouns.install}s"
    answer = f"The {planned} add {with_interval(*active.last, 'count', name)} at {unit} {horizon}."
    title = f"{name[0].upper()}{name[1:]} from the {planned}"
    meaning = f"without those who stay from today's {nouns.user}s"
    blocks: list[Block] = [
        Figure("dau", f"{name} at {unit} {horizon}", active.last.predicted, "count", meaning),
        Figure("peak_dau", f"Highest {name}", float(active.predicted.max()), "count"),
        Chart("dau", title, [_line(name, active)], unit.capitalize(), name, y_unit="count"),
    ]
    return Report("", None, [answer], blocks, values=_ends("dau", active.last))


def _installs_needed(projection: Projection, needed: PeriodForecast, nouns: Nouns) -> Report:
    unit, spend = projection.model.unit, projection.whole.spend_needed
    target = f"{shown(projection.asked.target_dau, 'count')} {_active_users_name(unit, nouns)}"
    answer = (
        f"Going from none to {target} by {unit} {projection.horizon} takes "
        f"{shown(needed.predicted, 'count')} {nouns.install}s a {unit}."
    )
    meaning = interval(needed.lower, needed.upper, "count")
    if spend:
        meaning += f"; they cost {shown(spend, 'money')} a {unit}"
    label = f"{nouns.install.capitalize()}s needed a {unit}"
    figure = Figure("installs_needed", label, needed.predicted, "count", meaning)
    return Report("", None, [answer], [figure], values=_ends("installs_needed", needed))


def _groups(projection: Projection, nouns: Nouns) -> Report:
    name, unit = " / ".join(projection.model.by), projection.model.unit
    rows: list[dict[str, Value]] = [
        {
            "group": " / ".join(curve.group),
            "users": curve.users,
            **_group_figures(outlook),
            **curve.parameters,
        }
        for curve, outlook in projection.groups
    ]
    columns = [
        Column("group", name.capitalize(), "text"),
        Column("users", f"{nouns.user.capitalize()}s", "count"),
        Column("first_retention", f"{unit.capitalize()} 1", "percent"),
        Column("last_retention", f"{unit.capitalize()} {projection.horizon}", "percent"),
        Column("expected_active_days", f"Active {unit}s", "days"),
        Column("break_even_cpi", f"LTV, {projection.whole.basis}", "money"),
        Column("roas", "ROAS", "times"),
        Column("payback_day", "Payback", "count"),
    ]
    caption = "Small groups are pulled toward the whole."
    table = Table(
        "groups", f"By {name}", [one for one in columns if one.key in rows[0]], rows, caption
    )
    largest = sorted(projection.groups, key=lambda group: -group[0].users)[:_MOST_CHARTED_GROUPS]
    series = [
        _line(" / ".join(curve.group), outlook.retention, first=1, banded=False)
        for curve, outlook in largest
    ]
    chart = Chart(
        "groups", f"Retention by {name}", series, unit.capitalize(), "Retention", y_unit="percent"
    )
    ranked = sorted((row["expected_active_days"], row["group"]) for row in rows)
    worst, best = (f"{shown(days, 'days')} ({group})" for days, group in (ranked[0], ranked[-1]))
    answer = f"By {name}, active {unit}s per {nouns.install} run from {worst} to {best}."
    return Report("", None, [answer] if len(rows) > 1 else [], [table, chart])


def _group_figures(outlook: RetentionOutlook) -> dict[str, Value]:
    active = outlook.active_periods.last
    figures: dict[str, Value] = {
        "first_retention": outlook.retention.at(1).predicted,
        "last_retention": outlook.retention.last.predicted,
        "expected_active_days": active.predicted,
        **_ends("expected_active_days", active),
    }
    if ltv := outlook.ltv:
        figures |= {"break_even_cpi": ltv.last.predicted, **_ends("break_even_cpi", ltv.last)}
    if payback := outlook.payback:
        figures |= {"roas": outlook.roas, "payback_day": payback.predicted}
    return figures


def _active_users_name(unit: str, nouns: Nouns) -> str:
    return _ACTIVE_USERS.get(unit, f"active {nouns.user}s")


def _ends(key: str, figure: PeriodForecast | PaybackPeriods) -> dict[str, Value]:
    return {f"{key}_lower": figure.lower, f"{key}_upper": figure.upper}


def _line(label: str, forecast: CurveForecast, first: int = 0, banded: bool = True) -> Series:
    last = len(forecast.predicted) - 1
    ages = np.unique(np.linspace(first, last, _MOST_CHART_POINTS).round().astype(np.int64))
    middle, lower, upper = (line[ages].tolist() for line in vars(forecast).values())
    return Series(label, ages.tolist(), middle, "line", *([lower, upper] if banded else []))
