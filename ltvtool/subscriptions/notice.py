"""How far ahead of a renewal it is known that it will not be made."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.features.subscriptions.periods import advanced
from ltvtool.features.subscriptions.table import IS_RUNNING, Subscriptions

_PROGRESS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1])
_FEWEST_LAPSES = 20
_MOST_CANCELLED = 0.8  # Some of the rest will cancel later, or their payment fail.


@dataclass(frozen=True)
class Notice:
    """Of those who did not renew, the share who had cancelled by each point of their last period.

    A subscriber who is still there late in the period is that much likelier to renew. A trial has
    the period 0.
    """

    period: float
    is_first: bool
    shares: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1)], ...],
        Field(min_length=len(_PROGRESS), max_length=len(_PROGRESS)),
    ]

    def by(self, progress: FloatArray) -> FloatArray:
        return np.asarray(np.interp(progress, _PROGRESS, self.shares))


def noticed(
    notices: tuple[Notice, ...], period: FloatArray, number: FloatArray, progress: FloatArray
) -> FloatArray:
    """The share of the lapses at each renewal that are known so far into the period before."""
    shares = np.zeros(len(period))
    for notice in notices:
        applies = (period == notice.period) & ((number <= 1) == notice.is_first)
        shares[applies] = notice.by(progress[applies])
    return shares


def notices_of(data: Subscriptions) -> tuple[Notice, ...]:
    """From the periods that are over, as in the others only early cancellations have been seen."""
    is_over = pl.col("due") + data.retries.grace <= data.as_of
    lapsed = data.rows.filter(is_over, pl.col("end").is_not_null(), ~pl.col("switched"))
    opened = pl.lit(pl.Series(advanced(lapsed["due"], lapsed["period"], -1)))
    lapses = pl.concat(
        [
            lapsed.select(
                "period", "notice", "due", is_first=pl.col("payments") == 1, start=opened
            ),
            data.trials.filter(is_over, ~pl.col("converted")).select(
                pl.lit(0.0).alias("period"), "notice", "due", is_first=True, start="start"
            ),
        ]
    )
    # A notice on the due date itself tells nothing beforehand.
    progress = (pl.col("notice") - pl.col("start")) / (pl.col("due") - pl.col("start"))
    lapses = lapses.with_columns(progress=pl.when(progress < 1).then(progress).fill_null(np.inf))
    notices = []
    for (period,), of_period in lapses.sort("period").group_by("period", maintain_order=True):
        for is_first in (True, False):
            own = of_period.filter(is_first=is_first)
            points = (own if own.height >= _FEWEST_LAPSES else of_period)["progress"].to_numpy()
            shares = (points[:, None] <= _PROGRESS).sum(axis=0) / (len(points) + 1)
            notices.append(Notice(period, is_first, tuple(shares.round(5).tolist())))
    return tuple(notices)


def with_undated(notices: tuple[Notice, ...], data: Subscriptions) -> tuple[Notice, ...]:
    """A table may say who has cancelled, but not when. They are so many of the lapses to come.

    The share is taken to be half its mean as a period opens, and to rise evenly.
    """

    def guessed(notice: Notice) -> Notice:
        shares = (_share_cancelled(data, notice.period) * (0.5 + _PROGRESS)).clip(
            0, _MOST_CANCELLED
        )
        return replace(notice, shares=tuple(shares.round(5).tolist()))

    return tuple(notice if any(notice.shares) else guessed(notice) for notice in notices)


def _share_cancelled(data: Subscriptions, period: float) -> float:
    rows, is_lapsed = data.rows.filter(period=period), ~IS_RUNNING & ~pl.col("switched")
    lapse = is_lapsed.sum() / (pl.sum("payments") - IS_RUNNING.sum()).clip(1)
    share = pl.col("cancelled").filter(IS_RUNNING).mean() / lapse.clip(1e-9)
    return rows.select(share).item() or 0.0
