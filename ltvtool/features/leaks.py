"""Attributes that give away the outcome, such as `is_payer` or `status` as of the export."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.activity import Activity, Shard
from ltvtool.notes import Note

_SAMPLE_USERS = 50_000
_FIRST_DAYS = 7
_IS_SETTLED = pl.col("age") > 2 * _FIRST_DAYS
_MIN_CASES = 8
_FIXED_SHARE = 0.8  # Of users seen on several days: a joined column may have been refreshed once.
_TOP_SHARES = (0.3, 0.12, 0.05, 0.02, 0.008, 0.003, 0.001)
_BIN_EDGES = sorted({*np.linspace(0, 0.9, 10), *(1 - share for share in _TOP_SHARES)})

# Country, device or channel explain a few percent of an outcome that the user's first days leave
# open. A column worked out from the outcome explains half or more.
_MAX_EXPLAINED = 0.3
_MOST_PAYING_EARLY = 0.25  # Of payers, in their first week. Games have over half; trials none.


def without_leaks(activity: Activity) -> Activity:
    """The activity less any column that was evidently written with hindsight, with a note."""
    if not activity.attributes and not activity.numerics:
        return activity
    sample = activity.sample(_SAMPLE_USERS, tables=("days",))
    suspects = _fixed_numerics(sample)
    if not activity.attributes and not suspects:
        return activity
    users = sample.reduce(_hindsight)
    if activity.attributes:
        attributes = sample.reduce(_attributes)
        suspects += [attributes[name] for name in activity.attributes]
    columns = pl.DataFrame(suspects)
    leaks = find_leaks(columns, _staying_outcomes(users), users["early_active_days"])
    leaks |= find_leaks(columns, _spending_outcomes(users), users["early_revenue"])
    return drop_leaks(activity, leaks)


def find_leaks(
    attributes: pl.DataFrame, outcomes: Mapping[str, pl.Series], known: pl.Series
) -> dict[str, str]:
    """Each attribute that all but decides one of the yes/no outcomes, with that outcome's name.

    A null outcome is unknown. `known` is a number that was honestly known beforehand: an attribute
    that merely restates it, as a price plan restates the first payment, is not a leak.
    """
    strata = _levels(known)
    leaks: dict[str, str] = {}
    for attribute in attributes:
        levels = _levels(attribute)
        cells = strata * (levels.max(initial=0) + 1) + levels
        explained = {
            name: _explained(happened, strata, cells) for name, happened in outcomes.items()
        }
        best = max(explained, key=explained.__getitem__)
        if explained[best] > _MAX_EXPLAINED:
            leaks[attribute.name] = best
    return leaks


def share_explained(values: pl.Series, happened: pl.Series) -> float:
    """The share of a yes/no outcome's variance that the column alone accounts for."""
    return _explained(happened, np.zeros(len(values), dtype=np.int64), _levels(values))


def drop_leaks(activity: Activity, leaks: Mapping[str, str]) -> Activity:
    """Leave those out, but for any known at signup or asked for by `--attribute`; note each."""
    if leaks:
        innocent = _known_at_signup(activity, list(leaks))
        leaks = {name: outcome for name, outcome in leaks.items() if name not in innocent}
    asked_for = set(activity.reading.get("attribute", ()))
    notes = [
        Note(
            f"The column {name!r} gives away {outcome}, so it was probably filled in later. "
            + (
                "It is used because --attribute names it: expect far worse results on new users."
                if name in asked_for
                else f"It is left out; if it is really known at install, pass --attribute {name}."
            ),
            problem=True,
        )
        for name, outcome in leaks.items()
    ]
    return replace(
        activity,
        attributes=tuple(
            name for name in activity.attributes if name in asked_for or name not in leaks
        ),
        numerics=tuple(name for name in activity.numerics if name not in leaks),
        notes=tuple(dict.fromkeys([*activity.notes, *notes])),
    )


def _known_at_signup(activity: Activity, names: Sequence[str]) -> set[str]:
    """Those of the columns that tell much because users chose them, as a plan with a free trial.

    Hindsight has nothing yet to say of the newest users, so it gives them none of the telling
    values. That shows only at the files' own end. At an earlier date, a column is trusted if it
    is on the users' own first rows and a trial explains why their first payments do not tell it.
    """
    sample = activity.sample(_SAMPLE_USERS)
    users = sample.reduce(_hindsight, ("days",))
    columns = {it.name: it for it in (*_fixed_numerics(sample), *sample.reduce(_attributes, ()))}
    on_first_rows = {*activity.numerics, *next(sample.map(_logged_attributes, ()))}
    payers = users.filter(_IS_SETTLED, pl.col("purchases") > 0)
    has_trial = (payers["early_revenue"] > 0).sum() < _MOST_PAYING_EARLY * payers.height
    is_current = activity.last_logged - activity.as_of <= _FIRST_DAYS / 2
    unpaid = pl.col("early_revenue") <= 0
    newest, settled = (
        users.select(newest=unpaid & (pl.col("age") <= _FIRST_DAYS), settled=unpaid & _IS_SETTLED)
        .to_numpy()
        .T
    )
    innocent = set()
    for name in names:
        alike = _are_alike(_levels(columns[name]), newest, settled)
        is_chosen = has_trial and name in on_first_rows
        if (alike and is_current) or (alike is not False and is_chosen):
            innocent.add(name)
    return innocent


