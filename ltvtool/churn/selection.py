"""Who goes on the at-risk list: the top so many, or enough for a precision or a recall."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import Field

from ltvtool.errors import InputError, UsageError
from ltvtool.options.churn import ListOptions

_MOST_USERS = 1e12


@dataclass(frozen=True)
class Selection:
    rule: Literal["share", "count", "precision", "recall"] = "share"
    amount: Annotated[float, Field(gt=0, le=_MOST_USERS)] = 0.1
    rank_by: Literal["risk", "revenue"] = "risk"

    def changed(self, options: ListOptions) -> Self:
        chosen = self
        if options.precision:
            chosen = type(self)("precision", options.precision)
        elif options.recall:
            chosen = type(self)("recall", options.recall)
        elif isinstance(options.top, int):
            chosen = replace(self, rule="count", amount=float(min(options.top, _MOST_USERS)))
        elif options.top:
            chosen = replace(self, rule="share", amount=options.top)
        chosen = replace(chosen, rank_by=options.rank_by or chosen.rank_by)
        if chosen.rank_by == "revenue" and chosen.rule in ("precision", "recall"):
            raise UsageError(f"--rank-by revenue goes with --top, not with --{chosen.rule}.")
        return chosen

    def flags(self, rows: pl.DataFrame, sampled: float = 1) -> pl.Series:
        """For rows that are a `sampled` share of each date's active users. Ties go by row order."""
        score = "revenue_at_risk" if self.rank_by == "revenue" else "p_churn"
        if rows[score].has_nulls():
            raise InputError("--rank-by revenue needs a log with revenue, or a --revenue-col.")
        place = pl.col(score).rank("ordinal", descending=True)
        return rows.select((place <= self._size(sampled)).over("as_of")).to_series()

    def _size(self, sampled: float) -> pl.Expr:
        """The chances are calibrated, so their sum over a list is the churners expected on it.

        That follows today's users, where a threshold from past dates would not.
        """
        churners = pl.col("p_churn").sort(descending=True).cum_sum()
        match self.rule:
            case "precision":
                return (churners >= self.amount * pl.int_range(1, pl.len() + 1)).sum()
            case "recall":
                return (churners < self.amount * churners.last()).sum() + 1
            case "share":
                return (pl.len() * self.amount).round(6).ceil()
            case "count":
                return pl.lit(math.ceil(self.amount * sampled))
