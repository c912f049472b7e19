"""How a retention forecast compares with the retention that was observed."""

import polars as pl

from ltvtool.report.content import Chart, Report, Series
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.retention.metrics import OUTCOME, RetentionMetrics, pooled_curve, retention_metrics
from ltvtool.wording import shown

_LABELS = {
    "bias": Label("Bias", "change", "forecast over actual, less 1"),
    "mape": Label("MAPE", "percent", "the mean error of a period"),
    "weighted_mape": Label("Error", "percent", "absolute errors over actuals"),
    "coverage": Label("In 80% interval", "percent", "of the periods"),
}


def details(rows: pl.DataFrame) -> Report:
    curve = pooled_curve(rows)
    periods = curve["period"].to_list()
    series = [
        Series("forecast", periods, curve["predicted"].to_list()),
        Series("observed", periods, curve[OUTCOME].to_list(), "points"),
    ]
    title = "Forecast and observed retention"
    chart = Chart(
        "retention", title, series, "Period", "Retention", y_unit="percent", in_terminal=True
    )
    return Report("", None, [error_sentence(retention_metrics(rows))], [chart] if periods else [])


def error_sentence(metrics: RetentionMetrics) -> str:
    return (
        f"The forecast is {shown(metrics.weighted_mape, 'percent')} off the retention observed, "
        f"with a bias of {shown(metrics.bias, 'change')}."
    )


PAGES = MetricPages(
    "retention",
    _LABELS,
    details,
    total="the next installs' retention through {period} {horizon}",
    part="a single period",
)
