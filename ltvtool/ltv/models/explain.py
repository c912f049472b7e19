"""Which features raised or lowered a prediction, in words."""

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray
from ltvtool.features.window_spec import Feature, FeatureSpec
from ltvtool.fitting.boosting import top_features

_REASONS = 3


def reasons(spec: FeatureSpec, rows: pl.DataFrame, effects: FloatArray) -> pl.DataFrame:
    """Columns reason_1 to reason_3, as in "Number of purchases: 3 (raises)".

    `effects` is users by the spec's features.
    """
    top = top_features(np.abs(effects), _REASONS)
    columns = {}
    for rank, chosen in enumerate(top.T, start=1):
        texts = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        for index in np.unique(chosen[chosen >= 0]):
            users = np.flatnonzero(chosen == index)
            feature = spec.features[index]
            texts.scatter(users, _worded(feature, rows[feature.name][users], effects[users, index]))
        columns[f"reason_{rank}"] = texts
    return pl.DataFrame(columns)


def _worded(feature: Feature, values: pl.Series, effects: FloatArray) -> pl.Series:
    if values.dtype.is_float():
        values = values.round(2).cast(pl.String).str.strip_suffix(".0")
    direction = pl.Series([" (lowers)", " (raises)"]).gather((effects > 0).astype(np.int64))
    label = feature.description.removeprefix("The user's ")
    return f"{label}: " + values.cast(pl.String).fill_null("none") + direction
