"""A fitted retention model: a curve for everyone, and one for each group."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import Field

from ltvtool.days import DAYS_PER_PERIOD, Period
from ltvtool.errors import UsageError
from ltvtool.modelfile import Model
from ltvtool.retention.arpdau import Arpdau
from ltvtool.retention.curve import MAX_HORIZON, CurveForecast, HazardCurve
from ltvtool.retention.formulas import FORMULAS
from ltvtool.retention.rhythm import Rhythm
from ltvtool.value.next_install import InstallValue

KIND = "retention"
AUTO = "auto"
MODELS = (AUTO, *FORMULAS)


@dataclass(frozen=True)
class FittedCurve:
    """The default model's HazardCurve, and retention in period 0. A formula adds `parameters`."""

    group: tuple[str, ...]
    users: Annotated[float, Field(ge=1e-9, le=1e15)]
    start: Annotated[float, Field(ge=0, le=1)]
    log_hazard: tuple[Annotated[float, Field(ge=-100, le=100)], ...]
    standard_error: tuple[Annotated[float, Field(ge=0, le=100)], ...]
    parameters: dict[str, float]
    arpdau: Arpdau | None


@dataclass(frozen=True)
class RetentionModel(Model):
    """`name` is one of MODELS, and `fitted_through` the last period that was fitted."""

    kind = KIND

    name: str
    unit: Literal["day", "week", "month", "year", "period"]
    retention_kind: Literal["active", "survival"]
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)]
    fitted_through: Annotated[int, Field(ge=0, le=MAX_HORIZON)]
    as_of: date | None
    knots: tuple[Annotated[float, Field(ge=1, le=1e6)], ...]
    by: tuple[str, ...]
    whole: FittedCurve
    groups: tuple[FittedCurve, ...]
    is_shop: bool = False
    rhythm: Rhythm | None = None
    install_value: InstallValue | None = None

    def __post_init__(self) -> None:
        if self.name not in MODELS:
            raise ValueError(f"its model, {self.name[:40]!r}, is unknown")
        if not self.knots or any(knot >= later for knot, later in pairwise(self.knots)):
            raise ValueError("its knots do not rise")
        if self.install_value and self.unit not in DAYS_PER_PERIOD:
            raise ValueError("its revenue by age has no unit")
        if len(set(self.by)) < len(self.by) or bool(self.by) != bool(self.groups):
            raise ValueError("its groups do not match what it is grouped by")
        if any(len(curve.group) != len(self.by) for curve in self.groups):
            raise ValueError("a group does not match what it is grouped by")
        names = set() if self.name == AUTO else set(FORMULAS[self.name].parameters)
        has_revenue = self.whole.arpdau is not None
        for curve in (self.whole, *self.groups):
            if not len(curve.log_hazard) == len(curve.standard_error) == len(self.knots):
                raise ValueError("a curve does not match its knots")
            if set(curve.parameters) != names or (curve.arpdau is not None) != has_revenue:
                raise ValueError("a curve does not match its model")
            if names and not FORMULAS[self.name].allows(curve.parameters):
                raise ValueError("a curve's parameters are out of range")

    @classmethod
    def from_format_1(cls, spec: Any) -> Any:
        def renamed(curve: Any) -> Any:
            earned = curve["earnings"]
            return curve | {
                "log_hazard": curve["loss"],
                "standard_error": curve["doubt"],
                "arpdau": earned and earned | {"purchase_error": earned["doubt"]},
            }

        curves = {"whole": renamed(spec["whole"]), "groups": list(map(renamed, spec["groups"]))}
        return spec | curves | {"name": spec["model"]}

    def forecast(self, horizon: int, curve: FittedCurve | None = None) -> CurveForecast:
        """Of one group, or of everyone.

        A formula is less sure than it seems, so it gets the default model's interval, stretched
        to hold its own line.
        """
        curve = curve or self.whole
        hazards = HazardCurve(np.array(curve.log_hazard), np.array(curve.standard_error))
        default = hazards.through(horizon, curve.start, np.array(self.knots))
        default = self.rhythm.added_to(default) if self.rhythm else default
        if self.name == AUTO:
            return default
        later = FORMULAS[self.name].at(curve.parameters, np.arange(1.0, horizon + 1))
        line = np.append(curve.start, later)
        return CurveForecast(line, np.minimum(default.lower, line), np.maximum(default.upper, line))

    def arpdau(self, horizon: int, curve: FittedCurve) -> Arpdau | None:
        """Such that everyone's LTV is the value model's, where there is one."""
        value, whole = self.install_value, self.whole.arpdau
        if not (value and whole and curve.arpdau):
            return curve.arpdau
        revenue = value.by_period(horizon + 1, DAYS_PER_PERIOD[cast(Period, self.unit)])
        rates = revenue / self.forecast(horizon).predicted.clip(1e-12)
        return curve.arpdau.in_place_of(whole, rates, value.standard_error)


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise UsageError(f"--model {name} is not one of {', '.join(MODELS)}.")
