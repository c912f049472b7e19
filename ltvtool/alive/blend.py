"""A forecast from one fitted model or several, with what held-out data taught about its errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ltvtool.alive.calendar import at_pace
from ltvtool.alive.histories import Histories, VisitForecast
from ltvtool.alive.visit_models.registry import MODELS
from ltvtool.arrays import FloatArray
from ltvtool.errors import InputError
from ltvtool.fitting.special import logit, sigmoid, softplus

MAX_HORIZON_DAYS = 3_653

Shift = Annotated[float, Field(ge=-50, le=50)]

# The models give a long-silent user no chance at all, yet some come back. Log-odds are floored
# near this, which leaves frequency and silence to rank such users.
_FLOOR_LOG_ODDS = -7.0
_TRICKLE = 1e-6


@dataclass(frozen=True)
class BlendMember:
    name: str
    weight: Annotated[float, Field(ge=1e-6, le=1)]
    parameters: dict[str, float]

    def __post_init__(self) -> None:
        if self.name not in MODELS:
            raise ValueError(f"there is no model called {self.name}")
        expected = MODELS[self.name].parameters
        if set(self.parameters) != {parameter.name for parameter in expected}:
            raise ValueError(f"these are not the parameters of {self.name}")
        for parameter in expected:
            if not parameter.admits(self.parameters[parameter.name]):
                raise ValueError(f"{parameter.name} is out of range")

    def forecast(self, histories: Histories, horizon: int) -> VisitForecast:
        model = MODELS[self.name]
        values = np.array([self.parameters[parameter.name] for parameter in model.parameters])
        return model.forecast(values, histories, horizon)


@dataclass(frozen=True)
class Correction:
    """Changes on the log-odds scale, learned for one horizon.

    `returning` weighs `signals` and is added to the log-odds of a visit. `staying_on` is added to
    those of each further period being active, for a user who does visit.
    """

    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON_DAYS)]
    returning: tuple[Shift, Shift, Shift, Shift]
    staying_on: Shift

    def apply(
        self, raw: Mapping[int, VisitForecast], histories: Histories, horizon: int
    ) -> VisitForecast:
        """`raw` has the uncorrected forecasts for both this horizon and the correction's own."""
        own, asked = raw[self.horizon], raw[horizon]
        inputs = signals(own, histories)
        hazard, p_active = softplus(inputs[1] + np.array(self.returning) @ inputs)
        alive_if_silent = (own.p_alive - own.p_active) / np.maximum(1 - own.p_active, 1e-12)
        p_alive = p_active + (1 - p_active) * alive_if_silent
        if horizon != self.horizon:
            # The log-odds do not carry over, but the ratio of corrected to raw hazard does.
            p_active = -np.expm1(-hazard * _hazard(asked, horizon) / _hazard(own, self.horizon))
        further = (horizon - 1) * sigmoid(log_odds_of_more(asked, horizon) + self.staying_on)
        return VisitForecast(np.maximum(p_alive, p_active), p_active, p_active * (1 + further))


@dataclass(frozen=True)
class Blend:
    members: Annotated[tuple[BlendMember, ...], Field(min_length=1, max_length=len(MODELS))]
    correction: Correction | None = None

    def forecast(
        self,
        histories: Histories,
        horizon: int,
        per_period: float = 1,
        pace: Callable[[int], float] = lambda _: 1.0,
    ) -> VisitForecast:
        """At most `per_period` visits a period, and never a visit likelier than being alive.

        `pace` gives the calendar's factor for a horizon.
        """
        horizons = {horizon, self.correction.horizon} if self.correction else {horizon}
        usable = [
            member
            for member in self.members
            if MODELS[member.name].obstacle(histories, max(horizons)) is None
        ]
        if not usable:
            require_usable(self.members[0].name, histories, max(horizons))
        weights = [member.weight for member in usable]
        raw = {}
        for each in horizons:
            forecasts = [member.forecast(histories, each) for member in usable]
            raw[each] = mixed(forecasts, weights, each * per_period, pace(each))
        return self.correction.apply(raw, histories, horizon) if self.correction else raw[horizon]


def require_usable(name: str, histories: Histories, horizon: int) -> None:
    if obstacle := MODELS[name].obstacle(histories, horizon):
        raise InputError(
            f"{MODELS[name].label} cannot take this input: {obstacle}.",
            hint="Choose another --model.",
        )


def mixed(
    forecasts: list[VisitForecast], weights: list[float], most_visits: float, pace: float = 1.0
) -> VisitForecast:
    p_alive = np.minimum(np.average([each.p_alive for each in forecasts], 0, weights), 1)
    p_active = np.average([each.p_active for each in forecasts], 0, weights)
    capped = [np.clip(each.expected, 0, most_visits) for each in forecasts]
    expected = np.minimum(np.average(capped, 0, weights), most_visits)
    return at_pace(
        VisitForecast(p_alive, np.minimum(p_active, p_alive), expected), pace, most_visits
    )


def signals(raw: VisitForecast, histories: Histories) -> FloatArray:
    """A row each: 1, the uncorrected log-odds of a visit, log frequency, log silence."""
    log_odds = np.logaddexp(logit(np.clip(raw.p_active, 1e-12, 1 - 1e-6)), _FLOOR_LOG_ODDS)
    silence = histories.age - histories.recency
    ones = np.ones(len(histories))
    return np.array([ones, log_odds, np.log1p(histories.frequency), np.log1p(silence)])


def log_odds_of_more(raw: VisitForecast, horizon: int) -> FloatArray:
    """Of each other period in the horizon being active, given that one is."""
    further = raw.expected / np.maximum(raw.p_active, 1e-9) - 1
    return logit(np.clip(further / max(horizon - 1, 1), 1e-4, 0.999))


def _hazard(raw: VisitForecast, horizon: int) -> FloatArray:
    """Minus the log chance of no visit, with a steady trickle for users who seem long gone."""
    return -np.log1p(-np.minimum(raw.p_active, 1 - 1e-6)) + _TRICKLE * horizon
