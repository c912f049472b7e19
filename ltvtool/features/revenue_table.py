"""A cohort table of cumulative revenue, once it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.days import Period
from ltvtool.features.cohorts import period_start
from ltvtool.notes import Note

# Of the input and of the results. A group cannot have one of these names.
OWN_COLUMNS = frozenset(
    """cohort installs spend revenue_to_date ltv_per_install lower upper roas_to_date roas
    roas_lower roas_upper payback_day install_date""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class RevenueTable:
    """`rows` has `cohort` (a date), the `groups`, `installs` and maybe `spend`.

    `cumulative` is rows by `ages`: all that the row's installs brought through that day of their
    lives, and NaN from where it is unknown. A band is the ages after one of `ages` and through the
    next. A known cell holds nothing from after `as_of`, so a row's last may be partial.
    """

    rows: pl.DataFrame
    groups: tuple[str, ...]
    ages: IntArray
    cumulative: FloatArray
    period: Period
    as_of: int
    ad_share: float = 0.0
    notes: Sequence[Note] = ()

    @cached_property
    def installs(self) -> FloatArray:
        return self.rows["installs"].cast(pl.Float64).to_numpy()

    @cached_property
    def starts(self) -> IntArray:
        return self.rows["cohort"].cast(pl.Int64).to_numpy()

    @cached_property
    def ends(self) -> IntArray:
        """Each row's last day of installs."""
        return np.asarray(period_start(self.starts, np.ones_like(self.starts), self.period) - 1)

    @cached_property
    def band_starts(self) -> IntArray:
        return np.append(0, self.ages[:-1] + 1)

    @cached_property
    def is_known(self) -> BoolArray:
        return np.asarray(~np.isnan(self.cumulative))

    @cached_property
    def earned(self) -> FloatArray:
        """Rows by bands, with 0 where it is unknown."""
        return np.nan_to_num(np.diff(self.cumulative, axis=1, prepend=0))

    @cached_property
    def finish_days(self) -> IntArray:
        """Rows by ages: the day on which the row's last install reaches that age."""
        return self.ends[:, None] + self.ages

    def cut(self, as_of: int) -> "RevenueTable":
        """The cells that had finished by that day, of the cohorts that had begun."""
        kept = self.starts <= as_of
        cumulative = np.where(self.finish_days <= as_of, self.cumulative, np.nan)
        return replace(self, rows=self.rows.filter(kept), cumulative=cumulative[kept], as_of=as_of)

    @property
    def coarsest_groups(self) -> tuple[str, ...]:
        """The column that splits the rows into the fewest groups, if any splits them."""
        counts = {name: self.rows[name].n_unique() for name in self.groups}
        return tuple(sorted((it for it in counts if counts[it] > 1), key=counts.__getitem__)[:1])

    def numbered(self, names: Sequence[str]) -> IntArray:
        """Each row's group among those that these columns make, from 0."""
        return (
            self.rows.select(pl.struct(names).rank("dense").cast(pl.Int64) - 1)
            .to_series()
            .to_numpy()
        )
