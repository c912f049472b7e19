"""MBG/NBD with interest that fades: at age t a user's rate is (1 + t / c)^-k of their first.

Players cool off long before they leave, which the steady-rate models read as more visits to come
than there are. On a clock that runs at the faded rate this is MBG/NBD again, so a user's forecast
still needs only frequency, recency and age. That clock reads, at age t,

    tau(t) = c ((1 + t / c)^(1 - k) - 1) / (1 - k)
"""

from dataclasses import dataclass, replace

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast, distinct
from ltvtool.alive.visit_models.bg_nbd import BgNbd
from ltvtool.arrays import FloatArray
from ltvtool.fitting.likelihood import LogLikelihood, Parameter

_STEADY = BgNbd("MBG/NBD", first_tries=1)


@dataclass(frozen=True)
class FadingNbd:
    label: str = "Fading MBG/NBD"

    @property
    def parameters(self) -> list[Parameter]:
        fading = [Parameter("k", low=1e-3, high=0.95), Parameter("c", low=0.1, high=1e4)]
        return [*_STEADY.parameters, *fading]

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        return None

    def starts(self, histories: Histories) -> list[list[float]]:
        return [[0.7, 1 / histories.visit_rate, 0.5, 5.0, 0.3, 10.0]]

    def likelihood(self, histories: Histories) -> LogLikelihood:
        both = np.append(histories.recency, histories.age)
        rows, places = distinct(both)
        times, (last_seen, now) = both[rows], np.split(places, 2)
        timing = _timing(histories)

        def log_likelihood(values: FloatArray) -> tuple[float, FloatArray]:
            faded, faded_by = _faded_time(values[4:], times)
            slowed = replace(histories, recency=faded[last_seen], age=faded[now])
            total, gradient, by_recency, by_age = _STEADY.evaluate(values[:4], slowed)
            by_time = np.bincount(last_seen, by_recency, len(times))
            by_time += np.bincount(now, by_age, len(times))
            of_timing, timing_by = timing(values[4:])
            return total + of_timing, np.append(gradient, faded_by @ by_time + timing_by)

        return log_likelihood

    def forecast(self, values: FloatArray, histories: Histories, horizon: float) -> VisitForecast:
        recency, age, end = (
            _faded_time(values[4:], times)[0]
            for times in (histories.recency, histories.age, histories.age + horizon)
        )
        return _STEADY.forecast(values[:4], replace(histories, recency=recency, age=age), end - age)


def _faded_time(fading: FloatArray, times: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The integral of the faded rate up to each time, and its gradient by k and c."""
    k, c = fading
    log_age = np.log1p(times / c)
    faded = c * np.expm1((1 - k) * log_age) / (1 - k)
    rate = np.exp(-k * log_age)
    by_k = (faded - (c + times) * rate * log_age) / (1 - k)
    return faded, np.array([by_k, (faded - times * rate) / c])


def _timing(histories: Histories) -> LogLikelihood:
    """The part of the likelihood that says when visits fell, as a function of k and c.

    A log gives the age at every visit. A summary table gives only that of the last, with the
    others anywhere before it; it shows less of the fading.
    """
    if (visits := histories.visit_ages) is not None:

        def of_every_visit(fading: FloatArray) -> tuple[float, FloatArray]:
            faded, faded_by = _faded_time(fading, np.arange(len(visits), dtype=float))
            rate = np.diff(faded)
            return float(visits[1:] @ np.log(rate)), np.diff(faded_by) @ (visits[1:] / rate)

        return of_every_visit

    repeated = histories.recency > 0
    last, users = histories.recency[repeated], histories.weight[repeated]
    earlier = users * (histories.frequency[repeated] - 1)

    def of_last_visits(fading: FloatArray) -> tuple[float, FloatArray]:
        k, c = fading
        faded, faded_by = _faded_time(fading, last)
        log_ages = users @ np.log1p(last / c)
        by_rate = np.array([-log_ages, k / c * (users @ (last / (c + last)))])
        total = earlier @ np.log(faded / last) - k * log_ages
        return float(total), faded_by @ (earlier / faded) + by_rate

    return of_last_visits
