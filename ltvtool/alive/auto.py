"""The default model: a blend that is weighed and corrected on the log's own last stretches.

Its two members err in different ways: fading MBG/NBD follows waning interest, and BG/BB knows that
a day holds one visit at most. Each stretch is forecast from what came before it alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ltvtool.activity import Activity
from ltvtool.alive.blend import (
    Blend,
    Correction,
    Member,
    log_odds_of_more,
    mixed,
    signals,
)
from ltvtool.alive.histories import Forecast, Histories
from ltvtool.alive.holdout import Stretch
from ltvtool.alive.models import MODELS, SEARCH_ROWS, fit_model
from ltvtool.arrays import FloatArray
from ltvtool.features.rfm import Counting, Periods
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.likelihood import Fit
from ltvtool.fitting.special import sigmoid

AUTO = "auto"
MEMBERS = ("fading-nbd", "bg-bb")
MIN_REPEATERS = 10

_SAMPLE_USERS = 50_000
_MAX_STRETCHES = 4
_MIN_STEP_PERIODS = {"day": 14, "week": 2, "month": 1}
# Neither member is ever dropped: one stretch of one log is too little to judge by.
_SHARES = np.linspace(0.1, 0.9, 9)
# Prior spreads of the correction's intercept and of its three slopes.
_CORRECTION_SPREADS = np.array([30.0, 0.3, 0.3, 0.3])
# Holidays and campaigns move any one stretch's total by about this much.
_CALENDAR_NOISE = 0.1
# Added to both sides, so that a stray visit where none was expected is no endless error.
_PRIOR_VISITS = 10
# A saved model may be asked for another horizon, where a larger shift would swamp the forecast.
_MAX_SHIFT = 2.0
# Log-odds this far out are a probability of 0 or 1, to 13 digits.
_SEARCHED_SHIFT = 30.0


@dataclass(frozen=True)
class Trial:
    """The members' forecasts of one stretch."""

    stretch: Stretch
    fitted: Mapping[str, FloatArray]
    forecasts: Mapping[str, Forecast]

    def blended(self, weights: Mapping[str, float]) -> Forecast:
        forecasts = [self.forecasts[name] for name in weights]
        return mixed(forecasts, list(weights.values()), self.stretch.logged_periods)


@dataclass(frozen=True)
class Lessons:
    """What held-out stretches taught: weights, the shape of a correction, and two levels.

    The levels multiply the blend's totals of returners and of visits.
    """

    weights: Mapping[str, float]
    shape: FloatArray | None = None
    returners_level: float = 1.0
    visits_level: float = 1.0
    starts: Mapping[str, FloatArray] = field(default_factory=dict)

    def correction(self, raw: Forecast, histories: Histories, horizon: int) -> Correction | None:
        """The shape, shifted so that these users' totals land on the levels."""
        if self.shape is None:
            return None
        users, inputs = histories.weight, signals(raw, histories)
        log_odds = inputs[1] + self.shape @ inputs
        shift = _shift_to_total(log_odds, users, self.returners_level * float(users @ raw.p_active))
        returners = users * sigmoid(log_odds + shift)
        further = self.visits_level * float(users @ raw.expected) - returners.sum()
        more = _shift_to_total(log_odds_of_more(raw, horizon), returners * (horizon - 1), further)
        more = float(np.clip(more, -_MAX_SHIFT, _MAX_SHIFT)) if horizon > 1 else 0.0
        intercept, *slopes = self.shape.tolist()
        return Correction(horizon, (intercept + shift, *slopes), more)


def horizon_to_learn(horizon: int, counting: Counting) -> int:
    """At least a week, as a shorter stretch would teach the habits of its own weekdays."""
    return max(horizon, 7) if counting.period == "day" else horizon


def usable_members(histories: Histories, horizon: int) -> list[str]:
    return [name for name in MEMBERS if MODELS[name].obstacle(histories, horizon) is None]


