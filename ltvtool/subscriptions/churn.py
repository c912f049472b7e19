"""Churn as a failure to renew: the list, what use of the product adds to it, and its record."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.activity import Shard
from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.splits import rolling_origins
from ltvtool.features.subscriptions.billing_log import BillingLog
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.special import logit, sigmoid
from ltvtool.subscriptions.book import Book
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.standing import CANCELLED, ON_TRIAL, OVERDUE, standings

_DATES = 4
_USE = ("idle_days", "days_used_7", "days_used_28")
_LONGEST_IDLE = 90
_FEWEST_CHURNERS = 20
_RIDGE = 4.0  # A prior sd of 0.5 in the log-odds, for each e-fold in use.
_CAN_GO_EITHER_WAY = pl.col("p_churn").is_between(1e-6, 1 - 1e-6, "none")
_NOTICEABLE = 1.25


@dataclass(frozen=True)
class UsageEffect:
    """A logistic regression on recent use, with the hazard's own log-odds as its offset."""

    weights: Annotated[tuple[float, ...], Field(min_length=len(_USE) + 1, max_length=len(_USE) + 1)]

    @classmethod
    def fit(cls, rows: pl.DataFrame) -> Self | None:
        rows = rows.filter(_CAN_GO_EITHER_WAY)
        if _USE[0] not in rows.columns or rows["churned"].sum() < _FEWEST_CHURNERS:
            return None
        design = _design(rows)
        means = np.append(0, design[:, 1:].mean(axis=0))
        offset, churned = logit(rows["p_churn"].to_numpy()), rows["churned"].to_numpy() * 1.0
        weights = fit_glm(design - means, churned, "logistic", offset=offset, ridge=_RIDGE)
        weights[0] -= weights @ means
        return cls(tuple(weights.round(6).tolist()))

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`usage_ratio` is what it multiplied p_churn by."""
        if _USE[0] not in rows.columns:
            return rows
        before = rows["p_churn"].to_numpy().clip(1e-6, 1 - 1e-6)
        after = sigmoid(logit(before) + _design(rows) @ np.array(self.weights))
        ratio = pl.when(_CAN_GO_EITHER_WAY).then(pl.Series(after / before)).otherwise(1)
        lapse = ((1 - pl.col("p_renew")) * ratio).clip(0, 1)
        return rows.with_columns(
            (pl.col("p_churn", "revenue_at_risk") * ratio).round(6),
            p_renew=(1 - lapse).round(6),
            usage_ratio=ratio,
        )


def at_risk(model: Renewals, data: Subscriptions, horizon: int) -> pl.DataFrame:
    """Everyone who is subscribed or on trial, with their recent use where the log shows any."""
    rows = standings(Book.today(model, data), data.as_of + horizon)
    if rows.is_empty():
        raise NotEnoughDataError(f"Nobody is subscribed on {data.as_of_date}.", "Check --as-of.")
    if isinstance(data, BillingLog) and data.shows_use:
        use = data.activity.reduce(partial(_use, data.as_of), tables=("days",))
        rows = rows.join(use, on="user_id", how="left", maintain_order="left")
        rows = rows.with_columns(
            pl.col(_USE[0]).fill_null(_LONGEST_IDLE), pl.col(_USE[1:]).fill_null(0)
        )
    return rows.with_columns(as_of=data.as_of_date, horizon=pl.lit(horizon, pl.Int32))


def with_reasons(rows: pl.DataFrame) -> pl.DataFrame:
    """For those flagged `at_risk`."""
    status, number = pl.col("status"), pl.col("renewal")
    standing = (
        pl.when(status == CANCELLED)
        .then(pl.lit("has cancelled"))
        .when(status == OVERDUE)
        .then(pl.lit("payment is overdue"))
        .when(status == ON_TRIAL)
        .then(pl.lit("trial is ending"))
        .otherwise(pl.format("renewal {} of plan {} is due", number, "plan"))
    )
    use = pl.lit(None, pl.String)
    if "usage_ratio" in rows.columns:
        text = pl.format("used it on {} of the last 28 days", "days_used_28")
        use = pl.when(pl.col("usage_ratio") > _NOTICEABLE).then(text)
    reasons = {"reason_1": standing, "reason_2": use}
    return rows.with_columns(**{name: pl.when("at_risk").then(it) for name, it in reasons.items()})


def churned(rows: pl.DataFrame, later: Subscriptions) -> pl.Series:
    """Whether each user failed a renewal that was due by `as_of` + `horizon`. Null until known."""
    lapsed = later.rows.filter(pl.col("end").is_not_null(), ~pl.col("switched"))
    unconverted = later.trials.filter(~pl.col("converted"))
    lapses = pl.concat(part.select("user_id", "due", "start") for part in (lapsed, unconverted))
    today = pl.col("as_of").cast(pl.Int64)
    last_day = today + pl.col("horizon")
    asked = rows.select("user_id", "as_of", "horizon", "next_renewal").with_row_index("row")
    since = pl.min_horizontal(today + 1, pl.col("next_renewal").cast(pl.Int64))
    found = asked.join(lapses, on="user_id").filter(
        pl.col("due").is_between(since, last_day),
        pl.col("start") <= pl.max_horizontal(today, "next_renewal"),
    )
    is_known = last_day + later.retries.grace <= later.as_of
    has_failed = pl.col("row").is_in(found["row"].implode())
    return asked.select(churned=pl.when(is_known).then(has_failed)).to_series()


@dataclass(frozen=True)
class ChurnRecord:
    """`rows` are lists made on past dates with what was known then, beside what came of them."""

    rows: pl.DataFrame | None
    usage: UsageEffect | None

    @classmethod
    def of(cls, data: Subscriptions, horizon: int, assumed: float | None) -> Self:
        lists, wait = [], horizon + data.retries.grace
        for split in rolling_origins(data, wait, wait, _DATES, earliest=data.first_day + horizon):
            with suppress(NotEnoughDataError):
                rows = at_risk(Renewals.fit(split.past, assumed), split.past, horizon)
                lists.append(rows.with_columns(churned(rows, data)))
        if not lists:
            return cls(None, None)
        usage, checked = None, []
        for index, rows in enumerate(lists):
            checked.append(usage.applied(rows) if usage else rows)
            usage = UsageEffect.fit(_with_use(lists[: index + 1]))
        # The first date had nothing to learn the effect of use from, so it is no test of it.
        return cls(pl.concat(checked[bool(usage) and len(lists) > 1 :], how="diagonal"), usage)


def _with_use(lists: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([rows for rows in lists if _USE[0] in rows.columns] or lists)


def _design(rows: pl.DataFrame) -> FloatArray:
    return rows.select(pl.lit(1.0), pl.col(_USE).cast(pl.Float64).log1p()).to_numpy()


def _use(as_of: int, shard: Shard) -> pl.DataFrame:
    """A charge is not use."""
    ago = as_of - pl.col("day")
    used = shard.days.filter(pl.col("events") > pl.col("purchases"), ago < _LONGEST_IDLE)
    counts = used.group_by("user").agg(
        idle_days=ago.min(), days_used_7=(ago < 7).sum(), days_used_28=(ago < 28).sum()
    )
    return counts.select(shard.users["user_id"].gather(counts["user"]), *_USE)
