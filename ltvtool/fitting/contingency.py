"""Chi-squared tests of counts."""

import numpy as np

from ltvtool.arrays import FloatArray, IntArray

# A sound test trips a check once in a thousand, so an alarm is worth stopping for.
ALARM = 0.001
_FEWEST_EXPECTED = 5  # In a cell of a chi-squared test (Cochran's rule).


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
    return chi_squared_p(table, expected, (len(table) - 1) * (table.shape[1] - 1)) < ALARM


def chi_squared_p(counts: IntArray, expected: FloatArray, freedom: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(freedom, (np.square(counts - expected) / expected).sum()))
