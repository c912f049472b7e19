"""Those who have yet to sign up: how many they will be, and what they will be like."""

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.subscriptions.periods import WEEK, YEAR, month_of
from ltvtool.features.subscriptions.table import FROM_TRIAL, IS_STARTER, VETERAN, Subscriptions
from ltvtool.fitting.contingency import is_uneven
from ltvtool.fitting.effects import DRAWS, Effects, Term
from ltvtool.subscriptions.book import FEWEST_RECENT, RECENT_DAYS, with_plans
from ltvtool.subscriptions.traits import Trait

_MANY_RECENT = 5_000
_FEWEST_OF_A_PRICE = 10
_MONTHS_LEARNED = 60
# The slope of the last two years fades by a tenth a month (Gardner and McKenzie, 1985).
_SLOPE_MONTHS, _DAMPING = 24, 0.9
# Sign-ups are closed if the last three weeks had under this share of the last nine's.
_QUIET_DAYS, _CLOSED = 21, 0.02
_WIDEST = 1.5  # In the log of the rate: a few wild months must not make the range absurd.
_TERMS = (
    Term(None, 5.0, "one"),
    Term(None, 0.03, "slope"),
    Term("trend", 0.08, is_learned=True, is_walk=True),
    Term("shock", 0.08, is_learned=True),
)
_SEASON = Term("season", 0.1, is_learned=True)
_ROWS_A_DAY, _ROWS_IN_ALL = 60, 30_000
_GOLDEN = (5**0.5 - 1) / 2


def signups(data: Subscriptions) -> pl.DataFrame:
    """Every trial, and every subscription that began without one, with `is_trial`."""
    direct = data.rows.filter(IS_STARTER, pl.col("origin") != FROM_TRIAL)
    trials = data.trials.with_columns(signup="start", is_trial=True)
    return pl.concat([direct.with_columns(is_trial=False), trials], how="diagonal_relaxed")


def recent(rows: pl.DataFrame, as_of: int, by: str | None = None) -> pl.DataFrame:
    """The sign-ups of the last quarter, or the latest few hundred: of each group, with `by`.

    They have today's prices. Where the mix has not changed, the whole last year steadies it.
    """
    since = as_of + 1 - (round(YEAR) if _is_steady(rows, as_of) else RECENT_DAYS)
    earliest = pl.col("signup").top_k(FEWEST_RECENT).min().clip(upper_bound=since)
    return _repriced(rows.filter(pl.col("signup") >= (earliest.over(by) if by else earliest)))


def _is_steady(rows: pl.DataFrame, as_of: int) -> bool:
    """Whether the last quarter's sign-ups are like the rest of the year's, in every way."""
    rows = rows.filter(pl.col("signup") > as_of - YEAR)
    is_recent = (rows["signup"] > as_of - RECENT_DAYS).cast(pl.Int64).to_numpy()
    if not 0 < is_recent.sum() < _MANY_RECENT:
        return False
    described = rows.select("plan", "origin", "first_price", "^attribute:.*$")
    levels = (rows.select(Trait.of(it).level()).to_series() for it in described if it.count())
    codes = (level.rank("dense").fill_null(0).cast(pl.Int64).to_numpy() for level in levels)
    return not any(is_uneven(is_recent, level) for level in codes)


def _repriced(rows: pl.DataFrame) -> pl.DataFrame:
    """A price that a plan no longer sells at gives way to the nearest that has taken over."""
    keys, signup = ["plan", "period", "first_price"], pl.col("signup")
    by_price = rows.drop_nulls(keys).group_by(keys)
    sold = by_price.agg(new_price=pl.median("price"), n=pl.len(), on=signup.min(), off=signup.max())
    sold = sold.filter(pl.col("n") >= _FEWEST_OF_A_PRICE)
    pairs = sold.join(sold, on=keys[:2], suffix="_").filter(
        pl.col("on_") > pl.col("on") + WEEK, pl.col("on_") >= pl.col("off") - WEEK
    )
    daily = pl.col("n") / (pl.col("off") - pl.col("on") + 1)
    missed = daily * (pl.col("off_") - pl.col("off"))
    heirs = pairs.filter(missed >= _FEWEST_OF_A_PRICE).sort(
        pl.col("off_") > pl.col("off_").max().over(keys) - WEEK,
        -(pl.col("first_price_") / pl.col("first_price")).log().abs(),
        "first_price_",
    )
    heirs = heirs.unique(keys, keep="last").select(*keys, "first_price_", price_="new_price_")
    found = rows.join(heirs, on=keys, how="left", maintain_order="left")
    new = {name: pl.coalesce(f"{name}_", name) for name in ("first_price", "price")}
    return found.with_columns(**new).select(rows.columns)


