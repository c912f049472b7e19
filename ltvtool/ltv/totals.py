"""LTV predictions summed as they are made, so that no report needs every user in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import polars as pl
import polars.selectors as cs

from ltvtool.days import day_number
from ltvtool.economics.campaigns import Campaigns, CampaignTerms, value_campaigns
from ltvtool.errors import NotEnoughDataError
from ltvtool.features.table import FeatureTable
from ltvtool.groups import check_group_names, with_groups
from ltvtool.ltv.curves import age_column
from ltvtool.ltv.group_value import group_value
from ltvtool.ltv.model import LtvModel
from ltvtool.ltv.prediction import prediction_table

_EARLY_AGES = (0, 1, 3, 7)  # With the model's checkpoints, enough to find the payback day.
_CELL = ("install_date", "as_of", "horizon", "in_sample", "veteran")
_GROUPABLE = ("window", "value_tier")
_SUM_SCALE = 1e9  # Amounts are summed as integers, so that no total depends on the shards.


@dataclass(frozen=True)
class PredictionTotals:
    """A cell per install date and value of the attributes that group users or match costs."""

    cells: pl.DataFrame
    attributes: list[str]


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
        if recent_days is not None:
            since = installs["install_date"][-1] - timedelta(recent_days - 1)
            installs = installs.filter(pl.col("install_date") >= since)
        terms = terms.for_installs(attributes, since)
        check_group_names(["install_date", *attributes, *_GROUPABLE], terms.by, attributes)
        installs = with_groups(installs, terms.by, attributes)
        return cls(
            as_of=cells["as_of"][0],
            n_users=int(cells["users"].sum()),
            n_in_sample=int(cells.filter("in_sample")["users"].sum()),
            n_veterans=int(cells.filter("veteran")["users"].sum()),
            first_install=installs["install_date"][0],
            last_install=installs["install_date"][-1],
            whole=value_campaigns(installs, (), replace(terms, by=(), costs=None), group_value),
            campaigns=value_campaigns(installs, attributes, terms, group_value),
        )


def score_and_sum(
    model: LtvModel, keys: Sequence[str], explain: bool, since: date | None, table: FeatureTable
) -> tuple[pl.DataFrame, PredictionTotals] | None:
    """A row per user of one piece of the table, and their totals by the attributes in `keys`."""
    if since is not None:
        table = table.keep_users(pl.col("install_day") >= day_number(since))
    if table.users.is_empty():
        return None
    early_ages = {age for age in _EARLY_AGES if age < model.features.horizon}
    early_ages -= {*model.checkpoints}
    rows = prediction_table(model, table, sorted(early_ages), explain)
    attributes = [*table.spec.attribute_columns.values()]
    cell = [*_CELL, *(name for name in keys if name in [*attributes, *_GROUPABLE])]
    amounts = cs.starts_with("observed_", "predicted_") - cs.by_name(attributes)
    amounts |= cs.by_name("future_variance", "shared_error")
    exact = rows.select(*cell, (amounts * _SUM_SCALE).round().cast(pl.Int128), users=1)
    totals = PredictionTotals(exact.group_by(cell).sum(), attributes)
    return rows.drop(map(age_column, early_ages)), totals


def _summed(pieces: Sequence[PredictionTotals]) -> pl.DataFrame:
    """In order of install date, with amounts as money again."""
    amounts = cs.by_dtype(pl.Int128)
    cell = pieces[0].cells.drop(amounts, "users").columns
    cells = pl.concat(piece.cells for piece in pieces).group_by(cell).sum().sort(cell)
    return cells.with_columns(amounts.cast(pl.Float64) / _SUM_SCALE)