def run_trials(
    activity: Activity, counting: Counting, horizon: int, members: Sequence[str], seed: int
) -> list[Trial]:
    """Oldest first. Each has at least a third of the log before it."""
    span = Periods.of(activity, counting).n_periods
    length = min(horizon, span // 3)
    step = max(length, min(_MIN_STEP_PERIODS[counting.period], span // 6))
    cuts = [length + index * step for index in range(_MAX_STRETCHES) if length]
    sample = activity.sample(_SAMPLE_USERS, seed)
    trials: list[Trial] = []
    for back in reversed([back for back in cuts if span - back >= span / 3]):
        stretch = Stretch.of(sample, counting, counting.last_day(activity.as_of, -back), length)
        is_telling = stretch.visits.any() and stretch.logged_periods > 0
        if is_telling and stretch.histories.n_repeaters >= MIN_REPEATERS:
            trials.append(_trial(stretch, members, trials[-1].fitted if trials else {}))
    return trials


def learn(trials: Sequence[Trial], members: Sequence[str]) -> Lessons:
    if not trials:
        return Lessons(dict.fromkeys(members, 1 / len(members)))
    weights = _best_weights(trials, members)
    stretches = [trial.stretch for trial in trials]
    blends = [trial.blended(weights) for trial in trials]

    def level(actual: Callable[[Stretch], FloatArray], predicted: list[FloatArray]) -> float:
        totals = [each.histories.weight @ p for each, p in zip(stretches, predicted, strict=True)]
        return lasting_error(np.array([actual(each).sum() for each in stretches]), np.array(totals))

    return Lessons(
        weights,
        _fit_shape(stretches, blends),
        level(lambda stretch: stretch.returners_by_group, [blend.p_active for blend in blends]),
        level(lambda stretch: stretch.visits_by_group, [blend.expected for blend in blends]),
        trials[-1].fitted,
    )


def fit_blend(histories: Histories, horizon: int, lessons: Lessons) -> tuple[Blend, dict[str, Fit]]:
    """The members fitted to every user, weighed and corrected as the lessons say."""
    fits = {
        name: fit_model(name, histories, lessons.starts.get(name), with_prior=True)
        for name in lessons.weights
    }
    members = tuple(
        Member(name, lessons.weights[name], dict(fit.parameters)) for name, fit in fits.items()
    )
    raw = Blend(members).forecast(histories, horizon)
    return Blend(members, lessons.correction(raw, histories, horizon)), fits


def lasting_error(actual: FloatArray, predicted: FloatArray) -> float:
    """The factor by which totals can be relied on to be off: their mean error, less two standard
    errors. Chasing the rest would repeat last month's holiday in next month's forecast.
    """
    actual, predicted = actual + _PRIOR_VISITS, predicted + _PRIOR_VISITS
    errors = np.log(actual / predicted)
    noise = _CALENDAR_NOISE**2 + (1 / actual).mean()
    doubt = 2 * np.sqrt(noise + errors.var() * len(errors)) / len(errors)
    return float(np.exp(errors.mean() - np.clip(errors.mean(), -doubt, doubt)))


def replayed(trials: Sequence[Trial], members: Sequence[str]) -> Forecast:
    """The blend's forecast of the last stretch, having learned from the earlier ones only."""
    last = trials[-1]
    histories, length = last.stretch.histories, last.stretch.logged_periods
    lessons = learn(trials[:-1], members)
    blend = last.blended(lessons.weights)
    if correction := lessons.correction(blend, histories, length):
        return correction.apply({length: blend}, histories, length)
    return blend


def single_models(trial: Trial) -> dict[str, Forecast]:
    """Every named model's forecast of the stretch."""
    rivals = [name for name in MODELS if name not in MEMBERS]
    singles = {**_trial(trial.stretch, rivals, {}).forecasts, **trial.forecasts}
    return {
        name: mixed([each], [1], trial.stretch.logged_periods) for name, each in singles.items()
    }


def _trial(stretch: Stretch, names: Sequence[str], starts: Mapping[str, FloatArray]) -> Trial:
    thinned = stretch.histories.thinned(SEARCH_ROWS)
    fitted = {
        name: fit_model(name, thinned, starts.get(name), with_prior=name in MEMBERS).values
        for name in names
    }
    forecasts = {
        name: MODELS[name].forecast(values, stretch.histories, stretch.logged_periods)
        for name, values in fitted.items()
    }
    return Trial(stretch, fitted, forecasts)


def _best_weights(trials: Sequence[Trial], members: Sequence[str]) -> dict[str, float]:
    """The weights under which the held-out visits are likeliest, as Poisson counts."""
    if len(members) == 1:
        return {members[0]: 1.0}

    def fitness(weights: Mapping[str, float]) -> float:
        total = 0.0
        for trial in trials:
            expected = trial.blended(weights).expected
            total += float(trial.stretch.visits_by_group @ np.log(expected + 1e-3))
            total -= float(trial.stretch.histories.weight @ expected)
        return total

    pairs = np.round([_SHARES, 1 - _SHARES], 2).T.tolist()
    return max((dict(zip(members, pair, strict=True)) for pair in pairs), key=fitness)


def _fit_shape(stretches: Sequence[Stretch], blends: Sequence[Forecast]) -> FloatArray:
    """A logistic regression of who returned, pulled toward the uncorrected blend."""
    pairs = zip(blends, stretches, strict=True)
    inputs = np.hstack([signals(blend, stretch.histories) for blend, stretch in pairs])
    users = np.concatenate([stretch.histories.weight for stretch in stretches])
    returners = np.concatenate([stretch.returners_by_group for stretch in stretches])
    ridge = 1 / _CORRECTION_SPREADS**2
    shares = returners / users
    return fit_glm(inputs.T, shares, "logistic", weights=users, offset=inputs[1], ridge=ridge)


def _shift_to_total(log_odds: FloatArray, weight: FloatArray, total: float) -> float:
    """What to add to the log-odds so that the weighted chances sum to the total, if they can."""
    from scipy.optimize import brentq

    def excess(shift: float) -> float:
        return float(weight @ sigmoid(log_odds + shift)) - total

    if excess(-_SEARCHED_SHIFT) >= 0:
        return -_SEARCHED_SHIFT
    if excess(_SEARCHED_SHIFT) <= 0:
        return _SEARCHED_SHIFT
    return float(brentq(excess, -_SEARCHED_SHIFT, _SEARCHED_SHIFT, xtol=1e-9))
