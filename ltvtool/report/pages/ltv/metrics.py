"""How wrong LTV predictions turned out: in total, by cohort and by user."""

import polars as pl

from ltvtool.groups import COHORT
from ltvtool.ltv.metrics import cohort_means, future_deciles, ltv_metrics, mean_ltv
from ltvtool.report.content import Chart, Column, Report, Series, Table
from ltvtool.report.pages.deciles import MONEY_COLUMNS, decile_blocks
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.report.sections import too_high_or_low
from ltvtool.wording import counted, shown

_LABELS = {
    "bias": Label("Bias", "change", "total predicted over total actual"),
    "mape": Label("MAPE", "percent", "the mean error of a cohort's total"),
    "future_bias": Label("Future bias", "change", "bias without the revenue already observed"),
    "gini": Label("Gini", "score", "order of future revenue: 1 perfect, 0 random"),
    "coverage": Label("Coverage", "percent", "cohorts inside their 80% interval"),
    "mape_by_luck": Label("MAPE of noise", "percent", "what a flawless model would score"),
    "future_mape": Label("Future MAPE", "percent", "MAPE without the revenue already observed"),
    "weighted_mape": Label("Weighted MAPE", "percent", "MAPE with cohorts weighted by revenue"),
    "future_weighted_mape": Label(
        "Future weighted MAPE", "percent", "the same, of the future part"
    ),
    "mae": Label("MAE", "money", "the mean error for one user"),
    "rmse": Label("RMSE", "money", "the same, with large errors counting more"),
    "top_capture": Label("Top-1% capture", "percent", "revenue from the top 1% of predictions"),
    "future_top_capture": Label("Future top-1% capture", "percent", "the same, of the future part"),
    "updated_bias": Label("Updated bias", "change", "bias of updated_ltv, while it was a forecast"),
    "updated_mape": Label("Updated MAPE", "percent", "MAPE of the same"),
}


def details(rows: pl.DataFrame) -> Report:
    cohorts, deciles = cohort_means(rows), future_deciles(rows)
    blocks = decile_blocks(deciles)
    if cohorts.height > 1:
        blocks += [_cohort_table(cohorts), _cohort_chart(cohorts, COHORT not in rows.columns)]
    return Report("", None, _answers(rows, cohorts.height), blocks)


def _answers(rows: pl.DataFrame, n_cohorts: int) -> list[str]:
    predicted, actual = (shown(mean, "money") for mean in mean_ltv(rows))
    metrics = ltv_metrics(rows)
    miss = "" if metrics.bias is None else f": {too_high_or_low(metrics.bias)}"
    answers = [f"Predicted LTV was {predicted} per user and the actual {actual}{miss}."]
    if n_cohorts > 1 and metrics.mape is not None:
        answers.append(
            f"Over {counted(n_cohorts, 'cohort')}, a cohort's total was off by "
            f"{shown(metrics.mape, 'percent')} on average."
        )
        if (noise := metrics.mape_by_luck) is not None:
            answers[-1] += f" Sampling noise alone would give about {shown(noise, 'percent')}."
    return answers


def _cohort_table(groups: pl.DataFrame) -> Table:
    columns = [
        Column("cohort", "Cohort", "text"),
        *MONEY_COLUMNS,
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


PAGES = MetricPages(
    "LTV",
    _LABELS,
    details,
    total="the next installs' revenue through day {horizon}",
    part="a single week's installs",
)
