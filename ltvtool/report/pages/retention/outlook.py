"""The part of a retention report that a saved model can give: the forecast and the decisions."""

import numpy as np

from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.retention.decisions import Outlook, payback_period
from ltvtool.retention.forecast import Forecast
from ltvtool.retention.projection import Projection
from ltvtool.wording import Unit, Value, shown

_MILESTONES = {"day": (1, 3, 7, 14, 30, 60, 90, 180, 365), "week": (1, 2, 4, 8, 13, 26, 52)}
_OTHER_MILESTONES = (1, 2, 3, 6, 12, 24, 36)
_ACTIVE_USERS = {"day": "DAU", "week": "WAU", "month": "MAU"}
_MOST_CHART_POINTS = 400
_MOST_CHARTED_GROUPS = 8


def outlook_sections(projection: Projection) -> list[Report]:
    sections = [_retention(projection)]
    if projection.whole.gross_ltv and projection.whole.ltv:
        sections.append(_value(projection, projection.whole.gross_ltv, projection.whole.ltv))
    if projection.terms.installs is not None or projection.terms.target_dau:
        sections.append(_audience(projection))
    if projection.groups:
        sections.append(_groups(projection))
    return sections


def _retention(projection: Projection) -> Report:
    spec, horizon = projection.model.spec, projection.horizon
    unit, forecast = spec.unit, projection.seen_range
    lifetime = projection.whole.active_periods
    answer = (
        f"Retention on {unit} {horizon} is forecast at {_ranged(forecast, horizon, 'percent')}. By "
        f"then a new user has been active for {_ranged(lifetime, horizon, 'days', f' {unit}s')}."
    )
    observed = projection.observed
    seen = (
        dict(zip(observed.periods.tolist(), observed.rates.tolist(), strict=True))
        if observed
        else {}
    )
    milestones = [age for age in _MILESTONES.get(unit, _OTHER_MILESTONES) if age < horizon]
    rows = [
        {"period": age, "observed": seen.get(age)}
        | dict(zip(("predicted", "lower", "upper"), forecast.at(age), strict=True))
        for age in [*milestones, horizon]
    ]
    columns = [
        Column("period", unit.capitalize(), "count"),
        Column("observed", "Observed", "percent"),
        Column("predicted", "Forecast", "percent"),
        Column("lower", "80% from", "percent"),
        Column("upper", "to", "percent"),
    ]
    series = [_line("forecast", forecast, first=1)]
    last_fitted = horizon if projection.is_new_data else spec.fitted_through
    for label, ages in {
        "observed": [age for age in seen if 1 <= age <= last_fitted],
        "held out": [age for age in seen if age > last_fitted],
    }.items():
        if ages:
            series.append(Series(label, list(ages), [seen[age] for age in ages], "points"))
    label = f"Active {unit}s per install"
    meaning = f"{unit}s 0 to {horizon}"
    blocks: list[Block] = [
        Figure("expected_active_days", label, lifetime.at(horizon)[0], "days", meaning),
        Table("forecast", "Retention", columns, rows),
        Chart(
            "retention",
            "Retention forecast",
            series,
            unit.capitalize(),
            "Retention",
            y_unit="percent",
            in_terminal=True,
        ),
    ]
    values: dict[str, object] = {
        "model": spec.model,
        "period": unit,
        "horizon": horizon,
        "fitted_through": spec.fitted_through,
        "retention_kind": spec.retention_kind,
        "model_id": projection.model.model_id,
        **_ends("expected_active_days", lifetime, horizon),
    }
    if spec.whole.parameters:
        values["parameters"] = spec.whole.parameters
    headline = Headline([answer], [each for each in blocks if each.key == "expected_active_days"])
    return Report("", None, [answer], blocks, values=values, headline=headline)


def _value(projection: Projection, gross: Forecast, ltv: Forecast) -> Report:
    terms, horizon, unit = projection.terms, projection.horizon, projection.model.spec.unit
    fee = f"net of a {shown(terms.store_fee, 'percent')} store fee on purchases"
    basis = fee if terms.store_fee else "gross"
    source = (
        f"At {shown(terms.arpdau, 'money')} per active user and {unit}"
        if terms.arpdau
        else "At the log's own revenue per active user"
    )
    answers = [
        f"{source}, an install earns {_ranged(ltv, horizon, 'money')} through {unit} {horizon}, "
        f"{basis}: that is the most it may cost."
    ]
    worth = ltv.at(horizon)[0]
    blocks: list[Block] = [Figure("ltv_gross", "LTV, gross", gross.at(horizon)[0], "money")]
    if terms.store_fee:
        blocks.append(Figure("ltv_net", "LTV, net", worth, "money", fee))
    blocks.append(Figure("break_even_cpi", f"Break-even CPI, {terms.basis}", worth, "money"))
    series = [_line(f"LTV, {terms.basis}", ltv)]
    values = {"revenue_basis": terms.basis, **_ends("break_even_cpi", ltv, horizon)}
    if cpi := terms.cpi:
        payback = payback_period(ltv.predicted, cpi)
        soonest, latest = (payback_period(line, cpi) for line in (ltv.upper, ltv.lower))
        answers.append(
            f"At a cost of {shown(cpi, 'money')} it returns {shown(worth / cpi, 'percent')} "
            f"{terms.basis}, and {_payback_words(payback, soonest, latest, unit, horizon)}."
        )
        blocks += [
            Figure("roas", f"ROAS, {terms.basis}", worth / cpi, "percent", f"by {unit} {horizon}"),
            Figure("payback_day", f"Payback {unit}, {terms.basis}", payback, "count"),
        ]
        series.append(Series("cost per install", [0, horizon], [cpi, cpi], "guide"))
        values |= {"payback_day_lower": soonest, "payback_day_upper": latest}
    title = f"Revenue per install, {terms.basis}"
    blocks.append(Chart("ltv", title, series, unit.capitalize(), "LTV", y_unit="money"))
    notes = []
    if not terms.arpdau and horizon > projection.model.spec.fitted_through:
        text = "Old users are taken to spend as the oldest seen do. `train-ltv` models spending."
        notes.append(Note(text))
    return Report("", None, answers, blocks, notes, values)


