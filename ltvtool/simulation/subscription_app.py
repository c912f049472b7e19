"""A made-up subscription app: a trial, two plans, retries, refunds, win-backs and a one-off pack.

Each subscriber has their own chance of lapsing, from a beta distribution, as in the sBG.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, IntArray
from ltvtool.days import day_number
from ltvtool.features.subscriptions.periods import MONTH, YEAR, advanced
from ltvtool.options.simulation import GameSettings
from ltvtool.simulation.ids import user_ids

SETTINGS = ("players", "days", "start", "days_after", "ids", "seed")

# All invented, at sizes that are usual for a consumer app.
_TRIAL_DAYS = 7
_CHANNELS = pl.DataFrame(
    {
        "channel": ["organic", "search", "social"],
        "share": [0.4, 0.25, 0.35],
        "conversion": [0.5, 0.45, 0.28],
        "cpi": [0.0, 14.0, 16.0],
    }
)
_PLANS = pl.DataFrame(
    {
        "plan": ["monthly", "annual"],
        "period": [MONTH, YEAR],
        "price": [9.99, 59.99],
        "alpha": [1.2, 5.0],
        "beta": [4.0, 5.0],
    }
)
_ANNUAL_SHARE = 0.25
_LONGEST_LIFE = 10 * YEAR
_RETRIED, _LONGEST_RETRY = 0.06, 10
_REFUNDED, _CANCELS_AHEAD = 0.1, 0.6  # Of those who do not renew.
_WON_BACK, _SHORTEST_ABSENCE, _LONGEST_ABSENCE = 0.08, 70, 400
_PACK, _PACKS_A_YEAR = 2.99, 1.0
_SESSIONS_A_DAY, _FADING = 0.12, 0.35  # Use falls to this share in a subscription's last period.
_USERS_AT_ONCE = 50_000


@dataclass(frozen=True)
class SubscriptionApp:
    """Whole lives are drawn and then cut at the last day, so a longer run has the same past."""

    settings: GameSettings

    def events(self) -> Iterator[pl.DataFrame]:
        for users, terms, random in self._pieces():
            rows = pl.concat(_events(users, terms, random), how="diagonal_relaxed")
            rows = rows.filter(pl.col("day") <= self._last_day).sort(
                "day", "user", maintain_order=True
            )
            yield rows.select(self._ids(rows), _date("day").alias("timestamp"), "event", "revenue")

    def users(self) -> Iterator[pl.DataFrame]:
        yield self._users.select(self._ids(self._users), "channel", install_date=_date("install"))

    def costs(self) -> Iterator[pl.DataFrame]:
        paid = self._users.filter(pl.col("cpi") > 0).group_by("channel", date=_date("install"))
        spent = paid.agg(spend=pl.sum("cpi"), installs=pl.len()).sort("date", "channel")
        yield spent.select("date", pl.exclude("date"))

    def subscriptions(self) -> Iterator[pl.DataFrame]:
        """The same business as a table, with a row per paid subscription."""
        for _, terms, _ in self._pieces():
            rows = terms.filter("is_last", pl.col("start") <= self._last_day).sort("user", "start")
            end = advanced(rows["start"], rows["period"], rows["number"] + 1)
            yield rows.with_columns(end=end).select(
                self._ids(rows),
                *("plan", "price", "channel"),
                start_date=_date("start"),
                end_date=pl.when(pl.col("end") <= self._last_day).then(_date("end")),
            )

    @property
    def _last_day(self) -> int:
        return day_number(self.settings.last_day)

    def _ids(self, rows: pl.DataFrame) -> pl.Series:
        return user_ids(rows["user"].to_numpy(), self.settings)

    @cached_property
    def _users(self) -> pl.DataFrame:
        settings = self.settings
        random, n_users = np.random.default_rng(settings.seed), settings.players
        channel = random.choice(_CHANNELS.height, n_users, p=_CHANNELS["share"].to_numpy())
        install = day_number(settings.start) + np.sort(random.integers(settings.days, size=n_users))
        return _CHANNELS[channel].with_columns(user=np.arange(n_users), install=install)

    def _pieces(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, np.random.Generator]]:
        for index, users in enumerate(self._users.iter_slices(_USERS_AT_ONCE)):
            random = np.random.default_rng([self.settings.seed, index + 1])
            converts = users.filter(random.random(users.height) < users["conversion"].to_numpy())
            first = _terms(converts["user", "channel"], converts["install"] + _TRIAL_DAYS, random)
            lapsed = first.filter("is_last")
            back = lapsed.filter(random.random(lapsed.height) < _WON_BACK)
            absence = random.integers(_SHORTEST_ABSENCE, _LONGEST_ABSENCE, back.height)
            second = _terms(back["user", "channel"], back["until"] + absence, random)
            yield users, pl.concat([first, second]), random


def _date(day: str) -> pl.Expr:
    return pl.col(day).cast(pl.Date)


def _terms(users: pl.DataFrame, start: pl.Series, random: np.random.Generator) -> pl.DataFrame:
    """A row for each period that is paid for, from its `day` to `until`."""
    plans = _PLANS[(random.random(users.height) < _ANNUAL_SHARE).astype(int)]
    lapse = random.beta(plans["alpha"], plans["beta"]).clip(1e-6)
    payments = np.minimum(random.geometric(lapse), (_LONGEST_LIFE / plans["period"]).cast(int))
    rows = users.hstack(plans).with_columns(start=start, payments=payments)
    rows = rows.with_columns(number=pl.int_ranges("payments")).explode("number")
    due = advanced(rows["start"], rows["period"], rows["number"])
    is_late = (random.random(rows.height) < _RETRIED) & (rows["number"] > 0).to_numpy()
    return rows.with_columns(
        day=due + is_late * random.integers(1, _LONGEST_RETRY, rows.height),
        until=advanced(rows["start"], rows["period"], rows["number"] + 1),
        is_last=pl.col("number") == pl.col("payments") - 1,
    )


def _events(
    users: pl.DataFrame, terms: pl.DataFrame, random: np.random.Generator
) -> Iterator[pl.DataFrame]:
    def during(rows: pl.DataFrame, counts: IntArray | BoolArray, event: str) -> pl.DataFrame:
        each = rows[np.repeat(np.arange(rows.height), counts.astype(int))]
        day = random.integers(each["day"].to_numpy() + 1, each["until"].to_numpy())
        return each.select("user", day=day, event=pl.lit(event))

    yield users.select("user", day="install", event=pl.lit("trial_start"), revenue=None)
    name = pl.when(pl.col("number") == 0).then(pl.lit("purchase")).otherwise(pl.lit("renewal"))
    yield terms.select("user", "day", event=name, revenue="price")
    last = terms.filter("is_last")
    refunded = last.filter(random.random(last.height) < _REFUNDED)
    yield refunded.select(
        "user", pl.col("day") + 2, event=pl.lit("refund"), revenue=-pl.col("price")
    )
    yield during(last, random.random(last.height) < _CANCELS_AHEAD, "subscription_cancelled")
    days = (terms["until"] - terms["day"]).to_numpy()
    packs = during(terms, random.poisson(_PACKS_A_YEAR * days / YEAR), "purchase")
    yield packs.with_columns(revenue=_PACK)
    use = _SESSIONS_A_DAY * np.where(terms["is_last"], _FADING, 1)
    yield during(terms, random.poisson(use * days), "session_start")
