"""Signs that predictions are going wrong, long before their horizon has passed."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Pace:
    """Revenue since users were scored, against what was expected by now.

    `bias` and `mape` are what they will be at the horizon if this pace holds, and `noise` is the
    gap that sampling alone exceeds one time in ten. `cohorts` has a row for each: cohort, users,
    expected, earned, pace and bias.
    """

    n_users: int
    expected: float
    earned: float
    noise: float
    bias: float | None
    mape: float | None
    cohorts: pl.DataFrame

    @property
    def gap(self) -> float:
        return self.earned / self.expected - 1

    @property
    def is_significant(self) -> bool:
        return abs(self.gap) > self.noise


@dataclass(frozen=True)
class EarlyWarning:
    """`drift` is as `evaluation.drift` gives it, with each feature's `description`."""

    pace: Pace | None = None
    drift: pl.DataFrame | None = None
    why_no_drift: str | None = None

    @property
    def largest_drift(self) -> float | None:
        return None if self.drift is None else float(self.drift["psi"][0])
