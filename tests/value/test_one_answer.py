"""Every command's revenue is the value model's, on a shop with a peak that only it can foresee."""

import numpy as np
import polars as pl
import pytest

from ltvtool import fit_retention, load_model, p_alive, predict, train_churn, train_ltv

AHEAD = 30


@pytest.fixture(scope="module")
def before_the_peak(make_shop):
    """Repeat orders double on days 330 to 359 of each year. The third time is tomorrow."""
    return make_shop(6, 1_060, AHEAD, lambda day: 1 + (day % 365 >= 330) * (day % 365 < 360))


@pytest.fixture(scope="module")
def per_user(before_the_peak):
    return before_the_peak.forecast(horizon=f"{AHEAD}d").tables["per_user"].lazy().collect()


def test_p_alive_prices_each_user_as_forecast_does(before_the_peak, per_user, tmp_path):
    shop = before_the_peak
    result = p_alive(shop.events, as_of=shop.today, horizon=AHEAD)
    own, theirs = result.table["expected_revenue"], per_user["expected_revenue"]
    assert own.sum() == pytest.approx(theirs.sum(), rel=0.04)
    assert np.corrcoef(own, theirs)[0, 1] > 0.95
    result.model.save(tmp_path / "model")
    again = predict(load_model(tmp_path / "model"), shop.events, as_of=shop.today)
    assert again.table["expected_revenue"].equals(own)


def test_customers_who_left_long_ago_are_worth_next_to_nothing(before_the_peak, per_user):
    shop = before_the_peak
    last = shop.events.filter(pl.col("date") <= shop.today).group_by("user_id").agg(pl.max("date"))
    gone = per_user.join(
        last.filter((shop.today - pl.col("date")).dt.total_days() > 500), "user_id"
    )
    assert gone.height > 0.35 * per_user.height
    assert gone["expected_revenue"].sum() < 0.025 * per_user["expected_revenue"].sum()


def test_revenue_at_risk_rises_with_the_season(before_the_peak):
    shop = before_the_peak
    model = train_churn(shop.events, as_of=shop.today, horizon=AHEAD, model="gbm").model
    rows = predict(model, shop.events, as_of=shop.today).table
    later = (
        shop.events.filter(pl.col("date") > shop.today).group_by("user_id").agg(pl.sum("revenue"))
    )
    stayers = rows.join(later, on="user_id")
    expected = (stayers["revenue_at_risk"] / stayers["p_churn"]).sum()
    assert expected == pytest.approx(stayers["revenue"].sum(), rel=0.15)


@pytest.mark.parametrize(("period", "horizon"), [("day", 90), ("week", 12)])
def test_fit_retention_values_an_install_as_train_ltv_does(shop, period, horizon):
    reading = {"as_of": shop.today, "burn_in": 0}
    curve = fit_retention(shop.events, period=period, horizon=horizon, by="channel", **reading)
    worth = train_ltv(shop.events, horizon=90, **reading).summary()["ltv_per_install"]
    assert curve.summary()["ltv_gross"] == pytest.approx(worth, rel=0.08)
    by_channel = dict(curve.table.filter(period=horizon).select("channel", "ltv_gross").rows())
    assert by_channel["ads"] / by_channel["organic"] == pytest.approx(2, rel=0.15)


def test_the_past_error_of_every_window_and_of_updated_ltv_is_quoted(shop):
    reading = {"as_of": shop.today, "burn_in": 0}
    trained = train_ltv(shop.events, window=[1, 14], horizon=60, **reading)
    summary = trained.summary()
    assert summary["bias_by_window"]["14"] == pytest.approx(summary["bias"])
    assert summary["bias_by_window"]["1"] != summary["bias"]
    past_bias = predict(trained.model, shop.events, **reading).summary()["past_bias"]
    assert abs(past_bias) < min(0.1, abs(summary["bias"]) + 0.02)
