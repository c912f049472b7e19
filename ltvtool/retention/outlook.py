"""What follows from one retention curve: active days, LTV, ROAS, payback and DAU."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from ltvtool.arrays import FloatArray
from ltvtool.economics.active_users import (
    InstallPlan,
    from_installs,
    installs_by_period,
    installs_needed,
)
from ltvtool.economics.returns import payback_period, roas
from ltvtool.errors import UsageError
from ltvtool.options.retention import DecisionOptions
from ltvtool.retention.arpdau import Arpdau
from ltvtool.retention.curve import CurveForecast, PeriodForecast


class PaybackPeriods(NamedTuple):
    """The expected period, and its 80% interval. None is after the horizon."""

    predicted: int | None
    lower: int | None
    upper: int | None


@dataclass(frozen=True)
class RetentionOutlook:
    """Curves are per install, from period 0. What the options do not ask for is None."""

    retention: CurveForecast
    arpdau: Arpdau | None
    asked: DecisionOptions
    installs: FloatArray | None

    @classmethod
    def of(
        cls,
        retention: CurveForecast,
        measured: Arpdau | None,
        asked: DecisionOptions,
        plan: InstallPlan | None,
        share: float = 1,
    ) -> Self:
        """`share` is the part of the planned installs that follows this curve."""
        arpdau = measured
        if asked.arpdau is not None:
            usual_ad_share = measured.ad_share(retention.predicted) if measured else 0
            ad_share = usual_ad_share if asked.ad_share is None else asked.ad_share
            arpdau = Arpdau.stated(asked.arpdau, ad_share)
        if arpdau is None and (asked.cpi or asked.store_fee):
            raise UsageError(
                f"{'--cpi' if asked.cpi else '--store-fee'} needs revenue, and there is none.",
                hint="Give the revenue per active user with --arpdau.",
            )
        n_periods = len(retention.predicted)
        installs = None if plan is None else share * installs_by_period(plan, n_periods)
        return cls(retention, arpdau, asked, installs)

    @property
    def basis(self) -> str:
        return "net" if self.asked.store_fee else "gross"

    @cached_property
    def active_periods(self) -> CurveForecast:
        return self.retention.mapped(np.cumsum)

    @cached_property
    def gross_ltv(self) -> CurveForecast | None:
        return self.arpdau.ltv(self.retention) if self.arpdau else None

    @cached_property
    def ltv(self) -> CurveForecast | None:
        """Net of any store fee."""
        return self.arpdau.ltv(self.retention, self.asked.store_fee) if self.arpdau else None

    @property
    def roas(self) -> float | None:
        cpi = self.asked.cpi
        return float(roas(self.ltv.last.predicted, cpi)) if self.ltv and cpi else None

    @property
    def payback(self) -> PaybackPeriods | None:
        ltv, cpi = self.ltv, self.asked.cpi
        if not ltv or not cpi:
            return None
        lines = (ltv.predicted, ltv.upper, ltv.lower)
        return PaybackPeriods(*(payback_period(line, cpi) for line in lines))

    @cached_property
    def active_users(self) -> CurveForecast | None:
        if self.installs is None:
            return None
        return self.retention.mapped(partial(from_installs, self.installs))

    @property
    def installs_needed(self) -> PeriodForecast | None:
        """A period, to reach the target DAU by the horizon."""
        target = self.asked.target_dau
        return self.active_periods.mapped(partial(installs_needed, target)).last if target else None

    @property
    def spend_needed(self) -> float | None:
        needed, cpi = self.installs_needed, self.asked.cpi
        return needed.predicted * cpi if needed and cpi else None
