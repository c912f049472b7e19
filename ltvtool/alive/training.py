"""From a source to a fitted model, with what the report should say of the fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ltvtool.alive import auto
from ltvtool.alive.auto import AUTO, MIN_REPEATERS, Trial
from ltvtool.alive.blend import Blend, Member, require_usable
from ltvtool.alive.model import AliveModel
from ltvtool.alive.models import MODELS, fit_model
from ltvtool.alive.source import Source
from ltvtool.alive.spend import StreamFit, fit_streams
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.rfm import Counting
from ltvtool.fitting.likelihood import Fit
from ltvtool.options.alive import VisitOptions


@dataclass(frozen=True)
class Recipe:
    name: str
    horizon: int
    discount_rate: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.name not in (AUTO, *MODELS):
            choices = ", ".join([AUTO, *MODELS])
            raise UsageError(f"--model {self.name} is not a model.", f"Choose from {choices}.")


@dataclass(frozen=True)
class Trained:
    model: AliveModel
    fits: Mapping[str, Fit]
    spend: Sequence[StreamFit]
    trials: Sequence[Trial]


def counting_of(visits: VisitOptions) -> Counting:
    return Counting(visits.period, tuple(sorted({name.strip().lower() for name in visits.event})))


def train(source: Source, recipe: Recipe) -> Trained:
    histories = source.grouped[0]
    if (n_repeaters := histories.n_repeaters if len(histories) else 0) < MIN_REPEATERS:
        raise NotEnoughDataError(
            f"Only {n_repeaters} of {histories.weight.sum():,.0f} users were active in more than "
            f"one {source.counting.period}; telling who is still around takes {MIN_REPEATERS}.",
            hint="Pass a longer log, or one with more users.",
        )
    trials: list[Trial] = []
    if recipe.name == AUTO:
        horizon = auto.horizon_to_learn(recipe.horizon, source.counting)
        members = auto.usable_members(histories, horizon)
        if log := source.activity:
            trials = auto.run_trials(log, source.counting, horizon, members, recipe.seed)
        blend, fits = auto.fit_blend(histories, horizon, auto.learn(trials, members))
    else:
        require_usable(recipe.name, histories, recipe.horizon)
        fits = {recipe.name: fit_model(recipe.name, histories)}
        blend = Blend((Member(recipe.name, 1.0, dict(fits[recipe.name].parameters)),))
    spend = fit_streams(source.summary.users, textbook=recipe.name != AUTO)
    model = AliveModel(
        recipe.name,
        source.counting,
        recipe.horizon,
        blend,
        tuple(fit.stream for fit in spend),
        recipe.discount_rate,
        source.as_of,
        reading=source.activity.reading if source.activity else {},
    )
    return Trained(model, fits, spend, trials)
