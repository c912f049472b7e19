"""How wrong LTV predictions turned out: in total, by cohort and by user."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.evaluation import regression
from ltvtool.evaluation.groups import COHORT, install_period
from ltvtool.evaluation.sections import too_high_or_low
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.report.content import Chart, Column, Figure, Report, Series, Table
from ltvtool.wording import Unit, counted, shown

INTERVAL = (0.1, 0.9)
_TYPICAL_LUCK = tuple(np.linspace(0.05, 0.95, 10))
_INTERVAL_COLUMNS = {"predicted_future", "future_variance", "shared_error"}

_FIGURES: dict[str, tuple[str, Unit, str]] = {
    "bias": ("Bias", "change", "total predicted over total actual"),
    "mape": ("MAPE", "percent", "the mean error of a cohort's total"),
    "future_bias": ("Future bias", "change", "bias without the revenue already observed"),
    "gini": ("Gini", "score", "order of future revenue: 1 perfect, 0 random"),
    "coverage": ("Coverage", "percent", "cohorts inside their 80% interval"),
    "mape_by_luck": ("MAPE by luck", "percent", "what a flawless model would score"),
    "future_mape": ("Future MAPE", "percent", "MAPE without the revenue already observed"),
    "weighted_mape": ("Weighted MAPE", "percent", "MAPE with cohorts weighted by revenue"),
    "future_weighted_mape": ("Future weighted MAPE", "percent", "the same, of the future part"),
    "mae": ("MAE", "money", "the mean error for one user"),
    "rmse": ("RMSE", "money", "the same, with large errors counting more"),
    "top_capture": ("Top-1% capture", "percent", "revenue from the top 1% of predictions"),
    "future_top_capture": ("Future top-1% capture", "percent", "the same, of the future part"),
}


def scores(rows: pl.DataFrame) -> dict[str, Any]:
    """Every measure, of rows with `predicted_ltv` and a known `actual_ltv`."""
    rows = _with_parts(rows)
    groups = _cohort_totals(rows)
    whole, future = ("actual_ltv", "predicted_ltv"), ("actual_future", "predicted_future")
    return {
        "bias": regression.bias(*rows[whole]),
        "mape": regression.mape(*groups[whole]),
        "future_bias": regression.bias(*rows[future]),
        "gini": regression.gini(*rows[future]),
        "coverage": groups["covered"].mean() if "covered" in groups.columns else None,
        "mape_by_luck": _mape_by_luck(rows, groups),
        "future_mape": regression.mape(*groups[future]),
        "weighted_mape": regression.weighted_mape(*groups[whole]),
        "future_weighted_mape": regression.weighted_mape(*groups[future]),
        "mae": regression.mae(*rows[whole]),
        "rmse": regression.rmse(*rows[whole]),
        "top_capture": regression.top_capture(*rows[whole]),
        "future_top_capture": regression.top_capture(*rows[future]),
    }


def _mape_by_luck(rows: pl.DataFrame, groups: pl.DataFrame) -> float | None:
    """Whether a whale turns up is chance, so small cohorts miss by much under any model."""
    if "covered" not in groups.columns:
        return None
    futures = group_quantiles(rows.with_columns(shared_error=0.0), _numbers(rows), _TYPICAL_LUCK)
    observed = (groups["actual_ltv"] - groups["actual_future"]).to_numpy()[:, None]
    predicted = np.broadcast_to(groups["predicted_ltv"].to_numpy()[:, None], futures.shape)
    return regression.mape(observed + futures, predicted)


def figures(rows: pl.DataFrame) -> list[Figure]:
    return [
        Figure(key, label, value, unit, meaning)
        for key, value in scores(rows).items()
        for label, unit, meaning in [_FIGURES[key]]
    ]


def judge(rows: pl.DataFrame) -> Report:
    rows = _with_parts(rows)
    totals = _cohort_totals(rows)
    groups = _per_user(totals)
    tenths = regression.deciles(rows["actual_future"], rows["predicted_future"])
    blocks: list[Table | Chart] = [_decile_table(tenths), _decile_chart(tenths)]
    if groups.height > 1:
        blocks += [_cohort_table(groups), _cohort_chart(groups, by_week=COHORT not in rows.columns)]
    return Report("LTV predictions against what happened", None, _answers(rows, totals), blocks)


def _answers(rows: pl.DataFrame, groups: pl.DataFrame) -> list[str]:
    predicted, actual = rows.select("predicted_ltv", "actual_ltv").mean().row(0)
    bias = regression.bias(rows["actual_ltv"], rows["predicted_ltv"])
    verdict = "" if bias is None else f": {too_high_or_low(bias)}"
    answers = [
        f"Over {counted(rows.height, 'user')}, the predicted LTV was {shown(predicted, 'money')} "
        f"each and the actual {shown(actual, 'money')}{verdict}."
    ]
    mape = regression.mape(groups["actual_ltv"], groups["predicted_ltv"])
    if groups.height > 1 and mape is not None:
        luck = _mape_by_luck(rows, groups)
        by_luck = "" if luck is None else f" Luck alone would give about {shown(luck, 'percent')}."
        answers.append(
            f"A cohort's total was off by {shown(mape, 'percent')} on average, over "
            f"{counted(groups.height, 'cohort')}.{by_luck}"
        )
    return answers


def _with_parts(rows: pl.DataFrame) -> pl.DataFrame:
    """With the future parts and each row's cohort. Another model's table may lack their makings."""
    observed = pl.col("observed_revenue") if "observed_revenue" in rows.columns else pl.lit(0.0)
    cohort = pl.lit("all")
    if COHORT in rows.columns:
        cohort = pl.col(COHORT)
    elif "install_date" in rows.columns:
        cohort = install_period("install_week")
    return rows.with_columns(
        # Rounded, so that predictions that were tied before the observed part was added still are.
        predicted_future=(pl.col("predicted_ltv") - observed).round(9),
        actual_future=(pl.col("actual_ltv") - observed).round(9),
        judged_as=cohort,
    )


def _numbers(rows: pl.DataFrame) -> NDArray[np.int64]:
    """Each row's cohort, counted from 0 in sorted order."""
    ranks = rows["judged_as"].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return np.asarray(ranks - ranks.min())


