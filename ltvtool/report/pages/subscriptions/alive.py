"""The report of `p-alive` for subscribers."""

from collections.abc import Sequence

import polars as pl

from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import group_heading, group_label
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Headline, Report, Table
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.report.pages.subscriptions.record import record_section
from ltvtool.subscriptions.replay import BillingReplay
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.wording import counted, shown

_SUMS = {
    "users": pl.len(),
    "alive": pl.sum("p_alive").round(4),
    "active": pl.sum("p_active").round(4),
    "expected_revenue": pl.sum("expected_revenue").round(4),
}


def standing_page(
    model: SubscriptionModel,
    data: Subscriptions,
    rows: pl.DataFrame,
    by: Sequence[str],
    held_out: Sequence[BillingReplay] | None,
    notes: Sequence[Note],
) -> Report:
    total, horizon = rows.select(**_SUMS).row(0, named=True), rows["horizon"][0]
    worth = f", bringing {shown(total['expected_revenue'], 'money')}" * data.has_prices
    answers = [
        f"{shown(total['alive'], 'count')} of {counted(total['users'], 'user')} are alive: "
        "paid up, on trial, or overdue and likely to pay.",
        f"{shown(total['active'], 'count')} should pay in the next "
        f"{counted(horizon, 'day')}{worth}.",
    ]
    blocks: list[Block] = [
        Figure("users", "Users", total["users"], "count"),
        Figure("alive", "Alive", total["alive"], "count"),
        Figure("active", "Expected to pay", total["active"], "count"),
        Figure("expected_revenue", "Expected revenue", total["expected_revenue"], "money"),
        _by(rows, "segments", ["segment"]),
        *([_by(rows, "groups", by)] if by else []),
    ]
    headline = Headline(answers[:1])
    sections = [Report("", None, answers, blocks, values={"horizon": horizon}, headline=headline)]
    sections += [] if held_out is None else [record_section(held_out)]
    return page("Who is subscribed", model, data, sections, notes)


def _by(rows: pl.DataFrame, key: str, by: Sequence[str]) -> Table:
    label = key.removesuffix("s")
    sums = rows.group_by(group_label(by).alias(label)).agg(**_SUMS)
    columns = [
        Column(label, group_heading(by), "text"),
        Column("users", "Users", "count"),
        Column("alive", "Alive", "count"),
        Column("active", "Will pay", "count"),
        Column("expected_revenue", "Expected revenue", "money"),
    ]
    ordered = sums.sort("alive", "users", label, descending=True)
    return Table(key, f"By {group_heading(by).lower()}", columns, ordered.to_dicts())
