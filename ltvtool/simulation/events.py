"""What players do on a day that they play, as rows of a log."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ltvtool.options.simulation import GameSettings
from ltvtool.simulation.calendar import Day
from ltvtool.simulation.players import AnyFloats, AnyIntegers, Players, logistic
from ltvtool.simulation.rows import SECONDS_PER_DAY, Rows
from ltvtool.simulation.scenarios import LAST_EARLY_AGE

PRICES = np.array([0.99, 1.99, 2.99, 4.99, 9.99, 19.99, 49.99, 99.99])
REFUND_RATE = 0.02

EVENTS = (
    "session_start",
    "level_complete",
    "purchase",
    "refund",
    "ad_impression",
    "push_received",
    "gift_sent",
    "chat_message",
    "friend_added",
)
SESSION, LEVEL, PURCHASE, REFUND, AD, PUSH, GIFT, CHAT, FRIEND = range(len(EVENTS))
_SOCIAL_MIX = np.array([GIFT] * 5 + [CHAT] * 4 + [FRIEND])
_PRICE_EDGES = np.log(PRICES[1:] * PRICES[:-1]) / 2


def event_names(settings: GameSettings) -> list[str]:
    return [*EVENTS, *(f"feature_{index:03}" for index in range(settings.custom_events))]


@dataclass(frozen=True)
class SimulatedVisits:
    """The day's players and their sessions, which lie `gap` seconds apart."""

    players: Players
    day: Day
    sessions: AnyIntegers
    first_second: AnyFloats
    gap: AnyFloats

    @classmethod
    def draw(cls, rng: np.random.Generator, players: Players, day: Day) -> "SimulatedVisits":
        engagement = players.intensity * logistic(players.interest) * (1.15 if day.weekend else 1)
        sessions = 1 + rng.poisson(0.95 * engagement)
        hour = (players.usual_hour + rng.normal(0.0, 2.5, len(players))) % 24
        first_second = hour * 3_500  # A first session ends before midnight.
        gap = (SECONDS_PER_DAY - first_second) / sessions * rng.uniform(0.4, 1.0, len(players))
        return cls(players, day, sessions, first_second, gap)

    def spending(self) -> AnyFloats:
        """The factor that the calendar and the scenario put on each player's spending today."""
        is_late = self.day.number - self.players.install_day > LAST_EARLY_AGE
        late = self.day.spending.late * self.players.late_spending
        return np.where(is_late, late, self.day.spending.early * self.players.early_spending)

    def spread(
        self, counts: AnyIntegers, pace: int
    ) -> tuple[AnyIntegers, AnyIntegers, AnyIntegers]:
        """Share events among sessions, `pace` seconds apart: each one's visit, rank and time."""
        visit = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(visit)) - (counts.cumsum() - counts)[visit]
        session = rank * self.sessions[visit] // counts[visit]
        second = self.first_second[visit] + session * self.gap[visit] + pace * (rank + 1)
        second_of_day = np.minimum(second, SECONDS_PER_DAY - 1).astype(np.int64)
        return visit, rank, self.day.number * SECONDS_PER_DAY + second_of_day


