"""Where each subscriber stands today, and what lies ahead of them within a horizon."""

import numpy as np
import polars as pl

from ltvtool.economics.net_revenue import discount_factors
from ltvtool.features.subscriptions.periods import MONTH
from ltvtool.features.subscriptions.table import IS_RUNNING, Subscriptions
from ltvtool.subscriptions.book import Book

PAID_UP, CANCELLED, OVERDUE, ON_TRIAL = "paid up", "cancelled", "overdue", "on trial"
LAPSED, NEVER = "lapsed", "never subscribed"
STATUSES = (PAID_UP, CANCELLED, OVERDUE, ON_TRIAL, LAPSED, NEVER)


def standings(book: Book, last_day: int, discount_rate: float = 0.0) -> pl.DataFrame:
    """A row for each user of the book, sorted by id.

    Of their dearest subscription: plan, status, next_renewal, renewal (its number), price and
    p_renew. Of them all: p_alive, and through `last_day` p_churn (that a renewal fails), p_pay,
    expected_payments, expected_revenue and revenue_at_risk (what is due, less what is expected).
    """
    rows = book.rows
    stays, (first, payments, expected, due) = np.ones(rows.height), np.zeros((4, rows.height))
    for payment in book.payments(last_day):
        chance = stays[payment.rows] = payment.chance[:, 0]
        worth = payment.amount * discount_factors(payment.day - book.as_of, discount_rate)
        first[payment.rows] = np.maximum(first[payment.rows], chance)
        payments[payment.rows] += chance
        expected[payment.rows] += chance * worth
        due[payment.rows] += worth
    is_overdue = (pl.col("due") <= book.as_of) & ~pl.col("cancelled")
    status = (
        pl.when("cancelled")
        .then(pl.lit(CANCELLED))
        .when(is_overdue)
        .then(pl.lit(OVERDUE))
        .when(pl.col("number") == 0)
        .then(pl.lit(ON_TRIAL))
        .otherwise(pl.lit(PAID_UP))
    )
    weighted = {
        "p_renew": book.renewal_chance(),
        "p_churn": 1 - stays,
        "p_pay": first,
        "expected_payments": payments,
        "expected_revenue": expected,
        "revenue_at_risk": due - expected,
    }
    weight = rows["weight"].to_numpy()
    each = rows.select(
        *("user_id", "signup"),
        plan=pl.when(pl.col("weight") == 1).then("plan"),
        status=status,
        next_renewal=pl.col("due").cast(pl.Date),
        renewal="number",
        price=pl.col("price") * weight,
        p_alive=pl.when(is_overdue).then("settled").otherwise(1.0) * weight,
        **{name: values * weight for name, values in weighted.items()},
        is_part=pl.col("weight") < 1,
    )
    return _by_user(each).with_columns(pl.col(pl.Float64).round(6))


def _by_user(each: pl.DataFrame) -> pl.DataFrame:
    """A trial's possible plans add up, and a user's several subscriptions are independent."""
    described = pl.col("plan", "status", "next_renewal", "renewal").first()
    trials = each.filter("is_part").group_by("user_id", "signup")
    parts = [each.filter(~pl.col("is_part")), trials.agg(described, pl.col(pl.Float64).sum())]
    each = pl.concat(parts, how="diagonal").drop("signup", "is_part")
    each = each.sort("user_id", maintain_order=True)
    user = pl.col("user_id")
    has_several = user.eq_missing(user.shift()) | user.eq_missing(user.shift(-1))
    several = each.filter(has_several).sort("price", descending=True, maintain_order=True)
    joined = several.group_by("user_id").agg(
        described,
        pl.col("price", "p_renew").first(),
        *(
            (1 - (1 - pl.col(name)).product()).alias(name)
            for name in ("p_alive", "p_churn", "p_pay")
        ),
        pl.col("expected_payments", "expected_revenue", "revenue_at_risk").sum(),
    )
    return pl.concat([each.filter(~has_several), joined.select(each.columns)]).sort("user_id")


def of_everyone(data: Subscriptions, standing: pl.DataFrame) -> pl.DataFrame:
    """With a row for those who have lapsed or never subscribed too, and `revenue_to_date`.

    `billed_to_date` is the part of it that is from subscriptions.
    """
    paid = data.rows.select("user_id", "plan", billed=data.billed(data.as_of))
    past = paid.group_by("user_id").agg(last_plan=pl.last("plan"), billed_to_date=pl.sum("billed"))
    others = data.one_offs().group_by("user_id").agg(others=pl.sum("revenue"))
    rows = data.users().select("user_id", install_date=pl.col("install_day").cast(pl.Date))
    for part in (standing, past, others):
        rows = rows.join(part, on="user_id", how="left", maintain_order="left")
    gone = pl.when(pl.col("last_plan").is_null()).then(pl.lit(NEVER)).otherwise(pl.lit(LAPSED))
    billed = pl.col("billed_to_date").fill_null(0)
    ahead = ("p_alive", "p_pay", "expected_payments", "expected_revenue", "revenue_at_risk")
    return rows.with_columns(
        pl.col(ahead).fill_null(0),
        billed.round(6),
        plan=pl.coalesce("plan", "last_plan"),
        status=pl.coalesce("status", gone),
        revenue_to_date=(billed + pl.col("others").fill_null(0)).round(6),
    ).drop("last_plan", "others")


def plans_today(data: Subscriptions) -> pl.DataFrame:
    """A row per plan, largest first: its period, usual price, subscriptions and MRR."""
    return (
        data.rows.group_by("plan", "period")
        .agg(
            price=pl.coalesce(pl.col("price").filter(IS_RUNNING).median(), pl.median("price")),
            subscriptions=pl.len(),
            subscribers=IS_RUNNING.sum(),
            mrr=(pl.col("price") * MONTH / pl.col("period")).filter(IS_RUNNING).sum().round(4),
        )
        .sort("subscriptions", "plan", descending=True)
    )
