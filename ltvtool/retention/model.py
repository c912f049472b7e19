"""A fitted retention model: a curve for everyone, and one for each group."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ltvtool.modelfile import Model, ModelFile
from ltvtool.retention.curves import FORMULAS
from ltvtool.retention.forecast import Curve, Forecast
from ltvtool.retention.shapes import MAX_HORIZON

KIND = "retention"
AUTO = "auto"
MODELS = (AUTO, *FORMULAS)

Age = Annotated[int, Field(ge=0, le=MAX_HORIZON)]
Money = Annotated[float, Field(ge=-1e15, le=1e15)]


@dataclass(frozen=True)
class Earnings:
    """Revenue per active user and period, in steps: each holds from its age until the next.

    `doubt` is the relative standard error of purchases, which were seen through `known_through`.
    """

    ages: tuple[Age, ...]
    purchases: tuple[Money, ...]
    ads: tuple[Money, ...]
    doubt: Annotated[float, Field(ge=0, le=10)] = 0.0
    known_through: Annotated[int, Field(ge=1, le=MAX_HORIZON)] = MAX_HORIZON

    def __post_init__(self) -> None:
        if self.ages[:1] != (0,) or not _rises(self.ages):
            raise ValueError("its revenue ages do not rise from 0")
        if not len(self.ages) == len(self.purchases) == len(self.ads):
            raise ValueError("its revenue does not match its ages")


@dataclass(frozen=True)
class FittedCurve:
    """`loss` and `doubt` are the default forecast's; a named formula adds its `parameters`."""

    group: tuple[str, ...]
    users: Annotated[float, Field(ge=1e-9, le=1e15)]
    start: Annotated[float, Field(ge=0, le=1)]
    loss: tuple[Annotated[float, Field(ge=-100, le=100)], ...]
    doubt: tuple[Annotated[float, Field(ge=0, le=100)], ...]
    parameters: dict[str, float]
    earnings: Earnings | None


@dataclass(frozen=True)
class Spec:
    """`fitted_through` is the last period that was fitted. The file holds its own `knots`."""

    model: str
    unit: Literal["day", "week", "month", "year", "period"]
    retention_kind: Literal["active", "survival"]
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)]
    fitted_through: Age
    as_of: date | None
    knots: tuple[Annotated[float, Field(ge=1, le=1e6)], ...]
    by: tuple[str, ...]
    whole: FittedCurve
    groups: tuple[FittedCurve, ...]

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise ValueError(f"its model, {self.model[:40]!r}, is unknown")
        if not self.knots or not _rises(self.knots):
            raise ValueError("its knots do not rise")
        if len(set(self.by)) < len(self.by) or bool(self.by) != bool(self.groups):
            raise ValueError("its groups do not match what it is grouped by")
        if any(len(curve.group) != len(self.by) for curve in self.groups):
            raise ValueError("a group does not match what it is grouped by")
        names = set() if self.model == AUTO else set(FORMULAS[self.model].meanings)
        for curve in (self.whole, *self.groups):
            if not len(curve.loss) == len(curve.doubt) == len(self.knots):
                raise ValueError("a curve does not match its knots")
            if set(curve.parameters) != names or (curve.earnings is None) != (
                self.whole.earnings is None
            ):
                raise ValueError("a curve does not match its model")
            if names and not FORMULAS[self.model].allows(curve.parameters):
                raise ValueError("a curve's parameters are out of range")


@dataclass(frozen=True)
class RetentionModel(Model):
    spec: Spec

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        return cls(file.spec_as(Spec), reading=file.reading)

    def to_file(self) -> ModelFile:
        return ModelFile(KIND, self.spec, reading=self.reading)

    def forecast(self, horizon: int, curve: FittedCurve | None = None) -> Forecast:
        """Of one group, or of everyone. A formula is less sure than it seems, so it gets the
        default forecast's range, stretched where it lies outside."""
        curve = curve or self.spec.whole
        averaged = Curve(np.array(curve.loss), np.array(curve.doubt))
        default = averaged.through(horizon, curve.start, np.array(self.spec.knots))
        if self.spec.model == AUTO:
            return default
        later = FORMULAS[self.spec.model].at(curve.parameters, np.arange(1.0, horizon + 1))
        line = np.append(curve.start, later)
        return Forecast(line, np.minimum(default.lower, line), np.maximum(default.upper, line))


def _rises(values: tuple[float, ...]) -> bool:
    return all(earlier < later for earlier, later in pairwise(values))
