"""What the users in a table of LTV predictions went on to earn, from a later log."""

from functools import partial

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE, Activity, Shard
from ltvtool.errors import InputError
from ltvtool.wording import shown

_TOLERATED_MISMATCH = 0.1  # Of observed revenue: rows that came late explain this much, not more.


def with_outcomes(predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    """With `days_lived` (up to the horizon), `earned_since` (the window) and `actual_ltv`.

    Days are matched by date, so the log need only hold what came after each user's window.
    """
    wanted = ("user_id", "install_date", "window", "horizon", "observed_revenue")
    if missing := [name for name in wanted if name not in predictions.columns]:
        raise InputError(f"--events cannot be matched to a table without {', '.join(missing)}.")
    install_day = pl.col("install_date").cast(pl.Int32)
    spans = predictions.select(
        "user_id",
        first=install_day,
        seen=install_day + pl.col("window"),
        last=install_day + pl.col("horizon"),
    ).with_row_index("row")
    found = activity.reduce(partial(_earned, spans))
    within, since = (_scattered(found, name, spans.height) for name in ("within", "since"))
    _check_same_log(predictions, within, found.height, activity)
    age = pl.min_horizontal(activity.as_of - install_day, "horizon")
    is_logged = install_day + pl.col("window") + 1 >= activity.first_day
    earned_since = pl.when(is_logged & (age > pl.col("window"))).then(since)
    is_whole = activity.missing("purchases", "ads").covers(spans["seen"] + 1, spans["last"])
    actual: pl.Expr = pl.when(age == pl.col("horizon"), is_whole).then(
        pl.col("observed_revenue") + earned_since
    )
    if "actual_ltv" in predictions.columns:
        actual = actual.fill_null(pl.col("actual_ltv"))
    return predictions.with_columns(days_lived=age, earned_since=earned_since, actual_ltv=actual)


def _earned(spans: pl.DataFrame, shard: Shard) -> pl.DataFrame:
    """For the rows whose user is in the shard: revenue within the window, and since."""
    present = spans.join(shard.users.select("user_id", "user"), on="user_id").drop("user_id")
    money = shard.days.select("user", "day", "revenue").filter(pl.col("revenue") != 0)
    day, revenue = pl.col("day"), pl.col("revenue")
    return (
        present.join(money, on="user", how="left")
        .with_columns(
            within=pl.when(day.is_between("first", "seen")).then(revenue),
            since=pl.when(day.is_between("seen", "last", closed="right")).then(revenue),
        )
        .group_by("row")
        .agg(pl.col("within", "since").sum())
    )


def _scattered(found: pl.DataFrame, name: str, n_rows: int) -> pl.Series:
    return pl.Series(
        np.bincount(found["row"].to_numpy(), found[name].to_numpy(), n_rows) / MONEY_SCALE
    )


def _check_same_log(
    predictions: pl.DataFrame, within: pl.Series, n_found: int, activity: Activity
) -> None:
    """Another game's log, or this one read in other units, would pass for a huge bias."""
    hint = "Pass the log that was scored, with the same reading options (such as --revenue-scale)."
    if not n_found:
        raise InputError("None of the predicted users is in --events.", hint)
    install_day = predictions["install_date"].cast(pl.Int32)
    is_inside = (install_day >= activity.first_day) & (
        install_day + predictions["window"] <= activity.as_of
    )
    stated = float(predictions["observed_revenue"].filter(is_inside).sum())
    logged = float(within.filter(is_inside).sum())
    if abs(logged - stated) > _TOLERATED_MISMATCH * abs(stated) > 0:
        raise InputError(
            f"The predictions saw revenue of {shown(stated, 'money')} in these users' first days, "
            f"but --events holds {shown(logged, 'money')} for the same days.",
            hint,
        )
