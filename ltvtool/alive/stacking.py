"""The default model: two visit models, stacked on the log's own latest holdout periods.

    forecast = (w fading MBG/NBD + (1 - w) BG/BB) at the calendar's pace
    logit P(active) += b . (1, logit P(active), log(1 + frequency), log(1 + silence))

The members err in different ways: one follows waning interest, and the other knows that a day holds
one visit at most. w maximises the Poisson likelihood of the held-out visits, and b is a ridge
logistic regression of who returned. Each holdout period is forecast from what came before it alone.
A specialist (MBG/CNBD-k, where visits are regular) then takes the share that it earns by the same
likelihood. Silence is age less recency, and `calendar.py` defines the pace.

The constants below are round values, chosen with CDNOW and Dodge the Mud in view.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ltvtool.activity import Activity
from ltvtool.alive.blend import (
    Blend,
    BlendMember,
    Correction,
    log_odds_of_more,
    mixed,
    signals,
)
from ltvtool.alive.calendar import VisitCalendar
from ltvtool.alive.histories import Histories, VisitForecast
from ltvtool.alive.holdout import VisitHoldout
from ltvtool.alive.visit_models.registry import MODELS, SEARCH_ROWS, SPECIALISTS, fit_model
from ltvtool.arrays import FloatArray
from ltvtool.evaluation.splits import rolling_origins
from ltvtool.features.rfm import Counting, VisitPeriods
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.likelihood import Fit
from ltvtool.fitting.special import sigmoid

AUTO = "auto"
MEMBERS = ("fading-nbd", "bg-bb")
MIN_REPEATERS = 10
SAMPLE_USERS = 50_000

_MAX_FOLDS = 4
_MIN_STEP_PERIODS = {"day": 14, "week": 2, "month": 1}
# Neither member is ever dropped: one holdout period of one log is too little to go by.
_SHARES = np.linspace(0.1, 0.9, 9)
_SPECIALIST_SHARES = np.linspace(0, 1, 11).tolist()
# Prior spreads of the correction's intercept and of its three slopes.
_CORRECTION_SPREADS = np.array([30.0, 0.3, 0.3, 0.3])
# Holidays and campaigns move any one period's total by about this much.
_CALENDAR_NOISE = 0.1
# Added to both sides, so that a stray visit where none was expected is no endless error.
_PRIOR_VISITS = 10
# A saved model may be asked for another horizon, where a larger shift would swamp the forecast.
_MAX_SHIFT = 2.0
# Log-odds this far out are a probability of 0 or 1, to 13 digits.
_SEARCHED_SHIFT = 30.0


@dataclass(frozen=True)
class Fold:
    """The members' forecasts of one holdout period, and the pace that was expected of it."""

    holdout: VisitHoldout
    fitted: Mapping[str, FloatArray]
    forecasts: Mapping[str, VisitForecast]
    pace: float = 1.0

    def blended(self, weights: Mapping[str, float]) -> VisitForecast:
        forecasts = [self.forecasts[name] for name in weights]
        return mixed(forecasts, list(weights.values()), self.holdout.logged_periods, self.pace)


@dataclass(frozen=True)
class FoldErrors:
    """The blend's bias on each fold, and a row per model on the last fold."""

    biases: Sequence[float]
    by_model: pl.DataFrame
    n_users: int
    n_periods: int


@dataclass(frozen=True)
class Stacking:
    """The stacking weights, the shape of a correction, and two levels.

    The levels multiply the blend's totals of returners and of visits.
    """

    weights: Mapping[str, float]
    shape: FloatArray | None = None
    returners_level: float = 1.0
    visits_level: float = 1.0
    starts: Mapping[str, FloatArray] = field(default_factory=dict)

    def correction(
        self, raw: VisitForecast, histories: Histories, horizon: int
    ) -> Correction | None:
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
    """At least a week, as a shorter holdout period would teach the habits of its own weekdays."""
    return max(horizon, 7) if counting.period == "day" else horizon


def usable_members(histories: Histories, horizon: int) -> list[str]:
    names = [*MEMBERS, *(name for name, suits in SPECIALISTS.items() if suits(histories))]
    return [name for name in names if MODELS[name].obstacle(histories, horizon) is None]