class EventSampler:
    """Turns each day's play into events.

    Each kind has its own random stream, so that leaving one out, or shifting spending, changes
    nothing else.
    """

    def __init__(self, settings: GameSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        kinds = ("sessions", "levels", "purchases", "ads", "social", "pushes", "custom")
        self._rng = dict(zip(kinds, rng.spawn(len(kinds)), strict=True))
        self._refunds_due: defaultdict[int, list[Rows]] = defaultdict(list)

    def draw(self, day: Day, players: Players, played: AnyIntegers, pushed: AnyIntegers) -> Rows:
        """The day's events, unordered. Those who played move up their levels."""
        visits = SimulatedVisits.draw(self._rng["sessions"], players.take(played), day)
        visit, _, second = visits.spread(visits.sessions, pace=0)
        parts = [Rows.of(visits.players.number[visit], second, SESSION)]
        if "levels" in self._settings.details:
            players.level[played] += self._add_levels(visits, parts)
        if "social" in self._settings.details:
            parts.append(self._social(visits))
        if "pushes" in self._settings.details:
            parts.append(self._at_any_time("pushes", day.number, players.number[pushed], PUSH))
        if self._settings.revenue != "ads":
            parts.extend(self._purchases(visits))
        if self._settings.revenue != "purchases":
            parts.append(self._ads(visits))
        if self._settings.custom_events:
            parts.append(self._custom(visits))
        return Rows.stacked([*parts, *self._refunds_due.pop(day.number, [])])

    def _add_levels(self, visits: SimulatedVisits, parts: list[Rows]) -> AnyIntegers:
        players = visits.players
        boosters = np.where(players.purchase_rate > 0, 1.25, 1.0)
        per_session = boosters * 1.3 / (1 + players.level / 2) ** 0.6
        gained = self._rng["levels"].poisson(visits.sessions * per_session)
        visit, rank, second = visits.spread(gained, pace=95)
        level = players.level[visit] + rank + 1
        parts.append(Rows.of(players.number[visit], second, LEVEL, level=level))
        return gained

    def _social(self, visits: SimulatedVisits) -> Rows:
        rng = self._rng["social"]
        visit, _, second = visits.spread(rng.poisson(visits.players.sociability), pace=40)
        kinds = _SOCIAL_MIX[rng.integers(len(_SOCIAL_MIX), size=len(visit))]
        return Rows.of(visits.players.number[visit], second, kinds)

    def _purchases(self, visits: SimulatedVisits) -> Iterator[Rows]:
        rng, players, day = self._rng["purchases"], visits.players, visits.day
        starter_offers = 1 + 2.0 * np.exp((players.install_day - day.number) / 3)
        rate = (
            players.purchase_rate * (players.first_buying_day <= day.number) * visits.sessions**0.5
        )
        counts = rng.poisson(rate * starter_offers * visits.spending())
        visit, _, second = visits.spread(counts, pace=130)
        log_price = players.budget[visit] + rng.normal(0.0, 0.6, len(visit))
        price = PRICES[np.searchsorted(_PRICE_EDGES, log_price)]
        buyer = players.number[visit]
        yield Rows.of(buyer, second, PURCHASE, price)

        refunded = np.flatnonzero(rng.random(len(visit)) < REFUND_RATE)
        delays = rng.integers(1, 15, len(refunded))
        for delay in set(delays.tolist()):
            due, rows = day.number + delay, refunded[delays == delay]
            refunds = self._at_any_time("purchases", due, buyer[rows], REFUND, -price[rows])
            self._refunds_due[due].append(refunds)

    def _ads(self, visits: SimulatedVisits) -> Rows:
        rng, players = self._rng["ads"], visits.players
        if self._settings.revenue == "ads":
            # With nothing to sell, ads are not optional, and the scenario's shifts fall on them.
            per_session = (0.8 + 2 * players.ad_habit) * visits.spending()
        else:
            per_session = players.ad_habit * np.where(players.purchase_rate > 0, 0.4, 1.0)
        visit, _, second = visits.spread(rng.poisson(visits.sessions * per_session), pace=70)
        earned = (players.ad_rate[visit] * rng.lognormal(0.0, 0.3, len(visit))).round(3)
        return Rows.of(players.number[visit], second, AD, np.maximum(earned, 0.001))

    def _custom(self, visits: SimulatedVisits) -> Rows:
        """About two per session, a few names common and most rare."""
        rng = self._rng["custom"]
        visit, _, second = visits.spread(rng.poisson(2.0 * visits.sessions), pace=25)
        name = (self._settings.custom_events + 1) ** rng.random(len(visit)) - 1
        return Rows.of(visits.players.number[visit], second, len(EVENTS) + name.astype(np.int16))

    def _at_any_time(
        self,
        stream: str,
        day: int,
        player: AnyIntegers,
        event: int,
        revenue: float | AnyFloats = 0.0,
    ) -> Rows:
        second = day * SECONDS_PER_DAY + self._rng[stream].integers(
            SECONDS_PER_DAY, size=len(player)
        )
        return Rows.of(player, second, event, revenue)
