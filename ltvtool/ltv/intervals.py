"""How far a group's revenue may fall from its forecast.

Two things add up: each user's sampling noise, which averages out as the group grows, and error in
the forecast's level, which does not. Both travel as columns, so a saved table is enough.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray

_LARGEST_SHARED_ERROR = 5.0


def group_quantiles(
    predictions: pl.DataFrame, group: ArrayLike, levels: Sequence[float]
) -> FloatArray:
    """Groups by levels: quantiles of each group's total future revenue. Groups count from 0.

    Sampling noise is gamma distributed: nearly normal for a large group, and mostly zero with a
    long tail for a handful of users. The shared error is log-normal. They add as squares, in logs.
    """
    from scipy.special import gammaincinv, ndtri

    def total(column: str) -> FloatArray:
        sums = np.bincount(np.asarray(group), predictions[column].to_numpy())
        return np.asarray(sums[:, None], dtype=np.float64)

    mean = total("predicted_future").clip(0)
    shape = (mean**2 / total("future_variance").clip(1e-300)).clip(1e-6, 1e12)
    noise = np.log((gammaincinv(shape, np.array([0.5, *levels])) / shape).clip(1e-300))
    normal = ndtri(np.asarray(levels))
    shared = (total("shared_error") / mean.clip(1e-300)).clip(0, _LARGEST_SHARED_ERROR) * normal
    spread = np.sign(normal) * np.hypot(noise[:, 1:] - noise[:, :1], shared)
    return np.asarray(mean * np.exp(noise[:, :1] + spread))
