from datetime import date, timedelta
from functools import partial

import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.activity import Needs
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.backtest import run_backtest
from ltvtool.evaluation.family import Family, Metrics, Trainer
from ltvtool.evaluation.splits import rolling_origins
from ltvtool.options.any_family import BacktestOptions
from ltvtool.report.pages.backtest import backtest_page
from ltvtool.report.pages.metrics import Label, MetricPages

OPTIONS = BacktestOptions.of({"every": 10, "start": "2024-01-10", "dates": 4})


def says(revenue, activity, day, until):
    return pl.DataFrame({"day": until, "predicted": revenue})


def train(activity, horizon):
    """The default repeats the last revenue that it can see. The baseline says 10."""
    if activity.calendar.height < 20:
        raise NotEnoughDataError("Too early.")
    return {"default": partial(says, activity.calendar["revenue"][-1]), "ten": partial(says, 10.0)}


class Toy(Family):
    outcome = "actual"
    trainer = needs = None

    def outcomes(self, rows, activity):
        return rows.with_columns(actual=activity.calendar.filter(day=rows["day"][0])["revenue"][0])

    def metrics(self, rows):
        bias = rows["predicted"][0] / rows["actual"][0] - 1
        return Metrics(bias=bias, mape=abs(bias))


@pytest.fixture(scope="module")
def activity():
    """Revenue on the log's nth day is n."""
    days = [date(2024, 1, 1) + timedelta(day) for day in range(60)]
    return read_events(pl.DataFrame({"user_id": "a", "date": days, "revenue": range(1, 61)}))


@pytest.fixture(scope="module")
def replayed(activity):
    """Models are trained on days 10, 20, 30 and 40."""
    return run_backtest(Toy(), Trainer(Needs(), train), activity, 10, OPTIONS)


def test_each_model_knows_only_its_own_past(replayed):
    biases = [trial.metrics.bias for trial in replayed.trials if trial.model == "default"]
    assert biases == pytest.approx([20 / 30 - 1, 30 / 40 - 1, 40 / 50 - 1])
    assert list(replayed.skipped.values()) == ["Too early."]


def test_retraining_is_measured_on_the_dates_after_the_first(replayed, activity):
    labels = {"bias": Label("Bias", "change"), "mape": Label("MAPE", "percent")}
    pages = MetricPages("toy", labels, None, "revenue", "a day")
    values = backtest_page(replayed, pages, activity, OPTIONS).values
    frozen, retrained = (1 / 2 + 3 / 5) / 2, (1 / 4 + 1 / 5) / 2
    assert values["retraining_gain"] == pytest.approx(frozen - retrained)
    assert values["mape"] == pytest.approx((1 / 3 + 1 / 4 + 1 / 5) / 3)


def test_origins_roll_back_from_the_last_whole_horizon(activity):
    splits = list(rolling_origins(activity, 10, step=20, n=5, earliest=activity.first_day + 20))
    assert [split.past.calendar.height for split in splits] == [30, 50]
    assert splits[-1].end == activity.as_of
