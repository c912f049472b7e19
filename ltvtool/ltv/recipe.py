"""The choices behind an LTV model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ltvtool.fitting.boosting import parse_params
from ltvtool.options.ltv import FeatureSet, Immature, Loss, LtvRecipe


@dataclass(frozen=True)
class Recipe:
    """Fields are named as the flags of `train-ltv`. `half_life` is in days.

    Without `calibrate`, a prediction is what the loss makes of it, however biased the total.
    """

    loss: Loss = "auto"
    immature: Immature = "auto"
    features: FeatureSet = "all"
    huber_delta: float | None = None
    half_life: int | None = None
    calibrate: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0

    @classmethod
    def of(cls, options: LtvRecipe) -> "Recipe":
        return cls(**options.model_dump(exclude={"param"}), params=parse_params(options.param))
