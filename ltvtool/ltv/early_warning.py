"""Signs that LTV predictions are going wrong, months before their horizon has passed."""

from functools import partial

import numpy as np
import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation import regression
from ltvtool.evaluation.drift import LARGE_DRIFT, drift
from ltvtool.evaluation.groups import COHORT, install_period
from ltvtool.evaluation.sections import too_high_or_low
from ltvtool.features.table import FeatureTable
from ltvtool.features.table_plan import TablePlan
from ltvtool.features.window_spec import FeatureSpec, choose_spec
from ltvtool.ltv.curves import expected_by, listed_ages
from ltvtool.notes import Note
from ltvtool.report.content import Column, Figure, Report, Table
from ltvtool.sampling import stable_draw
from ltvtool.wording import counted, shown

_MIN_SHARE_DUE = 0.02  # Of the predicted future. With less, revenue so far says nothing.
_LUCK_DEVIATIONS = 1.645  # Luck alone goes further one time in ten.
_MIN_DRIFT_USERS = 100
_MAX_DRIFT_USERS = 100_000
_DRIFT_ROWS_SHOWN = 5
_WEEKS_SHOWN = 12


def early_warning(rows: pl.DataFrame, activity: Activity, stands_alone: bool) -> list[Report]:
    """Of rows from `with_outcomes`. Standing alone, its projections are the `bias` and `mape`."""
    return [
        *_pace(rows, activity.missing("purchases", "ads").days, stands_alone),
        _feature_drift(rows, activity),
    ]


def _pace(rows: pl.DataFrame, outages: tuple[int, ...], stands_alone: bool) -> list[Report]:
    """Revenue since the window against what was expected by now, of users short of the horizon."""
    rows = rows.filter(pl.col("actual_ltv").is_null() & pl.col("earned_since").is_not_null())
    if rows.is_empty() or not listed_ages(rows.columns):
        return []
    rows = rows.with_columns(
        due=_due(rows, outages),
        future=pl.col("predicted_ltv") - pl.col("observed_revenue"),
        cohort=pl.col(COHORT) if COHORT in rows.columns else install_period("install_week"),
    )
    whole = _projected(rows.with_columns(cohort=0)).row(0, named=True)
    if not whole["due"] > _MIN_SHARE_DUE * whole["future"]:
        return []
    cohorts = _projected(rows).filter(pl.col("due") > _MIN_SHARE_DUE * pl.col("future"))
    mape = regression.mape(cohorts["actual"], cohorts["predicted"])
    miss = (rows["earned_since"] - rows["due"]).to_numpy()
    luck = _LUCK_DEVIATIONS * float(miss.std()) * len(miss) ** 0.5 / whole["due"]
    is_beyond_luck = abs(whole["pace"]) > luck
    answer = (
        f"Too early for the full horizon, {counted(rows.height, 'user')} have earned "
        f"{shown(whole['earned_since'], 'money')} since they were scored, against "
        f"{shown(whole['due'], 'money')} expected by now ({shown(whole['pace'], 'change')}, "
        f"{'more than' if is_beyond_luck else 'within what'} luck explains)."
    )
    if whole["bias"] is not None:
        answer += f" At that pace their predicted LTV is {too_high_or_low(whole['bias'])}."
    prefix = "" if stands_alone else "early_"
    blocks: list[Figure | Table] = [
        Figure("early_users", "Users short of the horizon", rows.height, "count"),
        Figure("expected_so_far", "Expected so far", whole["due"], "money", "after the window"),
        Figure(
            "actual_so_far", "Earned so far", whole["earned_since"], "money", "after the window"
        ),
        Figure("early_luck", "Luck", luck, "percent", "how far these two differ by chance"),
        Figure("early_is_beyond_luck", "Beyond luck", is_beyond_luck, "text"),
        Figure(f"{prefix}bias", "Projected bias", whole["bias"], "change", "if that pace holds"),
        Figure(f"{prefix}mape", "Projected MAPE", mape, "percent", "if each cohort's pace holds"),
        _pace_table(cohorts, in_terminal=COHORT in rows.columns or cohorts.height <= _WEEKS_SHOWN),
    ]
    values = {"early_bias": whole["bias"], "early_mape": mape}
    return [Report("Early warning", None, [answer], blocks, values=values)]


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


def _pace_table(cohorts: pl.DataFrame, in_terminal: bool) -> Table:
    columns = [
        Column("cohort", "Cohort", "text"),
        Column("users", "Users", "count"),
        Column("expected", "Expected", "money"),
        Column("earned", "Earned", "money"),
        Column("pace", "Pace", "change"),
        Column("bias", "Projected bias", "change"),
    ]
    rows = cohorts.rename({"due": "expected", "earned_since": "earned"})
    rows = rows.select(column.key for column in columns)
    title = "Revenue so far, after the window"
    return Table("early_cohorts", title, columns, rows.to_dicts(), in_terminal=in_terminal)


def _feature_drift(rows: pl.DataFrame, activity: Activity) -> Report:
    """The scored users' first days against those of the users that the model was trained on."""
    try:
        spec, moved = _drift(rows, activity)
    except NotEnoughDataError as error:
        return Report("Drift", None, notes=[Note(f"Drift is not measured: {error.message}")])
    described = {feature.name: feature.description for feature in spec.features}
    level = pl.col("level").cast(pl.String)
    moved = moved.with_columns(
        description=pl.when(level.is_null())
        .then(pl.col("feature").replace_strict(described))
        .otherwise(pl.format("Share with {} {}", "feature", level))
    )
    large = moved.filter(pl.col("psi") > LARGE_DRIFT)["feature"].to_list()
    answer = (
        f"These users differ from those in training, most in {', '.join(large[:3])}."
        if large
        else "In their first days these users look like those in training."
    )
    columns = [
        Column("description", "Feature", "text"),
        Column("before", "Training"),
        Column("after", "Scored"),
        Column("psi", "Drift", "score"),
    ]
    caption = f"Means, and the population stability index: above {LARGE_DRIFT} is a large shift."
    most_moved = moved.head(max(_DRIFT_ROWS_SHOWN, len(large))).to_dicts()
    blocks: list[Figure | Table] = [
        Figure("drift", "Drift", moved["psi"][0], "score", "of the feature that moved most"),
        Table("drift", "Features that moved most since training", columns, most_moved, caption),
    ]
    return Report("Drift", None, [answer], blocks)


def _drift(rows: pl.DataFrame, activity: Activity) -> tuple[FeatureSpec, pl.DataFrame]:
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
    return spec, drift(before, after)


def _two_sides(
    trained_through: int, share: float, scored: pl.Series, table: FeatureTable
) -> tuple[pl.DataFrame, pl.DataFrame]:
    (window,) = table.spec.windows
    was_learned = ~pl.col("veteran") & (pl.col("install_day") <= trained_through)
    before = table.keep_users(was_learned).sample(share)
    after = table.keep_users(pl.col("user_id").is_in(scored.implode()))
    return before.features[window].drop("user"), after.features[window].drop("user")
