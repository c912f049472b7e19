"""Each user's LTV: what they have paid, and what they will, by ages counted from their install."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.economics.net_revenue import net_of_fee
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.lifetime import ExtraRevenue, last_day_of
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.newcomers import recent, signing_up, signups
from ltvtool.subscriptions.totals import Totals, by_marks, in_one_span

_ROWS_OF_A_CURVE = 1_000


class Values(NamedTuple):
    """`past` and `ahead` are cumulative: users by the ages asked for, and last the horizon.

    Of the horizon's `ahead`, `variance` is a user's own noise, and `shared_sd` the model's error.
    """

    past: FloatArray
    ahead: FloatArray
    variance: FloatArray
    shared_sd: FloatArray


@dataclass(frozen=True)
class UserValues:
    """For each of `Subscriptions.users`, in order.

    Ahead are their renewals, and what users of their age go on to bring besides: by one-off
    purchases, by coming back, or by signing up at last.
    """

    model: Renewals
    data: Subscriptions
    horizon: int

    def of(
        self, ages: Sequence[int] = (), store_fee: float = 0.0, window: int | None = None
    ) -> Values:
        """From all that is known, or only from each user's days 0 to `window`."""
        data, install = self.data, self._install
        seen = np.minimum(install + (data.as_of if window is None else window), data.as_of)
        last_day = last_day_of(install, self.horizon)
        ends = np.column_stack([*(np.minimum(install + age, last_day) for age in ages), last_day])
        book = Book.today(self.model, data)
        if window is not None:
            book = book.rewound(data, self._users.select("user_id", seen=seen))
        renewals, variance, error = self._renewals(book, ends)
        ahead = (renewals + self._besides(seen, ends)) * (1 - store_fee)
        past = self._past(np.minimum(ends, seen[:, None]), store_fee)
        return Values(past, ahead, variance * (1 - store_fee) ** 2, ahead[:, -1] * error)

    @cached_property
    def _users(self) -> pl.DataFrame:
        return self.data.users().select("user_id", "install_day").with_row_index("user")

    @property
    def _install(self) -> IntArray:
        return self._users["install_day"].to_numpy()

    @cached_property
    def _extras(self) -> ExtraRevenue:
        users = self._users.filter(pl.col("install_day") >= self.data.first_day)
        return ExtraRevenue.of(self.data, users, self.horizon)

    def _owners(self, rows: pl.DataFrame) -> IntArray:
        found = rows.select("user_id").join(self._users, on="user_id", maintain_order="left")
        return found["user"].cast(pl.Int64).to_numpy()

    def _by_user(self, owner: IntArray, amounts: FloatArray) -> FloatArray:
        sums = [np.bincount(owner, column, self._users.height) for column in amounts.T]
        return np.column_stack(sums).astype(float)

    def _past(self, ends: IntArray, store_fee: float) -> FloatArray:
        payer, others = self._owners(self.data.rows), self.data.one_offs()
        billed = np.column_stack([self.data.billed(column[payer]) for column in ends.T])
        buyer, (day, revenue, ads) = self._owners(others), others.drop("user_id").to_numpy().T
        net = net_of_fee(revenue - ads, ads, store_fee)[:, None] * (day[:, None] <= ends[buyer])
        return self._by_user(payer, billed) * (1 - store_fee) + self._by_user(buyer, net)

    def _renewals(self, book: Book, ends: IntArray) -> tuple[FloatArray, FloatArray, float]:
        """With each user's variance at the horizon, and the relative error of everyone's total."""
        owner, weight = self._owners(book.rows), book.rows["weight"].to_numpy()
        book = book.with_columns(last_day=ends[owner, -1], group=0)
        sums, (paid, squares) = np.zeros((len(owner), ends.shape[1])), np.zeros((2, len(owner)))
        for payment in book.payments(ends[owner, -1]):
            rows, chance = payment.rows, payment.chance[:, 0] * weight[payment.rows]
            sums[rows] += (payment.amount * chance)[:, None] * (
                payment.day[:, None] <= ends[owner[rows]]
            )
            squares[rows] += chance * payment.amount * (2 * paid[rows] + payment.amount)
            paid[rows] += payment.amount
        expected = self._by_user(owner, sums)
        variance = (self._by_user(owner, squares[:, None]) - expected[:, -1:] ** 2).clip(0)[:, 0]
        total = Totals.of(book, (1, 1), in_one_span, with_noise=False)
        return expected, variance, float(total.draws.std() / max(total.expected.item(), 1e-12))

    def _besides(self, seen: IntArray, ends: IntArray) -> FloatArray:
        extras, install = self._extras, self._install
        lived, ages = seen + 1 - install, ends + 1 - install[:, None]
        curve = extras.one_offs + extras.win_backs
        more = np.interp(ages, extras.ages, curve) - np.interp(lived, extras.ages, curve)[:, None]
        joined = pl.concat(
            part.select("user_id", "start") for part in (self.data.rows, self.data.trials)
        )
        owner = self._owners(joined)
        is_waiting = np.ones(len(install), bool)
        is_waiting[owner[joined["start"].to_numpy() <= seen[owner]]] = False
        if is_waiting.any():
            more[is_waiting] += self._by_signing_up(lived[is_waiting], ages[is_waiting])
        return np.asarray(more * (ends > seen[:, None]))

    def _by_signing_up(self, lived: IntArray, ages: IntArray) -> FloatArray:
        """What those who have not done so in `lived` days will have been billed by `ages`."""
        data, (marks, share) = self.data, (self._extras.ages, self._extras.signed_up)
        like = recent(signups(data), data.as_of)
        like = like.gather_every(like.height // _ROWS_OF_A_CURVE + 1)
        rows = signing_up(like.with_columns(weight=1 / pl.len()), data.as_of + 1, data)
        book = Book.of(rows, self.model, data).with_columns(
            group=0, last_day=data.as_of + self.horizon
        )
        booking = partial(by_marks, data.as_of + 1 + marks)
        worth = np.append(0, Totals.of(book, (1, len(marks) - 1), booking, False).expected.cumsum())
        so_far, total = np.interp(lived, marks, share), np.zeros(ages.shape)
        for first, last, before, after in zip(marks, marks[1:], share, share[1:], strict=False):
            signing = (after - np.maximum(before, so_far)).clip(0)
            total += signing[:, None] * np.interp(ages - (first + last - 1) / 2, marks, worth)
        return np.asarray(total / (1 - so_far).clip(0.01)[:, None])
