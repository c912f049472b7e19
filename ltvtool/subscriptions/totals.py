"""A book's billing, summed by group and by span of time, with draws of what it may come to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.fitting.effects import DRAWS
from ltvtool.subscriptions.book import Book, Payment

INTERVAL = (0.1, 0.9)

_ROWS_DRAWN = 1_500
_FEWEST_OF_A_GROUP = 8

# Gives each payment's span, and what it counts for there.
Booking = Callable[[Book, Payment], tuple[IntArray, FloatArray]]


@dataclass(frozen=True)
class Totals:
    """`expected` is groups by spans. `draws` adds an axis of equally likely outcomes."""

    expected: FloatArray
    draws: FloatArray

    @classmethod
    def of(
        cls, book: Book, shape: tuple[int, int], booking: Booking, with_noise: bool = True
    ) -> Self:
        """The book's rows have a `group` and a `last_day`.

        The draws hold the model's uncertainty and, `with_noise`, that of who happens to renew.
        They are made on a sample of the rows, as ratios to the sample's own forecast.
        """
        group, weight = book.rows["group"].to_numpy(), book.rows["weight"].to_numpy()
        expected, by_row = np.zeros(shape[0] * shape[1]), np.zeros(book.rows.height)
        for payment in book.payments(book.rows["last_day"].to_numpy()):
            span, worth = booking(book, payment)
            worth = worth * payment.chance[:, 0] * weight[payment.rows]
            by_row[payment.rows] += worth
            expected += np.bincount(group[payment.rows] * shape[1] + span, worth, len(expected))
        sums = _drawn(_sample(book, by_row), shape, booking, with_noise)
        pooled = sums.reshape(*shape, -1).sum(axis=1).repeat(shape[1], axis=0)
        sums = np.where(sums[:, :1] > 0, sums, pooled)
        ratios = np.divide(
            sums[:, 1:], sums[:, :1], out=np.ones_like(sums[:, 1:]), where=sums[:, :1] > 0
        )
        draws = expected[:, None] * ratios.clip(0)
        return cls(expected.reshape(shape), draws.reshape(*shape, DRAWS))


def in_one_span(_: Book, payment: Payment) -> tuple[IntArray, FloatArray]:
    return np.zeros(len(payment.rows), np.int64), payment.amount


def by_marks(marks: IntArray, _: Book, payment: Payment) -> tuple[IntArray, FloatArray]:
    """Each span runs from one of the days `marks` to the eve of the next."""
    return np.searchsorted(marks, payment.day, "right") - 1, payment.amount


def interval(expected: FloatArray, draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    lower, upper = np.quantile(draws, INTERVAL, axis=-1)
    return np.minimum(lower, expected), np.maximum(upper, expected)


def _sample(book: Book, worth: FloatArray) -> Book:
    """Each row is taken with a chance in proportion to its worth, and `taken` is that chance."""
    group = book.rows["group"].to_numpy()
    of_group = np.bincount(group, worth)[group].clip(1e-12)
    taken = worth * np.maximum(_ROWS_DRAWN / max(worth.sum(), 1e-12), _FEWEST_OF_A_GROUP / of_group)
    taken = np.ones(len(worth)) if len(worth) <= _ROWS_DRAWN else taken.clip(0, 1)
    is_taken = np.random.default_rng(0).random(len(worth)) < taken
    return replace(book, rows=book.rows.with_columns(taken=taken).filter(pl.Series(is_taken)))


def _drawn(book: Book, shape: tuple[int, int], booking: Booking, with_noise: bool) -> FloatArray:
    from scipy.sparse import csr_array

    group, rows = book.rows["group"].to_numpy(), book.rows
    stands_for = (rows["weight"] / rows["taken"]).to_numpy()
    uniforms = np.random.default_rng(1).random((rows.height, 1 + DRAWS))
    sums = np.zeros((shape[0] * shape[1], 1 + DRAWS))
    for payment in book.payments(rows["last_day"].to_numpy(), with_draws=True):
        span, worth = booking(book, payment)
        count = stands_for[payment.rows, None]
        paying = count * payment.chance
        if (
            with_noise
        ):  # That of so many independent subscribers grows with the root of their number.
            noise = np.sqrt(count) * ((uniforms[payment.rows] < payment.chance) - payment.chance)
            paying[:, 1:] += noise[:, 1:]
        cells, places = np.unique(group[payment.rows] * shape[1] + span, return_inverse=True)
        sums[cells] += csr_array((worth, (places, np.arange(len(worth))))) @ paying
    return sums
