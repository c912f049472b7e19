"""A fit carried to a horizon: each row's and each group's LTV, its interval, ROAS and payback."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.economics.net_revenue import discount_factors, net_of_fee
from ltvtool.economics.returns import payback_ages, roas
from ltvtool.groups import GROUP, numbered_groups, with_groups
from ltvtool.options.revenue import NetRevenueOptions
from ltvtool.revenue.model import TableFit
from ltvtool.value.constants import GROUP_SD

_CURVE_POINTS = 24


@dataclass(frozen=True)
class TableValue:
    """By row, net of fees. `curves` is cumulative revenue at `ages`, and is discounted, as are
    `to_come` and its errors: the `noise` variance, and the standard error that rows share."""

    fit: TableFit
    ages: IntArray
    to_date: FloatArray
    curves: FloatArray
    to_come: FloatArray
    noise: FloatArray
    shared_error: FloatArray
    extrapolated_share: float

    @classmethod
    def of(cls, fit: TableFit, horizon: int, net: NetRevenueOptions) -> Self:
        grid = np.rint(np.linspace(0, np.sqrt(horizon), _CURVE_POINTS) ** 2).astype(np.int64)
        bands = fit.bands(grid)
        ad_share = fit.table.ad_share if net.ad_share is None else net.ad_share
        kept = net_of_fee(1 - ad_share, ad_share, net.store_fee)
        worth = kept * discount_factors((bands.starts + bands.ages) / 2, net.discount_rate or 0)
        gross, to_come = bands.to_come.sum(axis=1), bands.to_come @ worth
        factor = to_come / gross.clip(1e-300)
        curves = ((bands.earned + bands.to_come) * worth).cumsum(axis=1)
        is_beyond = bands.ages > fit.surface.age.oldest_age
        return cls(
            fit,
            bands.ages,
            kept * bands.earned.sum(axis=1),
            curves,
            to_come,
            fit.noise(bands) * factor**2,
            fit.shared_error(bands) * factor,
            float((bands.to_come @ (worth * is_beyond)).sum() / (curves[:, -1].sum() or 1)),
        )

    def rows(self) -> pl.DataFrame:
        rows = self.fit.table.rows
        return rows.select("cohort", *self.fit.table.groups).hstack(
            self._summed(np.arange(rows.height), 0)
        )

    def total(self) -> pl.DataFrame:
        return self._summed(np.zeros(len(self.to_date), np.int64), 0)

    def groups(self, by: Sequence[str]) -> pl.DataFrame:
        table = self.fit.table
        rows = with_groups(table.rows.with_columns(install_date="cohort"), by, table.groups)
        rows = numbered_groups(rows, by)
        labels = rows.unique(GROUP).sort(GROUP).select(by)
        return labels.hstack(self._summed(rows[GROUP].cast(pl.Int64).to_numpy(), GROUP_SD))

    def _summed(self, group: IntArray, group_sd: float) -> pl.DataFrame:
        def total(by_row: FloatArray) -> FloatArray:
            totals = np.zeros((group.max() + 1, *by_row.shape[1:]))
            np.add.at(totals, group, by_row)
            return totals

        def bounds(rows: FloatArray) -> list[FloatArray]:
            """Of these rows' revenue: the estimate, and its 80% interval."""
            whole, to_come, noise, shared = (
                total(it * rows)
                for it in (self.curves[:, -1], self.to_come, self.noise, self.shared_error)
            )
            ends = _interval(to_come, noise + shared**2 + (group_sd * to_come) ** 2)
            return [whole, *(whole + (end - to_come) for end in ends)]

        rows = self.fit.table.rows
        installs = total(self.fit.table.installs)
        per_install = np.array(bounds(np.ones(len(group)))) / np.where(
            installs > 0, installs, np.nan
        )
        columns = {
            "installs": pl.Series(installs).cast(rows["installs"].dtype),
            "revenue_to_date": total(self.to_date),
            **dict(zip(("ltv_per_install", "lower", "upper"), per_install, strict=True)),
        }
        if "spend" in rows.columns:
            # Organic rows, and those whose spend is unknown, are no part of a return on spend.
            spend = rows["spend"].fill_null(0).to_numpy()
            is_paid, spent = (spend > 0).astype(np.float64), total(spend)
            returns = roas([total(self.to_date * is_paid), *bounds(is_paid)], spent)
            costs = np.where(spent > 0, spent, np.inf)
            payback = payback_ages(self.ages, total(self.curves * is_paid[:, None]), costs)
            columns |= {
                "spend": np.where(total(rows["spend"].is_not_null().to_numpy()) > 0, spent, np.nan),
                **dict(
                    zip(("roas_to_date", "roas", "roas_lower", "roas_upper"), returns, strict=True)
                ),
                "payback_day": pl.Series(payback).fill_nan(None).cast(pl.Int64),
            }
        return pl.DataFrame(columns).fill_nan(None)


def _interval(mean: FloatArray, variance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The middle 80% of a gamma distribution. A tiny row's mean lies above that, as one payer in
    many such rows makes it, so the interval is stretched to hold it."""
    from scipy.special import gammaincinv

    shape = (mean**2 / variance.clip(1e-300)).clip(1e-6, 1e9)
    lower, upper = (gammaincinv(shape, level) / shape for level in (0.1, 0.9))
    return mean * lower, mean * upper.clip(1)
