"""The track record: billing of each past date's subscribers, as forecast then and as it came."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.splits import Split, rolling_origins
from ltvtool.features.subscriptions.periods import YEAR, advanced
from ltvtool.features.subscriptions.table import IS_RUNNING, SWITCH, Subscriptions
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.totals import Totals, in_one_span, interval

DATES = 3

_FEWEST_SUBSCRIBERS = 20
_SHORTEST = 7


@dataclass(frozen=True)
class BillingReplay:
    """`carried_forward` is the usual recipe: everyone churns at the rate of the year before."""

    day: int
    horizon: int
    subscribers: int
    actual: float
    predicted: float
    lower: float
    upper: float
    carried_forward: float

    @classmethod
    def of(cls, split: Split[Subscriptions], assumed: float | None) -> Self:
        past, later = split.past, split.data
        book = Book.today(Renewals.fit(past, assumed), past)
        rows = book.rows.filter(pl.col("number") > 0).with_columns(group=0, last_day=split.end)
        ahead = later.billed(split.end) - later.billed(split.origin)
        actual = ahead.filter(_carries_on(later.rows, rows)).sum()
        if rows.height < _FEWEST_SUBSCRIBERS or actual <= 0:
            raise NotEnoughDataError("Too few were subscribed.")
        totals = Totals.of(Book.of(rows, book.model, past), (1, 1), in_one_span)
        lower, upper = interval(totals.expected[0, 0], totals.draws[0, 0])
        figures = actual, totals.expected[0, 0], lower, upper, _carried_forward(past, split.end)
        return cls(split.origin, split.end - split.origin, rows.height, *map(float, figures))

    @property
    def error(self) -> float:
        return self.predicted / self.actual - 1

    @property
    def baseline_error(self) -> float:
        return self.carried_forward / self.actual - 1


def replays(
    data: Subscriptions,
    horizon: int,
    assumed: float | None,
    n: int = DATES,
    step: int | None = None,
) -> list[BillingReplay]:
    """At the latest dates whose horizon is over. Without a `step`, both shrink to fit the data."""
    if step is None:
        span = data.as_of - data.first_day
        horizon = max(min(horizon, span // 3), _SHORTEST)
        step = max(min(horizon, (span - horizon) // (n + 1)), _SHORTEST)
    made, data = [], data.sample()
    for split in rolling_origins(data, horizon, step, n, earliest=data.first_day + _SHORTEST):
        with suppress(NotEnoughDataError):
            made.append(BillingReplay.of(split, assumed))
    return made


def metrics_of(record: Sequence[BillingReplay]) -> Metrics:
    """Over the dates: the mean error, and its mean size."""
    errors = np.array([replay.error for replay in record])
    return (
        Metrics(bias=float(errors.mean()), mape=float(np.abs(errors).mean()))
        if record
        else Metrics()
    )


def table_of(record: Sequence[BillingReplay]) -> pl.DataFrame:
    counts = dict.fromkeys(("day", "horizon", "subscribers"), pl.Int64)
    money = dict.fromkeys(("actual", "predicted", "lower", "upper", "carried_forward"), pl.Float64)
    return (
        pl.DataFrame([vars(replay) for replay in record], schema=counts | money)
        .select(pl.col("day").cast(pl.Date).alias("as_of"), pl.exclude("day"))
        .with_columns(
            bias=pl.col("predicted") / pl.col("actual") - 1,
            baseline_bias=pl.col("carried_forward") / pl.col("actual") - 1,
        )
        .with_columns(pl.col(pl.Float64).round(6))
    )


def _carries_on(later: pl.DataFrame, running: pl.DataFrame) -> pl.Series:
    """Which of the later rows are those subscriptions, or the plans that they changed to."""
    keys = ["user_id", "start", "plan"]
    marked = running.select(keys).unique().with_columns(is_same=True)
    is_same = pl.col("is_same").fill_null(False)
    spell = (pl.col("origin") != SWITCH).cum_sum()
    found = later.select(*keys, "origin").join(marked, on=keys, how="left", maintain_order="left")
    return found.select(is_same.cum_max().over(spell)).to_series()


def _carried_forward(data: Subscriptions, last_day: int) -> float:
    """Ends over days subscribed in the last year give one rate, at which the base decays."""
    since = max(data.as_of - YEAR, data.first_day)
    end = pl.col("end")
    days = (end.fill_null(data.as_of) - pl.col("start").clip(since)).clip(0).sum()
    rate = data.rows.select(((end > since) & ~pl.col("switched")).sum() / days.clip(1)).item()
    due, period, price = (
        data.rows.filter(IS_RUNNING)[it].to_numpy() for it in ("due", "period", "price")
    )
    total, step = 0.0, 0
    while (is_due := (day := advanced(due, period, step)) <= last_day).any():
        total += (price * is_due) @ np.exp(-rate * (day - data.as_of).clip(0))
        step += 1
    return total * data.kept
