"""The table of predictions: a row per user."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ltvtool.alive.model import AliveModel
from ltvtool.alive.segments import rfm_scores, segment
from ltvtool.alive.visits import Visits
from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.attributes import with_attributes
from ltvtool.features.small_logs import is_small
from ltvtool.groups import columns_for, with_groups

EVENT_SEPARATOR = "|"

_SOMETIMES_WRITTEN = ("weight", "period", "event", "discount_rate", "in_sample", "veteran")


def score(model: AliveModel, source: Visits, horizon: int, discount_rate: float) -> pl.DataFrame:
    users = source.summary.users
    if users.is_empty():
        raise NotEnoughDataError(f"No user had been active by {source.as_of}.")
    histories, groups = source.grouped
    each = model.forecast(histories, horizon, source.as_of).rows(groups)
    lasting = share_outlasting_outage(model, source, horizon)
    columns = {
        "p_alive": each.p_alive * lasting,
        "p_active": each.p_active * lasting,
        "expected_active_days": each.expected * lasting,
    }
    if can_price(model, source):
        visits = columns["expected_active_days"]
        columns["expected_revenue"] = _revenue(model, source, visits, horizon, discount_rate)
    scores = rfm_scores(users)
    kept = [name for name in users.columns if name in ("user_id", "frequency", "recency", "age")]
    table = users.select(*kept, pl.col("^weight$"), **columns, **scores)
    return table.with_columns(
        segment=segment(model.counting.period, list(scores)),
        **_provenance(model, source, horizon, discount_rate),
    )


def _revenue(
    model: AliveModel, source: Visits, visits: FloatArray, horizon: int, discount_rate: float
) -> FloatArray:
    users, (histories, groups) = source.summary.users, source.grouped
    if model.valuation and (log := source.activity):
        n_days = model.counting.last_day(log.as_of, horizon) - log.as_of
        values = model.valuation.of_log(log, n_days, discount_rate)
        if values.height > users.height:
            values = values.filter(pl.col("user_id").is_in(users["user_id"].implode()))
        return values["expected_revenue"].to_numpy()
    priced = _with_nothing_earned(users, missing_streams(model, source))
    per_visit = sum(stream.per_visit(priced) for stream in model.streams)
    return visits * per_visit * model.discounts(histories, horizon, discount_rate)[groups]


def share_outlasting_outage(model: AliveModel, source: Visits, horizon: int) -> FloatArray:
    """The share of each user's expected visits that outlasts an outage at the log's end.

    Histories stop where it begins, but users went on leaving unseen.
    """
    users, periods = source.summary.users, source.summary.periods
    lasting = np.ones(users.height)
    if periods is None or not periods.lost_at_end:
        return lasting
    histories, groups = source.grouped
    unseen = (users["age"] - users["recency"]).to_numpy().clip(max=periods.lost_at_end)
    whole = model.forecast(histories, horizon, as_of=None).expected.clip(1e-300)
    for n_periods in np.unique(unseen[unseen > 0]).tolist():
        before, through = (
            model.forecast(histories, n_periods + it, as_of=None).expected for it in (0, horizon)
        )
        lasting[unseen == n_periods] = ((through - before) / whole)[groups[unseen == n_periods]]
    return lasting.clip(0, 1)


def with_groups_and_attributes(
    table: pl.DataFrame, source: Visits, by: Sequence[str]
) -> pl.DataFrame:
    """The table with every attribute that was read, and a column for each name of `by`."""
    attributes = source.activity.attributes if source.activity else ()
    if source.activity:
        names = [*attributes, *columns_for(by, [*table.columns, *attributes], ())]
        table = with_attributes(table, source.activity, names, _SOMETIMES_WRITTEN)
    return with_groups(table, by, ["segment", *attributes])


def missing_streams(model: AliveModel, source: Visits) -> list[str]:
    columns = source.summary.users.columns
    return [each.name for each in model.streams if f"{each.name}_amount" not in columns]


def can_price(model: AliveModel, source: Visits) -> bool:
    """Whether the model knows revenue, and the source has every stream of it, bar by chance."""
    by_chance = source.activity is not None and is_small(source.activity)
    return bool(model.streams) and (by_chance or not missing_streams(model, source))


def _with_nothing_earned(users: pl.DataFrame, streams: list[str]) -> pl.DataFrame:
    names = [f"{stream}_{part}" for stream in streams for part in ("periods", "amount")]
    names += ["first_purchase"] if "purchase" in streams else []
    return users.with_columns(pl.lit(0).alias(name) for name in names)


def _provenance(
    model: AliveModel, source: Visits, horizon: int, discount_rate: float
) -> dict[str, pl.Expr]:
    """What `evaluate` needs of the table later. Settings at their defaults are left out."""
    columns = {
        "as_of": pl.lit(source.as_of, pl.Date),
        "horizon": pl.lit(horizon, pl.Int32),
        "model_id": pl.lit(model.model_id),
    }
    if model.counting.period != "day":
        columns["period"] = pl.lit(model.counting.period)
    if model.counting.events:
        columns["event"] = pl.lit(EVENT_SEPARATOR.join(model.counting.events))
    if discount_rate:
        columns["discount_rate"] = pl.lit(discount_rate)
    if source.as_of and model.trained_through and source.as_of < model.trained_through:
        columns["in_sample"] = pl.lit(True)
    return columns
