"""What a subscriber is worth through a horizon that counts from the day they signed up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.subscriptions.periods import (
    MONTH,
    advanced,
    is_whole_periods,
    periods_between,
    whole_months,
)
from ltvtool.features.subscriptions.table import WIN_BACK, Subscriptions
from ltvtool.fitting.special import sigmoid
from ltvtool.subscriptions.book import Book, recent_since
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.newcomers import recent, signing_up, signups
from ltvtool.subscriptions.totals import Totals, in_one_span, interval
from ltvtool.subscriptions.traits import MOST_LEVELS

_MOST_ROWS = 20_000
_AGES = 24
_FEWEST_USERS = 30


def last_day_of(signup: IntArray | int, horizon: int) -> IntArray:
    """Of whole months or weeks, a payment that falls as they end is for the time after them.

    So 365 days hold 12 monthly payments or one annual, whatever the months' lengths.
    """
    if months := whole_months(horizon):
        return advanced(signup, MONTH, months) - 1
    return np.asarray(signup + np.int64(horizon) - is_whole_periods(horizon))


@dataclass(frozen=True)
class ExtraRevenue:
    """The mean revenue of a user by each of `ages`, besides their first subscription.

    It is a chain ladder: each step of age adds the mean of those who have lived through it.
    Past the oldest users, the last step's rate falls in proportion to age.
    """

    ages: IntArray
    one_offs: FloatArray
    win_backs: FloatArray
    signed_up: FloatArray  # The share who have.

    @classmethod
    def of(cls, data: Subscriptions, users: pl.DataFrame, horizon: int) -> Self:
        ages = np.unique([1, *np.rint(horizon * np.linspace(0, 1, _AGES + 1) ** 1.5)]).astype(
            np.int64
        )
        installs = users.select("user_id", "install_day")
        lived = np.sort(data.as_of + 1 - installs["install_day"].to_numpy())
        reached = len(lived) - np.searchsorted(lived, ages[1:])
        others = data.one_offs().join(installs, on="user_id", maintain_order="left")
        day, install, revenue = (others[it].to_numpy() for it in ("day", "install_day", "revenue"))
        one_offs = _by_step(ages, day, install, revenue, data.as_of)
        win_backs = np.zeros(len(ages) - 1)
        began = data.rows.join(installs, on="user_id", how="left", maintain_order="left")
        is_return = ((began["origin"] == WIN_BACK) & began["install_day"].is_not_null()).to_numpy()
        if is_return.any():
            eve = began["install_day"].fill_null(0).to_numpy() - 1
            billed = np.diff([data.billed(eve + age).to_numpy()[is_return] for age in ages], axis=0)
            win_backs = (billed * (eve[is_return] + ages[1:, None] <= data.as_of)).sum(axis=1)
        first = signups(data).group_by("user_id").agg(pl.min("signup")).join(installs, on="user_id")
        signup, install = (first[name].to_numpy() for name in ("signup", "install_day"))
        signed_up = _by_step(ages, signup, install, np.ones(len(signup)), data.as_of)
        return cls(ages, *(_ladder(it, reached, ages) for it in (one_offs, win_backs, signed_up)))


def _by_step(
    ages: IntArray, day: IntArray, install: IntArray, amount: FloatArray, as_of: int
) -> FloatArray:
    """Sums between one age and the next, of the users who have lived through that step."""
    step = (np.searchsorted(ages, day - install, "right") - 1).clip(0)
    is_whole = ages[step.clip(max=len(ages) - 2) + 1] <= as_of + 1 - install
    return np.bincount(step, amount * is_whole, len(ages))[:-1].astype(float)


def _ladder(sums: FloatArray, reached: IntArray, ages: IntArray) -> FloatArray:
    steps, is_known = sums / reached.clip(1), reached >= min(_FEWEST_USERS, max(reached[0], 1))
    if n_known := int(is_known.sum()):
        since = n_known * 2 // 3
        spans = np.diff(np.log1p(ages))
        rate = steps[since:n_known].sum() / spans[since:n_known].sum() * (n_known > 1)
        steps = np.where(is_known, steps, rate * spans)
    return np.append(0, steps.cumsum())


@dataclass(frozen=True)
class LifetimeValue:
    """Of those who sign up now, in the recent mix. Each figure is (expected, lower, upper).

    `plans` has a row for each: share (of payers), payments (that the horizon can hold), and ltv,
    lower and upper per payer. These and `per_trial` are of the subscription alone. `per_user` is
    of every new user, subscriber or not, and includes `one_offs` and `win_backs`.
    """

    horizon: int
    plans: pl.DataFrame
    per_payer: FloatArray
    per_user: FloatArray
    conversion: FloatArray | None
    per_trial: FloatArray | None
    one_offs: float
    win_backs: float

    @classmethod
    def of(cls, model: Renewals, data: Subscriptions, horizon: int) -> Self:
        firsts = signups(data).filter(pl.col("origin").ne_missing(WIN_BACK))
        if firsts.is_empty():
            raise NotEnoughDataError("No subscription is seen from its start.", "Pass --burn-in 0.")
        like = recent(firsts, data.as_of)
        users = data.users().filter(pl.col("install_day") >= data.first_day)
        since = recent_since(firsts["signup"], data.as_of)
        n_signups, n_users = (
            (firsts["signup"] >= since).sum(),
            (users["install_day"] >= since).sum(),
        )
        share = min(int(n_signups) / max(int(n_users), 1), 1)
        like = like.gather_every(-(-like.height // _MOST_ROWS))
        rows = signing_up(like.with_columns(weight=1 / like.height), data.as_of + 1, data)
        plans = rows.group_by("plan", "period").agg(pl.sum("weight").round(9), pl.median("due"))
        plans = plans.sort("weight", "plan", descending=True).with_row_index("place")
        rows = rows.join(plans["plan", "place"], on="plan", maintain_order="left").with_columns(
            group=2 * pl.col("place").cast(pl.Int64) + pl.col("is_trial"),
            last_day=int(last_day_of(data.as_of + 1, horizon)),
        )
        totals = Totals.of(Book.of(rows, model, data), (2 * plans.height, 1), in_one_span, False)
        worth = np.dstack([totals.expected[..., None], totals.draws]).reshape(plans.height, 2, -1)
        payers = _payers(rows, model, 2 * plans.height).reshape(worth.shape)
        n_trials = float(like["is_trial"].to_numpy().mean())
        extras = ExtraRevenue.of(data, users, horizon)
        one_offs, win_backs = float(extras.one_offs[-1]), float(extras.win_backs[-1])
        return cls(
            horizon,
            plans=_plan_table(plans, worth.sum(axis=1), payers.sum(axis=1), rows["last_day"][0]),
            per_payer=_ranged(worth.sum(axis=(0, 1)) / payers.sum(axis=(0, 1))),
            per_user=_ranged(worth.sum(axis=(0, 1)) * share + one_offs + win_backs),
            conversion=_ranged(payers[:, 1].sum(axis=0) / n_trials) if n_trials else None,
            per_trial=_ranged(worth[:, 1].sum(axis=0) / n_trials) if n_trials else None,
            one_offs=one_offs,
            win_backs=win_backs,
        )


def _payers(rows: pl.DataFrame, model: Renewals, n_groups: int) -> FloatArray:
    """Each group's share of sign-ups who make a first payment, and its draws."""
    trials = rows.filter("is_trial").with_columns(start="signup", plan="trial_plan")
    converts = sigmoid(model.conversion.log_odds(trials, with_draws=True))
    direct = rows.filter(~pl.col("is_trial"))
    payers = np.zeros((n_groups, converts.shape[1]))
    payers += np.bincount(direct["group"], direct["weight"], n_groups)[:, None]
    np.add.at(payers, trials["group"].to_numpy(), converts * trials["weight"].to_numpy()[:, None])
    return payers


def _ranged(outcomes: FloatArray) -> FloatArray:
    """From the forecast and its draws, on the last axis."""
    return np.array([outcomes[..., 0], *interval(outcomes[..., 0], outcomes[..., 1:])])


def _plan_table(
    plans: pl.DataFrame, worth: FloatArray, payers: FloatArray, last_day: int
) -> pl.DataFrame:
    ltv, lower, upper = _ranged(worth / payers)
    periods = periods_between(plans["due"].cast(pl.Int64), last_day, plans["period"])
    return plans.select(
        *("plan", "period"),
        share=payers[:, 0] / payers[:, 0].sum(),
        payments=np.floor(periods).astype(np.int64) + 1,
        ltv=ltv,
        lower=lower,
        upper=upper,
    ).head(MOST_LEVELS)
