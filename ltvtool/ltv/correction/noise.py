"""How far one user's revenue falls from their forecast, and what a few payers cannot show."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.ltv.correction.labels import winsorised

_POWERS = np.linspace(1, 1.9, 10)
# These were chosen for 80% coverage in simulated games of 1,000 to 150,000 players.
_USUAL_POWER = 1.25
_WHALE_VARIANCE = 2.0
_LIVED_SHARE = 0.6  # Of the oldest users' share of the curve, to be measured by.


@dataclass(frozen=True)
class SamplingNoise:
    """Tweedie's: in multiples of `unit`, the variance is dispersion * mean ** power."""

    unit: Annotated[float, Field(gt=0, le=1e30)]
    dispersion: Annotated[float, Field(ge=0, le=1e30)]
    power: Annotated[float, Field(ge=1, le=2)]

    @classmethod
    def fit(
        cls,
        earned: FloatArray,
        forecast: FloatArray,
        share: FloatArray,
        weight: FloatArray,
        unit: float,
    ) -> Self:
        """From users who `earned` so much in the `share` of their forecast that they have lived."""
        told = share >= _LIVED_SHARE * share.max()
        earned, mean = earned[told] / unit, (forecast[told] / unit).clip(1e-12)
        share, weight = share[told].clip(1e-9), weight[told]
        # Payers' lifetimes differ, so variance grows about as the square of the share lived.
        squares = weight * np.square(winsorised(np.abs(earned - mean * share), 0) / share)
        is_high = mean > np.quantile(mean, 0.5, weights=weight * mean, method="inverted_cdf")
        observed = squares[is_high].sum() / max(squares.sum(), 1e-300)
        # A sample of a long tail understates its variance, the more so the fewer the payers.
        unseen = 8 / np.sqrt((earned > 0).sum() + 4)

        def misfit(power: float) -> float:
            model = weight * mean**power
            away = (0.3 + 4 * unseen) * (power - _USUAL_POWER) ** 2
            return float(abs(model[is_high].sum() / model.sum() - observed) + away)

        power = float(min(_POWERS, key=misfit))
        return cls(unit, float((1 + unseen) * squares.sum() / (weight @ mean**power)), power)

    def variance(self, mean: FloatArray) -> FloatArray:
        return np.asarray(self.dispersion * (mean / self.unit) ** self.power * self.unit**2)


def unseen_whales(n_payers: int) -> float:
    """The level's error, in logs, that a few payers cannot show: whales are yet to come."""
    return float(np.sqrt(_WHALE_VARIANCE / (n_payers + 8)))
