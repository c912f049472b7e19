import re
from collections import defaultdict
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool.simulation import GameSettings, Simulation, simulate_game

DAY = pl.col("timestamp").dt.date()


@pytest.fixture(scope="module")
def game():
    return simulate_game(30_000, days=90, days_after=180)


@pytest.fixture(scope="module")
def aged(game):
    age = (DAY - pl.col("install_date")).dt.total_days()
    return game.events.join(game.users, on="user_id", maintain_order="left").with_columns(age=age)


def test_retention_is_that_of_a_free_to_play_game(game, aged):
    active = aged.filter(event="session_start").unique(["user_id", "age"])
    retention = {age: count / 30_000 for age, count in active["age"].value_counts().rows()}
    assert retention[0] == 1
    assert 0.35 < retention[1] < 0.40
    assert 0.13 < retention[7] < 0.20
    assert 0.04 < retention[30] < 0.09
    assert 0.005 < retention[180] < 0.025


def test_some_play_almost_daily_and_others_come_back_after_a_month(aged):
    days = aged.filter(pl.col("age") < 180, event="session_start").group_by("user_id")
    habits = days.agg(days=pl.col("age").n_unique(), gap=pl.col("age").sort().diff().max())
    assert (habits["days"] > 144).sum() > 50
    assert (habits["gap"] > 30).sum() > 200


