"""The jobs that `run` chains for subscribers, and the files that they leave."""

from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.jobs.contractual import alive, churn, forecast, ltv, retention
from ltvtool.jobs.run_steps import Made, Step, with_campaigns
from ltvtool.options.alive import PAliveOptions
from ltvtool.options.any_family import PredictOptions
from ltvtool.options.churn import TrainChurnOptions
from ltvtool.options.forecast import ForecastOptions
from ltvtool.options.ltv import TrainLtvOptions
from ltvtool.options.retention import FitRetentionOptions
from ltvtool.options.run import RunOptions
from ltvtool.subscriptions.saved import SubscriptionModel


def _horizon(options: RunOptions) -> dict[str, tuple[int, ...]]:
    """Each job has a default for subscribers that is not the one for players."""
    return {"horizon": options.horizon} if "horizon" in options.given() else {}


def _ltv(options: RunOptions, data: Subscriptions) -> Made:
    trained = ltv.fit(
        data,
        TrainLtvOptions.of(options.renewals.given() | options.picked("window") | _horizon(options)),
    )
    model = trained.model
    assert isinstance(model, SubscriptionModel)
    scored, report = with_campaigns(
        options, lambda asked: ltv.predict(model, data, asked.family, options.reading)
    )
    return {"ltv_model": trained.report, "ltv": report}, {
        "ltv": scored.table,
        "campaigns": scored.tables["campaigns"],
        "ltv.model": model,
        "backtest": trained.table,
    }


def _forecast(options: RunOptions, data: Subscriptions) -> Made:
    days = _horizon(options).get("horizon", [ltv.DEFAULT_HORIZON])[-1]
    own = {"horizon": f"{days}d", "seed": options.seed, "store_fee": options.campaigns.store_fee}
    made = forecast.fit(data, ForecastOptions.of(options.renewals.given() | own))
    return {"forecast": made.report}, {"forecast": made.table, "clv": made.tables["per_user"]}


def _churn(options: RunOptions, data: Subscriptions) -> Made:
    own = options.renewals.given() | {"horizon": options.churn_horizon}
    trained = churn.fit(data, TrainChurnOptions.of(own))
    assert isinstance(trained.model, SubscriptionModel)
    scored = churn.predict(trained.model, data, PredictOptions.of({}).family, options.reading)
    return {"churn": scored.report, "churn_model": trained.report}, {
        "churn": scored.table,
        "churn.model": trained.model,
        "churn_out_of_time": trained.table,
    }


def _retention(options: RunOptions, data: Subscriptions) -> Made:
    own = {name: f"{days[-1]}d" for name, days in _horizon(options).items()}
    fitted = retention.fit(
        data, FitRetentionOptions.of({**own, **options.renewals.given(), "revenue": False})
    )
    return {"retention": fitted.report}, {
        "retention": fitted.table,
        "retention.model": fitted.model,
    }


def _alive(options: RunOptions, data: Subscriptions) -> Made:
    fitted = alive.fit(data, PAliveOptions.of(options.renewals.given() | options.picked("seed")))
    return {"p_alive": fitted.report}, {"p_alive": fitted.table, "p_alive.model": fitted.model}


STEPS = (
    Step("forecast", _forecast, ("forecast", "clv")),
    Step("ltv", _ltv, ("ltv", "campaigns", "ltv.model", "backtest")),
    Step("churn", _churn, ("churn", "churn.model", "churn_out_of_time")),
    Step("retention", _retention, ("retention", "retention.model")),
    Step("p-alive", _alive, ("p_alive", "p_alive.model")),
)
