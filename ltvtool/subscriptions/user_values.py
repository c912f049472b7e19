"""Each user's LTV: what they have paid, and what they will, by ages counted from their install."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.lifetime import Extras, last_day_of
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.totals import Totals, in_one_span


@dataclass(frozen=True)
class UserValues:
    """Arrays have a row for each of `Subscriptions.users`. Amounts are net of any store fee.

    `past` and `ahead` are cumulative, with a column for each age and a last for the horizon.
    `ahead` is renewals, plus what users of that age go on to bring by one-offs and coming back.
    Of its last column, `variance` is the user's own noise, and `shared_sd` the error of the model.
    """

    past: FloatArray
    ahead: FloatArray
    variance: FloatArray
    shared_sd: FloatArray

    @classmethod
    def of(
        cls,
        model: Renewals,
        data: Subscriptions,
        ages: Sequence[int],
        horizon: int,
        store_fee: float,
    ) -> Self:
        users = data.users().select("user_id", "install_day").with_row_index("user")
        install = users["install_day"].to_numpy()
        last_day = last_day_of(install, horizon)
        ends = np.column_stack([*(np.minimum(install + age, last_day) for age in ages), last_day])

        def owners(rows: pl.DataFrame) -> IntArray:
            found = rows.select("user_id").join(users, on="user_id", maintain_order="left")
            return found["user"].cast(pl.Int64).to_numpy()

        def by_user(owner: IntArray, amounts: FloatArray) -> FloatArray:
            return np.column_stack([np.bincount(owner, each, users.height) for each in amounts.T])

        payer, others = owners(data.rows), data.one_offs()
        billed = np.column_stack([data.billed(each[payer]) for each in ends.T])
        buyer, (day, revenue, ads) = owners(others), others.drop("user_id").to_numpy().T
        net = (revenue - (revenue - ads) * store_fee)[:, None] * (day[:, None] <= ends[buyer])
        past = by_user(payer, billed) * (1 - store_fee) + by_user(buyer, net)

        today = Book.today(model, data)
        owner, weight = owners(today.rows), today.rows["weight"].to_numpy()
        book = Book.of(today.rows.with_columns(last_day=last_day[owner], group=0), model, data)
        renewals, (paid, squares) = np.zeros((len(owner), ends.shape[1])), np.zeros((2, len(owner)))
        for payment in book.payments(last_day[owner]):
            rows, chance = payment.rows, payment.chance[:, 0] * weight[payment.rows]
            is_within = payment.day[:, None] <= ends[owner[rows]]
            renewals[rows] += (payment.amount * chance)[:, None] * is_within
            squares[rows] += chance * payment.amount * (2 * paid[rows] + payment.amount)
            paid[rows] += payment.amount
        expected = by_user(owner, renewals)
        variance = (np.bincount(owner, squares, users.height) - expected[:, -1] ** 2).clip(0)
        total = Totals.of(book, (1, 1), in_one_span, with_noise=False)
        error = total.draws.std() / max(total.expected.item(), 1e-12)

        extras = Extras.of(data, users.filter(pl.col("install_day") >= data.first_day), horizon)
        curve = extras.one_offs + extras.win_backs
        so_far = np.interp(data.as_of + 1 - install, extras.ages, curve)[:, None]
        more = np.interp(ends + 1 - install[:, None], extras.ages, curve) - so_far
        ahead = (expected + more * (ends > data.as_of)) * (1 - store_fee)
        return cls(past, ahead, variance * (1 - store_fee) ** 2, ahead[:, -1] * error)
