"""A model carried to a horizon, beside what was observed: the table that is written out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ltvtool.economics.active_users import InstallPlan
from ltvtool.errors import InputError, UsageError
from ltvtool.features.cohorts import Cohorts
from ltvtool.options.retention import DecisionOptions
from ltvtool.retention.curve import CurveForecast, with_sampling_noise
from ltvtool.retention.metrics import OUTCOME, RetentionMetrics, retention_metrics
from ltvtool.retention.model import FittedCurve, RetentionModel
from ltvtool.retention.observations import Points
from ltvtool.retention.outlook import RetentionOutlook

MAX_ROWS = 5_000_000

COLUMNS: dict[str, type[pl.DataType]] = {
    "period": pl.Int64,
    "observed": pl.Float64,
    "users": pl.Int64,
    "predicted": pl.Float64,
    "lower": pl.Float64,
    "upper": pl.Float64,
    "active_periods": pl.Float64,
    "ltv_gross": pl.Float64,
    "ltv_net": pl.Float64,
    "dau": pl.Float64,
    "dau_lower": pl.Float64,
    "dau_upper": pl.Float64,
    "in_sample": pl.Boolean,
    "group": pl.String,
    "grouped_by": pl.String,
    "unit": pl.String,
    "fitted_through": pl.Int64,
    "as_of": pl.Date,
    "horizon": pl.Int64,
    "model_id": pl.String,
}


@dataclass(frozen=True)
class Projection:
    """`cohorts` are what is observed, and `plan` the installs that `asked` names."""

    model: RetentionModel
    cohorts: Cohorts | None
    horizon: int
    asked: DecisionOptions
    plan: InstallPlan | None

    def __post_init__(self) -> None:
        model = self.model
        if (n_rows := len(model.groups) * (self.horizon + 1)) > MAX_ROWS:
            raise UsageError(f"--by and --horizon make {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
        if taken := [name for name in model.by if name in COLUMNS and model.by != ("group",)]:
            raise InputError(f"--by {taken[0]}: the output needs that name. Rename the column.")

    @cached_property
    def whole(self) -> RetentionOutlook:
        return self._outlook(self.model.whole, 1)

    @cached_property
    def groups(self) -> list[tuple[FittedCurve, RetentionOutlook]]:
        """Planned installs are shared among the groups as their users are."""
        model = self.model
        known = {curve.group for curve in model.groups}
        unknown = (
            replace(model.whole, group=group, users=max(Points.pooled(cells).size, 1))
            for group, cells in (self.cohorts.groups.items() if self.cohorts else ())
            if group not in known
        )
        curves = [*model.groups, *unknown]
        everyone = sum(curve.users for curve in curves)
        return [(curve, self._outlook(curve, curve.users / everyone)) for curve in curves]

    @cached_property
    def is_new_data(self) -> bool:
        """Whether all are known to have installed after the fit. Cohorts are named by date."""
        cohorts, as_of = self.cohorts, self.model.as_of
        if cohorts is None or as_of is None or not cohorts.is_log:
            return False
        return bool((cohorts.cells["cohort"] > as_of.isoformat()).all())

    @cached_property
    def observed_rates(self) -> dict[int, float]:
        """Of everyone, by period."""
        if self.cohorts is None:
            return {}
        points = Points.pooled(self.cohorts.cells).between(0, self.horizon)
        return dict(zip(points.periods.astype(int).tolist(), points.rates.tolist(), strict=True))

    @cached_property
    def cohort_forecast(self) -> CurveForecast:
        """Everyone's retention, with the interval of what a cohort of their number would show."""
        return with_sampling_noise(self.whole.retention, self.model.whole.users)

    def metrics(self) -> RetentionMetrics | None:
        return retention_metrics(self._observed_rows) if self._observed_rows.height else None

    @property
    def is_partly_fitted(self) -> bool:
        """Whether the fit may have seen some of what `metrics` measures."""
        return self._observed_rows["in_sample"].any()

    @cached_property
    def table(self) -> pl.DataFrame:
        model = self.model
        if model.groups:
            cells = self.cohorts.groups if self.cohorts else {}
            parts = [
                self._rows(curve, outlook, cells.get(curve.group)) for curve, outlook in self.groups
            ]
        else:
            everyone = self.cohorts.cells if self.cohorts else None
            parts = [self._rows(model.whole, self.whole, everyone)]
        is_fitted = pl.col("observed").is_not_null() & (pl.col("period") <= model.fitted_through)
        rows = pl.concat(parts).with_columns(pl.col("observed", "users").fill_nan(None))
        rows = rows.with_columns(
            pl.col("users").round(),
            in_sample=is_fitted & (not self.is_new_data),
            unit=pl.lit(model.unit),
            fitted_through=model.fitted_through,
            as_of=pl.lit(model.as_of),
            horizon=self.horizon,
            model_id=pl.lit(self.model.model_id),
        )
        if model.by:
            rows = rows.with_columns(
                group=pl.concat_str(model.by, separator=" / "),
                grouped_by=pl.lit(",".join(model.by)),
            )
        known = {name: dtype for name, dtype in COLUMNS.items() if name in rows.columns}
        return rows.cast(pl.Schema(known)).select(list(dict.fromkeys([*model.by, *known])))

    @cached_property
    def _observed_rows(self) -> pl.DataFrame:
        return self.table.filter(pl.col("period") > 0, pl.col(OUTCOME).is_not_null())

    def _outlook(self, curve: FittedCurve, share: float) -> RetentionOutlook:
        model, horizon = self.model, self.horizon
        retention, arpdau = model.forecast(horizon, curve), model.arpdau(horizon, curve)
        return RetentionOutlook.of(retention, arpdau, self.asked, self.plan, share)

    def _rows(
        self, curve: FittedCurve, outlook: RetentionOutlook, cells: pl.DataFrame | None
    ) -> pl.DataFrame:
        observed, users = np.full((2, self.horizon + 1), np.nan)
        if cells is not None:
            points = Points.pooled(cells).between(0, self.horizon)
            periods = points.periods.astype(np.int64)
            observed[periods], users[periods] = points.rates, points.users
        columns: dict[str, Any] = {
            "period": np.arange(self.horizon + 1),
            "observed": observed,
            "users": users,
            **vars(with_sampling_noise(outlook.retention, curve.users)),
            "active_periods": outlook.active_periods.predicted,
        }
        if outlook.gross_ltv and outlook.ltv:
            columns["ltv_gross"] = outlook.gross_ltv.predicted
            columns[f"ltv_{outlook.basis}"] = outlook.ltv.predicted
        if active := outlook.active_users:
            columns |= {
                "dau": active.predicted,
                "dau_lower": active.lower,
                "dau_upper": active.upper,
            }
        return pl.DataFrame(columns | dict(zip(self.model.by, curve.group, strict=False)))
