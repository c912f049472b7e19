"""What can be chosen about a simulated game."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from ltvtool.errors import UsageError
from ltvtool.options.fields import Options, option
from ltvtool.options.values import Date, Listed, Share, parse_days, parsed_by, seed_option

# Sessions and money are always logged; a player behaves the same whichever of these are.
DETAILS = ("levels", "social", "pushes")

MAX_PLAYERS = 200_000_000
MAX_DAILY_INSTALLS = 250_000  # All who have not yet left are held in memory.
MAX_DAYS = 3_650
MAX_CAMPAIGNS = 50
SALE_DAYS = 5

GAME = "The game"
TIME = "Before and after"
LOG = "The log"

_MoreDays = Annotated[int, parsed_by(parse_days, least=0, most=MAX_DAYS)]


class GameSettings(Options):
    """`players` install from `start` to today. Running on past today changes nothing before it."""

    players: int = option(GAME, "N", "Players who install over --days.", 10_000, ge=1)
    days: Annotated[int, parsed_by(parse_days, most=MAX_DAYS)] = option(
        GAME, "DAYS", "Days of history, up to today.", 450
    )
    start: Date = option(GAME, "DATE", "The log's first day.", date(2024, 1, 1))
    scenario: Any = option(
        GAME,
        "NAME",
        "steady, fading, rising, relaunch, relaunch-new-players, seasonal or channel-mix.",
        "steady",
    )
    revenue: Literal["purchases", "ads", "both"] = option(GAME, "", "What earns money.", "both")
    payer_scale: float = option(GAME, "X", "Multiply the share who would pay.", 1.0, gt=0, le=10)
    campaigns: int = option(
        GAME, "N", "Give each paid channel so many campaigns.", 0, ge=0, le=MAX_CAMPAIGNS
    )
    sale_every: _MoreDays = option(
        GAME, "DAYS", f"Hold a {SALE_DAYS}-day sale this often, and write a calendar.", 0
    )
    days_before: _MoreDays = option(TIME, "DAYS", "The game's age as its log starts.", 0)
    days_after: _MoreDays = option(TIME, "DAYS", "Log on past today.", 0)
    install_days_after: _MoreDays = option(
        TIME, "DAYS", "Take installs for so many of those days.", 0
    )
    install_scale_after: float = option(TIME, "X", "Multiply those installs.", 1.0, ge=0, le=1_000)
    details: Listed = option(
        LOG, "LIST", "What to log besides sessions and money, or none.", DETAILS
    )
    custom_events: int = option(LOG, "N", "Add so many event types.", 0, ge=0, le=5_000)
    unattributed: Share = option(
        LOG, "RATE", "The share of paid installs whose source is blank, as in 25%.", 0
    )
    ids: Literal["short", "uuid"] = option(LOG, "", "The form of user ids.", "short")
    seed: int = seed_option()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.install_days_after > self.days_after:
            raise UsageError(
                f"--install-days-after {self.install_days_after} exceeds --days-after."
            )
        if self.all_players > MAX_PLAYERS:
            raise UsageError(
                f"--players {self.players}: with those before and after, that is past the limit "
                f"of {MAX_PLAYERS:,}."
            )
        if self.players / self.days * max(self.install_scale_after, 1) > MAX_DAILY_INSTALLS:
            raise UsageError(
                f"--players {self.players} is past the limit of {MAX_DAILY_INSTALLS:,} installs a "
                "day.",
                hint="Raise --days.",
            )
        if 0 < self.sale_every <= SALE_DAYS:
            raise UsageError(f"--sale-every {self.sale_every}: a sale lasts {SALE_DAYS} days.")
        if not 1990 <= self.start.year <= 2100:
            raise UsageError(f"--start {self.start} is not in the years 1990 to 2100.")
        if unknown := set(self.details) - {*DETAILS, "none"}:
            raise UsageError(f"--details {min(unknown)}: choose from {', '.join(DETAILS)}.")
        return self

    @property
    def today(self) -> date:
        """The day that scenarios count back from, and the one to train on."""
        return self.start + timedelta(days=self.days - 1)

    @property
    def last_day(self) -> date:
        return self.today + timedelta(days=self.days_after)

    @property
    def all_players(self) -> float:
        """About how many ever install."""
        other_days = self.days_before + self.install_days_after * self.install_scale_after
        return self.players * (1 + other_days / self.days)


class SimulateOptions(Options):
    app: Literal["game", "subscriptions"] = option(
        GAME, "", "A free-to-play game, or an app with a trial and two plans.", "game"
    )
    game: GameSettings
    ad_file: bool = option(LOG, "", "Sum ads by user and day, in a file of their own.", False)
    format: Literal["csv", "csv.gz", "parquet"] = option(LOG, "", "The files' format.", "csv.gz")
