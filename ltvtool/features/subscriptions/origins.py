"""How each subscription of a log began: from a trial, as a win-back, or before the log did."""

import polars as pl

from ltvtool.features.subscriptions.charges import FEWEST_SUBSCRIBERS
from ltvtool.features.subscriptions.periods import MONTH
from ltvtool.features.subscriptions.table import FROM_TRIAL, NEW, ORIGIN, SWITCH, VETERAN, WIN_BACK

_USUAL_TRIAL_DAYS = 7  # Until one has converted.
_SHORTEST_TRIAL = 3
_RUSH = 1.5


def trials_of(
    events: pl.DataFrame,
    users: pl.DataFrame,
    rows: pl.DataFrame,
    cancellations: pl.DataFrame,
    grace: int,
) -> pl.DataFrame:
    """Each user's first. If no event names one, it is an unpaid first day of a set length."""
    named = events.filter("is_trial").group_by("user").agg(pl.col("day").min()).sort("user")
    first_days = users.select(user=pl.row_index().cast(pl.Int64), day="first_day").drop_nulls()
    firsts = rows.select("user", "chain", day="start", first_payment="start")
    trials = (named if named.height else first_days).join_asof(
        firsts, on="day", by="user", strategy="forward", check_sortedness=False
    )
    wait = pl.col("first_payment") - pl.col("day")
    trials = trials.filter(wait.ne_missing(0))
    waits = trials.select(wait.drop_nulls()).to_series()
    length = waits.mode().min() if len(waits) else _USUAL_TRIAL_DAYS
    assert isinstance(length, int)
    is_set = length >= _SHORTEST_TRIAL and (waits == length).sum() > len(waits) / 2 >= 5
    if named.is_empty() and not is_set:
        trials = trials.clear()
    # Plans may have trials of different lengths, and a month is the longest that is usual.
    longest = max(length, int(waits.filter(waits <= MONTH + 1).quantile(0.95) or 0)) + grace + 1
    converted = (wait <= longest).fill_null(False)
    notices = cancellations.group_by("user").agg(notice=pl.min("day"))
    trials = trials.join(notices, on="user", how="left", maintain_order="left")
    notice = pl.when(~converted & (pl.col("notice") >= pl.col("day"))).then("notice")
    return trials.select(
        "user",
        chain=pl.when(converted).then("chain"),
        start="day",
        due=pl.min_horizontal(pl.col("day") + length, "first_payment"),
        converted=converted,
        late=pl.when(converted).then(wait - length),
        cancelled=notice.is_not_null(),
        notice=notice,
        plan=pl.lit(None, pl.String),
        period=pl.lit(None, pl.Float64),
        price=pl.lit(None, pl.Float64),
    )


def with_origins(
    rows: pl.DataFrame,
    trials: pl.DataFrame,
    users: pl.DataFrame,
    first_day: int,
    burn_in: int | None,
) -> pl.DataFrame:
    began = trials.select("chain", signup="start").drop_nulls()
    rows = rows.join(began, on="chain", how="left", maintain_order="left")
    opening = pl.col("start") - first_day
    is_veteran = opening < (burn_in or 0)
    if burn_in is None:
        is_older = pl.lit(users["install_day"].gather(rows["user"])) < first_day - pl.col("period")
        is_veteran = (opening < pl.col("period")) & (is_older | _opens_with_a_rush(opening))
    origin = (
        pl.when("is_switch")
        .then(pl.lit(SWITCH))
        .when(pl.col("signup").is_not_null())
        .then(pl.lit(FROM_TRIAL))
        .when(~pl.col("user").is_first_distinct())
        .then(pl.lit(WIN_BACK))
        .when(is_veteran)
        .then(pl.lit(VETERAN))
        .otherwise(pl.lit(NEW))
    )
    return rows.with_columns(
        origin=origin.cast(ORIGIN), signup=pl.coalesce("signup", "start")
    ).drop("is_switch")


def _opens_with_a_rush(opening: pl.Expr) -> pl.Expr:
    """Older subscribers all show up in a log's first period, and renew better than new ones do."""
    first, second = (opening // pl.col("period") == number for number in (0, 1))
    renewed = pl.col("payments") > 1
    is_rush = (first.sum() > _RUSH * second.sum()) & (second.sum() >= FEWEST_SUBSCRIBERS)
    is_seen = opening.max() >= 2 * pl.col("period").first()
    renews_better = renewed.filter(first).mean() > renewed.filter(second).mean()
    return (is_rush & is_seen & renews_better).over("period").fill_null(False)