def _payback_words(
    payback: int | None, soonest: int | None, latest: int | None, unit: str, horizon: int
) -> str:
    if payback is None:
        hope = "" if soonest is None else f" (at best, it does on {unit} {soonest})"
        return f"does not pay back by {unit} {horizon}{hope}"
    at_worst = f"after {unit} {horizon}" if latest is None else latest
    return f"pays back on {unit} {payback} (80% range {soonest} to {at_worst})"


def _audience(projection: Projection) -> Report:
    terms, horizon, unit = projection.terms, projection.horizon, projection.model.spec.unit
    name = _ACTIVE_USERS.get(unit, "active users")
    answers: list[str] = []
    blocks: list[Block] = []
    values: dict[str, Value] = {}
    if active := projection.whole.active_users:
        plan = (
            f"The {shown(sum(terms.installs[: horizon + 1]), 'count')} planned installs"
            if isinstance(terms.installs, tuple)
            else f"{shown(terms.installs, 'count')} installs a {unit}"
        )
        answers.append(
            f"{plan} give {_ranged(active, horizon, 'count', f' {name}')} on {unit} {horizon}, "
            "on top of those who stay from today's users."
        )
        title = f"{name[0].upper()}{name[1:]} from the planned installs"
        blocks += [
            Figure("dau", f"{name} on {unit} {horizon}", active.at(horizon)[0], "count"),
            Figure("peak_dau", f"Highest {name}", float(active.predicted.max()), "count"),
            Chart("dau", title, [_line(name, active)], unit.capitalize(), name, y_unit="count"),
        ]
        values |= _ends("dau", active, horizon)
    if target := terms.target_dau:
        needed = projection.whole.active_periods.mapped(lambda total: target / total.clip(1e-12))
        rate = needed.at(horizon)[0]
        spend = f", costing {shown(rate * terms.cpi, 'money')} a {unit}" if terms.cpi else ""
        answers.append(
            f"To reach {shown(target, 'count')} {name} by {unit} {horizon} from none takes "
            f"{_ranged(needed, horizon, 'count', f' installs a {unit}')}{spend}."
        )
        blocks.append(Figure("installs_needed", f"Installs needed a {unit}", rate, "count"))
        values |= _ends("installs_needed", needed, horizon)
    return Report("", None, answers, blocks, values=values)


def _groups(projection: Projection) -> Report:
    spec, horizon, terms = projection.model.spec, projection.horizon, projection.terms
    name, unit = " / ".join(spec.by), spec.unit
    rows: list[dict[str, Value]] = [
        {
            "group": " / ".join(curve.group),
            "users": curve.users,
            **_group_figures(outlook, horizon, terms.cpi),
            **curve.parameters,
        }
        for curve, outlook in projection.groups
    ]
    columns = [
        Column("group", name.capitalize(), "text"),
        Column("users", "Users", "count"),
        Column("first_retention", f"{unit.capitalize()} 1", "percent"),
        Column("last_retention", f"{unit.capitalize()} {horizon}", "percent"),
        Column("expected_active_days", f"Active {unit}s", "days"),
        Column("break_even_cpi", f"LTV, {terms.basis}", "money"),
        Column("roas", "ROAS", "percent"),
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
    ranked = sorted(
        (outlook.active_periods.at(horizon)[0], curve.group) for curve, outlook in projection.groups
    )
    worst, best = (
        f"{shown(days, 'days')} ({' / '.join(group)})" for days, group in (ranked[0], ranked[-1])
    )
    answer = f"By {name}, active {unit}s per install run from {worst} to {best}."
    return Report("", None, [answer] if len(rows) > 1 else [], [table, chart])


def _group_figures(outlook: Outlook, horizon: int, cpi: float | None) -> dict[str, Value]:
    figures: dict[str, Value] = {
        "first_retention": outlook.retention.at(1)[0],
        "last_retention": outlook.retention.at(horizon)[0],
        "expected_active_days": outlook.active_periods.at(horizon)[0],
        **_ends("expected_active_days", outlook.active_periods, horizon),
    }
    if ltv := outlook.ltv:
        worth = ltv.at(horizon)[0]
        figures |= {"break_even_cpi": worth, **_ends("break_even_cpi", ltv, horizon)}
        if cpi:
            figures |= {"roas": worth / cpi, "payback_day": payback_period(ltv.predicted, cpi)}
    return figures


def _ranged(forecast: Forecast, period: int, unit: Unit, noun: str = "") -> str:
    middle, lower, upper = (shown(value, unit) for value in forecast.at(period))
    return f"{middle}{noun} (80% range {lower} to {upper})"


def _ends(key: str, forecast: Forecast, period: int) -> dict[str, Value]:
    _, lower, upper = forecast.at(period)
    return {f"{key}_lower": lower, f"{key}_upper": upper}


def _line(label: str, forecast: Forecast, first: int = 0, banded: bool = True) -> Series:
    last = len(forecast.predicted) - 1
    ages = np.unique(np.linspace(first, last, _MOST_CHART_POINTS).round().astype(np.int64))
    middle, lower, upper = (line[ages].tolist() for line in vars(forecast).values())
    return Series(label, ages.tolist(), middle, "line", *([lower, upper] if banded else []))
