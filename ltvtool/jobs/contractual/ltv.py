"""`train-ltv` for subscribers: trial conversion, and LTV per trial, per payer and per plan."""

import polars as pl

from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.jobs.contractual import WITH_SUBSCRIBERS
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.ltv import PredictLtvOptions, TrainLtvOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.subscriptions.ltv import lifetime_page
from ltvtool.report.pages.subscriptions.plans import page
from ltvtool.result import Result
from ltvtool.subscriptions.lifetime import LifetimeValue
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.replay import metrics_of, replays, table_of
from ltvtool.subscriptions.saved import SubscriptionModel
from ltvtool.subscriptions.user_values import UserValues

USES = ("horizon", "max_bias", "max_mape")

DEFAULT_HORIZON = 365


def fit(data: Subscriptions, options: TrainLtvOptions) -> Result:
    _require_prices(data)
    assumed, horizons = options.renewals.assume_renewal, options.ages.horizon or (DEFAULT_HORIZON,)
    model = SubscriptionModel(
        "ltv", Renewals.fit(data, assumed), horizons[-1], reading=data.reading
    )
    values = [LifetimeValue.of(model.renewals, data, horizon) for horizon in horizons]
    record = replays(data, horizons[-1], assumed)
    failed = failed_gates(options.gates, metrics_of(record))
    page = lifetime_page(model, data, values, record)
    return Result(page, table_of(record), model, failed_gates=failed)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, reading: ReadOptions
) -> Result:
    """`predicted_ltv` is `updated_ltv`: a subscriber's forecast always uses all that is known."""
    options = given.chosen(PredictLtvOptions, "ltv")
    _require_prices(data)
    values = UserValues.of(model.renewals, data, (), model.horizon, 0.0)
    ltv = (values.past + values.ahead)[:, -1].round(6)
    rows = data.users().select(
        "user_id",
        install_date=pl.col("install_day").cast(pl.Date),
        revenue_to_date=values.past[:, -1].round(6),
        predicted_ltv=ltv,
        updated_ltv=ltv,
    )
    options.refuse_anywhere_but(("burn_in", "recent", "by"), WITH_SUBSCRIBERS)
    return Result(page("Predicted LTV", model, data, []), stamped(rows, model, data, model.horizon))


def _require_prices(data: Subscriptions) -> None:
    if not data.has_prices:
        raise NotEnoughDataError(
            "The table has no prices.", "Name their column with --revenue-col."
        )
