"""`p-alive` for subscribers: paid up means alive."""

import polars as pl

from ltvtool.days import parse_duration
from ltvtool.errors import InputError
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import with_groups
from ltvtool.jobs.contractual import WITH_SUBSCRIBERS
from ltvtool.jobs.contractual.one_offs import OneOffs
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.options.alive import DEFAULT_HORIZON, PAliveOptions, PredictAliveOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.forecast import MAX_HORIZON
from ltvtool.options.reading import ReadOptions
from ltvtool.options.values import parse_days
from ltvtool.report.pages.subscriptions.alive import standing_page
from ltvtool.result import Result
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.replay import BillingReplay, replays
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.subscriptions.standing import of_everyone, standings
from ltvtool.value.forecast import Terms
from ltvtool.value.periods import Periods

_SCORING = ("horizon", "discount_rate", "by", "user")
USES = (*_SCORING, "model", "holdout")


def fit(data: Subscriptions, options: PAliveOptions) -> Result:
    assumed, scoring = options.renewals.assume_renewal, options.scoring
    model = SubscriptionModel(
        "p-alive",
        Renewals.fit(data, assumed),
        parse_days(scoring.horizon or DEFAULT_HORIZON, "--horizon", most=MAX_HORIZON),
        discount_rate=scoring.discount_rate or 0.0,
        reading=data.reading,
    )
    held_out = None
    if options.holdout is not None:
        days = parse_duration(options.holdout, "--holdout")
        held_out = replays(data, days, assumed, n=1, step=days)
    return _scored(model, data, scoring, held_out, options.seed)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, _: ReadOptions
) -> Result:
    options = given.chosen(PredictAliveOptions, "p-alive")
    options.refuse_all_but(_SCORING, WITH_SUBSCRIBERS)
    return _scored(model, data, options, None, seed=0)


def _scored(
    model: SubscriptionModel,
    data: Subscriptions,
    options: PredictAliveOptions,
    held_out: list[BillingReplay] | None,
    seed: int,
) -> Result:
    horizon = parse_days(options.horizon or model.horizon, "--horizon", most=MAX_HORIZON)
    rate = model.discount_rate if options.discount_rate is None else options.discount_rate
    rows = of_everyone(
        data, standings(Book.today(model.renewals, data), data.as_of + horizon, rate)
    )
    terms = Terms(Periods(data.as_of, horizon, "month"), discount_rate=rate)
    others = OneOffs.of(data, terms, seed)
    rows = others.added_to_users(rows).select(
        *("user_id", "install_date", "p_alive"),
        pl.col("p_pay").alias("p_active"),
        pl.col("expected_payments").alias("expected_active_days"),
        "expected_revenue",
        pl.col("status").alias("segment"),
        *("plan", "next_renewal", "price", "p_renew"),
        **{"discount_rate": pl.lit(rate)} if rate else {},
    )
    rows = stamped(rows, model, data, horizon)
    rows = with_groups(rows, options.by, ["segment", "plan", *data.attributes])
    if options.user is not None:
        rows = rows.filter(user_id=options.user)
        if rows.is_empty():
            raise InputError(f"--user {options.user}: there is no such user.")
    return Result(standing_page(model, data, rows, options.by, held_out, others.notes), rows, model)
