"""`train-ltv` for subscribers: trial conversion, and LTV per trial, per payer and per plan."""

from dataclasses import replace

import numpy as np
import polars as pl

from ltvtool.economics.campaigns import CampaignTerms
from ltvtool.economics.cells import ROAS_AGES, SIZE_CLASS, curve_column, logged_column, size_class
from ltvtool.economics.next_install import parents_of
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.subscriptions.table import VETERAN, Subscriptions
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.jobs.contractual import WITH_SUBSCRIBERS
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.ltv.totals import LtvSummary, PredictionTotals
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.ltv import PredictLtvOptions, TrainLtvOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.ltv.prediction import prediction_page
from ltvtool.report.pages.nouns import nouns_for
from ltvtool.report.pages.subscriptions.ltv import lifetime_page
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.result import Result
from ltvtool.subscriptions.lifetime import LifetimeValue, last_day_of
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.replay import metrics_of, replays, table_of
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.subscriptions.user_values import UserValues

USES = ("window", "horizon", "max_bias", "max_mape")

DEFAULT_HORIZON = 365

_CELL = ("install_date", "as_of", "horizon", "in_sample", "veteran")
_AGES_OF_A_CURVE = 12


def fit(data: Subscriptions, options: TrainLtvOptions) -> Result:
    _require_prices(data)
    assumed = options.renewals.assume_renewal
    windows, horizons = options.ages.settled(horizons=(DEFAULT_HORIZON,))
    model = SubscriptionModel(
        "ltv", Renewals.fit(data, assumed), horizons[-1], window=windows[-1], reading=data.reading
    )
    values = [LifetimeValue.of(model.renewals, data, horizon) for horizon in horizons]
    record = replays(data, horizons[-1], assumed)
    failed = failed_gates(options.gates, metrics_of(record))
    page = lifetime_page(model, data, values, record)
    return Result(page, table_of(record), model, failed_gates=failed)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, reading: ReadOptions
) -> Result:
    """`predicted_ltv` is the forecast from the window, and `updated_ltv` that from all so far."""
    options = given.chosen(PredictLtvOptions, "ltv")
    options.refuse_all_but({*options.model_fields_set} - {"explain"}, WITH_SUBSCRIBERS)
    _require_prices(data)
    asked = options.campaigns
    costs = None if asked.costs is None else read_costs(asked.costs, reading, asked)
    terms = CampaignTerms(asked.by, costs, asked.store_fee, asked.target_roas or 1.0)
    values = UserValues(model.renewals, data, model.horizon)
    rows, cells = _rows(model, data, values), _cells(model, data, values, terms.store_fee)
    attributes = [name for name in ("plan", *data.attributes) if name in rows.columns]
    keys = {*terms.columns, *parents_of(terms.by or terms.cost_columns)} & {*attributes}
    cells = rows.select(*_CELL, *sorted(keys)).hstack(cells)
    if options.since is not None:
        rows, cells = (it.filter(pl.col("install_date") >= options.since) for it in (rows, cells))
        if rows.is_empty():
            raise NotEnoughDataError(f"Nobody has signed up since {options.since}.")
    totals = PredictionTotals.of(cells, attributes)
    summary = LtvSummary.of([totals], terms, options.since, options.recent)
    shown = prediction_page(summary, model, nouns_for(True), bool(asked.target_roas), [])
    report = page(shown.title, model, data, [replace(shown, notes=[])])
    return Result(report, rows, tables={"campaigns": summary.campaigns.table})


def _rows(model: SubscriptionModel, data: Subscriptions, values: UserValues) -> pl.DataFrame:
    early, now = values.of(window=model.window), values.of()
    amounts = {
        "observed_revenue": early.past,
        "predicted_future": early.ahead,
        "predicted_ltv": early.past + early.ahead,
        "revenue_to_date": now.past,
        "updated_ltv": now.past + now.ahead,
    }
    firsts = data.rows.filter(pl.col("user_id").is_first_distinct())
    users = data.users().select("user_id", "install_day")
    users = users.join(
        firsts["user_id", "plan", "origin"], on="user_id", how="left", maintain_order="left"
    )
    rows = users.select(
        "user_id",
        install_date=pl.col("install_day").cast(pl.Date),
        **{name: amount[:, -1].round(6) for name, amount in amounts.items()},
        plan="plan",
        veteran=pl.col("origin").eq_missing(VETERAN),
        window=pl.lit(model.window, pl.Int32),
    )
    # What was over when it was predicted is no test of the prediction.
    is_over = last_day_of(users["install_day"].to_numpy(), model.horizon) <= data.as_of
    rows = stamped(rows, model, data, model.horizon)
    return rows.with_columns(pl.col("in_sample") | pl.Series(is_over))


def _cells(
    model: SubscriptionModel, data: Subscriptions, values: UserValues, store_fee: float
) -> pl.DataFrame:
    """Each user's amounts, as `economics.cells` names them."""
    spaced = np.linspace(0, model.horizon, _AGES_OF_A_CURVE, endpoint=False).astype(int).tolist()
    ages = sorted(age for age in {model.window, *ROAS_AGES, *spaced} if age < model.horizon)
    past, ahead, variance, shared_sd = values.of(ages, store_fee)
    ltv, lived = past + ahead, data.as_of - data.users()["install_day"].to_numpy()
    return pl.DataFrame(
        {
            "observed": past[:, ages.index(model.window)],
            "to_date": past[:, -1],
            **{curve_column(age): ltv[:, index] for index, age in enumerate(ages)},
            "ltv": ltv[:, -1],
            "predicted_future": ahead[:, -1],
            "future_variance": variance,
            "shared_error": shared_sd,
            **{
                logged_column(age): age <= np.minimum(lived, model.horizon - 1) for age in ROAS_AGES
            },
            SIZE_CLASS: size_class(ltv[:, -1]),
        }
    )


def _require_prices(data: Subscriptions) -> None:
    if not data.has_prices:
        raise NotEnoughDataError(
            "The table has no prices.", "Name their column with --revenue-col."
        )
