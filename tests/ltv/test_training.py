from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest

from ltvtool import read_events
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.regression import gini
from ltvtool.features.table_plan import training_table
from ltvtool.ltv.recipe import Recipe
from ltvtool.ltv.training import fit
from ltvtool.ltv.training.baselines import fit_baselines
from ltvtool.options.ltv import AgeOptions
from ltvtool.outages import Outages
from ltvtool.value import histories

train = partial(fit.train, n_origins=0)  # Replaying past dates takes most of the time.

SHIFTS = {
    "calendar step": lambda install, age: np.where((install + age > 150) & (age > 7), 1.8, 1),
    "cohort step": lambda install, age: np.where((install > 130) & (age > 7), 1.8, 1),
    "fade": lambda install, age: np.where(age > 7, 0.25 ** (install / 365), 1),
}


def with_revenue(table, change):
    return replace(table, revenue=table.revenue.with_columns(revenue=change))


def test_a_steady_game_is_forecast_without_bias_and_no_change_is_claimed(steady, steady_model):
    assert abs(steady.bias(steady_model)) < 0.08
    assert abs(steady_model.recent_change(steady.known)) < 0.15


def test_users_are_ranked_better_than_by_their_early_revenue(steady, steady_model):
    rows = steady_model.predict(steady.later)
    future = rows["actual_ltv"] - rows["observed_revenue"]
    assert gini(future, rows["predicted_future"]) > gini(future, rows["observed_revenue"]) + 0.03


def test_the_chance_of_paying_again_matches_how_many_do(steady, steady_model):
    rows = steady_model.predict(steady.later)
    paid = rows["actual_ltv"] > rows["observed_revenue"]
    assert rows["p_pay"].mean() == pytest.approx(paid.mean(), rel=0.1)
    assert paid.filter(rows["p_pay"] > 0.5).mean() > 0.6


@pytest.mark.parametrize("immature", ["auto", "td"])
@pytest.mark.parametrize("shift", SHIFTS)
def test_young_cohorts_cut_the_error_after_a_shift_by_over_a_third(toy, shift, immature):
    game = toy(users=12_000, shift=SHIFTS[shift])
    stale = game.bias(fit_baselines(game.known, ["multiplier"], 0)["multiplier"])
    assert abs(stale) > 0.3
    assert abs(game.bias(train(game.known, Recipe("hurdle", immature)))) < abs(stale) * 2 / 3


def test_little_of_a_sale_in_the_last_week_is_carried_forward(toy, steady, steady_model):
    game = toy(shift=lambda install, age: np.where(np.abs(install + age - 196) <= 3, 2, 1))
    assert game.bias(train(game.known)) == pytest.approx(steady.bias(steady_model), abs=0.15)


def test_one_giant_payment_does_not_move_the_forecast(steady, steady_model):
    table = steady.known
    recent = table.revenue.with_row_index().filter(
        pl.col("age") == 20, table.users["install_day"].gather(table.revenue["user"]) > 19_520
    )
    is_giant = pl.int_range(pl.len()) == recent["index"][0]
    spiked = with_revenue(table, pl.when(is_giant).then(50_000.0).otherwise("revenue"))
    assert spiked.revenue["revenue"].sum() > 2 * table.revenue["revenue"].sum()
    assert steady.bias(train(spiked)) == pytest.approx(steady.bias(steady_model), abs=0.05)


def test_without_immature_learning_young_users_revenue_is_never_read(steady):
    table = steady.known
    is_young = table.actual(60).is_null().gather(table.revenue["user"]) & (pl.col("age") > 7)
    altered = with_revenue(
        table, pl.when(is_young).then(pl.col("revenue") * 9).otherwise("revenue")
    )
    recipe = Recipe("l2", "off")
    assert steady.bias(train(altered, recipe)) == steady.bias(train(table, recipe))


@pytest.mark.parametrize("loss", ["l2", "l1", "huber", "tweedie", "hurdle"])
def test_every_loss_gives_totals_that_can_be_budgeted_by(steady, loss):
    model = train(steady.known, Recipe(loss))
    assert abs(steady.bias(model)) < 0.1
    future = model.predict(steady.later)["predicted_future"]
    assert future.is_finite().all()
    assert future.min() >= 0


