"""The report of `fit-revenue`: what an install is worth, what pays back, and the past error."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ltvtool.days import date_of
from ltvtool.groups import group_heading, group_label
from ltvtool.notes import Note
from ltvtool.options.revenue import NetRevenueOptions
from ltvtool.report.content import Block, Chart, Column, Figure, Report, Series, Table
from ltvtool.report.sections import revenue_basis, with_interval
from ltvtool.revenue.past_error import TableError
from ltvtool.revenue.valuation import TableValue
from ltvtool.wording import counted, shown

_TERMINAL_ROWS = 30


def revenue_page(
    value: TableValue,
    groups: pl.DataFrame,
    by: Sequence[str],
    error: TableError | None,
    net: NetRevenueOptions,
    reference: str | None,
) -> Report:
    table, horizon, total = value.fit.table, int(value.ages[-1]), value.total().row(0, named=True)
    basis = revenue_basis(net.store_fee)
    if net.discount_rate:
        basis += f", discounted to the install by {shown(net.discount_rate, 'percent')} a year"
    ltv = with_interval(total["ltv_per_install"], total["lower"], total["upper"], "money")
    answers = [
        f"Through day {horizon}, an install should be worth {ltv}, {basis}. "
        f"The table shows {shown(total['revenue_to_date'] / total['installs'], 'money')} so far."
    ]
    figures = [
        Figure(
            "ltv_per_install", f"LTV per install, day {horizon}", total["ltv_per_install"], "money"
        ),
        Figure("lower", "80% interval, from", total["lower"], "money"),
        Figure("upper", "80% interval, to", total["upper"], "money"),
        Figure(
            "installs",
            "Installs",
            total["installs"],
            "count",
            f"in {counted(table.rows.height, 'row')}, by {table.period}",
        ),
        Figure("revenue_to_date", "Revenue to date", total["revenue_to_date"], "money"),
    ]
    if total.get("roas") is not None:
        returned = with_interval(total["roas"], total["roas_lower"], total["roas_upper"], "times")
        day = total["payback_day"]
        answers.append(
            f"A spend of {shown(total['spend'], 'money')} is expected to return {returned}. "
            f"{_payback_sentence(total, horizon)}"
        )
        figures += [
            Figure("spend", "Spend", total["spend"], "money"),
            Figure(
                "roas", f"ROAS, day {horizon}", total["roas"], "times", "of the rows with spend"
            ),
            Figure("payback_day", "Payback day", day, "days"),
        ]
    answers += _extrapolation(value, reference)
    answers.append(_error_sentence(error))
    blocks: list[Block] = [
        *figures,
        _group_table(groups, by, horizon),
        _curve_chart(value),
        _cohort_chart(value),
    ]
    if error:
        blocks.append(_error_table(error))
    values = {
        "kind": "revenue",
        "horizon": horizon,
        "oldest_age": value.fit.surface.age.oldest_age,
        "extrapolated_share": value.extrapolated_share,
        "bias": error and error.metrics.bias,
        "mape": error and error.metrics.mape,
    }
    notes = [*table.notes, *_notes(value, reference)]
    return Report("LTV from a cohort table", date_of(table.as_of), answers, blocks, notes, values)


def _payback_sentence(total: Mapping[str, Any], horizon: int) -> str:
    if total["roas_lower"] < 1 < total["roas_upper"]:
        return f"Whether it pays back by day {horizon} is open."
    if total["payback_day"] is None:
        return f"It is unlikely to pay back by day {horizon}."
    return f"It should pay back around day {total['payback_day']}."


def _extrapolation(value: TableValue, reference: str | None) -> list[str]:
    curve = value.fit.surface.age
    if value.ages[-1] <= curve.oldest_age:
        return []
    how = f", partly along the curve of {reference}" if curve.borrowed.any() else ""
    return [
        f"No cohort is known past day {curve.oldest_age}, so "
        f"{shown(value.extrapolated_share, 'percent')} of that LTV is extrapolated{how}."
    ]


def _error_sentence(error: TableError | None) -> str:
    if error is None:
        return "The table is too short to check such a forecast on an earlier date."
    bias, mape, ladder = (
        shown(error.mean_size(name), "percent") for name in ("bias", "mape", "chain_ladder_mape")
    )
    return (
        f"From {counted(error.origins.height, 'earlier date')}, the revenue still to come, as far "
        f"as the table shows it, was off by {bias} in total, and by {mape} for a cohort "
        f"(chain ladder: {ladder})."
    )


def _group_table(groups: pl.DataFrame, by: Sequence[str], horizon: int) -> Table:
    columns = [
        Column("installs", "Installs", "count"),
        Column("ltv_per_install", "LTV", "money"),
        Column("lower", "80% from", "money"),
        Column("upper", "80% to", "money"),
        Column("spend", "Spend", "money"),
        Column("roas_to_date", "ROAS so far", "times"),
        Column("roas", "ROAS", "times"),
        Column("payback_day", "Payback day", "days"),
    ]
    columns = [
        Column("group", group_heading(by), "text"),
        *(it for it in columns if it.key in groups),
    ]
    rows = groups.select(group_label(by).alias("group"), *groups.columns[len(by) :]).to_dicts()
    return Table(
        "groups", f"Through day {horizon}", columns, rows, in_terminal=len(rows) <= _TERMINAL_ROWS
    )


def _curve_chart(value: TableValue) -> Chart:
    per_install = value.curves.sum(axis=0) / value.fit.table.installs.sum()
    oldest = value.fit.surface.age.oldest_age
    return Chart(
        "ltv_by_age",
        "Revenue per install, by age",
        [Series("All rows, shown and forecast", value.ages.tolist(), per_install.tolist())],
        "Days since install",
        "Revenue per install",
        "days",
        "money",
        forecast_from=oldest if oldest < value.ages[-1] else None,
    )


def _cohort_chart(value: TableValue) -> Chart:
    is_daily = value.fit.table.period == "day"
    name = "install_month" if value.fit.table.period == "month" else "install_week"
    cohorts = value.groups([name]).drop_nulls("ltv_per_install")
    x = cohorts[name].to_list()
    ltv, lower, upper = (cohorts[it].to_list() for it in ("ltv_per_install", "lower", "upper"))
    series = [
        Series("LTV, 80% interval", x, ltv, "line", lower, upper),
        Series("To date", x, (cohorts["revenue_to_date"] / cohorts["installs"]).to_list()),
    ]
    title = f"Revenue per install, by {'install week' if is_daily else 'cohort'}"
    return Chart("ltv_by_cohort", title, series, "", "Revenue per install", "text", "money")


def _error_table(error: TableError) -> Table:
    columns = [
        Column("as_of", "Made on", "text"),
        Column("forecast", "Forecast", "money"),
        Column("actual", "Actual", "money"),
        Column("bias", "Bias", "change"),
        Column("mape", "MAPE", "percent"),
        Column("chain_ladder_mape", "Chain ladder's", "percent"),
    ]
    caption = "Each was fitted to the cells that had finished by then. Revenue is gross."
    return Table(
        "past_forecasts", "Forecasts from earlier dates", columns, error.origins.to_dicts(), caption
    )


def _notes(value: TableValue, reference: str | None) -> Iterator[Note]:
    table = value.fit.table
    if n_unseen := int(np.sum(~table.is_known[:, 0] & (table.installs > 0))):
        yield Note(
            f"With no finished cell, {counted(n_unseen, 'row')} took the value of like rows."
        )
    if reference and not value.fit.surface.age.borrowed.any():
        yield Note(f"{reference} has seen no age that this table has not, so it adds little.")
