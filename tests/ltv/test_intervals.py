import numpy as np
import polars as pl
import pytest

from ltvtool.ltv.intervals import group_quantiles


def quantiles(mean, variance, shared, users=1):
    columns = {"predicted_future": mean, "future_variance": variance, "shared_error": shared}
    rows = pl.DataFrame({name: np.full(users, float(value)) for name, value in columns.items()})
    return group_quantiles(rows, np.zeros(users, dtype=int), [0.1, 0.9])[0] / users


def test_luck_alone_gives_the_quantiles_of_a_gamma():
    exponential = -2 * np.log([0.9, 0.1])
    assert quantiles(2, 4, 0) == pytest.approx(exponential)


def test_shared_error_does_not_average_out():
    log_normal = np.exp(0.2 * np.array([-1.28155, 1.28155]))
    assert quantiles(1, 1, 0.2, users=100_000) == pytest.approx(log_normal, rel=1e-3)


def test_a_small_group_gets_the_wider_range():
    small, large = (quantiles(1, 50, 0.05, users) for users in (100, 10_000))
    assert small[0] < large[0] < 1 < large[1] < small[1]


def test_users_who_are_worth_nothing_get_a_range_of_nothing():
    assert quantiles(0, 0, 0, users=5).tolist() == [0, 0]


@pytest.mark.parametrize("size", [25, 100])
def test_four_groups_in_five_fall_inside_their_range(steady, steady_model, size):
    rows = steady_model.predict(steady.later)
    group = np.arange(rows.height) // size
    lower, upper = group_quantiles(rows, group, [0.1, 0.9]).T
    actual = np.bincount(group, rows["actual_ltv"] - rows["observed_revenue"])
    assert 0.7 <= np.mean((lower <= actual) & (actual <= upper)) <= 0.95
