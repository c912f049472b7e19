"""What a model family offers to `evaluate` and `backtest`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import polars as pl

from ltvtool.activity import Activity, Needs
from ltvtool.days import Period
from ltvtool.evaluation.early_warning import EarlyWarning
from ltvtool.options.fields import FamilyOptions

DEFAULT = "default"  # The candidate that the family's own command would fit.

ColumnTypes = Mapping[str, type[pl.DataType]]


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """Errors of predictions whose outcome is known. What the rows cannot give is None.

    `bias` is the total predicted over the total actual, less 1, and `mape` its mean size in a
    cohort. Each family adds figures of its own.
    """

    bias: float | None = None
    mape: float | None = None
    auc: float | None = None


class Candidate(Protocol):
    def __call__(self, activity: Activity, day: int, until: int, /) -> pl.DataFrame:
        """What a trained model predicts if it is deployed on `day` and replaced on `until`.

        `activity` is cut at `until`; a family that scores everyone at once cuts it at `day`.
        """


@dataclass(frozen=True)
class Trainer:
    """How `backtest` trains a family.

    `train` takes a log cut at a past date, and a horizon in `period`s. It gives DEFAULT and any
    baselines by name, or raises NotEnoughDataError where that date is too early.
    """

    needs: Needs
    train: Callable[[Activity, int], Mapping[str, Candidate]]
    period: Period = "day"


class Family(ABC):
    name: ClassVar[str]
    columns: ClassVar[ColumnTypes]  # Of its prediction table. Any others are read as text.
    key: ClassVar[tuple[str, ...]]  # The columns, where present, on which tables are matched.
    outcome: ClassVar[str]  # The column of what really happened, null while that is unknown.
    default_horizon: ClassVar[int]  # In days.
    scores_new_installs: ClassVar[bool] = False  # As they arrive, not everyone on one day.

    @abstractmethod
    def trainer(self, options: FamilyOptions, seed: int, baselines: bool) -> Trainer: ...

    @abstractmethod
    def needs(self, predictions: pl.DataFrame) -> Needs:
        """What `outcomes` and `early_warning` need of a log."""

    @abstractmethod
    def outcomes(self, predictions: pl.DataFrame, activity: Activity) -> pl.DataFrame:
        """The predictions with `outcome`, and whatever else `metrics` needs, from the log."""

    @abstractmethod
    def metrics(self, rows: pl.DataFrame) -> Metrics:
        """Of rows whose outcome is known. Called for each group and date, so it is quick."""

    def early_warning(self, rows: pl.DataFrame, activity: Activity) -> EarlyWarning:
        """What the log already shows of rows from `outcomes`, known or not."""
        return EarlyWarning()
