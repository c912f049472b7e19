"""Players: their hidden traits, and how their interest moves from day to day."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ltvtool.arrays import BoolArray
from ltvtool.simulation.calendar import Day
from ltvtool.simulation.market import SimulatedInstalls

# Of any width: traits are single precision, to halve the memory.
AnyFloats = NDArray[np.floating[Any]]
AnyIntegers = NDArray[np.signedinteger[Any]]


@dataclass
class Players:
    """Those who have not left for good. No log shows any of this directly."""

    number: AnyIntegers
    install_day: AnyIntegers
    interest: AnyFloats  # The log-odds of playing on a day.
    long_run_interest: AnyFloats  # Where interest heads once the novelty is gone.
    interest_decline: AnyFloats  # How much that level sinks each day.
    churn_hazard: AnyFloats  # The daily probability of leaving for good, at an interest of 0.
    break_until: AnyIntegers
    level: AnyIntegers
    intensity: AnyFloats
    sociability: AnyFloats
    allows_pushes: BoolArray
    purchase_rate: AnyFloats  # Purchases per active day; 0 for those who would never pay.
    first_buying_day: AnyIntegers
    early_spending: AnyFloats
    late_spending: AnyFloats
    budget: AnyFloats  # The log of a typical price.
    ad_habit: AnyFloats
    ad_rate: AnyFloats
    usual_hour: AnyFloats

    def __len__(self) -> int:
        return len(self.number)

    def take(self, rows: AnyIntegers) -> "Players":
        return Players(*(getattr(self, name)[rows] for name in _TRAITS))

    def joined_by(self, others: "Players") -> "Players":
        return Players(
            *(np.concatenate([getattr(self, name), getattr(others, name)]) for name in _TRAITS)
        )


_TRAITS = [field.name for field in fields(Players)]


def new_players(
    rng: np.random.Generator,
    first_number: int,
    installs: SimulatedInstalls,
    day: Day,
    payer_scale: float,
) -> Players:
    count = len(installs)
    affinity = rng.standard_normal(count) + installs.effects("affinity").sum(axis=0)
    wealth = rng.standard_normal(count)

    def noise(spread: float) -> AnyFloats:
        return rng.normal(0.0, spread, count)

    willing = 0.052 * payer_scale * installs.effects("paying").prod(axis=0) * np.exp(0.6 * affinity)
    purchase_rate = 0.07 * np.exp(0.45 * wealth + 0.1 * affinity + noise(0.6))
    conversion_lag = np.where(rng.random(count) < 0.7, 0, rng.exponential(20.0, count))
    sociable = rng.random(count) < logistic(-1.3 + 0.6 * affinity)
    return Players(
        number=np.arange(first_number, first_number + count, dtype=np.int32),
        install_day=np.full(count, day.number, dtype=np.int32),
        interest=_single(0.72 + 0.9 * affinity + noise(0.6)),
        long_run_interest=_single(-1.6 + 1.2 * affinity + 0.4 * sociable + noise(1.2)),
        interest_decline=_single(0.004 * np.exp(noise(1.0))),
        churn_hazard=_single(0.014 * np.exp(-0.45 * affinity + noise(0.8))),
        break_until=np.zeros(count, dtype=np.int32),
        level=np.zeros(count, dtype=np.int32),
        intensity=_single(np.exp(0.25 * affinity + noise(0.4))),
        sociability=_single(sociable * 0.35 * np.exp(noise(0.6))),
        allows_pushes=rng.random(count) < 0.5,
        purchase_rate=_single(purchase_rate * (rng.random(count) < willing)),
        first_buying_day=(day.number + conversion_lag).astype(np.int32),
        early_spending=_single(np.full(count, day.spending_of_installs.early)),
        late_spending=_single(
            installs.effects("late_spending").prod(axis=0) * day.spending_of_installs.late
        ),
        budget=_single(1.2 + 0.6 * wealth),
        ad_habit=_single((rng.random(count) < 0.55) * 0.55 * np.exp(noise(0.6))),
        ad_rate=_single(0.02 * installs.effects("price", ["country", "device"]).prod(axis=0)),
        usual_hour=_single(17 + noise(4.0) - installs.effects("utc_offset").sum(axis=0)),
    )


def live_a_day(
    rng: np.random.Generator, players: Players, day: Day
) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Move everyone on by a day. Returns who got a push, who played, and who stays for tomorrow."""
    age = day.number - players.install_day
    push_draw, play_draw, break_draw, stay_draw = rng.random((4, len(players)), dtype=np.float32)

    pushed = players.allows_pushes & (age > 0) & (push_draw < (0.12 if day.live_event else 0.025))
    called_back = pushed & (play_draw < 0.15)
    players.break_until[called_back] = 0
    pull = players.interest + np.float32(0.2 * day.weekend + 0.35 * day.live_event)
    pull[pushed] += 0.5
    played = (age == 0) | ((players.break_until < day.number) & (play_draw < logistic(pull)))

    leaving = np.flatnonzero(played & (break_draw < 0.02))
    players.break_until[leaving] = day.number + rng.lognormal(2.0, 1.0, len(leaving))

    # First impressions lose most players; later, the less interest is left, the likelier the end.
    first_impressions = np.float32(0.8) / (1 + age.astype(np.float32)) ** np.float32(1.35)
    dislike = logistic(np.float32(0.9) - players.interest)
    quitting = (first_impressions + 2 * players.churn_hazard) * dislike
    stays = stay_draw >= quitting

    # Interest is autoregressive, around a level that declines.
    innovation = np.float32(0.16) * rng.standard_normal(len(players), dtype=np.float32)
    players.long_run_interest -= players.interest_decline
    players.interest += (
        np.float32(0.09) * (players.long_run_interest - players.interest) + innovation
    )
    return pushed, played, stays


def logistic(log_odds: AnyFloats) -> AnyFloats:
    """Not `fitting.special.sigmoid`, whose rounding in float32 would change the game of a seed."""
    probability: AnyFloats = 0.5 + 0.5 * np.tanh(0.5 * log_odds)
    return probability


def _single(values: AnyFloats) -> AnyFloats:
    return values.astype(np.float32)
