from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import build_features, read_events
from ltvtool.errors import UsageError
from ltvtool.features.table_plan import training_table
from ltvtool.features.window_spec import MAX_EVENT_TYPES
from ltvtool.options.ltv import AgeOptions
from ltvtool.simulation import simulate_game

START = date(2024, 3, 1)


def log(*rows):
    """Rows of user, day of the log, event, revenue and level."""
    return pl.DataFrame(
        [(user, START + timedelta(day), *rest) for user, day, *rest in rows],
        schema={
            "user_id": pl.String,
            "timestamp": pl.Date,
            "event": pl.String,
            "revenue": pl.Float64,
            "level": pl.Int64,
        },
        orient="row",
    )


# Ann installs on the log's third day, so her ages are these days less two.
WORKED = log(
    ("ann", 2, "session_start", None, 1),
    ("ann", 2, "session_start", None, 3),
    ("ann", 3, "session_start", None, 4),
    ("ann", 3, "purchase", 2.0, None),
    ("ann", 3, "purchase", 4.0, None),
    ("ann", 4, "Gift sent", None, None),
    ("ann", 4, "gift_sent", None, None),
    ("ann", 4, "ad_impression", 0.5, None),
    ("ann", 6, "refund", -2.0, None),
    ("ann", 8, "session_start", None, 9),
    ("ann", 8, "purchase", 9.0, None),
    ("ann", 10, "purchase", 100.0, 50),
    ("ann", 22, "purchase", 1000.0, 60),
    ("ann", 23, "purchase", 5000.0, 70),
    ("bob", 0, "session_start", None, None),
    *(("cat", day, "session_start", None, None) for day in range(31)),
)


def slope(daily):
    return np.polyfit(range(8), daily, 1)[0]


def test_every_feature_matches_a_worked_example():
    table = training_table(read_events(WORKED), AgeOptions(window=7, horizon=20, burn_in=0))
    daily = {
        "session_start": [2, 1, 0, 0, 0, 0, 1, 0],
        "purchase": [0, 2, 0, 0, 0, 0, 1, 0],
        "gift_sent": [0, 0, 2, 0, 0, 0, 0, 0],
        "ad_impression": [0, 0, 1, 0, 0, 0, 0, 0],
        "refund": [0, 0, 0, 0, 1, 0, 0, 0],
    }
    expected = {
        "user": 0,
        "observed_revenue": 13.5,
        "purchases": 3,
        "sessions": 4,
        "active_days": 4,  # The day of the refund is not a visit.
        "last_active_day": 6,
        "longest_gap": 3,
        "longest_streak": 3,
        "ad_revenue": 0.5,
        "refunds": -2,
        "purchase_days": 2,
        "first_purchase_day": 1,
        "last_purchase_day": 6,
        "largest_purchase": 9,
        "mean_purchase": 5,
        "purchases_gradient": slope(daily["purchase"]),
        "revenue_gradient": slope([0, 6, 0.5, 0, -2, 0, 9, 0]),
        "events": 10,
        "sessions_std": np.std(daily["session_start"]),
        "sessions_gradient": slope(daily["session_start"]),
        "highest_level": 9,
        "total_level": 17,
        "progress_level": 6,
    }
    for event, counts in daily.items():
        expected[f"event_count_{event}"] = sum(counts)
        expected[f"event_std_{event}"] = np.std(counts)
        expected[f"event_gradient_{event}"] = slope(counts)
    assert table.features[7].row(0, named=True) == pytest.approx(expected, rel=1e-6)
    assert table.actual(20).to_list() == [1113.5, 0, 0]


def test_what_never_happened_is_null_or_zero_as_fits():
    bob = (
        training_table(read_events(WORKED), AgeOptions(window=7, horizon=20, burn_in=0))
        .features[7]
        .row(1, named=True)
    )
    assert (bob["longest_gap"], bob["longest_streak"], bob["last_active_day"]) == (7, 1, 0)
    assert (bob["largest_purchase"], bob["mean_purchase"], bob["event_count_purchase"]) == (0, 0, 0)
    assert bob["first_purchase_day"] is bob["highest_level"] is bob["progress_level"] is None


def test_a_window_of_day_0_alone_has_no_trend():
    ann = (
        training_table(read_events(WORKED), AgeOptions(window=0, horizon=20, burn_in=0))
        .features[0]
        .row(0, named=True)
    )
    assert (ann["sessions"], ann["sessions_std"], ann["sessions_gradient"]) == (2, 0, 0)


def test_a_listed_user_with_no_events_has_a_row():
    users = pl.DataFrame(
        {"user_id": ["bob", "zed"], "install_date": START, "country": ["DE", "NA"]}
    )
    zed = build_features(WORKED, users=users, horizon=20).table.row(-1, named=True)
    assert (zed["user_id"], zed["country"], zed["active_days"]) == ("zed", "NA", 0)
    assert (zed["longest_gap"], zed["last_active_day"], zed["actual_ltv"]) == (8, None, 0)


def test_events_after_the_window_change_no_feature():
    game = simulate_game(players=1_500, days=60, payer_scale=3)
    age = pl.col("timestamp").dt.date() - pl.col("install_date")
    aged = game.events.join(game.users.select("user_id", "install_date"), on="user_id")
    is_late = age > timedelta(7)
    altered = aged.with_columns(
        event=pl.when(is_late)
        .then(pl.lit("only_later"))
        .otherwise(pl.col("event").cast(pl.String)),
        revenue=pl.when(is_late).then(77.0).otherwise("revenue"),
        level=pl.when(is_late).then(999).otherwise("level"),
    )
    whole, *others = (
        build_features(
            events.drop("install_date"),
            users=game.users,
            horizon=30,
            as_of=game.today,
            means="only_later=sale",
        ).table.select(pl.exclude("^actual_.*$"))
        for events in (aged, altered, aged.filter(~is_late))
    )
    assert whole["observed_revenue"].sum() > 0
    for other in others:
        assert_frame_equal(other, whole, check_exact=True)


def test_only_the_commonest_event_types_become_features():
    rows = [
        (f"u{user}", 0, f"e{kind}", None, None) for kind in range(50) for user in range(kind + 1)
    ]
    daily = [("u0", day, "e49", None, None) for day in range(1, 10)]
    events = training_table(read_events(log(*rows, *daily)), AgeOptions(burn_in=0)).spec.events
    assert set(events) == {f"e{kind}" for kind in range(50 - MAX_EVENT_TYPES, 50)}


def test_an_attribute_cannot_displace_a_feature():
    users = pl.DataFrame({"user_id": ["ann"], "sessions": ["many"], "window": ["wide"]})
    ann = build_features(WORKED, users=users, horizon=20).table.row(0, named=True)
    assert (ann["sessions"], ann["attribute_sessions"]) == (4, "many")
    assert (ann["window"], ann["attribute_window"]) == (7, "wide")


def test_windows_and_horizons_are_sorted_and_may_have_units():
    assert AgeOptions(window="7,1,3,7", horizon=["26w", 30]).settled() == ((1, 3, 7), (30, 182))


@pytest.mark.parametrize(
    ("window", "horizon", "flag"),
    [(7, 7, "--horizon"), ("x", 30, "--window"), (400, 900, "--window"), (7, "20y", "--horizon")],
)
def test_impossible_ages_are_refused_by_flag(window, horizon, flag):
    with pytest.raises(UsageError, match=flag):
        AgeOptions.of({"window": window, "horizon": horizon}).settled()
