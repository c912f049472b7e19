"""The share still subscribed, by age: as observed, and as forecast for those who start now."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.subscriptions.periods import advanced
from ltvtool.features.subscriptions.table import IS_STARTER, Subscriptions
from ltvtool.fitting.effects import DRAWS
from ltvtool.groups import GROUP, group_label, numbered_groups
from ltvtool.subscriptions.book import Book, Payment
from ltvtool.subscriptions.grouping import with_group_columns
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.newcomers import recent, signing_up
from ltvtool.subscriptions.notice import noticed
from ltvtool.subscriptions.totals import Totals, by_marks, interval

_ROWS_IN_ALL, _ROWS_OF_A_GROUP = 1_500, 20


def survival_curves(
    model: Renewals, data: Subscriptions, unit: float, horizon: int, by: Sequence[str]
) -> pl.DataFrame:
    """A row per group and period, from 0. Age counts from the first payment.

    `observed` is Kaplan-Meier over every cohort, and `users` those at risk. `predicted` and
    `ltv_gross` (billing through the end of the period) are for the recent mix of subscribers.
    """
    starters = data.rows.filter(IS_STARTER)
    if starters.is_empty():
        raise NotEnoughDataError("No subscription is seen from its start.", "Pass --burn-in 0.")
    numbered = numbered_groups(with_group_columns(starters, data, by), by)
    starters = starters.with_columns(group=numbered[GROUP].cast(pl.Int64))
    groups = numbered.select(*by, GROUP).unique().sort(GROUP).with_columns(group=group_label(by))
    marks = advanced(data.as_of + 1, unit, np.arange(horizon + 2))
    book = replace(Book.of(_starting_now(starters, data, marks), model, data), drift=0.0)
    shares = _subscribed(book, marks[:-1], groups.height, data.ends_on_notice)
    lower, upper = interval(shares[..., 0], shares[..., 1:])
    billed = Totals.of(book, shares.shape[:2], partial(by_marks, marks), with_noise=False)
    ltv = billed.expected.cumsum(axis=1)
    ltv_lower, ltv_upper = interval(ltv, billed.draws.cumsum(axis=1))
    forecast = {
        "predicted": shares[..., 0],
        "lower": lower,
        "upper": upper,
        "active_periods": shares[..., 0].cumsum(axis=1),
        "ltv_gross": ltv,
        "ltv_lower": ltv_lower,
        "ltv_upper": ltv_upper,
    }
    parts = starters.sort("group").partition_by("group")
    observed = pl.concat(kaplan_meier(rows, data, unit, horizon) for rows in parts)
    return (
        groups[np.repeat(np.arange(groups.height), horizon + 1)]
        .drop(GROUP)
        .hstack(observed)
        .with_columns(**{name: values.ravel().round(8) for name, values in forecast.items()})
    )


def kaplan_meier(
    rows: pl.DataFrame, data: Subscriptions, unit: float, horizon: int
) -> pl.DataFrame:
    """The product-limit estimate at each whole `unit`. An end on that very day counts."""
    age, has_ended = data.lifetimes(rows, unit)
    ages, place = np.unique(age.round(9), return_inverse=True)
    at_risk = np.bincount(place)[::-1].cumsum()[::-1]
    survival = np.append(1, np.cumprod(1 - np.bincount(place, has_ended) / at_risk))
    period = np.arange(horizon + 1)
    users = np.append(at_risk, 0)[np.searchsorted(ages, period)]
    observed = np.where(period > 0, survival[np.searchsorted(ages, period, "right")], 1)
    curve = pl.DataFrame({"period": period, "observed": observed, "users": users})
    return curve.with_columns(pl.when(pl.col("users") > 0).then("observed"))


def _starting_now(starters: pl.DataFrame, data: Subscriptions, marks: IntArray) -> pl.DataFrame:
    """An even sample of each group's recent starters, whose weights add up to 1."""
    rows = recent(starters, data.as_of, "group").sort("group", "plan", "price", maintain_order=True)
    most = max(_ROWS_IN_ALL // starters["group"].n_unique(), _ROWS_OF_A_GROUP)
    stride = (pl.len().over("group") / most).ceil().cast(pl.Int64)
    rows = rows.filter(pl.int_range(pl.len()).over("group") % stride == stride // 2)
    rows = rows.with_columns(signup="start", is_trial=False, weight=1 / pl.len().over("group"))
    return signing_up(rows, data.as_of + 1, data).with_columns(last_day=int(marks[-1]) - 1)


def _subscribed(book: Book, marks: IntArray, n_groups: int, ends_on_notice: bool) -> FloatArray:
    """Groups by marks by the forecast and its draws."""
    group, weight, period = (book.rows[it].to_numpy() for it in ("group", "weight", "period"))
    shares = np.zeros((n_groups, len(marks), 1 + DRAWS))
    last: Payment | None = None
    for number, payment in enumerate(book.payments(advanced(marks[-1], period), with_draws=True)):
        if last is not None:
            goes_on = np.isin(last.rows, payment.rows)
            day, chance = last.day[goes_on], last.chance[goes_on]
            first, stop = np.searchsorted(marks, [day, payment.day])
            for offset in range(int((stop - first).max())):
                own = np.flatnonzero(first + offset < stop)
                rows, mark = payment.rows[own], first[own] + offset
                progress = (marks[mark] - day[own]) / (payment.day[own] - day[own])
                gone = noticed(
                    book.model.notices, period[rows], np.full(len(own), number), progress
                )
                gone *= ends_on_notice & (progress > 0)
                share = chance[own] - gone[:, None] * (chance[own] - payment.chance[own])
                np.add.at(shares, (group[rows], mark), share * weight[rows, None])
        last = payment
    return shares.clip(0, 1)
