"""How a family's errors are shown, on the pages that serve every family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from ltvtool.evaluation.family import Metrics
from ltvtool.report.content import Column, Figure, Report
from ltvtool.wording import Unit

_HEADLINE_METRICS = 5


class Label(NamedTuple):
    text: str
    unit: Unit
    meaning: str = ""
    only_if_known: bool = False


@dataclass(frozen=True)
class MetricPages:
    """`labels` has each field of the family's Metrics that is shown, most telling first."""

    subject: str
    labels: Mapping[str, Label]
    details: Callable[[pl.DataFrame], Report]  # Of rows whose outcome is known.
    total: str  # What `bias` is of, in a sentence, given the horizon, period and span.
    part: str  # What `mape` is of.
    ranked_by: str = "mape"  # The metric by which models are compared, lowest first.

    def figures(self, metrics: Metrics) -> list[Figure]:
        return [
            Figure(key, label.text, value, label.unit, label.meaning)
            for key, label in self.labels.items()
            if (value := getattr(metrics, key)) is not None or not label.only_if_known
        ]

    def values(self, metrics: Metrics) -> dict[str, float | None]:
        return {figure.key: getattr(metrics, figure.key) for figure in self.figures(metrics)}

    def columns(self, rows: pl.DataFrame) -> list[Column]:
        """The first few metrics, less those that no row has."""
        return [
            Column(key, label.text, label.unit)
            for key, label in list(self.labels.items())[:_HEADLINE_METRICS]
            if key in rows.columns and rows[key].count()
        ]
