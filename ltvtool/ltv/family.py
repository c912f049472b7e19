"""LTV as `evaluate` and `backtest` see it."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import polars as pl

from ltvtool.activity import Activity, Needs, Shard
from ltvtool.days import date_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.family import Candidate, ColumnTypes, Family, Trainer
from ltvtool.exclusions import naming_exclusions
from ltvtool.features.installs import Installs
from ltvtool.features.table import shard_table
from ltvtool.features.table_plan import TablePlan
from ltvtool.features.window_spec import FeatureSpec
from ltvtool.groups import COHORT
from ltvtool.ltv import prediction
from ltvtool.ltv.early_warning import early_warning
from ltvtool.ltv.metrics import ltv_metrics
from ltvtool.ltv.models.windowed import KIND
from ltvtool.ltv.outcomes import with_outcomes
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.ltv import DEFAULT_HORIZON, AgeOptions, WindowOptions


class LtvFamily(Family):
    name = KIND
    columns: ClassVar[ColumnTypes] = {
        **dict.fromkeys(("install_date", "as_of", "trained_through"), pl.Date),
        **dict.fromkeys(("window", "horizon"), pl.Int32),
        **dict.fromkeys(("in_sample", "veteran", "in_outage"), pl.Boolean),
        **dict.fromkeys(
            ("observed_revenue", "predicted_future", "predicted_ltv", "actual_ltv"), pl.Float64
        ),
        **dict.fromkeys(("future_variance", "shared_error"), pl.Float64),
        **dict.fromkeys(("revenue_to_date", "ad_revenue_to_date", "updated_ltv"), pl.Float64),
        **dict.fromkeys(
            ("updated_future_ads", "updated_variance", "updated_shared_error"), pl.Float64
        ),
    }
    key = ("user_id",)
    outcome = "actual_ltv"
    default_horizon = DEFAULT_HORIZON
    scores_new_installs = True

    outcomes = staticmethod(with_outcomes)
    metrics = staticmethod(ltv_metrics)
    early_warning = staticmethod(early_warning)

    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer:
        windows = options.chosen(WindowOptions, self.name)
        return Trainer(Needs(), partial(_train, windows, seed, baselines))

    def needs(self, predictions: pl.DataFrame) -> Needs:
        """Everything: the drift of the features is measured too."""
        return Needs()


class _Trained(NamedTuple):
    spec: FeatureSpec
    model: Any


def _train(
    windows: WindowOptions, seed: int, baselines: bool, activity: Activity, horizon: int
) -> dict[str, Candidate]:
    from ltvtool.ltv.training.baselines import fit_candidates
    from ltvtool.ltv.training.fit import MAX_TRAINING_USERS

    ages = AgeOptions.of(windows.given() | {"horizon": horizon})
    plan = TablePlan.choose(activity, ages.settled(), ages.burn_in)
    with naming_exclusions(plan.notes):
        models = fit_candidates(plan.build(MAX_TRAINING_USERS, seed), seed, baselines)
    return {name: partial(_deployed, _Trained(plan.spec, model)) for name, model in models.items()}


def _deployed(model: _Trained, activity: Activity, day: int, until: int) -> pl.DataFrame:
    """The installs that finish their first window while the model is in use."""
    first, last = day + 1 - model.spec.windows[0], until - model.spec.windows[0]
    # Any burn-in ended before the installs that the model was trained on, so before these.
    installs = Installs(activity.first_day, activity.first_day, activity.outages)
    pieces = activity.map(partial(_score_installs, model, installs, first, last))
    scored = [piece for piece in pieces if piece is not None]
    if not scored:
        raise NotEnoughDataError(f"Nobody installed from {date_of(first)} to {date_of(last)}.")
    # Equal spans of about a week: a calendar week cut short would add noise to the MAPE.
    n_days = last - first + 1
    span = (pl.col("install_date").cast(pl.Int32) - first) * max(1, round(n_days / 7)) // n_days
    return pl.concat(scored).with_columns(span.alias(COHORT))


def _score_installs(
    trained: _Trained, installs: Installs, first: int, last: int, shard: Shard
) -> pl.DataFrame | None:
    new_users = shard.keep_users(pl.col("install_day").is_between(first, last))
    table = shard_table(trained.spec, installs, new_users)
    if table.users.is_empty():
        return None
    return prediction.with_context(trained.model.predict(table), table)
