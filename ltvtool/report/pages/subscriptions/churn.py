"""The reports of `train-churn` and `predict` for subscribers."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ltvtool.churn.metrics import churn_metrics
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import group_heading, group_label
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.pages.churn.metrics import PAGES
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.wording import counted, shown

_SUMS = {
    "users": pl.len(),
    "due": (pl.col("p_churn") > 0).sum(),
    "expected_churners": pl.sum("p_churn").round(4),
    "at_risk": pl.sum("at_risk"),
    "revenue_at_risk": pl.sum("revenue_at_risk").round(4),
}


def record_page(model: SubscriptionModel, data: Subscriptions, checked: pl.DataFrame) -> Report:
    known = "tenure, plan and attributes" + ", and from recent use" * (model.usage is not None)
    answers = [
        f"Churn is failing to make a renewal that is due within {counted(model.horizon, 'day')}. "
        f"The model learns it from {known}."
    ]
    # Those with nothing due cannot churn, and would flatter the ranking.
    due = checked.filter(pl.col("p_churn") > 0)
    if due.is_empty():
        answers.append("The data is too short to check it on an earlier date.")
        sections = [Report("", None, answers, headline=Headline(error=answers[1:]))]
    else:
        details = PAGES.details(due)
        answers.append(
            f"It was checked on {counted(due.height, 'renewal')} that fell due after "
            f"{counted(due['as_of'].n_unique(), 'earlier date')}."
        )
        own = Report("", None, answers, PAGES.figures(churn_metrics(due)))
        sections = [own, replace(details, headline=Headline(error=details.answers[1:2]))]
    sections.append(Report("", None, values={"horizon": model.horizon}))
    return page("Who fails to renew", model, data, sections)


def list_page(
    model: SubscriptionModel, data: Subscriptions, rows: pl.DataFrame, by: Sequence[str]
) -> Report:
    total = rows.select(**_SUMS).row(0, named=True)
    stake = f", which puts {shown(total['revenue_at_risk'], 'money')} at risk" * data.has_prices
    due = "all" if total["due"] == total["users"] else f"{total['due']:,}"
    answers = [
        f"Of {counted(total['users'], 'subscriber')}, {due} have a renewal due within "
        f"{counted(model.horizon, 'day')}. About {shown(total['expected_churners'], 'count')} "
        f"will not make it{stake}.",
        f"{counted(total['at_risk'], 'subscriber')} are flagged at_risk.",
    ]
    blocks: list[Block] = [
        Figure("users", "Subscribers", total["users"], "count", "with those on trial"),
        Figure("expected_churners", "Expected to churn", total["expected_churners"], "count"),
        Figure("at_risk", "Flagged", total["at_risk"], "count"),
        Figure("revenue_at_risk", "Revenue at risk", total["revenue_at_risk"], "money"),
    ]
    keys = list(by) or ["status"]
    sums = rows.group_by(group=group_label(keys)).agg(**_SUMS)
    columns = [
        Column("group", group_heading(keys), "text"),
        Column("users", "Subscribers", "count"),
        Column("due", "Renewal due", "count"),
        Column("expected_churners", "Will churn", "count"),
        Column("revenue_at_risk", "At risk", "money"),
    ]
    ordered = sums.sort("expected_churners", "group", descending=True).to_dicts()
    blocks.append(Table("groups", f"By {group_heading(keys).lower()}", columns, ordered))
    values, headline = {"horizon": model.horizon}, Headline(answers[:1])
    section = Report("", None, answers, blocks, values=values, headline=headline)
    return page("Who may not renew", model, data, [section])
