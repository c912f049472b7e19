"""The nightly list: a row for each user who is active on the log's as-of date."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.churn.examples import ChurnTask
from ltvtool.churn.model import ChurnModel
from ltvtool.churn.reasons import REASONS, reasons
from ltvtool.churn.selection import Selection
from ltvtool.churn.stakes import with_value
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.attributes import with_attributes
from ltvtool.groups import columns_for, with_groups
from ltvtool.outages import Outages

COLUMNS: dict[str, type[pl.DataType]] = {
    "user_id": pl.String,
    "p_churn": pl.Float64,
    "at_risk": pl.Boolean,
    "newly_at_risk": pl.Boolean,
    **dict.fromkeys(REASONS, pl.String),
    "expected_remaining_days": pl.Float64,
    "expected_remaining_life": pl.Float64,
    "revenue_at_risk": pl.Float64,
    "idle_days": pl.Int32,
    "tenure_days": pl.Int32,
    "p_idle_rule": pl.Float64,
    "churned": pl.Boolean,
    "as_of": pl.Date,
    "horizon": pl.Int32,
    "lead": pl.Int32,
    "churn_event": pl.String,
    "churn_date_col": pl.String,
    "target": pl.String,
    "model_id": pl.String,
    "in_sample": pl.Boolean,
}


def score_active(model: ChurnModel, activity: Activity, selection: Selection) -> pl.DataFrame:
    rows = activity.reduce(partial(_scored, model, activity.first_day, activity.outages))
    if rows.is_empty():
        raise NotEnoughDataError(
            f"No user counts as active on {activity.as_of_date}, so there is nobody to score.",
            hint="Check --as-of.",
        )
    rows = rows.with_columns(as_of=activity.as_of_date)
    rows = rows.with_columns(at_risk=selection.flags(rows))
    # Before the training date, at least part of each outcome was in the model's labels.
    return stamped(rows, model, in_sample=activity.as_of_date < model.as_of)


def with_reasons(rows: pl.DataFrame, model: ChurnModel, activity: Activity) -> pl.DataFrame:
    """A second pass, as who is flagged is known only once every shard has been scored."""
    flagged = rows["user_id"].filter(rows["at_risk"])
    found = activity.reduce(partial(_explained, model, activity.outages, flagged))
    return in_column_order(rows.join(found, on="user_id", how="left", maintain_order="left"))


def with_newly_flagged(rows: pl.DataFrame, flagged_before: pl.Series | None) -> pl.DataFrame:
    if flagged_before is None:
        return rows
    is_new = pl.col("at_risk") & ~pl.col("user_id").is_in(flagged_before.implode())
    return in_column_order(rows.with_columns(newly_at_risk=is_new))


def with_groups_from_log(rows: pl.DataFrame, by: Sequence[str], activity: Activity) -> pl.DataFrame:
    """The model's own attributes are in the table already; `by` may name others."""
    rows = with_attributes(rows, activity, columns_for(by, rows.columns, activity.attributes))
    return with_groups(rows, by, activity.attributes)


def risk_totals(rows: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """A row per group, in order. What the model cannot tell is null."""
    at_risk = pl.col("revenue_at_risk")
    sums = {
        "users": pl.len(),
        # The rows have six decimals, so rounding undoes the order of adding.
        "expected_churners": pl.col("p_churn").sum().round(6),
        "at_risk": pl.col("at_risk").sum(),
        **{
            name.removeprefix("expected_"): pl.col(name).mean().round(9)
            for name in COLUMNS
            if name.startswith("expected_remaining") and name in rows.columns
        },
        "revenue_at_risk": pl.when(~at_risk.has_nulls()).then(at_risk.sum().round(6)),
    }
    return rows.group_by(by).agg(**sums).sort(by, nulls_last=True) if by else rows.select(**sums)


def identified(
    scores: pl.DataFrame, user_ids: pl.Series, features: pl.DataFrame, task: ChurnTask
) -> pl.DataFrame:
    """With each user's id, and the attributes by which a team splits the list."""
    attributes = [
        features.get_column(name).alias(f"attribute_{name}" if name in COLUMNS else name)
        for name in task.features.attribute_columns.values()
    ]
    return scores.with_columns(*attributes, user_id=user_ids)


def stamped(rows: pl.DataFrame, model: ChurnModel, in_sample: bool) -> pl.DataFrame:
    """With all that `evaluate` needs to find the outcomes later."""
    definition = model.task.definition
    stamps = {
        "horizon": definition.horizon,
        "lead": definition.lead,
        "churn_event": " ".join(definition.churn_events) or None,
        "churn_date_col": definition.churn_date_col,
        "model_id": model.model_id,
        "in_sample": in_sample,
    }
    given = [pl.lit(value).alias(name) for name, value in stamps.items() if value is not None]
    return in_column_order(rows.with_columns(given))


def in_column_order(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(*(name for name in COLUMNS if name in rows.columns), pl.exclude(*COLUMNS))


def _scored(model: ChurnModel, first_day: int, outages: Outages, shard: Shard) -> pl.DataFrame:
    active, features = model.task.active_now(shard, outages)
    scores = model.scorer.score(features)
    if model.valuation:
        shard = shard.only(("days",)).keep_users(pl.col("user_id").is_in(active.implode()))
        values = model.valuation.of_shard(shard, first_day, outages, model.task.definition.horizon)
        at_risk, chances = scores.select("revenue_at_risk", "p_churn").to_numpy().T
        scores = scores.with_columns(revenue_at_risk=with_value(at_risk, chances, values).round(6))
    return identified(scores, active, features, model.task)


def _explained(
    model: ChurnModel, outages: Outages, flagged: pl.Series, shard: Shard
) -> pl.DataFrame:
    shard = shard.keep_users(pl.col("user_id").is_in(flagged.implode()))
    active, features = model.task.active_now(shard, outages)
    found = reasons(model.scorer.classifier.trees, features, model.task.features)
    return found.with_columns(user_id=active)
