"""Ways in which a game changes under a model's feet."""

import math
from dataclasses import dataclass

from ltvtool.errors import UsageError
from ltvtool.options.simulation import GameSettings

DAYS_PER_YEAR = 365.25
LAST_EARLY_AGE = 7
MIX_SHIFT_DAYS = 30


@dataclass(frozen=True)
class Scenario:
    """Shifts in spending and in who installs.

    The trend and the step fall on spending after a player's day 7, which no early model sees,
    unless `late_only` is off. They follow the day of the purchase, or with `by_install_date` the
    player's cohort. Today is the last day of the game's history.
    """

    description: str = ""
    growth_per_year: float = 0.0
    step: float = 0.0
    change_days_ago: int = 120
    late_only: bool = True
    by_install_date: bool = False
    season_swing: float = 0.0
    mix_shift: float = 0.0  # The share of installs that moves to the offerwall channel.

    def shift(self, since_today: int, since_start: int) -> float:
        """The trend and the step together: 1 on the log's first day."""
        trend = math.pow(1 + self.growth_per_year, since_start / DAYS_PER_YEAR)
        return trend * (1 + self.step * (since_today > -self.change_days_ago))

    def season(self, day_of_year: int) -> float:
        """The factor on all spending: highest at the new year, lowest in early July."""
        return 1 + self.season_swing * math.cos(2 * math.pi * day_of_year / DAYS_PER_YEAR)

    def moved_installs(self, since_today: int) -> float:
        progress = (since_today + self.change_days_ago) / MIX_SHIFT_DAYS
        return self.mix_shift * min(max(progress, 0.0), 1.0)


SCENARIOS = {
    "steady": Scenario("nothing changes"),
    "fading": Scenario("spending after day 7 fades by 45% a year", growth_per_year=-0.45),
    "rising": Scenario("spending after day 7 rises by 50% a year", growth_per_year=0.5),
    "relaunch": Scenario("120 days ago, spending after day 7 rose by 60%", step=0.6),
    "relaunch-new-players": Scenario(
        "players who installed in the last 120 days spend 60% more after day 7",
        step=0.6,
        by_install_date=True,
    ),
    "seasonal": Scenario("spending swings by 30% over the year", season_swing=0.3),
    "channel-mix": Scenario(
        "120 days ago, 40% of installs began moving to a channel that pays early and leaves",
        mix_shift=0.4,
    ),
}


def scenario_of(settings: GameSettings) -> Scenario:
    if isinstance(settings.scenario, Scenario):
        return settings.scenario
    if settings.scenario not in SCENARIOS:
        raise UsageError(f"--scenario {settings.scenario}: choose from {', '.join(SCENARIOS)}.")
    return SCENARIOS[settings.scenario]