def rolling_folds(
    sample: Activity, counting: Counting, horizon: int, members: Sequence[str]
) -> list[Fold]:
    """Oldest first. Each has at least a third of the log before it."""
    span = VisitPeriods.of(sample, counting).n_periods
    length = min(horizon, span // 3)
    step = max(length, min(_MIN_STEP_PERIODS[counting.period], span // 6))
    if not length:
        return []
    earliest = counting.last_day(sample.as_of, -(2 * span // 3))
    folds: list[Fold] = []
    for split in rolling_origins(
        sample, length, step, _MAX_FOLDS, earliest=earliest, shift=counting.last_day
    ):
        holdout = VisitHoldout.of(split, counting, length)
        is_telling = holdout.visits.any() and holdout.logged_periods > 0
        if is_telling and holdout.histories.n_repeaters >= MIN_REPEATERS:
            pace = VisitCalendar.fit(split.past, counting).pace(split.origin, counting, length)
            fold = _fold(holdout, members, folds[-1].fitted if folds else {})
            folds.append(replace(fold, pace=pace))
    return folds


def fit_stacking(folds: Sequence[Fold], members: Sequence[str]) -> Stacking:
    if not folds:
        usual = [name for name in members if name in MEMBERS]
        return Stacking(dict.fromkeys(usual, 1 / len(usual)))
    weights = _best_weights(folds, members)
    holdouts = [fold.holdout for fold in folds]
    blends = [fold.blended(weights) for fold in folds]

    def level(actual: Callable[[VisitHoldout], FloatArray], predicted: list[FloatArray]) -> float:
        totals = [each.histories.weight @ p for each, p in zip(holdouts, predicted, strict=True)]
        return lasting_error(np.array([actual(each).sum() for each in holdouts]), np.array(totals))

    return Stacking(
        weights,
        _fit_shape(holdouts, blends),
        level(lambda holdout: holdout.returners_by_group, [blend.p_active for blend in blends]),
        level(lambda holdout: holdout.visits_by_group, [blend.expected for blend in blends]),
        folds[-1].fitted,
    )


def fit_blend(
    histories: Histories, horizon: int, stacking: Stacking, pace: float
) -> tuple[Blend, dict[str, Fit]]:
    """The members fitted to every user, weighed and corrected."""
    fits = {
        name: fit_model(name, histories, stacking.starts.get(name), with_prior=True)
        for name in stacking.weights
    }
    members = tuple(
        BlendMember(name, stacking.weights[name], dict(fit.parameters))
        for name, fit in fits.items()
    )
    raw = Blend(members).forecast(histories, horizon, pace=lambda _: pace)
    return Blend(members, stacking.correction(raw, histories, horizon)), fits


def lasting_error(actual: FloatArray, predicted: FloatArray) -> float:
    """The factor by which totals can be relied on to be off: their mean error, less two standard
    errors. Chasing the rest would repeat last month's holiday in next month's forecast.
    """
    actual, predicted = actual + _PRIOR_VISITS, predicted + _PRIOR_VISITS
    errors = np.log(actual / predicted)
    noise = _CALENDAR_NOISE**2 + (1 / actual).mean()
    margin = 2 * np.sqrt(noise + errors.var() * len(errors)) / len(errors)
    return float(np.exp(errors.mean() - np.clip(errors.mean(), -margin, margin)))


def compare_on_folds(folds: Sequence[Fold]) -> FoldErrors:
    holdout, members = folds[-1].holdout, list(folds[-1].forecasts)
    replays = [_replayed(folds[: index + 1], members) for index in range(len(folds))]
    forecasts = {AUTO: replays[-1], **_single_models(folds[-1])}
    return FoldErrors(
        [fold.holdout.bias(each) for fold, each in zip(folds, replays, strict=True)],
        pl.DataFrame({"model": name, **holdout.scores(each)} for name, each in forecasts.items()),
        len(holdout.groups),
        holdout.logged_periods,
    )


def _replayed(folds: Sequence[Fold], members: Sequence[str]) -> VisitForecast:
    """The blend's forecast of the last fold, stacked on the earlier ones only."""
    last = folds[-1]
    histories, length = last.holdout.histories, last.holdout.logged_periods
    stacking = fit_stacking(folds[:-1], members)
    blend = last.blended(stacking.weights)
    if correction := stacking.correction(blend, histories, length):
        return correction.apply({length: blend}, histories, length)
    return blend


def _single_models(fold: Fold) -> dict[str, VisitForecast]:
    """Each named model's forecast of the holdout period, but for specialists that do not suit."""
    rivals = [name for name in MODELS if name not in (*MEMBERS, *SPECIALISTS)]
    singles = {**_fold(fold.holdout, rivals, {}, with_prior=False).forecasts, **fold.forecasts}
    return {name: mixed([each], [1], fold.holdout.logged_periods) for name, each in singles.items()}


def _fold(
    holdout: VisitHoldout,
    names: Sequence[str],
    starts: Mapping[str, FloatArray],
    with_prior: bool = True,
) -> Fold:
    thinned = holdout.histories.thinned(SEARCH_ROWS)
    fitted = {name: fit_model(name, thinned, starts.get(name), with_prior).values for name in names}
    forecasts = {
        name: MODELS[name].forecast(values, holdout.histories, holdout.logged_periods)
        for name, values in fitted.items()
    }
    return Fold(holdout, fitted, forecasts)


def _best_weights(folds: Sequence[Fold], members: Sequence[str]) -> dict[str, float]:
    """The weights under which the held-out visits are likeliest, as Poisson counts."""

    def fitness(weights: Mapping[str, float]) -> float:
        total = 0.0
        for fold in folds:
            expected = fold.blended(weights).expected
            total += float(fold.holdout.visits_by_group @ np.log(expected + 1e-3))
            total -= float(fold.holdout.histories.weight @ expected)
        return total

    usual = [name for name in members if name in MEMBERS]
    shares = np.round([_SHARES, 1 - _SHARES], 2).T.tolist() if len(usual) > 1 else [[1.0]]
    best = max((dict(zip(usual, each, strict=True)) for each in shares), key=fitness)
    for name in (name for name in members if name in SPECIALISTS):
        best = max((_joined_by(best, name, share) for share in _SPECIALIST_SHARES), key=fitness)
    return best


def _joined_by(weights: Mapping[str, float], name: str, share: float) -> dict[str, float]:
    joined = {other: weight * (1 - share) for other, weight in weights.items()} | {name: share}
    return {member: round(weight, 4) for member, weight in joined.items() if weight}


def _fit_shape(holdouts: Sequence[VisitHoldout], blends: Sequence[VisitForecast]) -> FloatArray:
    """A logistic regression of who returned, pulled toward the uncorrected blend."""
    pairs = zip(blends, holdouts, strict=True)
    inputs = np.hstack([signals(blend, holdout.histories) for blend, holdout in pairs])
    users = np.concatenate([holdout.histories.weight for holdout in holdouts])
    returners = np.concatenate([holdout.returners_by_group for holdout in holdouts])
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
