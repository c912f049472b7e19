"""The report of `forecast` for subscribers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ltvtool.days import Period, date_of
from ltvtool.features.subscriptions.periods import first_day_of, month_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import group_heading
from ltvtool.notes import Note
from ltvtool.report.content import Block, Chart, Column, Figure, Headline, Report, Series, Table
from ltvtool.report.pages.subscriptions.plans import MOST_ROWS, base_today, page
from ltvtool.report.pages.subscriptions.record import record_section
from ltvtool.report.sections import revenue_basis, with_interval
from ltvtool.subscriptions.billing import BillingForecast
from ltvtool.subscriptions.replay import BillingReplay
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.value.forecast import Terms
from ltvtool.wording import counted, shown

_MONTHS_DRAWN = 24
_AMOUNTS = [
    Column("existing", "Existing", "money"),
    Column("new", "New", "money"),
    Column("revenue", "Revenue", "money"),
]


def billing_page(
    model: SubscriptionModel,
    data: Subscriptions,
    forecast: BillingForecast,
    terms: Terms,
    record: Sequence[BillingReplay] | None,
    notes: Sequence[Note],
) -> Report:
    total, last = forecast.total.row(0, named=True), forecast.overall.row(-1, named=True)
    n_days, period, last_day = terms.periods.n_days, terms.periods.period, last["period_end"]
    basis = [revenue_basis(terms.store_fee)] * bool(terms.store_fee)
    basis += [f"discounted by {shown(terms.discount_rate, 'percent')} a year"] * bool(
        terms.discount_rate
    )
    amount = with_interval(
        total["revenue"],
        total["lower"],
        total["upper"],
        "money",
        "" if data.has_prices else "payments",
    )
    mrr = f", and an MRR of {shown(last['mrr'], 'money')}" * data.has_prices
    answers = [
        f"The next {counted(n_days, 'day')} should bring {', '.join([amount, *basis])}.",
        f"Today's subscribers bring {shown(total['existing'], 'money')} of it, and "
        f"{counted(round(total['installs']), 'sign-up')} to come {shown(total['new'], 'money')}.",
        f"On {last_day} there should be {counted(round(last['subscribers']), 'subscriber')}{mrr}.",
    ]
    chart = _chart(data, forecast.overall, terms)
    blocks: list[Block] = [
        Figure("revenue", f"Revenue through {last_day}", total["revenue"], "money"),
        Figure("lower", "80% interval, from", total["lower"], "money"),
        Figure("upper", "80% interval, to", total["upper"], "money"),
        Figure("existing", "From today's subscribers", total["existing"], "money", "and trials"),
        Figure("new", "From sign-ups to come", total["new"], "money", "with win-backs"),
        Figure("installs", "Sign-ups", total["installs"], "count"),
        _periods(forecast.overall, period, data.has_prices),
        chart,
    ]
    if terms.by:
        sums = pl.col("existing", "new", "revenue", "installs").sum()
        groups = forecast.table.group_by("group", maintain_order=True).agg(sums)
        rows = groups.sort("revenue", descending=True, maintain_order=True).to_dicts()
        columns = [Column("group", group_heading(terms.by), "text"), *_AMOUNTS]
        blocks.append(Table("groups", "Revenue by group, over the whole horizon", columns, rows))
    values = {"horizon": n_days, "period": period}
    headline = Headline(answers[:1], [chart])
    sections = [
        Report("", None, answers, blocks, values=values, headline=headline),
        base_today(data),
    ]
    sections += [] if record is None else [record_section(record)]
    return page("Billing forecast", model, data, sections, notes)


def _periods(overall: pl.DataFrame, period: Period, has_prices: bool) -> Table:
    columns = [
        Column("period_end", "To", "text"),
        *_AMOUNTS,
        Column("lower", "80% from", "money"),
        Column("upper", "80% to", "money"),
        Column("subscribers", "Subscribers", "count"),
        *[Column("mrr", "MRR", "money")] * has_prices,
    ]
    is_short = overall.height <= MOST_ROWS
    return Table(
        "periods", f"Billing by {period}", columns, overall.to_dicts(), in_terminal=is_short
    )


def _chart(data: Subscriptions, overall: pl.DataFrame, terms: Terms) -> Chart:
    """Means per day, so that a period cut short by as-of does not show as a dip."""
    month = int(month_of(data.as_of))
    months = np.arange(max(int(month_of(data.first_day)), month - _MONTHS_DRAWN), month + 1)
    ends = np.unique(np.append(np.maximum(first_day_of(months), data.first_day) - 1, data.as_of))
    sample, others = data.sample(), data.one_offs()
    scale = data.rows.height / sample.rows.height
    billed = [
        float(sample.billed(end).sum()) * scale
        + float(others.filter(pl.col("day") <= end)["revenue"].sum())
        for end in ends.tolist()
    ]
    past = np.diff(billed) / np.diff(ends) * (1 - terms.store_fee)
    edges = np.append(data.as_of, overall["period_end"].cast(pl.Int64))
    x, before = ([date_of(day) for day in (it[1:] + it[:-1] + 1) // 2] for it in (edges, ends))
    existing, revenue, lower, upper = (
        (overall[name] / np.diff(edges)).to_list()
        for name in ("existing", "revenue", "lower", "upper")
    )
    series = [
        Series("So far", before, past.tolist()),
        Series("Forecast, 80% interval", x, revenue, "line", lower, upper),
        Series("Today's subscribers alone", x, existing),
    ]
    return Chart(
        "billing",
        "Revenue per day",
        series,
        "",
        "Revenue per day",
        "text",
        "money",
        forecast_from=data.as_of_date,
    )
