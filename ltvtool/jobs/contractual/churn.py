"""`train-churn` for subscribers: churn is failing to renew, and the renewal is at risk."""

import polars as pl

from ltvtool.churn.metrics import churn_metrics
from ltvtool.churn.scoring import with_newly_flagged
from ltvtool.churn.selection import Selection
from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.gates import failed_gates
from ltvtool.features.subscriptions.periods import MONTH
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.groups import with_groups
from ltvtool.ingest.tables.predictions import read_flagged_users
from ltvtool.jobs.contractual.tables import stamped
from ltvtool.options.churn import ListOptions, PredictChurnOptions, TrainChurnOptions
from ltvtool.options.fields import FamilyOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.subscriptions.churn import list_page, record_page
from ltvtool.result import Result
from ltvtool.subscriptions.churn import ChurnRecord, at_risk, with_reasons
from ltvtool.subscriptions.family import OUTCOME
from ltvtool.subscriptions.model import Renewals
from ltvtool.subscriptions.saved import SubscriptionModel

USES = (*ListOptions.keywords(), "horizon", "min_auc", "max_bias")

_LONGEST_MONTH = 31
_COLUMNS = (
    *("user_id", "p_churn", "at_risk", "reason_1", "reason_2", "revenue_at_risk", "plan"),
    *("status", "next_renewal", "renewal", "price", "p_renew", "^idle_days$", "^churned$"),
)


def fit(data: Subscriptions, options: TrainChurnOptions) -> Result:
    assumed = options.renewals.assume_renewal
    horizon = options.horizon if "horizon" in options.given() else _one_period(data)
    record = ChurnRecord.of(data.sample(), horizon, assumed)
    selection = Selection().changed(options.at_risk)
    model = SubscriptionModel(
        "churn",
        Renewals.fit(data, assumed),
        horizon,
        usage=record.usage,
        selection=selection,
        reading=data.reading,
    )
    if record.rows is None:
        checked, metrics = _listed(model, data, selection).clear(), Metrics()
    else:
        rows = _flagged(record.rows, selection).with_columns(
            pl.col("churned").cast(pl.Float64).alias(OUTCOME)
        )
        checked = stamped(rows.select(*_COLUMNS, OUTCOME), model, data, horizon).with_columns(
            rows["as_of"]
        )
        metrics = churn_metrics(checked)
    failed = failed_gates(options.gates, metrics)
    return Result(record_page(model, data, checked), checked, model, failed_gates=failed)


def predict(
    model: SubscriptionModel, data: Subscriptions, given: FamilyOptions, _: ReadOptions
) -> Result:
    options = given.chosen(PredictChurnOptions, "churn")
    rows = _listed(model, data, model.selection.changed(options.at_risk))
    if options.previous is not None:
        rows = with_newly_flagged(rows, read_flagged_users(options.previous))
    rows = with_groups(rows, options.by, ["plan", "status", *data.attributes])
    return Result(list_page(model, data, rows, options.by), rows)


def _one_period(data: Subscriptions) -> int:
    """Of the commonest plan, so that each of its subscribers has a renewal due; a month at most."""
    return _LONGEST_MONTH if data.main_period >= MONTH else round(data.main_period)


def _listed(model: SubscriptionModel, data: Subscriptions, selection: Selection) -> pl.DataFrame:
    rows = at_risk(model.renewals, data, model.horizon)
    rows = _flagged(model.usage.applied(rows) if model.usage else rows, selection)
    return stamped(rows.select(_COLUMNS), model, data, model.horizon)


def _flagged(rows: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    return with_reasons(rows.with_columns(at_risk=selection.flags(rows) & (rows["p_churn"] > 0)))
