"""Whether users were split as planned, and evenly over all that was known of them."""

from collections.abc import Sequence

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import UsageError
from ltvtool.experiments.enrolment import find_arm
from ltvtool.names import listed

# A sound test trips a check once in a thousand, so an alarm is worth stopping for.
ALARM = 0.001
_FEWEST_EXPECTED = 5  # In a cell of a chi-squared test (Cochran's rule).


def planned_shares(arms: list[str], split: Sequence[tuple[str, float]]) -> FloatArray:
    """Equal, unless `split` gives every arm a weight."""
    weights = {find_arm(arms, name, "--split"): weight for name, weight in split}
    if split and (lacking := [name for name in arms if name not in weights]):
        raise UsageError(f"--split gives no share to {listed(lacking)}.")
    shares = np.array([weights.get(name, 1.0) for name in arms])
    return np.asarray(shares / shares.sum())


def sample_ratio_p(sizes: IntArray, planned: FloatArray) -> float:
    """The probability of a split at least this far from the plan."""
    return _chi_squared_p(sizes, planned * sizes.sum(), len(sizes) - 1)


def is_uneven(arm: IntArray, level: IntArray) -> bool:
    """Whether the arms' shares differ between levels. Rare levels count as one."""
    sizes = np.bincount(arm)
    is_common = np.bincount(level) * sizes.min() >= _FEWEST_EXPECTED * len(arm)
    level = np.where(is_common, is_common.cumsum(), 0)[level]
    table = np.bincount(level * len(sizes) + arm, minlength=(level.max() + 1) * len(sizes))
    table = table.reshape(-1, len(sizes))
    table = table[table.sum(axis=1) * sizes.min() >= _FEWEST_EXPECTED * len(arm)]
    table = table[:, table.any(axis=0)]
    if min(table.shape) < 2:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return _chi_squared_p(table, expected, (len(table) - 1) * (table.shape[1] - 1)) < ALARM


def _chi_squared_p(counts: IntArray, expected: FloatArray, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, (np.square(counts - expected) / expected).sum()))
