"""A dead or thinned feed gives about the numbers of the whole log, in every command."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import (
    build_features,
    fit_retention,
    forecast,
    p_alive,
    predict,
    read_events,
    train_churn,
    train_ltv,
)
from tests.made_up import DAY, IS_AD, IS_PURCHASE, START, game, keeping

DAY_7 = (pl.col("install_date") - START).dt.total_days() + 7
SPOILED = {
    "purchases stop": IS_PURCHASE & DAY.ge(90),
    "ads stop": IS_AD & DAY.ge(99),
    "most users vanish": DAY.ge(115) & ~keeping(0.15),
    "two days lost": DAY.is_between(100, 101),
}


@pytest.fixture(scope="module")
def log():
    """Ads bring about as much as purchases."""
    whole = game(installs=60)
    return whole.with_columns(revenue=pl.when(IS_AD).then(0.6).otherwise("revenue"))


@pytest.fixture(scope="module")
def users(log):
    return log.group_by("user_id").agg(install_date=pl.col("date").min())


def figures(log, users):
    activity = read_events(log, users=users)
    ltv = predict(train_ltv(activity, horizon=60, loss="tweedie").model, activity).table
    alive = p_alive(activity, model="mbg-nbd", horizon=30).table
    churn = predict(train_churn(activity, model="gbm").model, activity).table
    curve = fit_retention(activity, horizon=60).table
    return {
        "scored": ltv.height,
        "latest ltv": ltv.sort("install_date")["predicted_ltv"].tail(1_500).mean(),
        "updated ltv": ltv["updated_ltv"].mean(),
        "forecast": forecast(activity).summary()["revenue"],
        "visits ahead": alive["expected_active_days"].sum(),
        "revenue ahead": alive["expected_revenue"].sum(),
        "churn": churn["p_churn"].mean(),
        "retention": curve["predicted"][30],
    }


@pytest.fixture(scope="module")
def truth(log, users):
    return figures(log, users)


@pytest.mark.parametrize("fault", SPOILED)
def test_every_figure_stays_near_that_of_the_whole_log(log, users, truth, fault):
    found = figures(log.filter(~SPOILED[fault]), users)
    assert found["scored"] == truth["scored"]
    assert found == pytest.approx(truth, rel=0.1)


def test_users_in_an_outage_are_marked_and_scored_alike_from_a_log_or_a_table(log, users, tmp_path):
    activity = read_events(log.filter(~SPOILED["purchases stop"]), users=users)
    model = train_ltv(activity, horizon=60, loss="tweedie").model
    rows = predict(model, activity).table
    assert rows["in_outage"].equals(rows.select(DAY_7 >= 90).to_series())
    assert rows.filter(DAY_7 > 50)["actual_ltv"].is_null().all()
    build_features(activity, horizon=60).table.write_parquet(tmp_path / "features.parquet")
    assert_frame_equal(predict(model, tmp_path / "features.parquet").table, rows)


def test_users_in_an_outage_are_scored_alike_however_the_log_is_sharded(log, monkeypatch):
    holed = log.filter(~SPOILED["two days lost"])
    model = train_ltv(holed, horizon=60, loss="tweedie").model
    whole = predict(model, holed).table
    monkeypatch.setattr("ltvtool.ingest.engine.local.MOST_SHARD_ROWS", 25_000)
    assert whole["in_outage"].any()
    assert_frame_equal(predict(model, holed).table, whole)


def test_buyers_are_not_gone_when_the_purchase_feed_is(log):
    def visits_ahead(events, horizon):
        rows = p_alive(events, model="bg-nbd", event="purchase", horizon=horizon).table
        return rows["expected_active_days"].sum()

    before_it_died = log.filter(DAY < 90)
    foreseen = visits_ahead(before_it_died, 60) - visits_ahead(before_it_died, 30)
    found = visits_ahead(log.filter(~SPOILED["purchases stop"]), 30)
    assert found == pytest.approx(foreseen, rel=0.02)
