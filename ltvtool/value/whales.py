"""Whales are real revenue, but which week, cohort or channel they fall in is chance.

So comparisons are made on winsorised amounts, with the excess spread over everyone.
"""

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.value import constants

_MOST_CLASSES = 12
_FEWEST_IN_CLASS = 30


def winsorised_by_size(
    earned: FloatArray, expected: FloatArray, weight: FloatArray, share: float
) -> FloatArray:
    """Caps that share of the positive amounts, in classes by how much was expected.

    Each class keeps its total. One cap for all would fall on the old and the large alone, and so
    flatter whatever is young or small.
    """
    paid = np.flatnonzero(earned > 0)
    amount, weight, result = earned[paid], weight[paid], earned.copy()
    n_classes = min(len(paid) // _FEWEST_IN_CLASS, _MOST_CLASSES)
    if not n_classes:
        return result
    for own in np.array_split(np.argsort(expected[paid], kind="stable"), n_classes):
        ranked = np.sort(amount[own])
        kept = np.minimum(amount[own], ranked[-1 - max(int(share * len(own)), 1)])
        total = weight[own] @ np.minimum(amount[own], ranked[-2] * constants.LONE_WHALE)
        result[paid[own]] = kept * total / (weight[own] @ kept)
    return result
