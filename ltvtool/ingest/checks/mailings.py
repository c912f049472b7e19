"""Events that are sent to users, not done by them, told by their behaviour and not their name.

Users who have long been silent seldom do anything. A mailing reaches them as often as the rest.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from ltvtool.columnwise import rows_where
from ltvtool.names import squeezed
from ltvtool.sampling import stable_draw

SAMPLE_ROWS = 50_000  # Thousands of silent user-days, whatever the size of the log.

_LEAST_SILENCE = 14  # Days; longer where the log's users usually take longer to come back.
_FEWEST_REACHED = 30
# Rates among silent users, as a share of those among recent ones. In simulated games users' own
# events have about 0.05, and a mailing to everyone has 1.
_OWN_RATIO = 0.5
_BURST_RATIO = 0.6
_STEADY_RATIO = 0.85

_DAY, _USER = pl.col("day"), pl.col("user")


def sample_events(ids: pl.Series, rows: pl.DataFrame, share: float) -> pl.DataFrame:
    """user, day, event and paid, of the activity of that share of the users in some typed rows."""
    is_sampled = pl.Series(stable_draw(ids) < share)
    rows = rows_where(rows, is_sampled[rows["user"]] & rows["active"])
    return rows.select(
        ids.gather(rows["user"]).alias("user"),
        "day",
        pl.col("event").cast(pl.String),
        paid=pl.any_horizontal(pl.col("^(revenue|ad_revenue)$").fill_null(0) != 0, pl.lit(False)),
    )


def find_mailings(sample: pl.DataFrame, as_of: int, own: Collection[str]) -> tuple[str, ...]:
    """The mailings among sampled events. Those named in `own`, or that bring money, never are."""
    exempt = set(map(squeezed, [*own, *sample.filter("paid")["event"].drop_nulls().unique()]))
    rows = sample.select(_USER.hash(), "day", "event").unique()
    named = {name for name in rows["event"].drop_nulls().unique() if squeezed(name) not in exempt}
    if not named:
        return ()
    in_bursts = sorted(named & {*_in_bursts(rows)})
    steady = sorted(named & {*_ageless(rows, as_of)} - {*in_bursts})
    # One mailing hides the silence that shows another, so suspects are set aside together. A log's
    # main event can be among the steady ones, so the bursts are also tried alone.
    found = _reaching_the_silent(rows, in_bursts, [], as_of)
    if steady:
        found += _reaching_the_silent(rows, in_bursts, steady, as_of)
    return tuple(sorted(set(found)))


def _reaching_the_silent(
    rows: pl.DataFrame, in_bursts: list[str], steady: list[str], as_of: int
) -> list[str]:
    """Those of these events that come as often to users who have long done nothing else."""
    suspects = [*in_bursts, *steady]
    is_suspect = pl.col("event").is_in(suspects).fill_null(False)
    visits = rows.filter(~is_suspect).select("user", "day").unique().sort("day")
    if not suspects or visits.is_empty():
        return []
    gaps = visits.select(gap=_DAY.shift(-1).over(_USER) - _DAY, left=as_of - _DAY)
    silence = max(_LEAST_SILENCE, 2 * (gaps["gap"].quantile(0.75) or 0))
    waits = gaps["gap"].fill_null(gaps["left"]).to_numpy()
    recent_days, silent_days = waits.clip(max=silence).sum(), (waits - silence).clip(0).sum()
    n_returns, n_late_returns = gaps["gap"].count(), int((gaps["gap"] > silence).sum())
    # Unless silence foretells more silence, there is nothing to tell a mailing by.
    if n_late_returns * recent_days >= _OWN_RATIO * (n_returns - n_late_returns) * silent_days:
        return []
    idle = _DAY - pl.col("visit")
    reached = (
        rows.filter(is_suspect)
        .sort("day")
        .join_asof(visits.with_columns(visit=_DAY), on="day", by="user", check_sortedness=False)
        .group_by("event")
        .agg(
            on_visit=(idle == 0).sum(),
            recent=(idle <= silence).sum(),
            silent=(idle > silence).sum(),
        )
    )
    # A steady event is the more like ordinary use, so it must not even favour the days of visits.
    usual_rate = (
        pl.when(pl.col("event").is_in(in_bursts))
        .then(_BURST_RATIO * pl.col("recent") / recent_days)
        .otherwise(_STEADY_RATIO * pl.col("on_visit") / visits.height)
    )
    silent = pl.col("silent")
    mailings = reached.filter(silent >= _FEWEST_REACHED, silent / silent_days >= usual_rate)
    return mailings["event"].to_list()


def _in_bursts(rows: pl.DataFrame) -> list[str]:
    """The events that mostly fall on days with three times the users of an ordinary day nearby."""
    found = []
    for name, days in rows.drop_nulls().group_by("event").agg("day").iter_rows():
        users = pl.Series(np.pad(np.bincount(np.subtract(days, min(days))), 3))
        ordinary = users.rolling_median(7, center=True, min_samples=1)
        if users.filter(users > 3 * (ordinary + 1)).sum() > users.sum() / 2:
            found.append(name)
    return found


def _ageless(rows: pl.DataFrame, as_of: int) -> list[str]:
    """The events that are about as common after users' second week as in their first."""
    lived = as_of - rows.group_by("user").agg(_DAY.min())["day"].to_numpy()
    young_days, old_days = lived.clip(max=7).sum(), (lived - 14).clip(0).sum()
    aged = rows.with_columns(age=_DAY - _DAY.min().over(_USER)).drop_nulls()
    counts = aged.group_by("event").agg(
        young=pl.col("age").is_between(1, 7).sum(), old=(pl.col("age") > 14).sum()
    )
    is_ageless = pl.col("old") / old_days >= _BURST_RATIO * pl.col("young") / young_days
    return counts.filter(is_ageless)["event"].to_list()
