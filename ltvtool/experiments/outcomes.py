"""What each enrolled user did before they entered the experiment, and from then on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE, Shard
from ltvtool.arrays import BoolArray, FloatArray
from ltvtool.economics.net_revenue import net_of_fee
from ltvtool.experiments.enrolment import assignments
from ltvtool.features.installs import Installs
from ltvtool.options.compare import Design
from ltvtool.sampling import stable_draw

BEFORE, ATTRIBUTE = "before:", "attribute:"
_LOOKBACKS = (7, 30, 100_000)  # Days before entry. The last is all of them.


def band_column(first_day: int) -> str:
    return f"revenue from day {first_day}"


@dataclass(frozen=True)
class Tracking:
    """Days count from each user's entry. Revenue through `horizon` is summed in `bands` of days."""

    design: Design
    installs: Installs
    store_fee: float
    horizon: int
    bands: Sequence[int]
    retention_days: Sequence[int]
    attributes: Sequence[str]

    def of_shard(self, shard: Shard) -> pl.DataFrame:
        """A row per enrolled user. Retention is NaN on a day that is yet to come, or was lost."""
        assigned = assignments(self.design, self.installs, shard)
        entry, days = assigned["entry"].fill_null(0).to_numpy(), shard.days
        user = days["user"].to_numpy()
        day = days["day"].to_numpy() - entry[user]
        gross, ads = (days[name].to_numpy() / MONEY_SCALE for name in ("revenue", "ad_revenue"))
        revenue = net_of_fee(gross - ads, ads, self.store_fee)
        is_active, has_bought = (days[name].to_numpy() > 0 for name in ("events", "purchases"))

        def total(rows: BoolArray, values: FloatArray | None = None) -> FloatArray:
            weights = None if values is None else values[rows]
            return np.bincount(user[rows], weights, len(entry)).astype(np.float64)

        columns = {
            "revenue_to_date": total(day >= 0, revenue),
            "payer_conversion": total((day >= 0) & has_bought).clip(0, 1),
            "repeat_rate": (total((day >= 0) & has_bought) > 1) * 1.0,
        }
        for first, end in zip(self.bands, [*self.bands[1:], self.horizon + 1], strict=True):
            columns[band_column(first)] = total((day >= first) & (day < end), revenue)
        lost = self.installs.outages.missing("activity")
        for age in self.retention_days:
            is_seen = (entry + age <= shard.as_of) & ~lost.is_lost(entry + age)
            returned = total((day == age) & is_active)
            columns[f"retention_d{age}"] = np.where(is_seen, returned, np.nan)
        if self.design.has_existing_users:
            for n_days in _LOOKBACKS:
                lately = (day < 0) & (day >= -n_days)
                columns[f"{BEFORE}revenue in {n_days}"] = total(lately, revenue).clip(0)
                columns[f"{BEFORE}visits in {n_days}"] = total(lately & is_active)
                columns[f"{BEFORE}has paid in {n_days}"] = total(lately & has_bought).clip(0, 1)
            columns[f"{BEFORE}is new"] = 1.0 * (shard.users["install_day"].to_numpy() == entry)
        attributes = shard.attributes(pl.lit(shard.as_of))
        users = pl.DataFrame(columns).with_columns(
            *(attributes[name].alias(ATTRIBUTE + name) for name in self.attributes),
            shard.users["user_id"],
            draw=stable_draw(shard.users["user_id"]),
        )
        return users.filter(assigned["is_in"])