def _cohort_totals(rows: pl.DataFrame) -> pl.DataFrame:
    group = _numbers(rows)
    money = ("predicted_ltv", "actual_ltv", "predicted_future", "actual_future")
    totals = pl.DataFrame(
        {
            "cohort": rows["judged_as"].unique().sort(),
            "users": np.bincount(group),
            **{name: np.bincount(group, rows[name].to_numpy()) for name in money},
        }
    )
    if not set(rows.columns) >= _INTERVAL_COLUMNS:
        return totals
    lower, upper = group_quantiles(rows, group, INTERVAL).T
    observed = totals["actual_ltv"] - totals["actual_future"]
    return totals.with_columns(
        lower=observed + lower,
        upper=observed + upper,
        covered=totals["actual_future"].is_between(pl.Series(lower), pl.Series(upper)),
    )


def _per_user(totals: pl.DataFrame) -> pl.DataFrame:
    interval = [name for name in ("lower", "upper") if name in totals.columns]
    means = totals.select(
        "cohort",
        "users",
        *(pl.col(name) / pl.col("users") for name in interval),
        predicted=pl.col("predicted_ltv") / pl.col("users"),
        actual=pl.col("actual_ltv") / pl.col("users"),
    )
    return regression.with_bias(means)


_MONEY_COLUMNS = (
    Column("users", "Users", "count"),
    Column("predicted", "Predicted", "money"),
    Column("actual", "Actual", "money"),
)


def _decile_table(tenths: pl.DataFrame) -> Table:
    columns = [
        Column("decile", "Tenth", "count"),
        *_MONEY_COLUMNS,
        Column("captured", "Revenue so far", "percent"),
    ]
    caption = "Highest prediction first. Amounts are per user, without what was already observed."
    return Table("deciles", "Future revenue by tenth of users", columns, tenths.to_dicts(), caption)


def _decile_chart(tenths: pl.DataFrame) -> Chart:
    return Chart(
        "by_decile",
        "Predicted and actual future revenue, by tenth of users",
        [
            Series(name.capitalize(), tenths["decile"].to_list(), tenths[name].to_list(), "bars")
            for name in ("predicted", "actual")
        ],
        x_label="Tenth, highest prediction first",
        y_label="Per user",
        x_unit="count",
        y_unit="money",
    )


def _cohort_table(groups: pl.DataFrame) -> Table:
    columns = [
        Column("cohort", "Cohort", "text"),
        *_MONEY_COLUMNS,
        Column("bias", "Bias", "change"),
    ]
    return Table("cohorts", "LTV by cohort", columns, groups.to_dicts(), in_terminal=False)


def _cohort_chart(groups: pl.DataFrame, by_week: bool) -> Chart:
    points = groups.drop_nulls("cohort").to_dict(as_series=False)
    cohorts, band = points["cohort"], (points.get("lower"), points.get("upper"))
    return Chart(
        "by_cohort",
        "Predicted and actual LTV, by " + ("install week" if by_week else "cohort"),
        [
            Series("Predicted", cohorts, points["predicted"], "line" if by_week else "bars", *band),
            Series("Actual", cohorts, points["actual"], "points" if by_week else "bars"),
        ],
        y_label="Per install",
        x_unit="text",
        y_unit="money",
    )
