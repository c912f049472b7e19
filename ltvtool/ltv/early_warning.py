"""Signs that LTV predictions are going wrong, months before their horizon has passed.

    pace = revenue earned since the window / revenue due by now, on the predictions' own curve
    projected LTV = observed revenue + pace * predicted future revenue

Beside it stands the drift of the features since training (evaluation/drift.py).
"""

from functools import partial

import numpy as np
import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation import regression
from ltvtool.evaluation.drift import drift
from ltvtool.evaluation.early_warning import EarlyWarning, Pace
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_plan import TablePlan
from ltvtool.features.window_spec import choose_spec
from ltvtool.groups import cohort_of
from ltvtool.ltv.curves import expected_by, listed_ages
from ltvtool.sampling import stable_draw

_Z_90 = 1.645  # Sampling noise alone goes further one time in ten.

# Round numbers, which say when a figure is too thin to report and how large a sample is enough.
_MIN_SHARE_DUE = 0.02  # Of the predicted future.
_MIN_DRIFT_USERS = 100
_MAX_DRIFT_USERS = 100_000


def early_warning(rows: pl.DataFrame, activity: Activity) -> EarlyWarning:
    """Of rows from `with_outcomes`."""
    if {"trained_through", "in_sample"} <= set(rows.columns):
        # What earlier installs earned since their window is partly known to the model.
        rows = rows.filter(
            pl.col("in_sample") | (pl.col("install_date") > pl.col("trained_through"))
        )
    pace = _pace(rows, activity.missing("purchases", "ads").days)
    try:
        return EarlyWarning(pace, _feature_drift(rows, activity))
    except NotEnoughDataError as error:
        return EarlyWarning(pace, why_no_drift=error.message)


def _pace(rows: pl.DataFrame, outages: tuple[int, ...]) -> Pace | None:
    """Revenue since the window against what was expected by now, of users short of the horizon."""
    rows = rows.filter(pl.col("actual_ltv").is_null() & pl.col("earned_since").is_not_null())
    if rows.is_empty() or not listed_ages(rows.columns):
        return None
    rows = rows.with_columns(
        due=_due(rows, outages),
        future=pl.col("predicted_ltv") - pl.col("observed_revenue"),
        cohort=cohort_of(rows.columns),
    )
    whole = _projected(rows.with_columns(cohort=0)).row(0, named=True)
    if not whole["due"] > _MIN_SHARE_DUE * whole["future"]:
        return None
    cohorts = _projected(rows).filter(pl.col("due") > _MIN_SHARE_DUE * pl.col("future"))
    residuals = (rows["earned_since"] - rows["due"]).to_numpy()
    return Pace(
        n_users=rows.height,
        expected=whole["due"],
        earned=whole["earned_since"],
        noise=_Z_90 * float(residuals.std()) * len(residuals) ** 0.5 / whole["due"],
        bias=whole["bias"],
        mape=regression.mape(cohorts["actual"], cohorts["predicted"]),
        cohorts=cohorts.select(
            "cohort", "users", expected="due", earned="earned_since", pace="pace", bias="bias"
        ),
    )


def _due(rows: pl.DataFrame, outages: tuple[int, ...]) -> pl.Series:
    """Expected since the window, on the days that the log did not lose."""
    age, install_day = rows["days_lived"], rows["install_date"].cast(pl.Int32)
    due = expected_by(rows, age) - rows["observed_revenue"].to_numpy()
    for lost in outages:
        through, before = (
            pl.Series(np.minimum(day - install_day, age)) for day in (lost, lost - 1)
        )
        due -= expected_by(rows, through) - expected_by(rows, before)
    return pl.Series(due)


def _projected(rows: pl.DataFrame) -> pl.DataFrame:
    money = pl.col("due", "earned_since", "future", "observed_revenue")
    totals = rows.group_by("cohort").agg(money.sum().round(6), users=pl.len()).sort("cohort")
    ratio = pl.col("earned_since") / pl.col("due")
    return regression.with_bias(
        totals.with_columns(
            pace=ratio - 1,
            predicted=pl.col("observed_revenue") + pl.col("future"),
            actual=pl.col("observed_revenue") + pl.col("future") * ratio,
        )
    )


def _feature_drift(rows: pl.DataFrame, activity: Activity) -> pl.DataFrame:
    """The scored users' first days against those of the users that the model was trained on."""
    if "trained_through" not in rows.columns or rows.is_empty():
        raise NotEnoughDataError("the table has no new users with a training date.")
    window = rows.select(pl.col("window").mode().min()).item()
    trained_through = rows.select(pl.min("trained_through").cast(pl.Int32)).item()
    spec = choose_spec(activity, [window], [window + 1])
    plan = TablePlan.of(activity, spec, burn_in=None)
    share = _MAX_DRIFT_USERS / plan.counts["kept"]
    scored = rows["user_id"].filter(stable_draw(rows["user_id"]) < _MAX_DRIFT_USERS / rows.height)
    sides = list(plan.map(partial(_two_sides, trained_through, share, scored)))
    before, after = (pl.concat(side) for side in zip(*sides, strict=True))
    if min(before.height, after.height) < _MIN_DRIFT_USERS:
        raise NotEnoughDataError(
            f"--events must hold the first days of {_MIN_DRIFT_USERS} scored users (it has "
            f"{after.height:,}) and as many from before training ({before.height:,})."
        )
    described = {feature.name: feature.description for feature in spec.features}
    return drift(before, after).with_columns(
        description=pl.col("feature").replace_strict(described)
    )


def _two_sides(
    trained_through: int, share: float, scored: pl.Series, table: FeatureTable
) -> tuple[pl.DataFrame, pl.DataFrame]:
    (window,) = table.spec.windows
    was_learned = ~pl.col("veteran") & (pl.col("install_day") <= trained_through)
    before = table.keep_users(was_learned).sample(share)
    after = table.keep_users(pl.col("user_id").is_in(scored.implode()))
    return before.features[window].drop("user"), after.features[window].drop("user")
