"""Billing by the calendar, from today's subscribers and from those to come."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.economics.net_revenue import discount_factors
from ltvtool.features.subscriptions.periods import MONTH
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import GROUP, group_label, numbered_groups
from ltvtool.subscriptions.book import Book, Payment
from ltvtool.subscriptions.grouping import with_group_columns
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.newcomers import expected_signups, recent, signups, spread_over
from ltvtool.subscriptions.totals import Totals, interval
from ltvtool.value.forecast import Terms


@dataclass(frozen=True)
class BillingForecast:
    """`table` has a row per period and group, `overall` per period, and `total` one.

    Each has existing, new, revenue, lower, upper and installs (sign-ups); the first two also have
    the subscribers and MRR on the period's last day.
    """

    table: pl.DataFrame
    overall: pl.DataFrame
    total: pl.DataFrame

    @classmethod
    def of(cls, today: Book, data: Subscriptions, terms: Terms) -> Self:
        periods, by = terms.periods.bounds(), list(terms.by)
        ends = periods["period_end"].cast(pl.Int64).to_numpy()
        running, like, groups = _grouped(today.rows, recent(signups(data), data.as_of), data, by)
        daily = _signups_by_day(data, terms)
        shape, booking = (groups.height, len(ends)), partial(_by_period, terms, ends)
        books = [
            _book(rows, today.model, data, ends)
            for rows in (running, spread_over(like, daily[:, 0], data))
        ]
        existing, new = (Totals.of(book, shape, booking) for book in books)
        arrived = daily.cumsum(axis=0)[ends - data.as_of - 1]
        draws = existing.draws + new.draws * arrived[:, 1:] / arrived[:, :1].clip(1e-12)
        shares = np.bincount(like["group"], minlength=groups.height) / max(like.height, 1)
        flows = {
            "existing": existing.expected,
            "new": new.expected,
            "installs": shares[:, None] * np.diff(arrived[:, 0], prepend=0),
        }
        stocks = sum((_stocks(book, ends, groups.height) for book in books), np.zeros((2, *shape)))
        figures = flows | {"subscribers": stocks[0], "mrr": stocks[1]}
        keys = groups.join(periods, how="cross", maintain_order="left_right")
        table = keys.hstack(_summed(figures, draws, ())).with_columns(group=group_label(by))
        return cls(
            table.sort("period_start", GROUP).select(
                *periods.columns, pl.exclude(GROUP, *periods.columns)
            ),
            periods.hstack(_summed(figures, draws, (0,))),
            _summed(flows, draws, (0, 1)),
        )


def _grouped(
    running: pl.DataFrame, like: pl.DataFrame, data: Subscriptions, by: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Both with `group`, and the groups. Those to come have no install period yet."""
    keys = [with_group_columns(rows, data, by) for rows in (running, like)]
    dated = [name for name, dtype in keys[1].schema.items() if dtype == pl.Date]
    keys[1] = keys[1].with_columns(pl.lit(None, pl.Date).alias(name) for name in dated)
    numbered = numbered_groups(pl.concat(keys), by)
    group = numbered[GROUP].cast(pl.Int64)
    groups = numbered.select(*by, GROUP).unique().sort(GROUP)
    return (
        running.with_columns(group=group[: running.height]),
        like.with_columns(group=group[running.height :]),
        groups,
    )


def _signups_by_day(data: Subscriptions, terms: Terms) -> FloatArray:
    daily = expected_signups(data, terms.periods.n_days)
    if terms.planned is None:
        return daily
    return np.where(np.isnan(terms.planned)[:, None], daily, terms.planned[:, None])


def _book(rows: pl.DataFrame, model: Renewals, data: Subscriptions, ends: IntArray) -> Book:
    return Book.of(rows.with_columns(last_day=int(ends[-1])), model, data)


def _by_period(
    terms: Terms, ends: IntArray, book: Book, payment: Payment
) -> tuple[IntArray, FloatArray]:
    worth = discount_factors(payment.day - book.as_of, terms.discount_rate) * (1 - terms.store_fee)
    return np.searchsorted(ends, payment.day), payment.amount * worth


def _stocks(book: Book, ends: IntArray, n_groups: int) -> FloatArray:
    """Paying subscriptions, and their MRR, by group on each of the last days."""
    rows, width = book.rows, len(ends) + 1
    group, weight = rows["group"].to_numpy() * width, rows["weight"].to_numpy()
    monthly = (rows["price"] * MONTH / rows["period"]).to_numpy()
    changes = np.zeros((2, n_groups * width))

    def add(who: IntArray, first: IntArray, until: IntArray, count: FloatArray) -> None:
        for day, sign in ((first, 1), (until, -1)):
            cells = group[who] + np.searchsorted(ends, day)
            for total, values in zip(changes, (count, count * monthly[who]), strict=True):
                total += sign * np.bincount(cells, values, len(total))

    paid_up = np.flatnonzero(rows["number"] > 0)
    add(paid_up, paid_up * 0, rows["due"].to_numpy()[paid_up], weight[paid_up])
    for payment in book.payments(int(ends[-1])):
        add(payment.rows, payment.day, payment.until, payment.chance[:, 0] * weight[payment.rows])
    return changes.reshape(2, n_groups, width).cumsum(axis=2)[..., :-1]


def _summed(
    figures: dict[str, FloatArray], draws: FloatArray, axes: tuple[int, ...]
) -> pl.DataFrame:
    sums = {name: np.ravel(values.sum(axis=axes)) for name, values in figures.items()}
    revenue = sums["existing"] + sums["new"]
    lower, upper = interval(revenue, draws.sum(axis=axes).reshape(len(revenue), -1))
    ranged = {"revenue": revenue, "lower": lower, "upper": upper}
    first = {name: sums.pop(name) for name in ("existing", "new")}
    return pl.DataFrame(first | ranged | sums).select(pl.all().round(6))
