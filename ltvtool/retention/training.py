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
from ltvtool.retention.arpdau import Arpdau
from ltvtool.retention.curve import KNOTS, HazardCurve, at_periods, retention_of
from ltvtool.retention.forecast import check_enough, fit_curve
from ltvtool.retention.formulas import FORMULAS, FormulaFit, Trials
from ltvtool.retention.hyperparameters import GROUP_PSEUDO_COUNTS
from ltvtool.retention.model import AUTO, FittedCurve, RetentionModel
from ltvtool.retention.observations import Points
from ltvtool.retention.pooling import cohort_sd, group_curves
from ltvtool.retention.rhythm import Rhythm

_DEFAULT_HORIZONS = {"day": 180, "week": 52, "month": 24}
_OTHER_HORIZONS = (12, 180)  # In any other unit, twice the periods known, within these.


@dataclass(frozen=True)
class Training:
    """Cohorts cut to the periods that may be fitted, with the work that all models share."""

    cohorts: Cohorts
    survival: bool
    stated_kind: str | None

    @classmethod
    def of(cls, cohorts: Cohorts, through: int | None = None, kind: str | None = None) -> Self:
        if through is not None:
            fitted = pl.col("period") <= through
            groups = {group: cells.filter(fitted) for group, cells in cohorts.groups.items()}
            cohorts = replace(cohorts, cells=cohorts.cells.filter(fitted), groups=groups)
        training = cls(cohorts, _is_survival(cohorts, kind), kind)
        check_enough(training.points)
        return training

    @cached_property
    def points(self) -> Points:
        return Points.pooled(self.cohorts.cells)

    @cached_property
    def curve(self) -> HazardCurve:
        return self._shaped(fit_curve(self._even(self.points), sized=self.cohorts.sized))

    @cached_property
    def rhythm(self) -> Rhythm | None:
        return None if self.survival else Rhythm.found_in(self.points, self.cohorts.unit)

    @cached_property
    def between_cohorts(self) -> float:
        return cohort_sd(self.cohorts.cells)

    @cached_property
    def formula_fits(self) -> dict[str, FormulaFit]:
        """Of each formula that can be fitted."""
        fits = {}
        trials = self._trials(self.cohorts.cells)
        for name, formula in FORMULAS.items():
            with suppress(NotEnoughDataError):
                fits[name] = formula.fit(self.points, trials)
        return fits

    @property
    def has_standard_errors(self) -> bool:
        """Under the composite likelihood of activity, the curvature understates them."""
        return self.survival and self.cohorts.sized

    def model(
        self, name: str, horizon: int, *, grouped: bool = True, revenue: bool = True
    ) -> RetentionModel:
        cohorts = self.cohorts
        arpdau = Arpdau.measured(cohorts.cells) if revenue and cohorts.is_log else None
        parameters = {} if name == AUTO else dict(self._formula_fit(name).parameters)
        whole = _fitted(
            (), cohorts.cells, self.curve.widened(self.between_cohorts), parameters, arpdau
        )
        groups = self._groups(name, arpdau) if grouped and cohorts.groups else ()
        return RetentionModel(
            name=name,
            unit=cast(Any, cohorts.unit),
            retention_kind="survival" if self.survival else "active",
            horizon=horizon,
            fitted_through=int(self.points.periods[-1]),
            as_of=cohorts.as_of,
            knots=tuple(KNOTS.tolist()),
            by=cohorts.by if groups else (),
            whole=whole,
            groups=groups,
            is_shop=cohorts.is_shop,
            rhythm=self.rhythm,
            reading=cohorts.reading,
        )

    def _formula_fit(self, name: str) -> FormulaFit:
        """Of one formula, or the reason why there is none."""
        known = self.formula_fits.get(name)
        return known or FORMULAS[name].fit(self.points, self._trials(self.cohorts.cells))

    def _groups(self, name: str, arpdau: Arpdau | None) -> tuple[FittedCurve, ...]:
        groups = self.cohorts.groups
        points = [self._even(Points.pooled(cells)) for cells in groups.values()]
        curves = group_curves(points, self.curve)
        fitted = []
        pairs = zip(groups.items(), map(self._shaped, curves), strict=True)
        for (group, cells), curve in track(pairs, "Fitting groups", len(groups)):
            sd = cohort_sd(cells) if "cohort" in cells.columns else self.between_cohorts
            parameters = {} if name == AUTO else self._group_parameters(name, cells, curve)
            own = arpdau and arpdau.of_group(cells, float(self.points.active.sum()))
            fitted.append(_fitted(group, cells, curve.widened(sd), parameters, own))
        return tuple(fitted)

    def _group_parameters(
        self, name: str, cells: pl.DataFrame, pooled: HazardCurve
    ) -> dict[str, float]:
        periods = self.points.between(1).periods
        pseudo_counts = pl.DataFrame(
            {
                "period": periods.astype(np.int64),
                "active": GROUP_PSEUDO_COUNTS
                * retention_of(at_periods(pooled.log_hazard, periods)),
            }
        ).with_columns(users=GROUP_PSEUDO_COUNTS, cohort=pl.lit(""))
        both = pl.concat(
            part.select("period", "active", "users") for part in (cells, pseudo_counts)
        )
        trials = self._trials(cells).joined(self._trials(pseudo_counts))
        return dict(FORMULAS[name].fit(Points.pooled(both), trials).parameters)

    def _trials(self, cells: pl.DataFrame) -> Trials:
        return (
            Trials.of_survival(cells) if self.survival else Trials.of_activity(Points.pooled(cells))
        )

    def _even(self, points: Points) -> Points:
        return self.rhythm.taken_from(points) if self.rhythm else points

    def _shaped(self, curve: HazardCurve) -> HazardCurve:
        return curve.falling_from(1) if self.survival else curve


def default_horizon(cohorts: Cohorts, through: int | None) -> int:
    """The usual one, or far enough to show all of a table and something held out."""
    known = int(Points.pooled(cohorts.cells).periods.max(initial=0))
    usual = _DEFAULT_HORIZONS.get(cohorts.unit, int(np.clip(2 * known, *_OTHER_HORIZONS)))
    return usual if cohorts.is_log and (through or 0) < usual else max(usual, known)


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
    curve: HazardCurve,
    parameters: dict[str, float],
    arpdau: Arpdau | None,
) -> FittedCurve:
    points = Points.pooled(cells)
    return FittedCurve(
        group=group,
        users=max(points.size, 1),
        start=min(points.start, 1),
        # Rounded, so that the last bits of a matrix product cannot change the model's id.
        log_hazard=tuple(curve.log_hazard.round(7).tolist()),
        standard_error=tuple(curve.standard_error.round(7).tolist()),
        parameters=parameters,
        arpdau=arpdau,
    )
