"""A sum of a few plain signs, each with a weight of zero or more. It needs little data."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.fitting.glm import fit_non_negative
from ltvtool.ltv.ledger import Floats, Ledger, Source, amount

# The feature that each term but the first stands for, when a score is explained.
TERM_FEATURES = (
    *("observed_revenue", "observed_revenue", "purchase_days"),
    *("active_days", "observed_revenue", "purchase_days"),
)
_STEPS = 60
_PRIOR_PAYERS = 3  # The worth, in payers, of the belief that every term counts alike.


def fit_terms(terms: Floats, earned: Floats, exposure: Floats, weight: Floats) -> Floats:
    """Weights w >= 0 such that earned is about exposure * (terms @ w), with the same total."""
    return fit_non_negative(
        terms, earned, weights=weight, exposure=exposure, pseudo_counts=_PRIOR_PAYERS, steps=_STEPS
    )


def limited(values: Floats, share: float = 0.002) -> Floats:
    """The values from 0 up to a cap that only that share of the positive ones pass, or two."""
    positive = np.sort(values[values > 0])[::-1]
    rank = max(2, int(share * len(positive)))
    return values.clip(0, positive[rank] if len(positive) > rank else None)


@dataclass(frozen=True)
class Linear:
    """A weight for each of `terms`, and the term's mean in training."""

    weights: Floats
    means: Floats

    def score(self, features: pl.DataFrame, source: Source, window: int) -> Floats:
        return terms(features, source, window) @ self.weights


def terms(features: pl.DataFrame, source: Source, window: int) -> Floats:
    """Being a user, activity, and spend; the last three count more if the user is still around."""
    spend = amount(source, "observed_revenue").clip(0)
    present = ((pl.col("last_active_day").fill_null(-1) + 1) / (window + 1)) ** 3
    columns = (
        pl.col("active_days") * 0 + 1,
        spend,
        spend.sqrt(),
        pl.col("purchase_days"),
        present * pl.col("active_days"),
        present * spend,
        present * pl.col("purchase_days"),
    )
    named = (column.cast(pl.Float64).alias(str(index)) for index, column in enumerate(columns))
    return features.select(named).fill_null(0).to_numpy()


def fit_linear(ledger: Ledger, exposure: Floats) -> Linear:
    """Scores that average 1. With no revenue to learn from, every term counts alike."""
    values = terms(ledger.features, ledger.source, ledger.window)
    means = np.average(values, axis=0, weights=ledger.weight)
    weights = fit_terms(values, limited(ledger.earned.sum(axis=1)), exposure, ledger.emphasis)
    if not weights.any():
        weights = (means > 0) / means.clip(1e-300)
    return Linear(weights / (means @ weights), means)
