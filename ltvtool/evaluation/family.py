"""What a model family offers to `predict`, `evaluate` and `backtest`.

A family is a module, `ltvtool/<package>/family.py`, with these names at its top level.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any, Protocol

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.modelfile import Model, ModelFile
from ltvtool.report.content import Figure, Report
from ltvtool.result import Result

HEADLINE_FIGURES = 5


class Family(Protocol):
    @property
    def COLUMNS(self) -> Mapping[str, type[pl.DataType]]:
        """The types of its prediction table's columns. Any others are read as text."""

    @property
    def KEY(self) -> tuple[str, ...]:
        """The columns, where present, on which several tables are matched: ("user_id",)."""

    @property
    def OUTCOME(self) -> str:
        """The column of what really happened, null while that is unknown."""

    @property
    def DEFAULT_HORIZON(self) -> int:
        """In days."""

    def load(self, file: ModelFile) -> Model:
        """The model in a file of this family's kind."""

    def predict(self, model: Any, source: Any, reading: dict[str, Any], **options: Any) -> Result:
        """Score what the model was trained from, with the model's own reading merged in already.

        Declare the options that apply as keyword-only parameters: `predict` refuses the rest.
        """

    def needs(self, predictions: pl.DataFrame | None) -> Needs:
        """What to read of the log: to judge these predictions, or (None) to train and judge.

        It may also declare those options of `train` that decide what is read.
        """

    def outcomes(self, predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
        """The predictions with OUTCOME, and whatever else `metrics` needs, taken from the log."""

    def metrics(self, rows: pl.DataFrame) -> Sequence[Figure]:
        """The headline figures of rows whose outcome is known, `bias` and `mape` among them.

        Called for each group, table and backtest date, so it is quick, and a figure that these
        rows cannot give is None. The first HEADLINE_FIGURES are the columns of those comparisons.
        """

    def judge(self, rows: pl.DataFrame) -> Report:
        """The answers, tables and charts that `evaluate` shows after the figures of `metrics`."""

    def train(self, activity: Activity, horizon: int, seed: int) -> Mapping[str, Any]:
        """Models by name, fitted to a log cut at a past date: "default", then the baselines.

        `horizon` counts days, or the `period` of a family that takes that option.
        Further keyword-only parameters become options of `backtest`; one named `baselines` says
        whether those are wanted. Raises NotEnoughDataError where that date is too early.
        """

    def forecast(self, model: Any, activity: Activity, day: int, until: int) -> pl.DataFrame:
        """What one of those models predicts if deployed on `day` and replaced on `until`.

        `activity` is cut at `until`; a family that scores everyone at once cuts it at `day`.
        The model may date from before `day`. The result goes to `outcomes`.
        """


def accepted(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that the function has a parameter for."""
    parameters = signature(function).parameters
    return {name: value for name, value in options.items() if name in parameters}
