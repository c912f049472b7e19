"""Predictions for users whose window the log partly lost.

A model would read the lost days as silence. So each such user gets what is predicted for peers with
whole windows who look the same on the days that were seen: a non-negative regression of the peers'
predictions on their visits and money of those days alone.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import polars.selectors as cs

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.features.table import FeatureTable
from ltvtool.fitting.glm import fit_non_negative
from ltvtool.outages import STREAMS, Outages

_FEWEST_PEERS = 100
_HALF_LIFE_DAYS = 28  # Peers count for less the further apart they installed: chosen as a month.
_PSEUDO_USERS = 200  # An attribute's value counts half at this many peers.
_STEPS = 30  # The fitted total is right after any number of steps.
_N_VISIT_SIGNS = 3


def with_lost_days(
    predict: Callable[[FeatureTable], pl.DataFrame], table: FeatureTable
) -> pl.DataFrame:
    """The predictions by `user`, with `in_outage` marking those that had to be made from peers."""
    rows = _marked(predict(table), table)
    if not rows["in_outage"].any():
        return rows
    pool = table.peers or table
    peers = _marked(predict(pool), pool) if table.peers else rows
    peers = peers.filter(~pl.col("in_outage"), ~pool.users["veteran"].gather(peers["user"]))
    pieces = [rows.filter(~pl.col("in_outage"))]
    for (window,), touched in rows.filter("in_outage").partition_by("window", as_dict=True).items():
        alike = peers.filter(pl.col("window") == window)
        if alike.height < _FEWEST_PEERS:
            pieces.append(touched)
            continue
        install_days = table.users["install_day"].gather(touched["user"]).to_numpy()
        for is_seen, days in _patterns(table.outages, window):
            if (own := touched.filter(np.isin(install_days, days))).height:
                pieces.append(_from_peers(own, table, alike, pool, is_seen, days.mean()))
    return pl.concat(pieces).sort("user")


def _marked(rows: pl.DataFrame, table: FeatureTable) -> pl.DataFrame:
    in_outage = table.in_outage(rows["window"].to_numpy(), rows["user"])
    return rows.with_columns(in_outage=in_outage)


def _patterns(outages: Outages, window: int) -> Iterator[tuple[BoolArray, IntArray]]:
    """Each way in which a window can be seen, by stream and age, with its install days."""
    lost = outages.missing().days
    days = np.arange(lost[0] - window, lost[-1] + 1)
    lived = days[:, None] + np.arange(window + 1)
    seen = np.stack([~outages.missing(stream).is_lost(lived) for stream in STREAMS], axis=1)
    patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
    return ((is_seen, days[pattern == number]) for number, is_seen in enumerate(patterns))


def _from_peers(
    rows: pl.DataFrame,
    table: FeatureTable,
    peers: pl.DataFrame,
    pool: FeatureTable,
    is_seen: BoolArray,
    centre: float,
) -> pl.DataFrame:
    """`is_seen[stream, age]` holds for all of the rows."""
    distance = np.abs(pool.users["install_day"].gather(peers["user"]).to_numpy() - centre)
    weights = 0.5 ** ((distance - distance.min()) / _HALF_LIFE_DAYS)
    peer_signs, peer_seen = _signs(pool, peers["user"], is_seen)
    signs, seen = _signs(table, rows["user"], is_seen)
    rest = (peers["predicted_ltv"].to_numpy() - peer_seen).clip(0)
    for column in (table.spec.attribute_columns[name] for name in table.spec.text_attributes):
        peer_index, index = _attribute_index(peers[column], rows[column], rest, weights)
        peer_signs[:, :_N_VISIT_SIGNS] *= peer_index[:, None]
        signs[:, :_N_VISIT_SIGNS] *= index[:, None]

    def fitted(labels: FloatArray) -> FloatArray:
        return fit_non_negative(peer_signs, labels, weights=weights, steps=_STEPS)

    slopes = fitted(rest)
    observed = rows["observed_revenue"].to_numpy()
    future = signs @ slopes

    def like_peers(values: FloatArray) -> FloatArray:
        return np.asarray(future * (weights @ values) / (weights @ rest or 1.0))

    misses = (rest - peer_signs @ slopes) ** 2
    estimated = rows.with_columns(
        **{
            name: observed + like_peers(peers[name].to_numpy() - peer_seen)
            for name in cs.expand_selector(rows, cs.matches(r"^predicted_ltv_d\d+$"))
        },
        predicted_future=future,
        predicted_ltv=observed + future,
        predicted_future_ads=like_peers(
            peers["predicted_future_ads"].to_numpy()
            + _total(pool.revenue, "ad_revenue", ~is_seen[2], peers["user"])
        ),
        p_pay=(signs @ fitted(peers["p_pay"].to_numpy())).clip(0, 1),
        future_variance=like_peers(peers["future_variance"].to_numpy() + misses),
        shared_error=like_peers(peers["shared_error"].to_numpy()),
    )
    # Whoever's money came through on a thinned day was not among those that it lost.
    came_through = ~np.isclose(observed, seen)
    return pl.concat([rows.filter(came_through), estimated.filter(~came_through)])


def _signs(
    table: FeatureTable, users: pl.Series, is_seen: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """What the seen days tell of those users, visits first; and their revenue of those days."""
    on_activity, on_purchases, on_ads = is_seen
    money = table.revenue.with_columns(spent=pl.col("revenue") - pl.col("ad_revenue"))
    visits = _total(
        table.visits.with_columns(n=1), "n", on_activity & (np.arange(len(on_ads)) > 0), users
    )
    spent = _total(money, "spent", on_purchases, users)
    purchases = _total(money, "purchases", on_purchases, users)
    ads = _total(money, "ad_revenue", on_ads, users)
    signs = (np.ones(len(users)), visits, visits**2, purchases, spent, ads)
    return np.column_stack(signs).clip(0), spent + ads


def _total(rows: pl.DataFrame, column: str, at_age: BoolArray, users: pl.Series) -> FloatArray:
    rows = rows.filter(pl.col("age").is_in(np.flatnonzero(at_age).tolist()))
    wanted = users.to_numpy()
    totals = np.bincount(rows["user"].to_numpy(), rows[column].to_numpy(), wanted.max() + 1)
    return np.asarray(totals[wanted], dtype=np.float64)


def _attribute_index(
    of_peers: pl.Series, of_users: pl.Series, worth: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """For peers and users, how much more than usual peers with their value are worth."""
    both = pl.concat([of_peers, of_users]).rank("dense").fill_null(0).to_numpy()
    peers, users = both[: len(of_peers)], both[len(of_peers) :]
    relative = worth / (np.average(worth, weights=weights) or 1.0)
    totals, sizes = (np.bincount(peers, it, both.max() + 1) for it in (weights * relative, weights))
    index = (totals + _PSEUDO_USERS) / (sizes + _PSEUDO_USERS)
    return index[peers], index[users]
