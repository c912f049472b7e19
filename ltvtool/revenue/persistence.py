"""How much of a row's own record carries on: credibility (Buhlmann and Straub 1970) that fades.

    record   = (sum over bands of w * earned + k) / (sum over bands of w * expected + k)
    multiple = 1 + (record - 1) * (age now / age then) ** fade

with amounts per install. A band's weight w is (its age / age now) ** forgetting, and the first band
has a further one. The chain ladder is k = 0 with w = 1 and no fade, and the mean curve is an
endless k. A grid of such rules is averaged, each weighted by its quasi-likelihood of what the
table's own rows went on to earn.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue.constants import (
    FADES,
    FIRST_WEIGHTS,
    FORGETTING,
    PSEUDO_COUNT_DAYS,
    PSEUDO_COUNTS,
)

_AGE_OFFSET = 7
_ORIGINS = 6
_MOST_ROWS_TRIED = 1_500  # More take time, and pick the same rules.
_TINY = 1e-300


@dataclass(frozen=True)
class Persistence:
    """`excess` is FADES by rows: the weighted record less 1. `age` is each row's last known.

    `dispersion` is the variance of what a row goes on to earn, over its mean.
    """

    excess: FloatArray
    age: FloatArray
    dispersion: float

    @classmethod
    def fit(cls, table: RevenueTable, expected: FloatArray, least_dispersion: float) -> Self:
        earned, ages = table.earned, table.ages + float(_AGE_OFFSET)
        last_known = (expected > 0).cumsum(axis=1).argmax(axis=1)
        exposed = table.installs @ table.is_known
        is_early = table.band_starts <= max(PSEUDO_COUNT_DAYS, table.ages[1])
        unit = (expected.sum(axis=0) / exposed.clip(_TINY) * is_early)[1:].sum()
        pseudo = np.outer(PSEUDO_COUNTS, unit * table.installs).clip(_TINY)

        def records(last: IntArray) -> FloatArray:
            """Rules by rows, from the bands through `last`."""
            is_seen = np.arange(len(ages)) <= last[:, None]
            weights = np.array(
                [
                    np.append(first, np.ones(len(ages) - 1)) * ages**power
                    for first, power in product(FIRST_WEIGHTS, FORGETTING)
                ]
            )
            scale = ages[last] ** np.tile(FORGETTING, len(FIRST_WEIGHTS))[:, None]
            own, usual = (
                (weights @ (it * is_seen).T / scale).clip(0)[:, None] for it in (earned, expected)
            )
            return np.asarray(((own + pseudo) / (usual + pseudo)).reshape(-1, len(last)))

        trials, cohort = [], np.unique(table.starts, return_inverse=True)[1]
        is_tried = cohort % (1 + len(cohort) // _MOST_ROWS_TRIED) == 0
        for origin in _origins(table.ages[: last_known.max()]):
            ahead = slice(origin + 1, None)
            fading = (ages[origin] / ages[ahead]) ** np.array(FADES)[:, None]
            usual = expected[:, ahead].sum(axis=1) * is_tried
            excess = records(np.full(len(earned), origin))[:, usual > 0] - 1
            forecast = usual[usual > 0] + (fading @ expected[usual > 0, ahead].T)[:, None] * excess
            trials.append((earned[usual > 0, ahead].sum(axis=1).clip(0), forecast.clip(_TINY)))
        actual, forecast = (np.concatenate(part, axis=-1) for part in zip(*trials, strict=True))
        mean = forecast.mean(axis=(0, 1))
        dispersion = max(float(np.square(actual - mean).sum() / mean.sum()), least_dispersion)
        evidence = (np.log(forecast) @ actual - forecast.sum(axis=-1)) / dispersion
        weights = np.exp(evidence - evidence.max())
        return cls(
            weights / weights.sum() @ (records(last_known) - 1), ages[last_known], dispersion
        )

    def multiples(self, ages: IntArray) -> FloatArray:
        """Rows by the bands that end at these ages."""
        ratio = np.minimum(self.age[:, None] / (ages + _AGE_OFFSET), 1)
        return np.asarray(
            1
            + sum(own[:, None] * ratio**fade for own, fade in zip(self.excess, FADES, strict=True))
        )


def _origins(ages: IntArray) -> IntArray:
    """A few of the bands, evenly in log age."""
    logs = np.log(ages + _AGE_OFFSET)
    return np.unique(
        np.abs(logs[:, None] - np.linspace(logs[0], logs[-1], _ORIGINS)).argmin(axis=0)
    )
