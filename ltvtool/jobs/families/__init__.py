"""How `predict`, `evaluate` and `backtest` reach a model family: a module for each, here."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import Generic, TypeVar

import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import UsageError
from ltvtool.evaluation.family import Family
from ltvtool.ingest.files.sources import Inputs
from ltvtool.modelfile import Model, ModelFile, read_model_file
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.metrics import MetricPages
from ltvtool.result import Result

Fitted = TypeVar("Fitted", bound=Model)
Tables = dict[str, pl.DataFrame]

CURVE_ONLY = "revenue"  # The kind of model that `fit-revenue` saves. It has no family.
# Each is imported when first used, so that one family never pays for another's imports.
_MODULES = {
    "ltv": "ltv",
    "churn": "churn",
    "p-alive": "alive",
    "retention": "retention",
    "subscriptions": "subscriptions",
    "forecast": "forecast",
    "clv": "clv",
}


@dataclass(frozen=True)
class FamilyJobs(Generic[Fitted]):
    """A family with its reading and its pages, which it cannot import itself."""

    family: Family
    pages: MetricPages
    load: Callable[[ModelFile], Fitted]
    predict: Callable[[Fitted, Inputs | Activity | None, FamilyOptions, ReadOptions], Result]
    # Prediction tables with their outcomes, if those come from a later table and not from a log.
    outcomes_from_table: Callable[[Tables, Inputs | Activity, ReadOptions], Tables | None] = (
        lambda *_: None
    )


def family_named(name: str) -> FamilyJobs[Model]:
    if name not in _MODULES:
        raise UsageError(f"--for {name} is not a model family.", f"Use {', '.join(_MODULES)}.")
    jobs: FamilyJobs[Model] = import_module(f"{__name__}.{_MODULES[name]}").JOBS
    return jobs


def family_in(file: ModelFile) -> FamilyJobs[Model]:
    if file.kind == CURVE_ONLY:
        raise UsageError(
            f"{file.source} is the curve that fit-revenue saved, and scores nothing by itself.",
            hint="Pass it to fit-revenue or train-ltv as --reference.",
        )
    if file.kind not in _MODULES:
        raise file.damaged(f"its kind, {file.kind!r}, is unknown to this version")
    return family_named(file.kind)


def load_model(path: str | PathLike[str]) -> Model:
    """Open a model file of any family."""
    file = read_model_file(path)
    if file.kind == CURVE_ONLY:
        from ltvtool.revenue.model import RevenueModel

        return RevenueModel.from_file(file)
    return family_in(file).load(file)
