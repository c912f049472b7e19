from datetime import date, timedelta
from types import SimpleNamespace

import polars as pl
import pytest

from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.backtest import Replay
from ltvtool.evaluation.backtest_report import backtest_report
from ltvtool.ingest.reader import read_events
from ltvtool.report.content import Figure


def revenue_on(activity, day):
    return activity.calendar.filter(day=day)["revenue"][0]


def train(activity, horizon, seed):
    """The default repeats the last revenue that it can see. The baseline says 10."""
    if activity.calendar.height < 10:
        raise NotEnoughDataError("Too early.")
    return {"default": activity.calendar["revenue"][-1], "ten": 10.0}


def metrics(rows):
    bias = rows["predicted"][0] / rows["actual"][0] - 1
    return [Figure("bias", "Bias", bias, "change"), Figure("mape", "MAPE", abs(bias), "percent")]


TOY = SimpleNamespace(
    OUTCOME="actual",
    train=train,
    forecast=lambda model, activity, day, until: pl.DataFrame({"day": until, "predicted": model}),
    outcomes=lambda rows, activity: rows.with_columns(actual=revenue_on(activity, rows["day"][0])),
    metrics=metrics,
)


@pytest.fixture(scope="module")
def replayed():
    """Revenue on the log's nth day is n. Models are trained on days 5, 10, 20 and 40."""
    days = [date(2024, 1, 1) + timedelta(day) for day in range(60)]
    activity = read_events(pl.DataFrame({"user_id": "a", "date": days, "revenue": range(1, 61)}))
    return Replay(TOY, activity, horizon=10, every=10).run(
        [activity.first_day + n - 1 for n in (5, 10, 20, 40)]
    )


def test_each_model_knows_only_its_own_past(replayed):
    trials, skipped = replayed
    biases = [trial.figures[0].value for trial in trials if trial.model == "default"]
    assert biases == pytest.approx([10 / 20 - 1, 20 / 30 - 1, 40 / 50 - 1])
    assert list(skipped.values()) == ["Too early."]


def test_retraining_is_measured_on_the_dates_after_the_first(replayed):
    values = backtest_report("toy", replayed[0], "mape", "revenue", "a day's").values
    frozen, retrained = (2 / 3 + 4 / 5) / 2, (1 / 3 + 1 / 5) / 2
    assert values["retraining_gain"] == pytest.approx(frozen - retrained)
    assert values["mape"] == pytest.approx((1 / 2 + 1 / 3 + 1 / 5) / 3)
