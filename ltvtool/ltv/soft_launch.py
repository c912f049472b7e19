"""A payback curve for a game too young to show one: retention times revenue per active day."""

import numpy as np
import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.features.table import FeatureTable
from ltvtool.ltv.ledger import Ledger, amount
from ltvtool.ltv.payback import Payback, curve_payback
from ltvtool.retention.forecast import forecast_retention

_Z_80 = 1.2816
# Payers stay longer than others, so purchases per active day grow as a small power of age.
# Not so in a shop's log, where every active day has one already.
_SPEND_GROWTH = 0.12
_SPEND_DOUBT = 0.45  # In logs.


def soft_launch_payback(table: FeatureTable, ledger: Ledger) -> Payback:
    table = table.keep_users(~pl.col("veteran"))
    horizon = table.spec.horizon
    install_days, installs = np.unique(table.users["install_day"].to_numpy(), return_counts=True)
    day = install_days[:, None] + np.arange(min(horizon, table.as_of - install_days[0]) + 1)
    users = installs @ ((day <= table.as_of) & ~table.outages.activity.is_lost(day))
    active = np.bincount(table.visits["age"].to_numpy(), minlength=len(users))
    try:
        retention = forecast_retention(active, users, horizon)
    except NotEnoughDataError as error:
        message = f"The log is too short to say what an install is worth. {error.message}"
        raise NotEnoughDataError(message, hint="Try again with a few more days.") from None

    money = table.revenue.select("user", "age", amount(ledger.source)).filter(pl.col("amount") != 0)
    # Day 0 has everyone who only had a look, so it counts only if nothing else does.
    first_age = int(money.filter(pl.col("age") > 0)["amount"].sum() > 0)
    money = money.filter(pl.col("age") >= first_age)
    by_user = np.bincount(money["user"].to_numpy(), money["amount"].to_numpy()).clip(0)
    per_active_day = by_user.sum() / max(active[first_age:].sum(), 1) / ledger.unit

    days = retention.predicted[ledger.ages].clip(1e-9)
    typical_age = np.average(np.arange(len(active)), weights=active + 1e-9) + 1
    unpaid_days = max(1 - money.height / max(active[first_age:].sum(), 1), 0)
    growth = (ledger.ages / typical_age) ** (_SPEND_GROWTH * unpaid_days * (ledger.source != "ads"))
    lower, upper = (bound[ledger.ages].sum() for bound in (retention.lower, retention.upper))
    doubts = (
        np.log(max(upper, 1e-9) / max(lower, 1e-9)) / (2 * _Z_80),
        np.sqrt(by_user @ by_user) / max(by_user.sum(), 1e-300),
        _SPEND_DOUBT,
    )
    daily = days * growth * max(per_active_day, 1e-12)
    return curve_payback(ledger, daily, float(np.linalg.norm(doubts)))
