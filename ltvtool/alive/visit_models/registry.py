"""The registry of visit models, and fitting any of them."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from ltvtool.alive.histories import Histories, VisitForecast
from ltvtool.alive.visit_models.bg_bb import BgBb
from ltvtool.alive.visit_models.bg_nbd import BgNbd
from ltvtool.alive.visit_models.fading_nbd import FadingNbd
from ltvtool.alive.visit_models.mbg_cnbd import MbgCnbd, is_regular
from ltvtool.alive.visit_models.pareto_nbd import ParetoNbd
from ltvtool.arrays import FloatArray
from ltvtool.fitting.likelihood import Fit, LogLikelihood, Parameter, maximise

# The search from several starts runs on this many rows; only its last steps see them all.
SEARCH_ROWS = 4_000
_PRIOR_SPREAD = 2.0


class VisitModel(Protocol):
    """A story of how users visit and leave."""

    @property
    def label(self) -> str: ...

    @property
    def parameters(self) -> list[Parameter]: ...

    def obstacle(self, histories: Histories, horizon: int) -> str | None:
        """Why the model cannot take these histories, if it cannot."""

    def starts(self, histories: Histories) -> list[list[float]]: ...

    def likelihood(self, histories: Histories) -> LogLikelihood: ...

    def forecast(
        self, values: FloatArray, histories: Histories, horizon: float
    ) -> VisitForecast: ...


MODELS: dict[str, VisitModel] = {
    "bg-nbd": BgNbd("BG/NBD"),
    "mbg-nbd": BgNbd("MBG/NBD", first_tries=1),
    "zi-bg-nbd": BgNbd("Zero-inflated BG/NBD", zero_inflated=True),
    "pareto-nbd": ParetoNbd(),
    "bg-bb": BgBb(),
    "fading-nbd": FadingNbd(),
    "mbg-cnbd-k": MbgCnbd(),
}
# Members of `auto` on the logs that pass their test, with whatever weight they earn there.
SPECIALISTS: dict[str, Callable[[Histories], bool]] = {"mbg-cnbd-k": is_regular}


def fit_model(
    name: str, histories: Histories, start: FloatArray | None = None, with_prior: bool = False
) -> Fit:
    """The maximum-likelihood fit to grouped histories. `start` is a fit to similar data.

    `with_prior` adds a weak pull toward ordinary values. It decides only what the data leaves open,
    where the plain maximum runs off to such claims as that nobody ever leaves.
    """
    model = MODELS[name]
    starts = model.starts(histories)

    def fit(rows: Histories, firsts: Sequence[Sequence[float] | FloatArray]) -> Fit:
        likelihood = model.likelihood(rows)
        if with_prior:
            likelihood = with_log_normal_prior(likelihood, np.array(starts[0]), _PRIOR_SPREAD)
        return maximise(likelihood, model.parameters, firsts)

    thinned = histories.thinned(SEARCH_ROWS)
    rough = fit(thinned, starts if start is None else [start])
    return rough if thinned is histories else fit(histories, [rough.values])


def with_log_normal_prior(
    likelihood: LogLikelihood, centre: FloatArray, spread: float | FloatArray
) -> LogLikelihood:
    def log_posterior(values: FloatArray) -> tuple[float, FloatArray]:
        total, gradient = likelihood(values)
        distance = np.log(values / centre) / spread
        return total - float(distance @ distance) / 2, gradient - distance / (spread * values)

    return log_posterior