def signing_up(like: pl.DataFrame, days: IntArray | int, data: Subscriptions) -> pl.DataFrame:
    """Rows of a book: these sign-ups again, on those days. `weight` is kept, and shared out."""
    shift = pl.lit(pl.Series(np.broadcast_to(days, like.height))) - pl.col("signup")
    moved = like.with_columns(pl.col("signup", "start", "due") + shift, share="weight")
    direct = moved.filter(~pl.col("is_trial")).with_columns(due="start", settled=1.0, weight=1.0)
    trials = with_plans(moved.filter("is_trial"), data)
    return pl.concat([direct, trials], how="diagonal_relaxed").with_columns(
        number=pl.lit(0, pl.Int64),
        progress=pl.lit(None, pl.Float64),
        weight=pl.col("weight") * pl.col("share"),
    )


def spread_over(like: pl.DataFrame, daily: FloatArray, data: Subscriptions) -> pl.DataFrame:
    """Rows of a book for `daily` sign-ups from tomorrow on. Each day samples `like` evenly."""
    each_day = max(_ROWS_A_DAY, _ROWS_IN_ALL // len(daily))
    day = np.repeat(np.flatnonzero(daily > 0), each_day) if like.height else np.zeros(0, int)
    place = (np.arange(len(day)) % each_day + day * _GOLDEN % 1) / each_day
    ordered = like.sort("group", "is_trial", "plan", "price", maintain_order=True)
    chosen = ordered[(place * like.height).astype(np.int64)]
    weighted = chosen.with_columns(weight=daily[day] / each_day)
    return signing_up(weighted, data.as_of + 1 + day, data)


def expected_signups(data: Subscriptions, n_days: int) -> FloatArray:
    """Days ahead by the forecast and its draws: a level, its damped trend and any season."""
    veterans = data.rows.filter(origin=VETERAN)["start"].to_numpy()
    first = max(int(np.median(veterans)) if len(veterans) else 0, data.first_day)
    past = np.arange(max(first, data.as_of - round(_MONTHS_LEARNED * YEAR / 12)), data.as_of + 1)
    days = signups(data)["signup"].to_numpy()
    counts = np.bincount(days[days >= past[0]] - past[0], minlength=len(past))
    quiet, before = counts[-_QUIET_DAYS:].sum(), counts[-3 * _QUIET_DAYS :].sum()
    if not counts[-round(YEAR) :].any() or quiet + 1 < _CLOSED * before:
        return np.zeros((n_days, 1 + DRAWS))
    months = pl.DataFrame({"month": month_of(past), "events": counts}).group_by("month")
    cells = months.agg(pl.sum("events"), exposure=pl.len()).sort("month")
    terms = [*_TERMS, *[_SEASON] * (len(past) > 1.5 * YEAR)]
    effects = Effects.fit(_with_keys(cells, data.as_of), terms, "poisson")
    ahead = pl.DataFrame({"month": month_of(data.as_of + 1 + np.arange(n_days))})
    log_rate = effects.at(_with_keys(ahead, data.as_of).with_columns(shock=-pl.col("month")), True)
    return np.asarray(np.exp(log_rate.clip(log_rate[:, :1] - _WIDEST, log_rate[:, :1] + _WIDEST)))


def _with_keys(months: pl.DataFrame, as_of: int) -> pl.DataFrame:
    month = pl.col("month")
    ahead = month - int(month_of(as_of))
    damped = _DAMPING * (1 - pl.lit(_DAMPING) ** ahead) / (1 - _DAMPING)
    slope = pl.when(ahead > 0).then(damped).otherwise(ahead.clip(-_SLOPE_MONTHS))
    return months.with_columns(one=1.0, slope=slope, trend=month, shock=month, season=month % 12)
