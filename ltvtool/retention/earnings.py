"""What an active user earns at each age, from the log's own revenue, and the LTV that follows."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from ltvtool.arrays import FloatArray
from ltvtool.features.cohorts import MONEY
from ltvtool.retention.forecast import ERRORS_FOR_80_PERCENT, Forecast
from ltvtool.retention.model import Earnings

# The last step is carried to the horizon, so it must rest on this share of all return visits.
_LEAST_LAST_SHARE = 0.15
# Relative standard deviations: between groups' revenue per visit; between visits' ad revenue; and
# of the change in revenue per visit, past the ages seen, for each unit of log age.
_BETWEEN_GROUPS = 0.5
_BETWEEN_VISITS = 3.0
_DRIFT = 0.25


def earnings_of(cells: pl.DataFrame) -> Earnings | None:
    """In steps that double in length, as old users are few and their revenue is lumpy."""
    if not (cells.select(MONEY).to_numpy() > 0).any():
        return None
    periods, active = cells["period"].to_numpy(), cells["active"].to_numpy()
    last = int(periods.max())
    starts = 2 ** np.arange(last.bit_length())
    beyond = np.array([active[periods >= start].sum() for start in starts])
    ages = np.append(0, starts[beyond >= _LEAST_LAST_SHARE * beyond[0]])
    step = _step_of(ages, periods)
    visits = np.bincount(step, active, len(ages)).clip(1)
    purchases, ads = (
        tuple((np.bincount(step, cells[name].to_numpy(), len(ages)) / visits).tolist())
        for name in MONEY
    )
    return Earnings(tuple(ages.tolist()), purchases, ads, _purchase_doubt(cells), last)


def group_earnings(cells: pl.DataFrame, whole: Earnings, all_visits: float) -> Earnings:
    """The whole's steps, scaled toward the group's own revenue as far as its size can justify."""
    step = _step_of(whole.ages, cells["period"].to_numpy())
    active = cells["active"].to_numpy()
    visits = max(float(active.sum()), 1)

    def scaled(rates: tuple[float, ...], column: str, luck: float) -> tuple[float, ...]:
        expected = np.array(rates)[step] @ active
        own = max(float(cells[column].sum()), 0) / expected if expected > 0 else 1
        return tuple(float(rate * (1 + _trust(luck) * (own - 1))) for rate in rates)

    # Judged by everyone's spending: a small group that has seen no whale yet looks too steady.
    luck = whole.doubt * np.sqrt(all_visits / visits)
    return replace(
        whole,
        purchases=scaled(whole.purchases, "purchase_revenue", luck),
        ads=scaled(whole.ads, "ad_revenue", _BETWEEN_VISITS / np.sqrt(visits)),
        doubt=max(whole.doubt, float(luck * np.sqrt(_trust(luck)))),
    )


def by_period(earnings: Earnings, horizon: int) -> tuple[FloatArray, FloatArray]:
    """Purchases and ads per active user, in each period from 0."""
    step = _step_of(earnings.ages, np.arange(horizon + 1))
    return np.array(earnings.purchases)[step], np.array(earnings.ads)[step]


def ltv_of(retention: Forecast, earnings: Earnings, store_fee: float = 0.0) -> Forecast:
    """Revenue per install so far, with doubt about both retention and revenue per active user."""
    ages = np.arange(len(retention.predicted))
    purchases, ads = by_period(earnings, len(ages) - 1)
    purchases = purchases * (1 - store_fee)
    ltv = retention.mapped(lambda line: np.cumsum(line * (purchases + ads)))
    unseen = np.log(np.maximum(ages / earnings.known_through, 1))
    errors = np.hypot(
        earnings.doubt * np.cumsum(retention.predicted * purchases),
        _DRIFT * np.cumsum(retention.predicted * (purchases + ads) * unseen),
    )
    # A share up or down, not an amount, as revenue has a floor and no ceiling.
    size = np.abs(ltv.predicted)
    reach = np.minimum(ERRORS_FOR_80_PERCENT * errors / np.maximum(size, 1e-12), 10)
    return Forecast(
        ltv.predicted,
        ltv.predicted - np.hypot(ltv.predicted - ltv.lower, size * np.expm1(-reach)),
        ltv.predicted + np.hypot(ltv.upper - ltv.predicted, size * np.expm1(reach)),
    )


def _purchase_doubt(cells: pl.DataFrame) -> float:
    spent, squares = (
        float(cells[name].sum()) for name in ("purchase_revenue", "squared_purchases")
    )
    return min(float(np.sqrt(max(squares, 0))) / spent, 1) if spent > 0 else 0


def _trust(luck: float) -> float:
    return _BETWEEN_GROUPS**2 / (_BETWEEN_GROUPS**2 + luck**2)


def _step_of(ages: ArrayLike, periods: ArrayLike) -> NDArray[np.intp]:
    return np.asarray(np.searchsorted(ages, periods, side="right") - 1)