def test_left_uncalibrated_l1_runs_low_and_huber_follows_its_delta(steady):
    def bias(loss, **more):
        return steady.bias(train(steady.known, Recipe(loss, calibrate=False, **more)))

    assert bias("l1") < -0.2
    assert bias("huber", huber_delta=3.0) < bias("huber", huber_delta=1_000.0) - 0.1


def test_a_short_half_life_favours_recent_users(toy):
    game = toy(shift=lambda install, age: np.where((install > 90) & (age > 7), 2.5, 1))
    even = game.bias(train(game.known, Recipe("tweedie", "off")))
    recent = game.bias(train(game.known, Recipe("tweedie", "off", half_life=15)))
    assert even < -0.3
    assert abs(recent) < 0.2


def test_options_reach_the_trees(steady):
    recipe = Recipe("l2", features="snapshot", params={"num_iterations": 7, "num_leaves": 3})
    booster = train(steady.known, recipe).by_window[7].streams[0].scorer.learner.factors["l2"][0]
    assert booster.encoding.names == ("channel", "observed_revenue", "purchases", "sessions")
    assert [len(tree.leaf_value) for tree in booster.trees] == [3] * 7


def test_thinning_the_non_payers_leaves_the_total_alone(steady, steady_model, monkeypatch):
    monkeypatch.setattr(histories, "SAMPLE_USERS", 4_000)
    assert len(histories.RevenueHistories.of_table(steady.known).sample()) < 3_500
    assert steady.bias(train(steady.known)) == pytest.approx(steady.bias(steady_model), abs=0.04)


def test_days_that_the_log_lost_are_not_taken_for_a_fall_in_spending(steady):
    table = steady.known
    lost = range(table.as_of - 45, table.as_of - 5)
    day = table.users["install_day"].gather(table.revenue["user"]) + table.revenue["age"]
    kept = table.revenue.filter(~day.is_in(list(lost)) | (table.revenue["age"] <= 7))
    model = train(replace(table, revenue=kept, outages=Outages.everywhere(lost)))
    assert steady.bias(model) == pytest.approx(0, abs=0.08)


def test_later_refunds_come_off_the_forecast(steady, steady_model):
    table = steady.known
    refunded = (pl.col("age") > 7) & (pl.col("user") % 5 == 0)
    model = train(
        with_revenue(table, pl.when(refunded).then(-pl.col("revenue")).otherwise("revenue"))
    )
    assert (1 + steady.bias(model)) / (1 + steady.bias(steady_model)) == pytest.approx(0.6, abs=0.1)


def test_a_young_game_is_extrapolated_with_more_doubt(toy):
    young, old = (toy(users=9_000, days=days, horizon=120) for days in (60, 300))
    models = [train(game.known) for game in (young, old)]
    doubts = [
        rows["shared_error"].sum() / rows["predicted_future"].sum()
        for rows in (models[0].predict(young.later), models[1].predict(old.later))
    ]
    assert models[0].by_window[7].oldest_age < 60
    assert abs(young.bias(models[0])) < 0.2
    assert doubts[0] > 1.2 * doubts[1]


def test_a_young_game_has_nothing_for_a_model_of_mature_users(toy):
    with pytest.raises(NotEnoughDataError, match="--immature off needs 100"):
        train(toy(users=1_000, days=50, later_users=10).known, Recipe(immature="off"))


def test_monthly_renewals_land_on_their_days():
    user, age = np.divmod(np.arange(900 * 7), 7)
    day = user % 300 + age * 30
    events = pl.DataFrame({"user_id": user, "date": pl.Series(19_000 + day).cast(pl.Date)})
    table = training_table(
        read_events(events.filter(day < 300).with_columns(revenue=10.0)), AgeOptions(burn_in=0)
    )
    newest = train(table).predict(table, ages=[29, 30]).sort("install_date").row(-1, named=True)
    assert newest["predicted_ltv_d29"] == pytest.approx(10, abs=1)
    assert newest["predicted_ltv_d30"] == pytest.approx(20, abs=1)
    assert newest["predicted_ltv"] == pytest.approx(70, rel=0.03)
