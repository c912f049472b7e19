"""`fit-retention` for subscribers: the share still subscribed, observed and forecast."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ltvtool.days import DAYS_PER_PERIOD, parse_duration
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.subscriptions.periods import MONTH, WEEK, YEAR
from ltvtool.features.subscriptions.table import IS_STARTER, Subscriptions
from ltvtool.jobs.contractual import WITH_SUBSCRIBERS
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.jobs.fit_retention import fit_retention
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.options.retention import DecisionOptions, FitRetentionOptions, PredictRetentionOptions
from ltvtool.report.pages.subscriptions.retention import survival_page
from ltvtool.result import Result
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.saved import SubscriptionModel, Unit
from ltvtool.subscriptions.survival import kaplan_meier, survival_curves

_DECISIONS = ("store_fee", "cpi")
_OF_A_FORMULA = ("fit_through", "arpdau", "ad_share", "installs", "target_dau")
USES = (*_DECISIONS, *_OF_A_FORMULA, "model", "period", "horizon", "by", "revenue")

_DAYS: dict[str, float] = {**DAYS_PER_PERIOD, "year": YEAR}  # type: ignore[dict-item]
_HORIZONS = {"day": 365, "week": 52, "month": 24, "year": 10}
_MOST_PERIODS = 1_100
_MOST_PLANS = 12
_FEWEST_AT_RISK = 20


def fit(data: Subscriptions, options: FitRetentionOptions) -> Result:
    unit = options.period or _usual_unit(data.main_period)
    horizon = _periods(options.horizon or _HORIZONS[unit], unit)
    given = options.flattened()
    if options.model != "auto" or given.keys() & {*_OF_A_FORMULA}:
        return _by_formula(data, options, unit, horizon)
    renewals = Renewals.fit(data, options.renewals.assume_renewal)
    model = SubscriptionModel(
        "retention", renewals, horizon, unit, by=options.by, reading=data.reading
    )
    return _curves(model, data, horizon, options.decisions, options.revenue)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, _: ReadOptions
) -> Result:
    options = given.chosen(PredictRetentionOptions, "retention")
    options.refuse_anywhere_but((*_DECISIONS, "horizon", "burn_in"), WITH_SUBSCRIBERS)
    horizon = _periods(options.horizon or model.horizon, model.unit)
    return _curves(model, data, horizon, options.decisions, with_revenue=True)


def _usual_unit(period: float) -> Unit:
    return (
        "year" if period >= YEAR else "week" if period % WEEK == 0 and period < MONTH else "month"
    )


def _periods(given: int | str, unit: Unit) -> int:
    days = parse_duration(given, "--horizon")
    periods = days if str(given).strip().isdecimal() else max(round(days / _DAYS[unit]), 1)
    if periods > _MOST_PERIODS or periods * _DAYS[unit] > 100 * YEAR:
        raise UsageError(
            f"--horizon {given} is past the limit of {_MOST_PERIODS:,} periods, or 100 years."
        )
    return periods


def _curves(
    model: SubscriptionModel,
    data: Subscriptions,
    horizon: int,
    decisions: DecisionOptions,
    with_revenue: bool,
) -> Result:
    """Everyone's curve comes first, as the group `all`."""
    by: Sequence[str] = model.by or ["plan"] * (1 < data.rows["plan"].n_unique() <= _MOST_PLANS)
    curves = [
        survival_curves(model.renewals, data, _DAYS[model.unit], horizon, keys)
        for keys in ([[], by] if by else [[]])
    ]
    table = pl.concat(curves, how="diagonal").select(*by, pl.exclude(by))
    if not (with_revenue and data.has_prices):
        table = table.drop("ltv_gross", "ltv_lower", "ltv_upper")
    elif decisions.store_fee:
        table = table.with_columns(ltv_net=pl.col("ltv_gross") * (1 - decisions.store_fee))
    table = stamped(table.with_columns(unit=pl.lit(model.unit)), model, data, horizon)
    return Result(survival_page(model, data, table, by, decisions), table, model)


def _by_formula(
    data: Subscriptions, options: FitRetentionOptions, unit: Unit, horizon: int
) -> Result:
    """A named curve, such as sbg, through the Kaplan-Meier estimate."""
    options.refuse_all_but(
        {*options.model_fields_set} - {"by"}, "with a named curve of subscribers"
    )
    options.renewals.refuse_all_but((), "with a named curve")
    starters = data.rows.filter(IS_STARTER)
    curve = kaplan_meier(starters, data, _DAYS[unit], _MOST_PERIODS)
    known = curve.filter(pl.col("period") > 0, pl.col("users") >= _FEWEST_AT_RISK)
    if known.is_empty():
        raise NotEnoughDataError(f"Too few subscriptions are a {unit} old.")
    own = {name: value for name, value in options.flattened().items() if name in USES}
    own |= {"points": dict(known.select("period", "observed").rows()), "horizon": horizon}
    own |= {"kind": "survival", "cohort_size": known["users"].to_numpy().mean().astype(int).item()}
    own["period"] = None if unit == "year" else unit
    fitted = fit_retention(options=FitRetentionOptions.of(own))
    notes = [*data.notes, *fitted.report.notes]
    return replace(fitted, report=replace(fitted.report, as_of=data.as_of_date, notes=notes))
