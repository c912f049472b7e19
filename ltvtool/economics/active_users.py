"""What a plan of installs builds up to: DAU, or with revenue by age, revenue by the calendar."""

from collections.abc import Sequence

import numpy as np

from ltvtool.arrays import FloatArray

# The same number of installs in every period, or a schedule from the first period on.
InstallPlan = float | Sequence[float]


def installs_by_period(plan: InstallPlan, n_periods: int) -> FloatArray:
    """Nobody installs after a schedule ends."""
    if isinstance(plan, Sequence):
        planned = np.asarray(plan[:n_periods], float)
        return np.pad(planned, (0, n_periods - len(planned)))
    return np.full(n_periods, float(plan))


def from_installs(installs: FloatArray, per_install: FloatArray) -> FloatArray:
    """total[t] = sum over s <= t of installs[s] * per_install[t - s].

    With retention by age this is active users, and with revenue by age it is revenue.
    """
    return np.convolve(installs, per_install)[: len(installs)]


def installs_needed(target_users: float, active_periods: FloatArray) -> FloatArray:
    """The steady installs a period that reach the target by each period, from no users.

    `active_periods` is the running total of retention.
    """
    return np.asarray(target_users / active_periods.clip(1e-12))
