import numpy as np
import polars as pl
import pytest

import ltvtool
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.revenue_table import RevenueTable
from ltvtool.revenue.calibration import band_corrections
from ltvtool.revenue.chain_ladder import chain_ladder


def test_revenue_to_come_is_recovered_and_finished_rows_keep_their_own(game):
    result = ltvtool.fit_revenue(game.table(), horizon=90)
    assert abs(game.bias(result, 90)) < 0.04
    rows, truth = result.table, game.through(90) / game.rows["installs"].to_numpy()
    is_over = game.table()["revenue_d90"].is_not_null()
    for name in ("ltv_per_install", "lower", "upper"):
        assert rows.filter(is_over)[name].to_numpy() == pytest.approx(truth[is_over])
    held = (rows["lower"].to_numpy() <= truth) & (truth <= rows["upper"].to_numpy())
    assert held[~is_over].mean() > 0.7


def test_a_longer_horizon_is_worth_more_and_is_less_sure(game):
    totals = [ltvtool.fit_revenue(game.table(), horizon=days).summary() for days in (45, 90, 365)]
    assert [it["extrapolated_share"] > 0 for it in totals] == [False, False, True]
    assert np.all(np.diff([it["ltv_per_install"] for it in totals]) > 0)
    assert np.all(np.diff([it["upper"] / it["lower"] for it in totals]) > 0)
    assert (
        totals[-1]["lower"] < game.through(365).sum() / totals[-1]["installs"] < totals[-1]["upper"]
    )


def test_a_change_in_the_calendar_is_carried_forward(make_game):
    game = make_game(lift=lambda days: np.where(days >= 150, 1.6, 1.0))
    assert abs(game.bias(ltvtool.fit_revenue(game.table(), horizon=90), 90)) < 0.1


def test_a_planned_sale_raises_only_the_rows_that_are_open(game):
    sale = pl.DataFrame({"start": ["2024-08-01"], "end": ["2024-08-31"], "effect": ["100%"]})
    plain, planned = (
        ltvtool.fit_revenue(game.table(), horizon=90, calendar=it) for it in (None, sale)
    )
    gain = planned.table["ltv_per_install"] / plain.table["ltv_per_install"]
    assert gain[0] == pytest.approx(1)
    assert gain[-1] > 1.15


def test_small_groups_are_pooled_and_large_ones_keep_their_level(make_game):
    groups = {f"c{number}": (0.004, 1) for number in range(25)} | {"best": (1, 2)}
    game = make_game(weeks=16, groups=groups)
    table = game.table()
    rows = ltvtool.fit_revenue(table, horizon=60).table
    young = rows.filter(table["revenue_d3"].is_null())
    to_come = young["ltv_per_install"] - young["revenue_to_date"] / young["installs"]
    assert to_come[:-1].std() < 0.2 * to_come[:-1].mean()
    assert to_come[-1] / to_come[:-1].mean() == pytest.approx(2, rel=0.25)
    assert (rows["lower"] <= rows["ltv_per_install"]).all()
    assert (rows["ltv_per_install"] <= rows["upper"]).all()


def test_roas_payback_and_fees_on_a_worked_example():
    table = pl.DataFrame(
        {
            "date": ["2024-01-01"] * 3,
            "channel": ["a", "b", "organic"],
            "installs": [100, 100, 100],
            "spend": [80.0, 400.0, 0.0],
            "revenue_d1": [50.0, 50.0, 50.0],
            "revenue_d4": [100.0, 100.0, 100.0],
            "revenue_d9": [150.0, 150.0, 150.0],
        }
    )
    result = ltvtool.fit_revenue(table, horizon=9, store_fee="40%", ad_share="50%")
    assert result.table["ltv_per_install"].to_list() == pytest.approx([1.2] * 3)
    assert result.table["roas"].to_list() == pytest.approx([1.5, 0.3, None])
    assert result.table["payback_day"].to_list() in ([4, None, None], [5, None, None])
    assert result.summary()["roas"] == pytest.approx(240 / 480)
    discounted = ltvtool.fit_revenue(table, horizon=9, discount_rate="100%").table
    assert 1.5 * 2 ** (-9 / 365) < discounted["ltv_per_install"][0] < 1.5


