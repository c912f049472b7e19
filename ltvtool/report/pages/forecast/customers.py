"""How each customer's forecast compares with what they went on to bring."""

import polars as pl

from ltvtool.evaluation import regression
from ltvtool.report.content import Report
from ltvtool.report.pages.deciles import decile_blocks
from ltvtool.report.pages.metrics import Label, MetricPages
from ltvtool.value.customer_family import EXPECTED
from ltvtool.value.family import OUTCOME
from ltvtool.wording import counted, shown

_LABELS = {
    "bias": Label("Bias", "change", "forecast revenue over actual, less 1"),
    "mape": Label("MAPE", "percent", "the deciles' or groups' absolute misses over their revenue"),
    "gini": Label("Gini", "score", "1 ranks users perfectly"),
}


def details(rows: pl.DataFrame) -> Report:
    forecast, actual = (shown(float(rows[name].sum()), "money") for name in (EXPECTED, OUTCOME))
    answer = f"From {counted(rows.height, 'user')}, {forecast} was forecast and {actual} came in."
    deciles = regression.deciles(rows[OUTCOME], rows[EXPECTED])
    return Report("", None, [answer], decile_blocks(deciles))


PAGES = MetricPages(
    "customer value",
    _LABELS,
    details,
    total="known users' revenue in the next {span}",
    part="one decile of users",
)
