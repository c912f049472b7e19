"""What became of scored users, from a later log. It need not hold the days before the scoring."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.churn.definition import Definition
from ltvtool.churn.labels import Labeller
from ltvtool.days import date_of
from ltvtool.errors import InputError
from ltvtool.features.snapshot_timeline import Snapshots
from ltvtool.options.churn import ChurnOptions
from ltvtool.outages import Outages

_STAMPS = ("horizon", "lead", "churn_event", "churn_date_col")
_QUIET_DAYS = 3  # A log may open on a weekend when nobody came.


def definitions_in(predictions: pl.DataFrame) -> list[tuple[Definition, pl.Expr]]:
    """Each definition of churn that the table's rows were scored under, with a test for them."""
    for name in ("user_id", "as_of", "horizon"):
        if name not in predictions.columns or predictions[name].has_nulls():
            raise InputError(f"To find what happened, every prediction needs its {name!r}.")
    stamps = predictions.select(name for name in _STAMPS if name in predictions.columns)
    return [
        (
            _stamped(stamp),
            pl.all_horizontal(pl.col(name).eq_missing(value) for name, value in stamp.items()),
        )
        for stamp in stamps.unique(maintain_order=True).iter_rows(named=True)
    ]


def _stamped(stamp: dict[str, Any]) -> Definition:
    options = ChurnOptions.of(stamp | {"churn_event": (stamp.get("churn_event") or "").split()})
    return Definition.of(options.horizon, options.labels)


def with_outcomes(predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    churned = pl.repeat(None, predictions.height, dtype=pl.Boolean, eager=True)
    for definition, applies in definitions_in(predictions):
        asked = predictions.select(
            "user_id", day=pl.col("as_of").cast(pl.Int64), row=pl.row_index()
        ).filter(predictions.select(applies).to_series())
        found = _churned(asked, definition, activity)
        churned.scatter(found["row"], found["churned"])
    return predictions.with_columns(churned=churned)


def _churned(asked: pl.DataFrame, definition: Definition, activity: Activity) -> pl.DataFrame:
    missing = definition.outcome_missing(activity.outages)
    asked = asked.filter(missing.shift(asked["day"].to_numpy(), definition.reach) <= activity.as_of)
    seen = activity.reduce(partial(_seen, asked, definition, activity.outages))
    if asked.height:
        _check_log(asked, seen, definition, activity)
    absent = asked.join(seen, on="row", how="anti")
    return pl.concat([seen, absent.select("row", churned=not definition.by_cancellation)])


def _check_log(
    asked: pl.DataFrame, seen: pl.DataFrame, definition: Definition, activity: Activity
) -> None:
    """The wrong log would read as everyone falling silent, or as nobody cancelling."""
    if seen.is_empty():
        raise InputError(
            "None of the scored users is in the log of --events.",
            hint="Check that it is the same game, and that --user-col names the same ids.",
        )
    opens = int(asked["day"].to_numpy().min()) + definition.lead + 1
    is_late = activity.first_day > opens + min(_QUIET_DAYS, definition.horizon // 7)
    if is_late and not definition.churn_date_col:
        raise InputError(
            f"The outcomes start on {date_of(opens)}, but the log of --events starts on "
            f"{date_of(activity.first_day)}.",
            hint="Pass the events from that first date on.",
        )
    definition.settled(activity)


def _seen(
    asked: pl.DataFrame, definition: Definition, outages: Outages, shard: Shard
) -> pl.DataFrame:
    rows = asked.join(shard.users.select("user_id", "user"), on="user_id").sort("user", "day")
    at = Snapshots(rows["user"].to_numpy().astype(np.int64), rows["day"].to_numpy())
    churned = pl.Series(Labeller(shard, definition, outages).churned(at), nan_to_null=True)
    return rows.select("row", churned=churned.cast(pl.Boolean))
