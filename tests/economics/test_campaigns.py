from datetime import date, timedelta

import polars as pl
import pytest

from ltvtool.economics.campaigns import CampaignTerms, value_campaigns
from ltvtool.errors import InputError
from ltvtool.groups import with_groups
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.ltv.group_value import group_value
from ltvtool.options.reading import ReadOptions
from ltvtool.report.pages.campaigns import campaigns_section
from ltvtool.report.pages.nouns import nouns_for

MONDAY = date(2024, 1, 1)


def installs(channel, count, day=0, country="US"):
    """Each earns 1 by day 4 (half from ads), 2 by day 16 and 4 by day 100, give or take 10."""
    one = {
        "install_date": MONDAY + timedelta(day),
        "channel": channel,
        "country": country,
        "horizon": 100,
        "users": 1,
        "observed_revenue": 1.0,
        "observed_ad_revenue": 0.5,
        "predicted_ltv_d0": 0.2,
        "predicted_ltv_d4": 1.0,
        "predicted_ltv_d16": 2.0,
        "predicted_ltv": 4.0,
        "predicted_future": 3.0,
        "predicted_future_ads": 1.0,
        "future_variance": 100.0,
        "shared_error": 0.0,
    }
    return pl.DataFrame([one] * count, schema_overrides={"channel": pl.String})


def valued(users, *costs, by=("channel",), header=("date", "channel", "spend"), **terms):
    rows = [(MONDAY + timedelta(day), *rest) for day, *rest in costs]
    spend = read_costs(pl.DataFrame(rows, header, orient="row"), ReadOptions()) if costs else None
    users = with_groups(pl.concat(users), by, ())
    attributes = [name for name in ("channel", "country", "group") if name in users.columns]
    campaigns = value_campaigns(users, attributes, CampaignTerms(by, spend, **terms), group_value)
    return campaigns.table.to_dicts(), campaigns_section(campaigns, nouns_for(is_shop=False))


def block(report, key):
    return next(block for block in report.blocks if block.key == key)


def test_returns_match_a_worked_example():
    users = [installs("search", 10_000), installs("video", 10_000)]
    (search, video), report = valued(
        users, (0, "search", 30_000), (0, "video", 40_001), target_roas=1.25
    )
    assert (search["ltv_per_install"], search["cpi"], search["max_bid"]) == (4, 3, 3.2)
    assert search["roas"] == pytest.approx(4 / 3)
    assert search["payback_day"] == 49  # Halfway from 16 to 100, by square roots.
    assert (search["lower"], search["upper"]) == pytest.approx((4 - 0.128, 4 + 0.128), abs=0.002)
    assert search["p_payback"] == 1
    assert video["payback_day"] is None
    assert video["p_payback"] == pytest.approx(0.5, abs=0.02)
    assert report.answers == [
        "Spend of 70,001 is expected to return 1.14x by day 100.",
        "Likely to pay back: search. May pay back: video.",
    ]


def test_an_attribute_may_be_named_group():
    users = [installs(arm, n).rename({"channel": "group"}) for arm, n in [("a", 10), ("b", 20)]]
    costs = [(0, "a", 10), (0, "b", 40)]
    rows, _ = valued(users, *costs, by=("group",), header=("date", "group", "spend"))
    assert [(row["group"], row["cpi"]) for row in rows] == [("a", 1), ("b", 2)]


def test_spend_by_a_source_that_the_users_lack_is_blended_with_a_warning():
    header = ("date", "network", "spend")
    (everyone,), report = valued([installs("search", 10)], (0, "x", 50), by=(), header=header)
    assert everyone["cpi"] == 5
    assert any(note.problem and "organic ones too" in note.text for note in report.notes)


def test_the_store_fee_comes_off_purchases_and_never_off_ads():
    (search,), _ = valued([installs("search", 100)], (0, "search", 85), store_fee=0.3)
    assert search["ltv_per_install"] == pytest.approx(1.5 + 2.5 * 0.7)
    assert search["payback_day"] == 4


def test_a_small_campaign_has_a_wider_range_per_install():
    (large, small), _ = valued([installs("large", 10_000), installs("small", 100)])
    assert small["upper"] - small["lower"] == pytest.approx(
        10 * (large["upper"] - large["lower"]), rel=0.05
    )


def test_a_missing_cost_is_unknown_and_a_zero_cost_is_free():
    users = [installs(name, 10, day) for name in ("free", "organic", "search") for day in (0, 1)]
    costs = [(0, "search", 20.0), (1, "search", None), (0, "free", 0.0)]
    (free, organic, search), report = valued(users, *costs)
    assert (search["installs"], search["costed_installs"], search["cpi"], search["roas"]) == (
        20,
        10,
        2,
        2,
    )
    assert organic["spend"] is organic["cpi"] is organic["roas"] is organic["p_payback"] is None
    assert (free["cpi"], free["roas"], free["payback_day"]) == (0, None, 0)
    assert any("40 installs is unknown" in note.text for note in report.notes)


def test_spend_is_matched_to_the_scored_installs_and_the_rest_is_listed():
    users = [installs("search", 10), installs("organic", 5, day=1)]
    costs = [(0, " Search", 20), (1, "search", 10), (9, "search", 500), (0, "radio", 70)]
    (_, search), report = valued(users, *costs)
    assert search["cpi"] == 3  # The second day's spend bought nobody, but was spent.
    assert {row["source"]: row["spend"] for row in block(report, "unmatched").rows} == {
        "any": 500,
        "radio": 70,
    }


def test_organic_installs_do_not_dilute_a_countrys_cpi():
    users = [installs("search", 10), installs("organic", 90)]
    header = ("Date", "Channel", "Country", "Campaign", "Cost")
    costs = [(0, "search", "US", "a", 20), (0, "search", "US", "b", 10)]
    (us,), _ = valued(users, *costs, by=("country",), header=header)
    assert (us["installs"], us["cpi"]) == (100, 3)


def test_weekly_spend_is_spread_over_the_week():
    users = [installs("search", 10, day) for day in range(10)]
    (first, second), _ = valued(users, (0, "search", 70), (7, "search", 140), by=("install_week",))
    assert (first["cpi"], second["cpi"], second["spend"]) == (1, 2, 60)


def test_users_of_unknown_source_are_a_group():
    rows, _ = valued([installs(None, 3), installs("search", 5)], (0, "search", 5))
    assert [(row["channel"], row["installs"]) for row in rows] == [("search", 5), (None, 3)]


def test_installs_that_the_log_lacks_are_warned_of():
    header = ("date", "channel", "spend", "installs")
    _, report = valued([installs("search", 10)], (0, "search", 50, 100), header=header)
    assert any(note.problem and "report 100 installs" in note.text for note in report.notes)


def test_spend_is_not_split_by_a_column_that_it_lacks():
    with pytest.raises(InputError, match="no column 'country'"):
        valued([installs("search", 10)], (0, "search", 50), by=("country",))


def test_costs_that_match_nothing_are_an_error():
    with pytest.raises(InputError, match="matches a scored install"):
        valued([installs("search", 10)], (400, "search", 50))
