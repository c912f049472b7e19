"""The registry through which `predict`, `evaluate` and `backtest` reach the model families."""

from collections.abc import Callable, Mapping
from importlib import import_module
from os import PathLike
from typing import Any, NamedTuple, cast

from ltvtool.errors import UsageError
from ltvtool.evaluation.family import Family, accepted
from ltvtool.modelfile import Model, ModelFile, read_model_file
from ltvtool.options.reading import ReadOptions


class NotApplicableError(UsageError):
    """Options of another family. Raised before any work, so a caller may drop them and retry."""

    def __init__(self, names: list[str], family: str) -> None:
        flags = ", ".join("--" + name.replace("_", "-") for name in names)
        super().__init__(f"{flags} cannot be used with {family} models.")
        self.names = names


class Entry(NamedTuple):
    subject: str
    module: str  # Imported when first used, so that one family never pays for another's imports.
    total: str  # What `bias` is of, in a sentence, given the horizon, period and span.
    part: str  # What `mape` is of.
    scores_new_installs: bool = False  # As they arrive, rather than everyone on one day.
    error: str = "mape"  # The figure by which its models are ranked, lowest first.
    ranking: tuple[str, ...] = ()  # Its figures of how well users are told apart.


FAMILIES = {
    "ltv": Entry(
        "LTV",
        "ltvtool.ltv.family",
        total="the next installs' revenue through day {horizon}",
        part="a single week's",
        scores_new_installs=True,
        ranking=("gini",),
    ),
    "churn": Entry(
        "churn",
        "ltvtool.churn.family",
        total="the number who churned within {span}",
        part="that in a tenth of the users",
        error="brier",
        ranking=("auc", "brier"),
    ),
    "p-alive": Entry(
        "P(alive)",
        "ltvtool.alive.family",
        total="the total of active {period}s in the next {span}",
        part="that of a group of users",
        ranking=("auc", "brier"),
    ),
    "retention": Entry(
        "retention",
        "ltvtool.retention.family",
        total="the next installs' retention through {period} {horizon}",
        part="a single period's",
        scores_new_installs=True,
    ),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise UsageError(f"--for {name} is not a model family.", f"Use {', '.join(FAMILIES)}.")
    return cast(Family, import_module(FAMILIES[name].module))


def family_in(file: ModelFile) -> Family:
    if file.kind not in FAMILIES:
        raise file.damaged(f"its kind, {file.kind!r}, is unknown to this version")
    return family_named(file.kind)


def load_model(path: str | PathLike[str]) -> Model:
    """Open a model file of any family."""
    file = read_model_file(path)
    return family_in(file).load(file)


def split_reading(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reading options that were given, and the rest."""
    given = {name: value for name, value in options.items() if value is not None}
    reading = {name: given.pop(name) for name in ReadOptions.model_fields if name in given}
    return reading, given


def options_for(job: Callable[..., Any], family: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are switched on, refusing any that this family's job does not take."""
    options = {name: value for name, value in given.items() if not _is_off(value)}
    if refused := [name for name in options if name not in accepted(job, options)]:
        raise NotApplicableError(refused, family)
    return options


def _is_off(value: Any) -> bool:
    return isinstance(value, bool | list | tuple) and not value
