"""What a retention curve is for: lifetime, LTV, what an install may cost, and how many it takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.days import DAYS_PER_PERIOD, parse_duration
from ltvtool.errors import UsageError
from ltvtool.options.retention import DecisionOptions
from ltvtool.retention.earnings import by_period, ltv_of
from ltvtool.retention.forecast import Forecast
from ltvtool.retention.model import Earnings


@dataclass(frozen=True)
class Terms:
    """`installs` is the same number in every period, or a schedule from period 0."""

    arpdau: float | None = None
    ad_share: float | None = None
    cpi: float | None = None
    store_fee: float = 0.0
    installs: float | tuple[float, ...] | None = None
    target_dau: float | None = None

    @classmethod
    def of(cls, options: DecisionOptions, installs: float | tuple[float, ...] | None) -> Self:
        return cls(**options.model_dump(exclude={"installs"}), installs=installs)

    @property
    def basis(self) -> str:
        return "net" if self.store_fee else "gross"

    def earnings(self, logged: Earnings | None, retention: FloatArray) -> Earnings | None:
        """The stated revenue, split into purchases and ads as the log's is; or else the log's."""
        if self.arpdau is None:
            if logged is None and (self.cpi or self.store_fee):
                raise UsageError(
                    f"{'--cpi' if self.cpi else '--store-fee'} needs revenue, and there is none.",
                    hint="Give the revenue per active user with --arpdau.",
                )
            return logged
        ad_share = self.ad_share
        if ad_share is None and logged is not None:
            purchases, ads = (
                max(float(rates @ retention), 0) for rates in by_period(logged, len(retention) - 1)
            )
            ad_share = ads / (purchases + ads) if ads else 0
        ads = self.arpdau * (ad_share or 0)
        return Earnings((0,), (self.arpdau - ads,), (ads,))

    def schedule(self, horizon: int) -> FloatArray | None:
        if isinstance(self.installs, tuple):
            planned = self.installs[: horizon + 1]
            return np.pad(planned, (0, horizon + 1 - len(planned)))
        return None if self.installs is None else np.full(horizon + 1, self.installs)


@dataclass(frozen=True)
class Outlook:
    """Running totals per install, by period; `active_users` is the count in each period.

    `ltv` is net of the store fee, where there is one.
    """

    retention: Forecast
    active_periods: Forecast
    gross_ltv: Forecast | None
    ltv: Forecast | None
    active_users: Forecast | None

    @classmethod
    def of(
        cls, retention: Forecast, logged: Earnings | None, terms: Terms, share: float = 1
    ) -> Self:
        """`share` is the part of the installs that follows this curve."""
        horizon = len(retention.predicted) - 1
        gross = net = active_users = None
        if earnings := terms.earnings(logged, retention.predicted):
            gross, net = ltv_of(retention, earnings), ltv_of(retention, earnings, terms.store_fee)
        if (schedule := terms.schedule(horizon)) is not None:
            installs = schedule * share
            active_users = retention.mapped(lambda line: np.convolve(installs, line)[: horizon + 1])
        return cls(retention, retention.mapped(np.cumsum), gross, net, active_users)


def payback_period(ltv: FloatArray, cpi: float) -> int | None:
    """The first period by which an install has earned its cost."""
    paid = np.flatnonzero(ltv >= cpi)
    return int(paid[0]) if len(paid) else None


def parse_periods(given: int | str, flag: str, unit: str) -> int:
    """A duration in the curve's periods: a bare number, where their length is unknown."""
    if unit in DAYS_PER_PERIOD:
        return parse_duration(given, flag, unit)
    if not str(given).strip().isdecimal():
        raise UsageError(
            f"{flag} {given} must be a bare number, as this table counts {unit}s.",
            hint="Say how long a period is with --period." if unit == "period" else None,
        )
    return parse_duration(given, flag)
