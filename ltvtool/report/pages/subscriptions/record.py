"""How wrong forecasts for subscribers have been."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.report.content import Column, Figure, Headline, Report, Table
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.report.sections import joined
from ltvtool.subscriptions.family import OUTCOME, PREDICTED
from ltvtool.subscriptions.replay import BillingReplay, metrics_of, table_of
from ltvtool.subscriptions.saved import MARK
from ltvtool.wording import counted, shown


def record_section(record: Sequence[BillingReplay]) -> Report:
    metrics = metrics_of(record)
    values = {"bias": metrics.bias, "mape": metrics.mape}
    if not record:
        answer = "The data is too short to check the renewal model on an earlier date."
        return Report("", None, [answer], values=values, headline=Headline(error=[answer]))
    baseline = float(np.mean([abs(replay.baseline_error) for replay in record]))
    answer = (
        f"From {counted(len(record), 'earlier date')}, the next {record[0].horizon} days' billing "
        f"of that day's subscribers was off by {shown(metrics.mape, 'percent')}; carrying last "
        f"year's churn rate forward was off by {shown(baseline, 'percent')}."
    )
    columns = [
        Column("as_of", "Made on", "text"),
        Column("subscribers", "Subscribers", "count"),
        Column("actual", "Billed", "money"),
        Column("predicted", "Forecast", "money"),
        Column("bias", "Error", "change"),
        Column("baseline_bias", "Last year's rate", "change"),
    ]
    table = Table(
        "track_record", "The same model on past dates", columns, table_of(record).to_dicts()
    )
    values["baseline_mape"] = baseline
    return Report("", None, [answer], [table], values=values, headline=Headline(error=[answer]))


def backtest_page(data: Subscriptions, record: Sequence[BillingReplay]) -> Report:
    held = sum(replay.lower <= replay.actual <= replay.upper for replay in record)
    coverage = Figure("coverage", "Within the 80% interval", held / len(record), "percent")
    values = {"contractual": True, "horizon": record[0].horizon}
    sections = [record_section(record), Report("", None, blocks=[coverage], values=values)]
    return joined("Backtest of renewals", data.as_of_date, sections, data.notes)


def _details(rows: pl.DataFrame) -> Report:
    name = PREDICTED[rows[MARK][0]]
    predicted, actual = (shown(float(rows[it].sum()), "count") for it in (name, OUTCOME))
    return Report("", None, [f"In all, {name} came to {predicted}, against an actual {actual}."])


PAGES = MetricPages(
    "renewals",
    {
        "bias": Label("Bias", "change", "the total predicted against the actual"),
        "mape": Label("MAPE", "percent", "the same by decile, or by group"),
        "auc": Label("AUC", "score", "0.5 is a coin, 1 is perfect", only_if_known=True),
    },
    _details,
    total="the total within {span}",
    part="a decile of subscribers",
)
