"""What a source's next install is expected to bring.

A source's own mean is mostly noise from its few largest spenders. So each user's LTV is cut into
layers, as an insurer cuts a claim: the first coins, which many users bring, up to the excess that
only whales do. Each layer is pooled by itself, as a ratio to the layer below:

    next LTV = first * (1 + second / first * (1 + third / second))

A source thus soon earns credit for how many of its users pay, and only slowly for its whales.
Its earlier installs count too, as far as sources are seen to keep their standing between periods.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.economics.cells import SIZE_STEP, group_of
from ltvtool.economics.pooling import pooled_ratios
from ltvtool.fitting.glm import fit_glm
from ltvtool.groups import GROUP, INSTALL_PERIODS

# The attributes that a source may belong to, as trackers name them.
_CAMPAIGNS = ("ad_group", "adgroup", "ad_set", "adset", "campaign", "campaign_name", "campaign_id")
_TOPMOST = ("channel", "network", "media_source", "source", "country", "platform")
_NESTED_SHARE = 0.9  # Of installs in their group's main level. Attribution always has some strays.

_REMEMBERED_DAYS = 365  # Chosen: few campaigns keep their audience and creatives for longer.

_LAYER_SHARES = (0.15, 0.5)  # Of all revenue, below each cut.
# Of the layers' errors: 0 if sources differ in who pays, 1 if in how much. Tuned for coverage.
_LAYER_CORRELATION = 0.15
# Chosen: the prior of the first layer's elasticity to price and of a ratio's to the layer below,
# and how far groups stray from such a trend.
_PRICE_SLOPE_SD, _QUALITY_SLOPE_SD, _SPREAD_AROUND_TREND = 0.7, 0.3, 0.15
# A class's users are log-uniform over it, and these multiples of their mean have that variance.
_WITHIN_CLASS = 1 + np.array([[-1], [1]]) * np.log(SIZE_STEP) / np.sqrt(12)


def parents_of(by: Sequence[str]) -> tuple[str, ...]:
    """The attributes that groups by these names may be pooled within."""
    is_topmost = all(name in (*_TOPMOST, *INSTALL_PERIODS) for name in by)
    return () if is_topmost else (*_CAMPAIGNS, *_TOPMOST)


class NextInstall(NamedTuple):
    """By group. Variances are relative: of the estimate, and of a single install's LTV."""

    ltv: FloatArray
    variance: FloatArray
    install_variance: FloatArray


