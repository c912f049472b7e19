import polars as pl
import pytest

from ltvtool import fit_retention
from ltvtool.errors import UsageError

# Retention is 1, 1/2, 1/4, 1/8: 1.875 active days through day 3.
HALVING = {"points": "1=50%,2=25%", "model": "geometric", "horizon": 3}


def test_ltv_roas_and_payback_match_a_worked_example():
    result = fit_retention(**HALVING, arpdau=2, cpi=3.2)
    summary = result.summary()
    assert result.table["ltv_gross"].to_list() == pytest.approx([2, 3, 3.5, 3.75])
    assert summary["expected_active_days"] == pytest.approx(1.875)
    assert summary["break_even_cpi"] == pytest.approx(3.75)
    assert summary["roas"] == pytest.approx(3.75 / 3.2)
    assert (summary["payback_day"], summary["revenue_basis"]) == (2, "gross")


def test_the_store_fee_comes_off_purchases_and_never_off_ads():
    summary = fit_retention(**HALVING, arpdau=2, ad_share="25%", store_fee="30%", cpi=3.2).summary()
    assert summary["ltv_gross"] == pytest.approx(3.75)
    assert summary["break_even_cpi"] == pytest.approx(1.875 * (1.5 * 0.7 + 0.5))
    assert (summary["payback_day"], summary["revenue_basis"]) == (None, "net")


@pytest.mark.parametrize(
    ("installs", "expected"),
    [
        ("80", [80, 120, 140, 150]),
        ("80,0,40", [80, 40, 60, 30]),
        (pl.DataFrame({"installs": [80, 0, 40]}), [80, 40, 60, 30]),
        (
            pl.DataFrame({"date": ["2025-03-03", "2025-03-01"], "installs": [40, 80]}),
            [80, 40, 60, 30],
        ),
    ],
)
def test_dau_is_each_days_installs_times_their_retention(installs, expected):
    assert fit_retention(**HALVING, installs=installs).table["dau"].to_list() == pytest.approx(
        expected
    )


def test_the_installs_needed_reach_the_target():
    points = {"points": "1=40%,2=31%,7=19%", "horizon": 90}
    needed = fit_retention(**points, target_dau=20_000).summary()
    assert (
        needed["installs_needed_lower"]
        < needed["installs_needed"]
        < needed["installs_needed_upper"]
    )
    reached = fit_retention(**points, installs=needed["installs_needed"]).summary()
    assert reached["dau"] == pytest.approx(20_000)


@pytest.mark.parametrize(("model", "within"), [("bdw", 0.02), ("auto", 0.08)])
def test_ltv_from_the_logs_revenue_matches_what_mature_users_earned(game, model, within):
    mature = game.true_ltv(30).drop_nulls("true_ltv")
    events = game.events.join(mature, on="user_id", how="semi")
    users = mature.drop("true_ltv")
    summary = fit_retention(
        events, users=users, model=model, fit_through=30, horizon=30, store_fee=0.3
    ).summary()
    assert summary["ltv_gross"] == pytest.approx(mature["true_ltv"].mean(), rel=within)
    assert 0.7 < summary["ltv_net"] / summary["ltv_gross"] < 0.8
    assert "ltv_gross" not in fit_retention(game.events, revenue=False).table.columns


def test_revenue_that_rests_on_one_whale_gets_a_wide_range(log):
    visits = [(user, day) for user in range(400) for day in range(9) if user * (day + 1) < 400]

    def width(amount):
        events = log([(user, day, amount(user)) for user, day in visits], "revenue")
        options = {"model": "power", "horizon": 8, "burn_in": 0, "as_of": "2024-01-09"}
        summary = fit_retention(events, **options).summary()
        return summary["break_even_cpi_upper"] / summary["break_even_cpi_lower"]

    assert width(lambda user: 1.0) < 1.4
    assert width(lambda user: 500.0 if user == 0 else 0.1) > 5


def test_groups_share_the_planned_installs(game):
    result = fit_retention(game.events, users=game.users, by="channel", installs=100, horizon=30)
    assert result.table.filter(period=30)["dau"].sum() == pytest.approx(
        result.summary()["dau"], rel=0.02
    )


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"cpi": 1}, "--arpdau"),
        ({"arpdau": float("nan")}, "--arpdau"),
        ({"arpdau": 1, "cpi": 0}, "--cpi"),
        ({"arpdau": 1, "store_fee": "30"}, "--store-fee"),
        ({"ad_share": "10%"}, "--ad-share"),
        ({"installs": "1,500"}, "--installs"),
        ({"installs": "-5"}, "--installs"),
        ({"horizon": "999999"}, "--horizon"),
        ({"model": "linear"}, "--model"),
        ({"period": "hour"}, "--period"),
        ({"cohort_size": 0}, "--cohort-size"),
        ({"by": "country"}, "--by"),
    ],
)
def test_a_bad_option_is_named(options, flag):
    with pytest.raises(UsageError, match=flag):
        fit_retention(**HALVING | options)
