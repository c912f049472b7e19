import numpy as np
import polars as pl
import pytest
from scipy.stats import qmc

from ltvtool import fit_retention
from ltvtool.errors import NotEnoughDataError
from ltvtool.retention.curve import with_sampling_noise
from ltvtool.retention.forecast import forecast_retention
from ltvtool.retention.prior import _quantiles, loyal_shapes, usual_shapes


def players(seed, users=20_000, days=60):
    """Active players by day, with log-normal lives and a rate of play: none of our formulas."""
    rng = np.random.default_rng(seed)
    lives = rng.lognormal(rng.uniform(0, 2), rng.uniform(1.3, 2.3), users)
    alive = users - np.searchsorted(np.sort(lives), np.arange(1, days + 1))
    return np.append(users, rng.binomial(alive, rng.uniform(0.4, 0.8))), users


def test_a_week_of_data_gives_under_half_the_power_trendlines_error_and_an_honest_range():
    errors, covered = [], []
    for seed in range(25):
        active, users = players(seed)
        actual, days = active[8:] / users, np.arange(1, 61)
        forecast = with_sampling_noise(forecast_retention(active[:8], [users] * 8, 60), users)
        line = np.polyfit(np.log(days[:7]), np.log(active[1:8] / users), 1)
        power = np.exp(np.polyval(line, np.log(days[7:])))
        errors.append(
            [abs(one - actual).sum() / actual.sum() for one in (forecast.predicted[8:], power)]
        )
        covered.append((forecast.lower[8:] <= actual) & (actual <= forecast.upper[8:]))
    ours, trendline = np.mean(errors, axis=0)
    assert ours < trendline / 2
    assert 0.7 < np.mean(covered) < 0.98


@pytest.mark.parametrize("segment", ["high_end", "regular"])
def test_the_default_beats_the_trendline_on_published_subscribers(subscribers, segment):
    models = fit_retention(subscribers[segment], fit_through=7).summary()["tables"]["models"]
    errors = {row["model"]: row["held_out_error"] for row in models}
    assert errors["auto"] < errors["power"] / 2


def test_a_long_curve_is_followed_closely():
    days = np.arange(1, 731)
    truth = 0.3 * np.exp(-days / 4) + 0.1 * np.exp(-days / 40) + 0.02 * np.exp(-days / 900)
    forecast = forecast_retention(np.append(1, truth) * 1e6, np.full(731, 1e6), 730)
    assert forecast.predicted[1:] == pytest.approx(truth, rel=0.04)


@pytest.mark.parametrize("size", [None, 5, 10**9])
@pytest.mark.parametrize(
    "points",
    [
        "1=40%,7=19%",
        "1=40%,2=20%,3=0,4=0,7=0",
        "1=100%,2=100%,3=100%",
        "1=10%,2=20%,3=30%,4=40%",
        "1=100%,2=0,3=100%,4=0",
        "30=5%,365=1%",
    ],
)
def test_odd_curves_give_ordered_rates_that_never_rise_past_the_data(points, size):
    table = fit_retention(points=points, cohort_size=size, horizon=800).table
    lower, predicted, upper = table.select("lower", "predicted", "upper").to_numpy().T
    assert ((lower >= 0) & (lower <= predicted) & (predicted <= upper) & (upper <= 1)).all()
    assert (np.diff(predicted[table["fitted_through"][0] :]) <= 0).all()


@pytest.mark.parametrize(("level", "kept_daily"), [(1, 1), (0.95, 1), (1, 0.999)])
def test_users_who_hardly_leave_are_not_forecast_to(level, kept_daily):
    truth = np.append(1, level * kept_daily ** np.arange(1, 181))
    forecast = forecast_retention(np.round(truth[:100] * 300), np.full(100, 300), 180)
    assert forecast.predicted == pytest.approx(truth, abs=0.015)


def test_two_points_are_met_and_leave_a_wide_range():
    table = fit_retention(points="1=40%,7=19%", horizon=90).table
    assert table["predicted"][[1, 7]].to_list() == pytest.approx([0.4, 0.19], abs=0.005)
    assert table["upper"][90] > 2 * table["lower"][90]


def test_zeros_pull_the_forecast_down_and_unknown_days_do_not():
    active = [500, 100, 50, 30, 0, 0, 0]
    zeros = forecast_retention(active, [500] * 7, 10)
    unknown = forecast_retention(active, [500] * 4 + [0] * 3, 10)
    assert zeros.predicted[10] < 0.004 < 0.01 < unknown.predicted[10]


def test_a_weekly_habit_is_smoothed_to_near_its_average():
    rates = np.where(np.arange(57) % 7 == 0, 0.35, 0.0)
    forecast = forecast_retention(rates * 1e5, np.full(57, 1e5), 70)
    assert forecast.predicted[60] == pytest.approx(0.35 / 7, rel=0.3)


@pytest.mark.parametrize(("points", "why"), [("0=1,1=0.4", "two finished"), ("1=0,2=0", "Nobody")])
def test_too_little_gives_a_reason(points, why):
    with pytest.raises(NotEnoughDataError, match=why):
        fit_retention(points=points)


@pytest.mark.parametrize("model", ["auto", "sbg"])
def test_held_out_periods_cannot_change_the_forecast(subscribers, model):
    table = subscribers["regular"]
    spoiled = table.with_columns(
        pl.when(pl.col("period") > 7).then(0.9).otherwise("retention").alias("retention")
    )
    first, second = (
        fit_retention(one, model=model, fit_through=7).table for one in (table, spoiled)
    )
    assert first.drop("observed").equals(second.drop("observed"))


def test_the_prior_does_not_rest_on_numpys_generator(monkeypatch):
    monkeypatch.setattr(np, "random", None, raising=False)
    for shapes in (usual_shapes, loyal_shapes):
        shapes.cache_clear()
    forecast = forecast_retention(
        [1000, 400, 310, 270, 0, 0, 0, 190], [1000] * 4 + [0] * 3 + [1000], 180
    )
    assert forecast.at(180) == pytest.approx((0.025421, 0.0074568, 0.0637496), rel=1e-3)


def test_the_priors_points_are_haltons():
    expected = qmc.Halton(9, scramble=False).random(501)[1:]
    assert pytest.approx(expected) == _quantiles(9, 500)[..., 0].T


def test_a_weekly_habit_is_carried_on_and_a_smooth_curve_gets_none():
    def forecast(lift):
        rates = {day: 0.2 * day**-0.3 * (lift if day % 7 == 0 else 1) for day in range(1, 10)}
        return fit_retention(points=rates, cohort_size=20_000, horizon=30).table["predicted"]

    habit, smooth = forecast(3), forecast(1)
    assert habit[21] == pytest.approx(3 * smooth[21], rel=0.05)
    assert habit[20] == pytest.approx(smooth[20], rel=0.05)
    assert smooth.diff().max() < 0
