"""Scale, hold, cut or wait: from the probability that a source's next installs reach the target.

The next install's expected LTV is taken as log-normal. Its variance has a part that more installs
of the source would remove, and a part, the forecast's, that they would not.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray

DECISIVE = 0.75  # Three to one. Budgets are revisited weekly, so a wrong move is soon undone.
KNOWN_WITHIN = 0.1  # Sampling noise that moves the 80% interval less than this is not waited out.
# No model of a few months' data earns more certainty than this about what has yet to happen.
MOST_CERTAIN = 0.99

_Z_INTERVAL = NormalDist().inv_cdf(0.9)
_Z_DECISIVE = NormalDist().inv_cdf(DECISIVE)


class ValuePosterior(NamedTuple):
    """By group: the expected LTV of the next install, with variances over its square."""

    ltv: FloatArray
    sampling_variance: FloatArray
    forecast_variance: FloatArray
    install_variance: FloatArray

    @property
    def log_sd(self) -> FloatArray:
        """Held to where the mean is still inside the 80% interval."""
        variance = np.log1p(self.sampling_variance + self.forecast_variance)
        return np.asarray(np.sqrt(variance).clip(1e-9, 2 * _Z_INTERVAL))

    @property
    def median(self) -> FloatArray:
        return np.asarray(self.ltv * np.exp(-(self.log_sd**2) / 2))

    def interval(self) -> tuple[FloatArray, FloatArray]:
        reach = np.exp(_Z_INTERVAL * self.log_sd)
        return self.median / reach, np.maximum(self.median * reach, self.ltv)


def verdicts(posterior: ValuePosterior, required: FloatArray) -> pl.DataFrame:
    """p_target, verdict and installs_needed, given the LTV that would just reach the target.

    `installs_needed` are those after which `wait` would end, if the estimate stayed where it is.
    All three are null where `required` is NaN.
    """
    from scipy.special import ndtr

    margin = np.log(posterior.median.clip(1e-300) / required)
    chance = ndtr(margin / posterior.log_sd).clip(1 - MOST_CERTAIN, MOST_CERTAIN).round(2)
    known = (KNOWN_WITHIN / _Z_INTERVAL) ** 2
    enough = np.maximum((margin / _Z_DECISIVE) ** 2 - posterior.forecast_variance, known)
    noise = posterior.sampling_variance.clip(1e-300)
    needed = (posterior.install_variance * (1 / enough - 1 / noise)).clip(1)
    scale, hold, cut, wait = map(pl.lit, ("scale", "hold", "cut", "wait"))
    p_target = pl.col("p_target")
    verdict = (
        pl.when(p_target >= DECISIVE)
        .then(scale)
        .when(1 - p_target >= DECISIVE)
        .then(cut)
        .when(p_target.is_not_null())
        .then(pl.when(pl.Series(noise <= known)).then(hold).otherwise(wait))
    )
    return pl.DataFrame({"p_target": chance}, nan_to_null=True).with_columns(
        verdict=verdict,
        installs_needed=pl.when(verdict == wait).then(
            pl.lit(pl.Series(needed)).round_sig_figs(2).ceil().cast(pl.Int64, strict=False)
        ),
    )