@dataclass(frozen=True)
class Evidence:
    """Cells with their GROUP, and each factor's level for every group, even one with no cell."""

    cells: pl.DataFrame
    factors: list[IntArray]
    n_groups: int

    @classmethod
    def of(cls, cells: pl.DataFrame, groups: pl.DataFrame) -> Self:
        """`groups` has a row for each GROUP, in order, and the columns that define it."""
        by = groups.drop(GROUP).columns
        factors = [groups[name] for name in by]
        for name in parents_of(by):
            if name in cells.columns and name not in by:
                users = cells.group_by(GROUP, name).agg(pl.sum("users")).sort("users", name)
                main = users.unique(GROUP, keep="last")
                if main["users"].sum() >= _NESTED_SHARE * float(users["users"].sum()):
                    factors.append(groups.join(main, GROUP, "left", maintain_order="left")[name])
        levels = [one.rank("dense").fill_null(0).to_numpy().astype(np.int64) for one in factors]
        return cls(cells, levels, groups.height)

    def with_earlier(self, earlier: pl.DataFrame) -> Self:
        """Each group in each earlier period becomes a further group, after the present ones.

        Going back, every period is as long as all that follow it.
        """
        first, last = (self.cells.select(end("install_date")).item() for end in (pl.min, pl.max))
        ago = (last - pl.col("install_date")).dt.total_days()
        period = (ago / ((last - first).days + 1)).log(2).floor().cast(pl.UInt32) + 1
        earlier = earlier.filter(pl.col("install_date") < first, ago < _REMEMBERED_DAYS)
        if earlier.is_empty():
            return self
        n_periods = earlier.select(period.max()).item() + 1
        earlier = earlier.with_columns(pl.col(GROUP) + period * self.n_groups)
        factors = [np.tile(one, n_periods) for one in (*self.factors, np.arange(self.n_groups))]
        return type(self)(
            pl.concat([self.cells, earlier], how="diagonal_relaxed"),
            [*factors, np.repeat(np.arange(n_periods), self.n_groups)],
            n_periods * self.n_groups,
        )

    def next_install(self, cpi: FloatArray | None = None) -> NextInstall:
        """A price is evidence too, as far as dearer sources are seen to bring better users.

        Without it, cheap installs would be pooled up to a worth that makes them look a bargain.
        """
        quality = np.zeros(self.n_groups)
        if cpi is not None and (cpi > 0).any():
            cpi = np.resize(cpi, self.n_groups)
            quality[cpi > 0] = np.log(cpi[cpi > 0] / np.median(cpi[cpi > 0]))
        each = self._per_user("ltv")
        cuts = _cuts(each, self.cells["users"].to_numpy())
        below, below_spread = np.ones((2, len(each)))
        layers = [_Layer(*np.ones((4, self.n_groups)))]
        for low, high in pairwise([-np.inf, *cuts, np.inf]):
            amount, spread = (
                one.clip(low, high) - max(low, 0) for one in (each, each * _WITHIN_CLASS)
            )
            dispersion = self._dispersion(spread, below_spread)
            counts, exposure = self._counted(amount, below, dispersion)
            slope_sd = _QUALITY_SLOPE_SD if len(layers) > 1 else _PRICE_SLOPE_SD
            layers.append(
                layers[-1].next_up(counts, exposure, dispersion, quality, slope_sd, self.factors)
            )
            quality = np.log(layers[-1].amount)
            below, below_spread = amount.clip(0), spread.clip(0)
        ltv = np.sum([layer.amount for layer in layers[1:]], axis=0)
        # An error in one layer carries into all above it.
        reach, errors, of_one_install = np.zeros(self.n_groups), [], np.zeros(self.n_groups)
        for layer in reversed(layers[1:]):
            reach = reach + layer.amount / ltv
            errors.append(reach * np.sqrt(layer.variance))
            of_one_install += reach**2 * layer.install_variance
            reach = reach * layer.elasticity
        apart, together = np.square(errors).sum(axis=0), np.square(np.sum(errors, axis=0))
        return NextInstall(ltv, apart + _LAYER_CORRELATION * (together - apart), of_one_install)

    def multiplier(self, column: str) -> FloatArray:
        """LTV over the revenue in that column. NaN where no user has any."""
        if self.cells[column].sum() <= 0:
            return np.full(self.n_groups, np.nan)
        # Few of a source's users may have paid that early, so the share is what is pooled.
        ltv, early = self._per_user("ltv").clip(0), self._per_user(column)
        counts, exposure = self._counted(early, ltv, self._dispersion(early, ltv))
        return 1 / pooled_ratios(counts, exposure, self.factors).mean

    def _per_user(self, column: str) -> FloatArray:
        return (self.cells[column] / self.cells["users"]).to_numpy()

    def _dispersion(self, amount: FloatArray, base: FloatArray) -> float:
        """The variance of a sum of the amount, given that of the base, over its mean."""
        users = self.cells["users"].to_numpy()
        total = max((users * amount).sum(), 1e-300)
        residual = amount - base * total / max((users * base).sum(), 1e-300)
        return float(max((users * residual**2).sum() / total, 1e-9))

    def _counted(
        self, amount: FloatArray, base: FloatArray, dispersion: float
    ) -> tuple[FloatArray, FloatArray]:
        """Each group's sums, in units in which the first has the variance of a count."""
        group, users = group_of(self.cells), self.cells["users"].to_numpy()
        counts, exposure = (
            np.bincount(group, users * one, self.n_groups) / dispersion for one in (amount, base)
        )
        return counts.clip(0), exposure + 1e-100


class _Layer(NamedTuple):
    """By group: a layer's amount per install, and the relative variances of its ratio.

    `elasticity` is how far, in logs, the amount follows that of the layer below.
    """

    amount: FloatArray
    variance: FloatArray
    install_variance: FloatArray
    elasticity: FloatArray

    def next_up(
        self,
        counts: FloatArray,
        exposure: FloatArray,
        dispersion: float,
        quality: FloatArray,
        slope_sd: float,
        factors: list[IntArray],
    ) -> "_Layer":
        """Pooled around a trend in `quality`: sources with more payers may have larger ones too."""
        expected = exposure * max(counts.sum(), 1e-9) / exposure.sum()
        weights = 1 / (1 + _SPREAD_AROUND_TREND**2 * expected)
        quality = quality - np.average(quality, weights=weights * expected)
        _, slope = fit_glm(
            np.column_stack([np.ones(len(counts)), quality]),
            counts,
            "poisson",
            weights=weights,
            offset=np.log(expected),
            ridge=np.array([1e-6, slope_sd**-2]),
        )
        slope_variance = 1 / ((weights * expected) @ quality**2 + slope_sd**-2)
        trend = np.exp(slope * quality)
        ratio = pooled_ratios(counts, exposure * trend, factors)
        amount = (self.amount * trend * ratio.mean).clip(1e-100)
        variance = ratio.relative_variance + slope_variance * (quality * ratio.borrowed) ** 2
        return _Layer(amount, variance, dispersion / amount, 1 + slope * ratio.borrowed)


def _cuts(each: FloatArray, users: FloatArray) -> list[float]:
    """The caps on a user's LTV under which _LAYER_SHARES of all revenue lie."""
    order = np.argsort(each)
    sizes, count = each[order].clip(0), users[order]
    capped = (sizes * count).cumsum() + sizes * (count.sum() - count.cumsum())
    if capped[-1] <= 0:
        return []
    shares = np.multiply(_LAYER_SHARES, capped[-1])
    return list(map(float, np.interp(shares, np.append(0, capped), np.append(0, sizes))))
