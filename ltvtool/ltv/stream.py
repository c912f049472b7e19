"""The model of one stream of revenue after one window: who pays, times when and how much."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.fitting.boosting import Encoding, Matrix
from ltvtool.ltv.adjustments import Adjustments, fit_adjustments, no_adjustments
from ltvtool.ltv.intervals import Luck, fit_luck
from ltvtool.ltv.ledger import Floats, Integers, Ledger, in_units
from ltvtool.ltv.linear import fit_linear
from ltvtool.ltv.payback import Payback, PaybackFitter, first_guess
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.scorer import Scorer, fit_scorer


@dataclass(frozen=True)
class Forecast:
    """For each user, in money: revenue by band, the variance of its total from their own luck,
    and the standard error that they share with others. `chance` is that of any revenue."""

    by_band: Floats
    variance: Floats
    shared_error: Floats
    chance: Floats

    @property
    def total(self) -> Floats:
        return np.asarray(self.by_band.sum(axis=1))


@dataclass(frozen=True)
class Stream:
    """Money inside is in multiples of `unit`. `ad_share` is the part of it that is from ads."""

    unit: float
    money_columns: tuple[str, ...]
    encoding: Encoding
    scorer: Scorer
    adjustments: Adjustments
    payback: Payback
    luck: Luck
    ad_share: float = 0.0

    def inputs(self, features: pl.DataFrame) -> tuple[pl.DataFrame, Matrix]:
        scaled = in_units(features, self.money_columns, self.unit)
        return scaled, self.encoding.encode(scaled)

    def forecast(self, features: pl.DataFrame, install_days: Integers) -> Forecast:
        scaled, matrix = self.inputs(features)
        parts = self.scorer.parts(scaled, matrix)
        scores = self.adjustments.apply(self.scorer.score(parts), matrix, install_days)
        by_band = scores * self.payback.rates(install_days)
        total = by_band.sum(axis=1)
        doubt = np.interp(install_days, self.payback.days, self.payback.doubt)
        return Forecast(
            by_band=by_band * self.unit,
            variance=self.luck.variance(total) * self.unit**2,
            shared_error=total * doubt * self.unit,
            chance=parts["chance"],
        )


@dataclass(frozen=True)
class WindowModel:
    """The streams that follow one window, purchases first.

    `oldest_age` is how far the data showed the curve; the rest is extrapolated, from retention
    in a soft launch. `tier_bounds` are the values of predicted LTV that part the value tiers.
    """

    streams: tuple[Stream, ...]
    oldest_age: int
    is_soft_launch: bool
    tier_bounds: tuple[float, ...] = ()


def fit_stream(
    ledger: Ledger,
    columns: list[str],
    money_columns: tuple[str, ...],
    recipe: Recipe,
    shares: Mapping[str, float],
    fixed_payback: Payback | None = None,
) -> Stream:
    """A linear score gives a first payback curve; with it, every user gets a label for the trees;
    and what the trees' scores leave unexplained gives the final curve and its level."""
    matrix = Matrix.of(ledger.features.select(columns))
    install_days = ledger.install_days[ledger.cohort]
    adjustments = no_adjustments(ledger)
    payback = fixed_payback or first_guess(ledger, np.ones((len(ledger.cohort), 1)))
    linear = fit_linear(ledger, payback.so_far(ledger).sum(axis=1))
    fitter = None if fixed_payback else PaybackFitter(ledger, recipe.immature != "off")
    if fitter:
        plain = linear.score(ledger.features, ledger.source, ledger.window)
        payback = fitter.fit(adjustments.apply(plain, matrix, install_days), payback, quick=True)
    if fitter and recipe.immature != "off":
        # Again with attributes, or a change in who installs would pass for a change in the game.
        grouped = fit_adjustments(ledger, plain, matrix, payback, follow_time=False)
        payback = fitter.fit(grouped.apply(plain, matrix, install_days), payback, quick=True)

    scorer, score = fit_scorer(ledger, matrix, linear, payback, recipe, shares)
    scores = adjustments.apply(score, matrix, install_days)
    if fitter and recipe.calibrate:
        payback = fitter.fit(scores, payback, quick=True)
        adjustments = fit_adjustments(ledger, score, matrix, payback, recipe.immature != "off")
        scores = adjustments.apply(score, matrix, install_days)
        payback = fitter.fit(scores, payback)
    return Stream(
        unit=ledger.unit,
        money_columns=money_columns,
        encoding=matrix.encoding,
        scorer=scorer,
        adjustments=adjustments,
        payback=payback,
        luck=fit_luck(ledger, scores, payback),
    )
