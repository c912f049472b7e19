"""`forecast` for subscribers: billing by the calendar, MRR, and each one's residual value."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.ingest.tables.schedule import read_dated_installs
from ltvtool.jobs.contractual.one_offs import OneOffs
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.forecast import ForecastOptions, OutlookOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.subscriptions.forecast import billing_page
from ltvtool.result import Result
from ltvtool.subscriptions.billing import BillingForecast
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.replay import BillingReplay, metrics_of, replays
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.subscriptions.standing import of_everyone, standings
from ltvtool.value.forecast import Terms
from ltvtool.value.periods import Periods

USES = (*OutlookOptions.keywords(), "max_bias", "max_mape")


def fit(data: Subscriptions, options: ForecastOptions) -> Result:
    assumed, asked = options.renewals.assume_renewal, options.outlook
    n_days = Periods.of(data.as_of, asked.horizon, asked.period).n_days
    model = SubscriptionModel("forecast", Renewals.fit(data, assumed), n_days, reading=data.reading)
    record = replays(data, n_days, assumed)
    failed = failed_gates(options.gates, metrics_of(record))
    return replace(_forecast(model, data, asked, record, options.seed), failed_gates=failed)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, _: ReadOptions
) -> Result:
    return _forecast(model, data, given.chosen(OutlookOptions, "forecast"), None, seed=0)


def _forecast(
    model: SubscriptionModel,
    data: Subscriptions,
    asked: OutlookOptions,
    record: Sequence[BillingReplay] | None,
    seed: int,
) -> Result:
    periods, rate = Periods.of(data.as_of, asked.horizon, asked.period), asked.discount_rate or 0.0
    plan = read_dated_installs(asked.installs, asked.period)
    planned = None if plan is None else periods.planned(plan)
    by = ["install_day" if name == "install_date" else name for name in asked.by]
    terms, book = (
        Terms(periods, by, asked.store_fee, rate, planned),
        Book.today(model.renewals, data),
    )
    billing = BillingForecast.of(book, data, terms)
    users = of_everyone(data, standings(book, periods.last_day, rate)).select(
        *("user_id", "install_date", "plan", "status", "next_renewal", "p_renew"),
        pl.col("revenue_to_date", "expected_revenue") * (1 - asked.store_fee),
        "p_pay",
    )
    others = OneOffs.of(data, terms, seed)
    billing, users = others.added_to(billing), others.added_to_users(users)
    terms_used = {"store_fee": asked.store_fee, "discount_rate": rate}
    stamps = {name: value for name, value in terms_used.items() if value}
    table = billing.table.with_columns(
        as_of=data.as_of_date,
        in_sample=data.as_of < model.renewals.as_of,
        **stamps,
    )
    users = stamped(users.with_columns(**stamps), model, data, periods.n_days)
    page = billing_page(model, data, billing, terms, record, others.notes)
    return Result(page, table, model, {"per_user": users})
