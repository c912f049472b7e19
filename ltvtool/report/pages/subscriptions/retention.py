"""The report of `fit-retention` for subscribers."""

from collections.abc import Sequence

import polars as pl

from ltvtool.economics.returns import payback_period
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import group_heading
from ltvtool.options.retention import DecisionOptions
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.report.sections import revenue_basis, with_interval
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.wording import counted, shown

_MILESTONES = (1, 2, 3, 4, 6, 7, 12, 18, 24, 26, 30, 36, 52, 60, 90, 180, 365)
_GROUPS_DRAWN = 5
_WORTH_TELLING = 0.05
_FEWEST_SHOWN = 10  # At risk. With fewer, one leaver moves the observed curve by a tenth.


def survival_page(
    model: SubscriptionModel,
    data: Subscriptions,
    table: pl.DataFrame,
    by: Sequence[str],
    decisions: DecisionOptions,
) -> Report:
    unit, horizon = model.unit, table["horizon"][0]
    curves = [table.slice(start, horizon + 1) for start in range(0, table.height, horizon + 1)]
    everyone, groups = curves[0], sorted(curves[1:], key=lambda curve: -curve["users"][0])
    first, last = (everyone.row(period, named=True) for period in (1, horizon))
    seen = everyone.filter(pl.col("users") >= _FEWEST_SHOWN)["period"].to_numpy().max(initial=0)
    told = max(everyone.filter(pl.col("predicted") >= _WORTH_TELLING).height - 1, 1)
    predicted, lower, upper = everyone["predicted", "lower", "upper"].row(told)
    share = with_interval(predicted, lower, upper, "percent")
    answers = [
        f"Of those who subscribe now, {share} should still do so after {counted(told, unit)}."
    ]
    if first["observed"] is not None:
        answers.append(
            f"So far, {shown(first['observed'], 'percent')} have stayed past their first {unit}."
        )
    reach = f"The data reaches {unit} {seen}" + "; the rest is extrapolated" * int(seen < horizon)
    answers.append(f"{reach}.")
    chart = _chart(groups[:_GROUPS_DRAWN] or [everyone], unit)
    stay = everyone["active_periods"][horizon - 1]
    blocks: list[Block] = [
        Figure("users", "Subscriptions", everyone["users"][0], "count"),
        Figure("retention", f"Subscribed at {unit} {horizon}", last["predicted"], "percent"),
        Figure(
            "lifetime", f"{unit.capitalize()}s subscribed", stay, "days", f"of the first {horizon}"
        ),
        _milestones(everyone, unit),
        *([_groups(groups, by, unit)] if groups else []),
        chart,
    ]
    values, headline = (
        {"horizon": horizon, "unit": unit},
        Headline(answers[:1], [chart], error=answers[-1:]),
    )
    sections = [Report("", None, answers, blocks, values=values, headline=headline)]
    if "ltv_gross" in table.columns:
        sections.append(_worth(everyone, unit, decisions))
    return page("Subscriber retention", model, data, sections)


def _worth(curve: pl.DataFrame, unit: str, decisions: DecisionOptions) -> Report:
    """Over the horizon's whole periods, so without the payment that falls as it ends."""
    horizon, fee = curve.height - 1, decisions.store_fee
    ltv, lower, upper = curve.select("ltv_gross", "ltv_lower", "ltv_upper").head(
        horizon
    ).to_numpy().T * (1 - fee)
    amount = with_interval(ltv[-1], lower[-1], upper[-1], "money")
    answers = [
        f"A subscriber is billed {amount} in their first {counted(horizon, unit)}, "
        f"{revenue_basis(fee)}."
    ]
    blocks = [Figure("ltv", "LTV per subscriber", float(ltv[-1]), "money", revenue_basis(fee))]
    if decisions.cpi:
        payback = payback_period(ltv, decisions.cpi)
        when = (
            "is not paid back by then" if payback is None else f"is paid back in {unit} {payback}"
        )
        answers.append(f"A CAC of {shown(decisions.cpi, 'money')} per paying subscriber {when}.")
        blocks += [
            Figure("roas", "ROAS", float(ltv[-1] / decisions.cpi), "times"),
            Figure("payback_period", f"Payback {unit}", payback, "count", "counted from 0"),
        ]
    return Report("", None, answers, blocks)


def _milestones(curve: pl.DataFrame, unit: str) -> Table:
    columns = [
        Column("period", unit.capitalize(), "count"),
        Column("users", "At risk", "count"),
        Column("observed", "Kaplan-Meier", "percent"),
        Column("predicted", "Forecast", "percent"),
        Column("lower", "80% from", "percent"),
        Column("upper", "80% to", "percent"),
    ]
    rows = curve.filter(pl.col("period").is_in([*_MILESTONES, curve.height - 1]))
    caption = "Kaplan-Meier is of every cohort so far. The forecast is for those who subscribe now."
    listed = rows.select(column.key for column in columns).to_dicts()
    return Table("curve", "Share still subscribed", columns, listed, caption)


def _groups(curves: Sequence[pl.DataFrame], by: Sequence[str], unit: str) -> Table:
    horizon = curves[0].height - 1
    columns = [
        Column("group", group_heading(by), "text"),
        Column("users", "Subscriptions", "count"),
        Column("first", f"{unit.capitalize()} 1", "percent"),
        Column("predicted", f"{unit.capitalize()} {horizon}", "percent"),
        Column("lower", "80% from", "percent"),
        Column("upper", "80% to", "percent"),
    ]
    rows = [
        curve.select("group", "predicted", "lower", "upper").row(-1, named=True)
        | {"users": curve["users"][0], "first": curve["predicted"][1]}
        for curve in curves
    ]
    return Table("groups", f"Forecast by {group_heading(by).lower()}", columns, rows)


def _chart(curves: Sequence[pl.DataFrame], unit: str) -> Chart:
    series = []
    for curve in curves:
        label, seen = curve["group"][0], curve.filter(pl.col("users") >= _FEWEST_SHOWN)
        period, predicted, lower, upper = (
            curve[name].to_list() for name in ("period", "predicted", "lower", "upper")
        )
        series += [
            Series(f"{label}: forecast", period, predicted, "line", lower, upper),
            Series(
                f"{label}: observed", seen["period"].to_list(), seen["observed"].to_list(), "points"
            ),
        ]
    x_label = f"{unit.capitalize()}s since the first payment"
    return Chart(
        "retention", "Share still subscribed", series, x_label, "Subscribed", "count", "percent"
    )
