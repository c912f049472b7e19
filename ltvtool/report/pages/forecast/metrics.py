"""How forecasts by the calendar compare with what their periods brought."""

import polars as pl

from ltvtool.report.content import Chart, Column, Report, Series, Table
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.value.family import OUTCOME
from ltvtool.wording import counted, shown

_LABELS = {
    "bias": Label("Bias", "change", "forecast revenue over actual, less 1"),
    "mape": Label("MAPE", "percent", "the periods' absolute misses over their revenue"),
    "coverage": Label("80% interval coverage", "percent", "rows inside their interval"),
}


def details(rows: pl.DataFrame) -> Report:
    made = [name for name in ("as_of",) if name in rows.columns]
    periods = (
        rows.group_by(*made, "period_start")
        .agg(pl.col("revenue", OUTCOME).sum())
        .sort(*made, "period_start")
        .with_columns(
            bias=pl.when(pl.col(OUTCOME) > 0).then(pl.col("revenue") / pl.col(OUTCOME) - 1)
        )
    )
    forecast, actual = (shown(float(periods[name].sum()), "money") for name in ("revenue", OUTCOME))
    answer = (
        f"Over {counted(periods.height, 'period')}, {forecast} was forecast and {actual} came in."
    )
    title = "Forecast against actual revenue"
    columns = [
        *(Column(name, "Forecast on", "text") for name in made),
        Column("period_start", "Period from", "text"),
        Column("revenue", "Forecast", "money"),
        Column(OUTCOME, "Actual", "money"),
        Column("bias", "Bias", "change"),
    ]
    latest = periods.unique("period_start", keep="last").sort("period_start")
    series = [
        Series(label, latest["period_start"].to_list(), latest[name].to_list())
        for label, name in (("Forecast", "revenue"), ("Actual", OUTCOME))
    ]
    chart = Chart("forecast_against_actual", title, series, "", "Revenue", "text", "money")
    return Report("", None, [answer], [Table("periods", title, columns, periods.to_dicts()), chart])


PAGES = MetricPages(
    "revenue forecast", _LABELS, details, total="revenue in the next {span}", part="one period"
)