def test_a_reference_carries_a_soft_launch_and_is_left_as_the_game_ages(make_game, tmp_path):
    def flattening(game):
        game.paid = game.paid * (1 + np.arange(366) / 25)
        return game

    ages = (0, 1, 3, 7, 14, 30, 60, 90, 120, 180)
    ltvtool.fit_revenue(flattening(make_game(weeks=50)).table(ages)).model.save(tmp_path / "old")
    young = flattening(make_game(weeks=5, seed=1))
    alone, helped = (
        ltvtool.fit_revenue(young.table(ages), reference=it) for it in (None, tmp_path / "old")
    )
    assert abs(young.bias(helped, 180)) < 0.6 * abs(young.bias(alone, 180))

    unlike = make_game(weeks=5, seed=2)
    misled = ltvtool.fit_revenue(unlike.table(ages), reference=tmp_path / "old").summary()
    assert misled["upper"] / misled["lower"] > 1.8
    grown = make_game(weeks=40, seed=2)
    assert (
        abs(grown.bias(ltvtool.fit_revenue(grown.table(ages), reference=tmp_path / "old"), 180))
        < 0.06
    )

    assert ltvtool.inspect(tmp_path / "old").summary()["kind"] == "revenue"
    with pytest.raises(UsageError, match="scores nothing"):
        ltvtool.predict(tmp_path / "old")


def test_a_young_log_borrows_from_any_model_and_is_less_sure_for_it():
    def players(days, growth, seed):
        rng = np.random.default_rng(seed)
        install, ages = rng.integers(0, days, 1_500), np.arange(days)
        rate = np.where(ages == 0, 1, 0.15 * (ages + 1.0) ** growth)
        user, age = np.nonzero(
            (rng.random((1_500, days)) < rate) & (install[:, None] + ages < days)
        )
        day = pl.Series(20_000 + install[user] + age).cast(pl.Date)
        return pl.DataFrame(
            {"user_id": user, "timestamp": day, "revenue": rng.gamma(4, 1, len(user))}
        )

    def worth(model):
        rows = ltvtool.predict(model, young).table.lazy().collect()
        return rows["predicted_future"].sum(), rows["shared_error"].sum() / rows[
            "predicted_future"
        ].sum()

    young = players(30, 0, 0)
    old = ltvtool.forecast(players(200, 0, 1)).model
    alone, helped = (ltvtool.train_ltv(young, reference=it) for it in (None, old))
    assert "reference" in " ".join(helped.report.answers)
    assert np.all(np.divide(worth(helped.model), worth(alone.model)) > 1.05)


def test_a_model_without_a_revenue_curve_is_no_reference(game):
    retention = ltvtool.fit_retention(points="1=40%,3=27%,7=19%").model
    with pytest.raises(UsageError, match="holds no curve"):
        ltvtool.fit_revenue(game.table(), reference=retention)


def test_gates_test_the_earlier_dates(game):
    assert not ltvtool.fit_revenue(game.table(), max_bias="20%").failed_gates
    assert ltvtool.fit_revenue(game.table(), max_mape="0.1%").failed_gates


def test_one_known_age_is_not_enough(game):
    with pytest.raises(NotEnoughDataError, match="no curve"):
        ltvtool.fit_revenue(game.table().with_columns(pl.col("^revenue_d[1-9].*$") * None))


def test_the_chain_ladder_on_a_worked_example():
    rows = pl.DataFrame({"cohort": [0, 7, 14], "installs": [10, 10, 20]})
    cells = np.array([[100, 150, 165], [200, 330, np.nan], [np.nan] * 3])
    filled = chain_ladder(RevenueTable(rows, (), np.array([1, 2, 3]), cells, "week", 20))
    assert filled[:, -1] == pytest.approx([165, 363, 300 * 1.6 * 1.1])


def test_the_most_outlying_row_counts_only_as_far_out_as_the_next():
    rows = pl.DataFrame({"cohort": np.arange(10) * 7, "installs": 10})
    expected = np.full((10, 2), 100.0)
    earned = expected + np.outer([0] * 8 + [100, 400], [0, 1])
    table = RevenueTable(rows, (), np.array([0, 7]), earned.cumsum(axis=1), "week", 100)
    # Of the 1,500 that came later, the last row's 300 more than the one before is left out.
    assert band_corrections(table, expected, 1.0) == pytest.approx([1, 1_200 / 1_500])
