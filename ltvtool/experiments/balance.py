"""Whether users were split as planned."""

from collections.abc import Sequence

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import UsageError
from ltvtool.experiments.enrolment import find_arm
from ltvtool.fitting.contingency import chi_squared_p
from ltvtool.names import listed


def planned_shares(arms: list[str], split: Sequence[tuple[str, float]]) -> FloatArray:
    """Equal, unless `split` gives every arm a weight."""
    weights = {find_arm(arms, name, "--split"): weight for name, weight in split}
    if split and (lacking := [name for name in arms if name not in weights]):
        raise UsageError(f"--split gives no share to {listed(lacking)}.")
    shares = np.array([weights.get(name, 1.0) for name in arms])
    return np.asarray(shares / shares.sum())


def sample_ratio_p(sizes: IntArray, planned: FloatArray) -> float:
    """The probability of a split at least this far from the plan."""
    return chi_squared_p(sizes, planned * sizes.sum(), len(sizes) - 1)
