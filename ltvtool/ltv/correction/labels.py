"""What each user is worth by the horizon, when most have not reached it.

    exposure   label = revenue so far / share of the expected revenue that was lived
    td         label = revenue so far + the value model's forecast of the rest, made today

The second is temporal-difference learning (Sutton 1988). Either weighs the share that was lived.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ltvtool.arrays import BoolArray, FloatArray

_WINSORISED_SHARE = 0.002  # Of those who paid; and at least two of them.


@dataclass(frozen=True)
class Labels:
    """`value` is revenue from the window's end to the horizon, and `trust` its weight.

    `payer_share` is the share of eventual payers who have paid by the user's age. With
    `is_completed`, the value includes a forecast of what is to come, so it is never zero.
    """

    value: FloatArray
    trust: FloatArray
    has_paid: BoolArray
    payer_share: FloatArray
    is_completed: bool = False

    @classmethod
    def of_mature(cls, earned: FloatArray) -> Self:
        ones = np.ones(len(earned))
        return cls(earned.clip(0), ones, earned > 0, ones)

    def winsorised(self) -> Self:
        return replace(self, value=winsorised(self.value))

    def of_payers(self, chance: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Values and weights for what a payer pays, given each user's chance of ever paying."""
        chance = chance.clip(1e-9, 1 - 1e-9)
        by_now = chance * self.payer_share / (1 - chance * (1 - self.payer_share))
        if self.is_completed:
            will_pay = np.maximum(self.has_paid, (chance - by_now) / (1 - by_now))
            return self.value / will_pay.clip(1e-9), self.trust * will_pay
        return self.value * by_now / chance, self.trust * (self.value > 0)


def winsorised(values: FloatArray, share: float = _WINSORISED_SHARE) -> FloatArray:
    """The values from 0 up to a cap that only that share of the positive ones pass, or two."""
    positive = np.sort(values[values > 0])[::-1]
    rank = max(2, int(share * len(positive)))
    return values.clip(0, positive[rank] if len(positive) > rank else None)