def test_few_pay_and_whales_bring_most_of_the_money(aged):
    purchases = aged.filter(event="purchase")
    spent = purchases.group_by("user_id").agg(pl.col("revenue").sum())["revenue"]
    assert 0.02 < len(spent) / 30_000 < 0.05
    assert spent.top_k(len(spent) // 10).sum() > 0.5 * spent.sum()
    assert all(f"{price:.2f}".endswith(".99") for price in purchases["revenue"].unique())


def test_weekends_are_busier_and_live_events_sell(aged):
    settled = aged.filter(DAY.is_between(date(2024, 2, 5), date(2024, 3, 24)))
    daily = settled.group_by(day=DAY).agg(
        sessions=(pl.col("event") == "session_start").sum(),
        purchases=(pl.col("event") == "purchase").sum(),
    )
    by_weekend = dict(
        daily.group_by(pl.col("day").dt.weekday() > 5).agg(pl.mean("sessions")).rows()
    )
    assert by_weekend[True] > 1.1 * by_weekend[False]
    per_session = daily["purchases"] / daily["sessions"]
    assert per_session.top_k(6).mean() > 1.3 * per_session.median()


def test_every_refund_returns_an_earlier_purchase(aged):
    refunds = aged.filter(event="refund").with_row_index()
    matched = refunds.join(
        aged.filter(event="purchase"),
        left_on=["user_id", -pl.col("revenue")],
        right_on=["user_id", pl.col("revenue")],
    ).filter((pl.col("age") - pl.col("age_right")).is_between(1, 14))
    assert matched["index"].n_unique() == refunds.height > 50


def test_the_log_is_in_time_order_and_levels_are_passed_one_by_one(game):
    assert game.events["timestamp"].is_sorted()
    levels = game.events.filter(event="level_complete")
    assert levels.select((pl.col("level") == pl.int_range(1, pl.len() + 1)).all().over("user_id"))[
        "level"
    ].all()
    assert set(game.events.unique("user_id", keep="first")["event"]) == {"session_start"}


def test_pushes_also_arrive_on_days_without_play(aged):
    played = aged.filter(event="session_start")
    unanswered = aged.filter(event="push_received").join(played, on=["user_id", "age"], how="anti")
    assert unanswered.height > 1_000


def test_costs_count_every_install_and_better_channels_cost_more(game):
    keys = ["date", "channel", "country"]
    installs = game.users.rename({"install_date": "date"}).group_by(keys).len("installs")
    assert_frame_equal(
        game.costs.drop("spend"), installs, check_row_order=False, check_dtypes=False
    )
    cpi = dict(game.costs.group_by("channel").agg(pl.sum("spend") / pl.sum("installs")).rows())
    ltv = dict(game.true_ltv().group_by("channel").agg(pl.mean("true_ltv")).rows())
    assert cpi["organic"] == 0
    assert cpi["search_ads"] > cpi["video_ads"] > 0
    assert ltv["search_ads"] > ltv["video_ads"]


def test_true_ltv_matches_a_plain_loop_and_is_unknown_for_the_young_and_for_veterans():
    game = simulate_game(600, days=60, days_before=20, payer_scale=5)
    installed = dict(game.users.select("user_id", "install_date").rows())
    expected = defaultdict(float)
    for user, time, revenue in game.events.select("user_id", "timestamp", "revenue").rows():
        if (time.date() - installed[user]).days <= 30:
            expected[user] += revenue or 0
    for user, ltv in game.true_ltv(30).select("user_id", "true_ltv").rows():
        known = date(2024, 1, 1) <= installed[user] <= date(2024, 1, 30)
        assert ltv == (pytest.approx(expected[user]) if known else None)


def test_the_seed_decides_everything():
    first, again, other = (simulate_game(300, days=30, seed=seed) for seed in (1, 1, 2))
    for table in ("events", "users", "costs"):
        assert getattr(first, table).equals(getattr(again, table))
        assert not getattr(first, table).equals(getattr(other, table))


def test_running_on_changes_nothing_up_to_today():
    settings = {"days": 150, "scenario": "relaunch", "payer_scale": 5}
    short = simulate_game(1_500, **settings)
    long = simulate_game(
        1_500, **settings, days_after=40, install_days_after=10, install_scale_after=4
    )
    assert_frame_equal(long.events.filter(short.today >= DAY), short.events)
    later = long.users.filter(pl.col("install_date") > short.today)
    assert later["install_date"].max() == short.today + timedelta(days=10)
    assert later.height == pytest.approx(400, rel=0.3)


def test_pieces_are_whole_days_and_their_size_changes_nothing():
    settings = GameSettings(players=500, days=40)
    pieces = list(Simulation(settings).events(piece_rows=1_000))
    assert len(pieces) > 5
    assert sum(piece.select(DAY.n_unique()).item() for piece in pieces) == 40
    assert_frame_equal(pl.concat(pieces), simulate_game(500, days=40).events)


def test_attributes_on_events_are_the_users_own():
    simulation = Simulation(GameSettings(players=300, days=20))
    events = pl.concat(list(simulation.events(attributes=["country"])))
    assert_frame_equal(
        events.select("user_id", "country").unique().sort("user_id"),
        pl.concat(simulation.users()).select("user_id", "country"),
    )


def test_logging_less_leaves_play_as_it_was():
    full = simulate_game(1_000, days=40, custom_events=30)
    lean = simulate_game(1_000, days=40, details=(), revenue="purchases")
    kept = pl.col("event").is_in(["session_start", "purchase", "refund"])
    assert_frame_equal(full.events.filter(kept).drop("level"), lean.events)
    assert sum(name.startswith("feature_") for name in full.events["event"].unique()) == 30


def test_a_game_funded_by_ads_sells_nothing():
    earning = simulate_game(500, days=30, revenue="ads").events.drop_nulls("revenue")
    assert set(earning["event"]) == {"ad_impression"}
    assert earning["revenue"].min() > 0


def test_veterans_are_in_the_users_table_only_if_the_log_saw_them():
    game = simulate_game(1_000, days=50, days_before=100)
    assert game.events["timestamp"].min().date() == game.costs["date"].min() == date(2024, 1, 1)
    assert set(game.users["user_id"]) == set(game.events["user_id"])
    veterans = (game.users["install_date"] < date(2024, 1, 1)).sum()
    assert 200 < veterans < 1_000
    assert game.users.height - veterans == 1_000


def test_uuids_are_well_formed_and_only_rename_players():
    short, long = (simulate_game(2_000, days=10, ids=ids) for ids in ("short", "uuid"))
    pattern = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}"
    assert all(re.fullmatch(pattern, user) for user in long.users["user_id"])
    names = dict(zip(long.users["user_id"], short.users["user_id"], strict=True))
    assert_frame_equal(long.events.with_columns(pl.col("user_id").replace(names)), short.events)


@pytest.mark.parametrize(("players", "days"), [(1, 1), (1, 40), (3, 200)])
def test_the_smallest_games_work(players, days):
    game = simulate_game(players, days, ids="uuid")
    assert game.users.height == game.events["user_id"].n_unique() == players
