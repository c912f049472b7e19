import numpy as np
import polars as pl
import pytest

from ltvtool.churn.examples import TrainingSet
from ltvtool.churn.stakes import StayerRevenue, completed_stays


def test_a_running_stay_gets_the_mean_of_those_who_lasted_longer():
    stayed, followed = np.array([0, 2, 6, 30, np.inf]), np.array([9, 9, 9, 12, 2.0])
    assert completed_stays(stayed, followed, cap=10) == pytest.approx([0, 2, 6, 10, 8])


def test_heavy_censoring_does_not_shorten_the_mean_stay():
    rng = np.random.default_rng(0)
    stayed, followed = rng.geometric(0.02, 40_000) * 1.0, rng.integers(1, 120, 40_000) * 1.0
    truth = (1 - 0.98**90) / 0.02
    assert completed_stays(stayed, followed, cap=90).mean() == pytest.approx(truth, rel=0.02)
    assert np.minimum(stayed, followed).clip(max=90).mean() < 0.8 * truth


def test_worth_is_in_step_with_past_spending_even_for_a_whale():
    rng = np.random.default_rng(0)
    spent = rng.lognormal(0, 2, 20_000) * (rng.random(20_000) < 0.2)
    others = ["revenue_decayed_7d", "revenue_decayed_30d", "revenue_decayed_90d", "mean_purchase"]
    features = pl.DataFrame({"revenue_30d": spent, "visit_rate_14d": rng.random(20_000)})
    features = features.with_columns(**dict.fromkeys(others, 0.0))
    churned = rng.random(20_000) < 0.3
    later = ~churned * spent * rng.exponential(0.5, 20_000)
    rows = pl.DataFrame({"churned": churned * 1.0, "later_revenue": later, "weight": 1.0})
    stayer_revenue = StayerRevenue.fit(TrainingSet(rows, features))
    assert stayer_revenue.predict(features)[~churned].sum() == pytest.approx(later.sum())
    whale = features.head(1).with_columns(revenue_30d=1e6)
    assert stayer_revenue.predict(whale) == pytest.approx(0.5e6, rel=0.2)
