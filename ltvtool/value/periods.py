"""The calendar periods of a forecast, and a plan of installs laid over their days."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.days import DAYS_PER_PERIOD, Period, parse_duration
from ltvtool.economics.active_users import InstallPlan
from ltvtool.errors import UsageError
from ltvtool.groups import install_period
from ltvtool.options.forecast import DEFAULT_HORIZON, MAX_HORIZON

_LONGEST_PERIOD = 31


@dataclass(frozen=True)
class Periods:
    """The `n_days` after `as_of`. The first and the last period may be cut short."""

    as_of: int
    n_days: int
    period: Period

    @classmethod
    def of(cls, as_of: int, horizon: int | str | None, period: Period) -> Self:
        """A bare number counts periods, of which the rest of the current one is the first."""
        given = f"{DEFAULT_HORIZON}d" if horizon is None else str(horizon).strip()
        n_days = parse_duration(f"{given}{period[0]}" if given.isdigit() else given, "--horizon")
        if n_days > MAX_HORIZON:
            raise UsageError(f"--horizon {horizon} is past the limit of {MAX_HORIZON:,} days.")
        if given.isdigit():
            n_days = int((cls(as_of, n_days + _LONGEST_PERIOD, period).index < int(given)).sum())
        return cls(as_of, n_days, period)

    @property
    def last_day(self) -> int:
        return self.as_of + self.n_days

    @property
    def days(self) -> IntArray:
        return self.as_of + 1 + np.arange(self.n_days)

    @property
    def index(self) -> IntArray:
        """Each day's period, from 0."""
        return np.unique(period_starts(self.days, self.period), return_inverse=True)[1]

    @property
    def membership(self) -> FloatArray:
        """Periods by days."""
        return np.where(self.index == np.arange(self.index[-1] + 1)[:, None], 1.0, 0.0)

    def bounds(self) -> pl.DataFrame:
        days = pl.DataFrame({"index": self.index, "day": self.days})
        dates = pl.col("day").cast(pl.Date)
        spans = days.group_by("index", maintain_order=True).agg(
            period_start=dates.min(), period_end=dates.max()
        )
        return spans.drop("index")

    def planned(self, plan: InstallPlan | pl.DataFrame) -> FloatArray:
        """Installs on each day, or NaN where the plan says nothing.

        A number or a list is of whole periods, so a period cut short gets its share. A table has
        `day` and `installs`; a row lasts until the next, and the last as long as the one before.
        """
        if isinstance(plan, pl.DataFrame):
            starts, counts = plan["day"].to_numpy(), plan["installs"].to_numpy()
            lengths = np.diff(starts)
            last = lengths[-1] if len(lengths) else round(DAYS_PER_PERIOD[self.period])
            if last >= 28 and starts[-1] == period_starts(starts[-1:], "month")[0] and last <= 31:
                last = _whole_lengths(starts[-1:], "month")[0]
            daily = np.concatenate([[np.nan], counts / np.append(lengths, last), [np.nan]])
            return np.asarray(
                daily[np.searchsorted([*starts, starts[-1] + last], self.days, "right")]
            )
        by_period = np.full(self.n_days, plan) if isinstance(plan, float) else np.array(plan)
        by_period = np.append(by_period, np.full(self.n_days, np.nan))
        return np.asarray(by_period[self.index] / _whole_lengths(self.days, self.period))


def period_starts(days: IntArray, period: Period) -> IntArray:
    dates = pl.DataFrame({"install_date": pl.Series(days).cast(pl.Date)})
    return dates.select(install_period(period).cast(pl.Int64)).to_series().to_numpy()


def _whole_lengths(days: IntArray, period: Period) -> IntArray:
    """Of the period that holds each day."""
    starts = period_starts(days, period)
    return period_starts(starts + int(np.ceil(DAYS_PER_PERIOD[period])), period) - starts
