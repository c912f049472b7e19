"""LTV predictions summed as they are made, so that no report needs every user in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Self

import polars as pl
import polars.selectors as cs

from ltvtool.days import day_number
from ltvtool.economics.campaigns import Campaigns, CampaignTerms, value_campaigns
from ltvtool.economics.cells import ROAS_AGES
from ltvtool.economics.next_install import parents_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.table import FeatureTable
from ltvtool.groups import check_group_names
from ltvtool.ltv.amounts import net_amounts
from ltvtool.ltv.curves import age_column, updated_column
from ltvtool.ltv.intervals import group_quantiles
from ltvtool.ltv.models.windowed import WindowedModel
from ltvtool.ltv.prediction import prediction_table

_EARLY_AGES = (0, 3, *ROAS_AGES)  # With the model's checkpoints, enough to find the payback day.
_CELL = ("install_date", "as_of", "horizon", "in_sample", "veteran")
_GROUPABLE = ("window", "value_tier")
_SUM_SCALE = 1e9  # Amounts are summed as integers, so that no total depends on the shards.


@dataclass(frozen=True)
class PredictionTotals:
    """As `economics.cells` describes them, by the attributes that group users or match costs."""

    cells: pl.DataFrame
    attributes: list[str]

    @classmethod
    def of(cls, users: pl.DataFrame, attributes: list[str]) -> Self:
        """From a row per user, with the amounts and all that tells one cell from another."""
        amounts = cs.float() - cs.by_name(attributes, require_all=False)
        exact = users.with_columns((amounts * _SUM_SCALE).round().cast(pl.Int128), users=1)
        return cls(exact.group_by(users.select(~amounts).columns).sum(), attributes)


@dataclass(frozen=True)
class LtvSummary:
    """What `predict` reports. The counts are of everyone scored, and the rest of new installs."""

    as_of: date
    n_users: int
    n_in_sample: int
    n_veterans: int
    first_install: date
    last_install: date
    whole: Campaigns
    campaigns: Campaigns

    @classmethod
    def of(
        cls,
        pieces: Sequence[PredictionTotals],
        terms: CampaignTerms,
        since: date | None,
        recent_days: int | None,
    ) -> Self:
        cells, attributes = _summed(pieces), pieces[0].attributes
        installs = cells.filter(~pl.col("veteran"))
        if installs.is_empty():
            raise NotEnoughDataError("Every scored user counts as a veteran.", "Pass --burn-in 0.")
        earlier = None
        if recent_days is not None:
            since = installs["install_date"][-1] - timedelta(recent_days - 1)
            earlier = installs.filter(pl.col("install_date") < since)
            installs = installs.filter(pl.col("install_date") >= since)
        terms = terms.for_installs(attributes, since)
        check_group_names(["install_date", *attributes, *_GROUPABLE], terms.by, attributes)
        value = partial(value_campaigns, installs, cells["horizon"][0], quantiles=group_quantiles)
        return cls(
            as_of=cells["as_of"][0],
            n_users=int(cells["users"].sum()),
            n_in_sample=int(cells.filter("in_sample")["users"].sum()),
            n_veterans=int(cells.filter("veteran")["users"].sum()),
            first_install=installs["install_date"][0],
            last_install=installs["install_date"][-1],
            whole=value((), replace(terms, by=(), costs=None)),
            campaigns=value(attributes, terms, earlier=earlier),
        )


def score_and_sum(
    model: WindowedModel,
    terms: CampaignTerms,
    explain: bool,
    since: date | None,
    table: FeatureTable,
) -> tuple[pl.DataFrame, PredictionTotals] | None:
    """A row per user of one piece of the table, and their totals in cells."""
    if since is not None:
        table = table.keep_users(pl.col("install_day") >= day_number(since))
    if table.users.is_empty():
        return None
    early_ages = {age for age in _EARLY_AGES if age < model.features.horizon}
    early_ages -= {*model.checkpoints}
    rows = prediction_table(model, table, sorted(early_ages), explain, updated_curve=True)
    attributes = [*table.spec.attribute_columns.values()]
    keys = [*terms.columns, *parents_of(terms.by or terms.cost_columns)]
    keys = [name for name in dict.fromkeys(keys) if name in [*attributes, *_GROUPABLE]]
    amounts = net_amounts(rows, table, terms.store_fee)
    totals = PredictionTotals.of(rows.select(*_CELL, *keys).hstack(amounts), attributes)
    unasked = {*early_ages, *model.checkpoints} - {*model.horizons}
    return rows.drop(
        *map(age_column, early_ages - {*model.horizons}), *map(updated_column, unasked)
    ), totals


def _summed(pieces: Sequence[PredictionTotals]) -> pl.DataFrame:
    """In order of install date, with amounts as money again."""
    amounts = cs.by_dtype(pl.Int128)
    cell = pieces[0].cells.drop(amounts, "users").columns
    cells = pl.concat(piece.cells for piece in pieces).group_by(cell).sum().sort(cell)
    return cells.with_columns(amounts.cast(pl.Float64) / _SUM_SCALE)
