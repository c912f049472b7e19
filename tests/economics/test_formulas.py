import numpy as np
import polars as pl
import pytest

from ltvtool.economics.active_users import from_installs, installs_by_period, installs_needed
from ltvtool.economics.net_revenue import discount_factors, kept_share, net_of_fee
from ltvtool.economics.returns import max_bid, payback_ages, payback_period, roas


def test_the_store_takes_its_cut_of_purchases_only():
    assert net_of_fee(100.0, 50.0, 0.3) == 120
    frame = pl.DataFrame({"purchases": [100.0], "ads": [50.0]})
    assert frame.select(net_of_fee(pl.col("purchases"), pl.col("ads"), 0.3)).item() == 120
    assert kept_share(np.array([150.0, 0]), np.array([50.0, 0]), 0.3) == pytest.approx([0.8, 0.7])


def test_money_is_discounted_by_the_year():
    assert 121 * discount_factors([0, 365.25, 730.5], 0.1) == pytest.approx([121, 110, 100])


def test_paying_the_maximum_bid_returns_the_target():
    assert roas(3.0, max_bid(3.0, 1.2)) == pytest.approx(1.2)
    assert max_bid(-1.0, 1.2) == 0
    assert np.isnan(roas(3.0, 0))


def test_payback_falls_between_known_ages_by_the_square_root():
    ages = [1, 25, 100]
    curves = np.tile(np.sqrt(ages), (5, 1))
    days = payback_ages(ages, curves, [0.5, 3, 7.01, 10, 11])
    np.testing.assert_array_equal(days, [1, 9, 50, 100, np.nan])


@pytest.mark.parametrize(("cpi", "period"), [(1, 0), (1.00001, 1), (2, 1), (2.5, 2), (4, None)])
def test_payback_is_the_first_period_that_covers_the_cost(cpi, period):
    assert payback_period(np.array([1.0, 2, 3, 2]), cpi) == period


def test_active_users_add_up_each_cohort_at_its_own_age():
    retention = np.array([1, 0.5, 0.25])
    assert from_installs(installs_by_period((100, 40), 3), retention).tolist() == [100, 90, 45]
    steady = installs_needed(700, retention.cumsum())[-1]
    assert from_installs(installs_by_period(steady, 3), retention)[-1] == pytest.approx(700)
