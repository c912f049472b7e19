"""What each day holds for everyone: installs, weekends, live events and the scenario's shifts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.days import date_of, day_number
from ltvtool.options.simulation import SALE_DAYS, GameSettings
from ltvtool.simulation.scenarios import scenario_of

LIVE_EVENT_DAYS = 3
LIVE_EVENT_CYCLE = 21
SALE_LIFT = 2.5
_PLANNED_DAYS = 365


@dataclass(frozen=True)
class Spending:
    """Factors on the rate of purchases, through a player's day 7 and after it."""

    early: float = 1.0
    late: float = 1.0

    def times(self, factor: float) -> "Spending":
        return Spending(self.early * factor, self.late * factor)


@dataclass(frozen=True)
class Day:
    number: int
    logged: bool
    installs: int
    moved_to_offerwall: float
    weekend: bool
    live_event: bool
    spending: Spending  # Of everyone, on this day.
    spending_of_installs: Spending  # Of those who install on this day, for life.
    install_price: float


def game_days(settings: GameSettings) -> Iterator[Day]:
    """Every day of the game, from its launch."""
    shifts = scenario_of(settings)
    start = day_number(settings.start)
    offsets = range(-settings.days_before, settings.days + settings.days_after)
    for offset, installs in zip(offsets, _daily_installs(settings), strict=True):
        number = start + offset
        since_today = offset - settings.days + 1
        shift = shifts.shift(since_today, offset)
        shifted = Spending(1.0 if shifts.late_only else shift, shift)
        live_event = _has_live_event(settings.seed, number)
        season = shifts.season(date_of(number).timetuple().tm_yday)
        seasonality = season * (1.5 if live_event else 1.0) * (1.1 if _is_weekend(number) else 1.0)
        seasonality *= SALE_LIFT if _has_sale(settings.sale_every, offset) else 1.0
        yield Day(
            number=number,
            logged=offset >= 0,
            installs=installs,
            moved_to_offerwall=shifts.moved_installs(since_today),
            weekend=_is_weekend(number),
            live_event=live_event,
            spending=(Spending() if shifts.by_install_date else shifted).times(seasonality),
            spending_of_installs=shifted if shifts.by_install_date else Spending(),
            install_price=_weekly_swing(settings.seed + 1, number),
        )


def sales(settings: GameSettings) -> pl.DataFrame:
    """As `--calendar` takes them: those of the log, and those planned for a year after it."""
    every, n_days = settings.sale_every, settings.days + settings.days_after + _PLANNED_DAYS
    starts = day_number(settings.start) + np.array(
        range(every, n_days, every) if every else [], int
    )
    dates = {"start": starts, "end": starts + SALE_DAYS - 1}
    return pl.DataFrame(dates).select(pl.lit("sale").alias("name"), pl.all().cast(pl.Date))


def _has_sale(every: int, since_start: int) -> bool:
    return 0 < every <= since_start and since_start % every < SALE_DAYS


def _daily_installs(settings: GameSettings) -> list[int]:
    """Exactly `players` over the log's days, which sets the rate before and after."""
    start = day_number(settings.start)
    open_days = range(
        start - settings.days_before, start + settings.days + settings.install_days_after
    )
    demand = np.array(
        [_weekly_swing(settings.seed, day) * (1.2 if _is_weekend(day) else 1) for day in open_days]
    )
    demand[settings.days_before + settings.days :] *= settings.install_scale_after
    so_far = np.concatenate([[0.0], demand.cumsum()])
    so_far -= so_far[settings.days_before]
    so_far *= settings.players / so_far[settings.days_before + settings.days]
    closed = [0] * (settings.days_after - settings.install_days_after)
    return [int(count) for count in np.diff(np.floor(so_far + 0.5))] + closed


def _is_weekend(day: int) -> bool:
    return (day + 3) % 7 >= 5  # Day 0 was a Thursday.


def _weekly_swing(seed: int, day: int) -> float:
    """Campaign budgets and auction prices change from one week to the next."""
    return float(np.random.default_rng([seed, (day + 3) // 7]).lognormal(0.0, 0.1))


def _has_live_event(seed: int, day: int) -> bool:
    """Three days, somewhere in every three weeks."""
    cycle, position = divmod(day, LIVE_EVENT_CYCLE)
    first = np.random.default_rng([seed, cycle, 1]).integers(LIVE_EVENT_CYCLE - LIVE_EVENT_DAYS)
    return bool(first <= position < first + LIVE_EVENT_DAYS)