def _are_alike(
    levels: NDArray[np.int64], newest: NDArray[np.bool_], settled: NDArray[np.bool_]
) -> bool | None:
    """Whether the newest users have each value that settled ones do; None if too few to tell."""
    seen, usual = (np.bincount(levels[it], minlength=levels.max() + 1) for it in (newest, settled))
    expected = usual * seen.sum() / max(usual.sum(), 1)
    is_rare = expected < _MIN_CASES
    n_telling = (~is_rare).sum() + (expected[is_rare].sum() >= _MIN_CASES)
    # Each value, the rare ones together, and each upper tail, where a number's hindsight lies.
    seen, expected = (np.r_[it, it[is_rare].sum(), it[::-1].cumsum()] for it in (seen, expected))
    if (seen < np.minimum(expected / 2, expected - 2 * np.sqrt(expected))).any():
        return False
    return True if n_telling > 1 else None


def _logged_attributes(shard: Shard) -> tuple[str, ...]:
    return shard.logged_attributes


def _attributes(shard: Shard) -> pl.DataFrame:
    return shard.attributes(pl.lit(shard.as_of))


def _fixed_numerics(activity: Activity) -> list[pl.Series]:
    """Each user's value of the numeric columns that never change, as when joined on afterwards."""
    fixed = []
    for name in activity.numerics:
        users = activity.reduce(partial(_value_range, name))
        repeated = users.filter(pl.col("days") > 1)
        if (repeated["low"] == repeated["high"]).sum() > _FIXED_SHARE * repeated.height:
            fixed.append(users["high"].alias(name))
    return fixed


def _value_range(name: str, shard: Shard) -> pl.DataFrame:
    value = pl.col(f"max:{name}")
    ranges = shard.days.group_by("user").agg(low=value.min(), high=value.max(), days=value.count())
    return shard.users.select("user").join(ranges, on="user", how="left", maintain_order="left")


def _hindsight(shard: Shard) -> pl.DataFrame:
    """Per user: the first days' revenue and visits, and what came of them."""
    days, n_users = shard.days, shard.users.height
    user = days["user"].to_numpy()
    is_early = (
        days["day"] - shard.users["install_day"].gather(days["user"]) <= _FIRST_DAYS
    ).to_numpy()
    is_active = (days["events"] > 0).to_numpy()
    last_visit = shard.users["install_day"].to_numpy(writable=True)
    np.maximum.at(last_visit, user[is_active], days["day"].to_numpy()[is_active])
    return pl.DataFrame(
        {
            "age": shard.as_of - shard.users["install_day"],
            "idle_days": shard.as_of - last_visit,
            "active_days": np.bincount(user, is_active, n_users),
            "early_active_days": np.bincount(user, is_active & is_early, n_users),
            "purchases": np.bincount(user, days["purchases"].to_numpy(), n_users),
            "revenue": np.bincount(user, days["revenue"].to_numpy(), n_users),
            "early_revenue": np.bincount(user, days["revenue"].to_numpy() * is_early, n_users),
        }
    ).cast(pl.Float64)


def _in_top(column: str, what: str, shares: Sequence[float]) -> dict[str, pl.Expr]:
    return {
        f"who ends up in the top {share * 100:g}% by {what}": pl.when(_IS_SETTLED).then(
            pl.col(column) > pl.col(column).quantile(1 - share)
        )
        for share in shares
    }


def _spending_outcomes(users: pl.DataFrame) -> dict[str, pl.Series]:
    tests = {"who goes on to pay": pl.when(_IS_SETTLED).then(pl.col("purchases") > 0)}
    return users.select(**tests, **_in_top("revenue", "revenue", _TOP_SHARES)).to_dict()


def _staying_outcomes(users: pl.DataFrame) -> dict[str, pl.Series]:
    tests = {
        f"who has now been silent for {days} days": pl.when(pl.col("age") >= 2 * days).then(
            pl.col("idle_days") >= days
        )
        for days in (7, 14, 30, 60, 120)
    }
    return users.select(**tests, **_in_top("active_days", "visits", _TOP_SHARES[:4])).to_dict()


def _levels(values: pl.Series) -> NDArray[np.int64]:
    """A code for each text value, or for each quantile bin of numbers; 0 for null."""
    if values.dtype.is_numeric() and values.count():
        edges = np.unique(np.quantile(values.drop_nulls().to_numpy(), _BIN_EDGES, method="lower"))
        return np.where(values.is_null(), 0, 1 + np.searchsorted(edges, values.to_numpy()))
    return values.cast(pl.String).rank("dense").fill_null(0).cast(pl.Int64).to_numpy()


def _explained(happened: pl.Series, strata: NDArray[np.int64], cells: NDArray[np.int64]) -> float:
    """The share of the variance within strata that splitting them into cells removes."""
    is_known = happened.is_not_null().to_numpy()
    outcome = happened.drop_nulls().to_numpy()
    before = _variance_within(outcome, strata[is_known], np.zeros(len(outcome)))
    if before.sum() < _MIN_CASES:
        return 0.0
    after = _variance_within(outcome, cells[is_known], before)
    # One case more left unexplained, so that a handful falling together by chance is no leak.
    return float(1 - (after.sum() + 1) / before.sum())


def _variance_within(
    outcome: NDArray[np.bool_], group: NDArray[np.int64], if_alone: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each row, the unbiased variance of its group: being small gains a group nothing."""
    sizes = np.bincount(group)
    cases = np.bincount(group[outcome], minlength=len(sizes))
    variance = cases * (sizes - cases) / (sizes * (sizes - 1)).clip(1)
    return np.where(sizes[group] > 1, variance[group], if_alone)
