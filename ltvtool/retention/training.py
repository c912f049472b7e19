"""From cohorts to fitted models: the default forecast, and each named formula."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl

from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.features.cohorts import Cohorts
from ltvtool.progress import track
from ltvtool.retention.curves import FORMULAS, Estimate, Trials
from ltvtool.retention.earnings import earnings_of, group_earnings
from ltvtool.retention.forecast import Curve, check_enough, fit_curve
from ltvtool.retention.model import AUTO, MODELS, Earnings, FittedCurve, RetentionModel, Spec
from ltvtool.retention.points import Points
from ltvtool.retention.pooling import cohort_spread, group_curves
from ltvtool.retention.shapes import KNOTS, at_periods, retention_of

KINDS = ("active", "survival")

# A formula fitted to a group also sees this many imagined users, who follow its pooled curve.
_IMAGINED_USERS = 200.0


@dataclass(frozen=True)
class Training:
    """Cohorts cut to the periods that may be fitted, with the work that all models share."""

    cohorts: Cohorts
    survival: bool

    @classmethod
    def of(cls, cohorts: Cohorts, through: int | None = None, kind: str | None = None) -> Self:
        if through is not None:
            fitted = pl.col("period") <= through
            groups = {group: cells.filter(fitted) for group, cells in cohorts.groups.items()}
            cohorts = replace(cohorts, cells=cohorts.cells.filter(fitted), groups=groups)
        training = cls(cohorts, _is_survival(cohorts, kind))
        check_enough(training.points)
        return training

    @cached_property
    def points(self) -> Points:
        return Points.pooled(self.cohorts.cells)

    @cached_property
    def curve(self) -> Curve:
        return self._shaped(fit_curve(self.points, sized=self.cohorts.sized))

    @cached_property
    def spread(self) -> float:
        return cohort_spread(self.cohorts.cells)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Of each formula that can be fitted."""
        estimates = {}
        trials = self._trials(self.cohorts.cells)
        for name, formula in FORMULAS.items():
            with suppress(NotEnoughDataError):
                estimates[name] = formula.fit(self.points, trials)
        return estimates

    def estimate(self, name: str) -> Estimate:
        """Of one formula, or the reason why there is none."""
        known = self.estimates.get(name)
        return known or FORMULAS[name].fit(self.points, self._trials(self.cohorts.cells))

    def model(
        self, name: str, horizon: int, *, grouped: bool = True, revenue: bool = True
    ) -> RetentionModel:
        cohorts = self.cohorts
        earnings = earnings_of(cohorts.cells) if revenue and cohorts.is_log else None
        parameters = {} if name == AUTO else dict(self.estimate(name).parameters)
        whole = _fitted((), cohorts.cells, self.curve.widened(self.spread), parameters, earnings)
        groups = self._groups(name, earnings) if grouped and cohorts.groups else ()
        spec = Spec(
            model=name,
            unit=cast(Any, cohorts.unit),
            retention_kind="survival" if self.survival else "active",
            horizon=horizon,
            fitted_through=int(self.points.periods[-1]),
            as_of=cohorts.as_of,
            knots=tuple(KNOTS.tolist()),
            by=cohorts.by if groups else (),
            whole=whole,
            groups=groups,
        )
        return RetentionModel(spec, reading=cohorts.reading)

    def _groups(self, name: str, earnings: Earnings | None) -> tuple[FittedCurve, ...]:
        groups = self.cohorts.groups
        curves = group_curves([Points.pooled(cells) for cells in groups.values()], self.curve)
        fitted = []
        pairs = zip(groups.items(), map(self._shaped, curves), strict=True)
        for (group, cells), curve in track(pairs, "Fitting groups", len(groups)):
            spread = cohort_spread(cells) if "cohort" in cells.columns else self.spread
            parameters = {} if name == AUTO else self._group_parameters(name, cells, curve)
            own = earnings and group_earnings(cells, earnings, float(self.points.active.sum()))
            fitted.append(_fitted(group, cells, curve.widened(spread), parameters, own))
        return tuple(fitted)

    def _group_parameters(self, name: str, cells: pl.DataFrame, pooled: Curve) -> dict[str, float]:
        periods = self.points.between(1).periods
        imagined = pl.DataFrame(
            {
                "period": periods.astype(np.int64),
                "active": _IMAGINED_USERS * retention_of(at_periods(pooled.loss, periods)),
            }
        ).with_columns(users=_IMAGINED_USERS, cohort=pl.lit(""))
        both = pl.concat(part.select("period", "active", "users") for part in (cells, imagined))
        trials = self._trials(cells).joined(self._trials(imagined))
        return dict(FORMULAS[name].fit(Points.pooled(both), trials).parameters)

    def _trials(self, cells: pl.DataFrame) -> Trials:
        return (
            Trials.of_survival(cells) if self.survival else Trials.of_activity(Points.pooled(cells))
        )

    def _shaped(self, curve: Curve) -> Curve:
        return curve.falling_from(1) if self.survival else curve


def check_choices(model: str, kind: str | None) -> None:
    if model not in MODELS:
        raise UsageError(f"--model {model} is not one of {', '.join(MODELS)}.")
    if kind not in (None, *KINDS):
        raise UsageError(f"--kind {kind} is not active or survival.")


def _is_survival(cohorts: Cohorts, kind: str | None) -> bool:
    """Unless stated, a table is of survivors if it follows the same users and never rises."""
    if cohorts.is_log and kind == "survival":
        raise UsageError(
            "--kind survival applies to tables: a log cannot tell who has left for good.",
            hint="For a log of monthly renewals, use --period month.",
        )
    if cohorts.is_log or kind == "active":
        return False
    cells = cohorts.cells.filter(pl.col("period") > 0).sort("cohort", "period")
    rises = cells.filter((pl.col("active") / pl.col("users")).diff().over("cohort") > 1e-9)
    if kind == "survival" and rises.height:
        cohort, period = rises.select("cohort", "period").row(0)
        raise InputError(
            f"Survival cannot rise, but {cohort or 'the curve'} does in {cohorts.unit} {period}.",
            hint="If users who miss a period may come back, use --kind active.",
        )
    same_users = cells.select((pl.col("users").n_unique().over("cohort") == 1).all()).item()
    return kind == "survival" or (rises.is_empty() and bool(same_users))


def _fitted(
    group: tuple[str, ...],
    cells: pl.DataFrame,
    curve: Curve,
    parameters: dict[str, float],
    earnings: Earnings | None,
) -> FittedCurve:
    points = Points.pooled(cells)
    return FittedCurve(
        group=group,
        users=max(points.size, 1),
        start=min(points.start, 1),
        # Rounded, so that the last bits of a matrix product cannot change the model's id.
        loss=tuple(curve.loss.round(7).tolist()),
        doubt=tuple(curve.doubt.round(7).tolist()),
        parameters=parameters,
        earnings=earnings,
    )
