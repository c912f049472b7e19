"""What every page for subscribers says of the plans, and of what the model cannot know."""

from collections.abc import Iterator, Sequence

import polars as pl

from ltvtool.features.subscriptions.billing_log import BillingLog
from ltvtool.features.subscriptions.periods import name_of, names_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.report.sections import joined
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.subscriptions.standing import plans_today
from ltvtool.wording import counted, shown

MOST_ROWS = 26


def page(
    title: str,
    model: SubscriptionModel,
    data: Subscriptions,
    sections: Sequence[Report],
    notes: Sequence[Note] = (),
) -> Report:
    values = {"kind": model.job, "contractual": True, "model_id": model.model_id}
    remarks = [*data.notes, *notes, *_unreached(model, data)]
    return joined(title, data.as_of_date, [Report("", None, values=values), *sections], remarks)


def base_today(data: Subscriptions) -> Report:
    """How many subscribe, and to what."""
    plans = plans_today(data)
    subscribers, mrr = plans.select("subscribers", "mrr").sum().row(0)
    answer = f"{counted(subscribers, 'subscription')} of {data.rows.height:,} still run"
    blocks: list[Block] = [Figure("subscribers", "Subscribers", subscribers, "count")]
    columns = [
        Column("plan", "Plan", "text"),
        Column("billing", "Billed every", "text"),
        Column("subscriptions", "Ever", "count"),
        Column("subscribers", "Running", "count"),
    ]
    if data.has_prices:
        answer += f", with an MRR of {shown(mrr, 'money')}"
        blocks.append(Figure("mrr", "MRR", mrr, "money", "their price per month"))
        columns += [Column("price", "Price", "money"), Column("mrr", "MRR", "money")]
    if n_trials := data.open_trials.height:
        answer += f"; {n_trials:,} more are on trial"
    rows = plans.with_columns(billing=names_of(plans["period"])).head(MOST_ROWS).drop("period")
    return Report(
        "", None, [f"{answer}."], [*blocks, Table("plans", "Plans", columns, rows.to_dicts())]
    )


def found_section(data: Subscriptions) -> Report:
    """For `inspect`: the base, and the evidence that it was worked out from."""
    origins = dict(data.rows["origin"].value_counts().rows())
    blocks: list[Block] = [
        Figure("trials", "Trials", data.trials.height, "count"),
        Figure("win_backs", "Win-backs", origins.get("win-back", 0), "count"),
        Figure("plan_changes", "Changes of plan", origins.get("switch", 0), "count"),
    ]
    if isinstance(data, BillingLog):
        late = "days after the due date in which renewals still come"
        points = data.price_points.head(MOST_ROWS)
        billing = pl.when(pl.col("period") > 0).then(names_of(points["period"]))
        columns = [
            Column("price_point", "Price", "money"),
            Column("billing", "Renews every", "text"),
            Column("known_from", "Known from", "text"),
            Column("charges", "Charges", "count"),
            Column("revenue", "Revenue", "money"),
        ]
        rows = points.with_columns(billing=billing.fill_null("never")).drop("period").to_dicts()
        caption = "--billing PRICE=PERIOD overrides a row, as in 59.99=year or 4.99=none."
        blocks += [
            Figure("grace_days", "Grace period", data.retries.grace, "days", late),
            Table("price_points", "Price points", columns, rows, caption),
        ]
    return joined("", None, [base_today(data), Report("", None, blocks=blocks)])


def _unreached(model: SubscriptionModel, data: Subscriptions) -> Iterator[Note]:
    renewals = model.renewals
    periods = [it for it in data.rows["period"].unique().sort() if not renewals.reached(it)]
    for period in periods:
        plans = data.rows.filter(period=period)["plan"].unique().sort()
        source = (
            f"is taken to be {shown(renewals.assumed, 'percent')}"
            if renewals.assumed
            else f"is {'borrowed from other plans' if renewals.hazard.reached else 'a guess'} "
            "(--assume-renewal overrides)"
        )
        text = (
            f"Nobody billed every {name_of(period)} ({listed(plans, 3)}) has reached a renewal. "
            f"Its chance {source}, and the ranges are wide to match."
        )
        yield Note(text, problem=True)
    if renewals.assumed and not periods:
        yield Note("--assume-renewal was not needed: every plan has reached a renewal.", True)
