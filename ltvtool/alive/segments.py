"""RFM scores, and the named segments that a CRM team can act on."""

import numpy as np
import polars as pl

from ltvtool.days import DAYS_PER_PERIOD, Period
from ltvtool.features.rfm import STREAMS

SEGMENTS = (
    "champion",
    "regular",
    "occasional",
    "new",
    "slipping champion",
    "slipping",
    "lost champion",
    "lost",
    "one-time",
)

_NEW_DAYS = 7
_ALIVE, _LOST = 0.75, 0.25
_MAX_USERS_FOR_EDGES = 200_000


def rfm_scores(users: pl.DataFrame) -> dict[str, pl.Series]:
    """From 1 to 5, with ties sharing a score.

    Recency goes by fifths. Most users have no repeat visit and no spend, so those score 1 for
    frequency and money, and the rest go by quarters.
    """
    scores = {
        "r_score": 5 - _tier(users["age"] - users["recency"], 5),
        "f_score": _score_above_zero(users["frequency"]),
    }
    if amounts := [f"{name}_amount" for name in STREAMS if f"{name}_amount" in users.columns]:
        scores["m_score"] = _score_above_zero(users.select(amounts).sum_horizontal())
    return scores


def segment(period: Period, scores: list[str]) -> pl.Expr:
    """Of a table with the histories, the forecasts and those scores."""
    is_best = pl.any_horizontal(pl.col(name) == 5 for name in scores if name != "r_score")
    is_alive, is_lost = pl.col("p_alive") >= _ALIVE, pl.col("p_alive") < _LOST
    first_match = {
        "new": pl.col("age") < _NEW_DAYS / DAYS_PER_PERIOD[period],
        "one-time": pl.col("frequency") == 0,
        "lost champion": is_lost & is_best,
        "lost": is_lost,
        "slipping champion": ~is_alive & is_best,
        "slipping": ~is_alive,
        "champion": is_best,
        "occasional": pl.col("p_active") < 0.5,
    }
    names = pl.Enum(SEGMENTS)
    matches = [pl.when(test).then(pl.lit(name, names)) for name, test in first_match.items()]
    return pl.coalesce(*matches, pl.lit("regular", names))


def _score_above_zero(values: pl.Series) -> pl.Series:
    is_above = values > 0
    return (_tier(values, 4, among=values.filter(is_above)) + 1) * is_above.cast(pl.Int8) + 1


def _tier(values: pl.Series, n_tiers: int, among: pl.Series | None = None) -> pl.Series:
    """From 0: how many of the quantiles of `among` each value is above."""
    among = values if among is None else among
    tiers = np.zeros(len(values), dtype=np.int8)
    if len(among):
        picked = among.gather_every(1 + len(among) // _MAX_USERS_FOR_EDGES).to_numpy()
        for edge in np.quantile(picked, np.arange(1, n_tiers) / n_tiers, method="inverted_cdf"):
            tiers += values.to_numpy() > edge
    return pl.Series(tiers)
