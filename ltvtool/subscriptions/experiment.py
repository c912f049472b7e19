"""The renewals that are still to come from the subscribers in an experiment."""

from dataclasses import replace

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.totals import Totals, in_one_span


def renewals_to_come(
    data: Subscriptions, ids: pl.Series, last_day: IntArray
) -> tuple[FloatArray, float]:
    """Each user's through their own last day, and the relative error of the total.

    The model sees no attribute, so arms differ only by who is still subscribed, and to what.
    """
    others = pl.exclude("^attribute:.*$")
    blind = replace(data, rows=data.rows.select(others), trials=data.trials.select(others))
    book = Book.today(Renewals.fit(blind), blind)
    asked = pl.DataFrame({"user_id": ids, "last_day": last_day}).with_row_index("user")
    rows = book.rows.join(asked, on="user_id", maintain_order="left").with_columns(group=0)
    book, sums = replace(book, rows=rows), np.zeros(len(ids))
    user, weight = rows["user"].to_numpy(), rows["weight"].to_numpy()
    for payment in book.payments(rows["last_day"].to_numpy()):
        worth = payment.amount * payment.chance[:, 0] * weight[payment.rows]
        sums += np.bincount(user[payment.rows], worth, len(ids))
    draws = Totals.of(book, (1, 1), in_one_span, with_noise=False).draws
    return sums, float(draws.std() / max(sums.sum(), 1e-12))
