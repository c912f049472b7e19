"""An older game's age curves, for a younger one to borrow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.value.age_curve import AgeCurve
from ltvtool.value.baseline import Baseline
from ltvtool.value.histories import Stream


@dataclass(frozen=True)
class ReferenceCurves:
    """`curves` has "revenue", and may have its streams too."""

    name: str
    curves: Mapping[Stream, AgeCurve]

    @classmethod
    def of(cls, name: str, baselines: Sequence[Baseline]) -> Self:
        n_ages = min(one.age.oldest_age for one in baselines) + 1
        total = sum(
            one.age.trend(n_ages + 1)
            * (one.unit * one.excess * one.usual_level)
            * one.cohort.at(np.array([one.calendar.as_of]))
            for one in baselines
        )
        before, last = np.log(np.asarray(total)[-2:])
        slope = float((last - before) / np.log((n_ages + 2) / (n_ages + 1)))
        whole = AgeCurve(np.asarray(total)[:-1], np.ones(n_ages), np.ones(1), slope)
        return cls(name, {"revenue": whole, **{one.stream: one.age for one in baselines}})

    def curve(self, stream: Stream) -> AgeCurve:
        return self.curves.get(stream, self.curves["revenue"])
