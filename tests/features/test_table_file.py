from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import build_features, read_events
from ltvtool.errors import InputError, NotEnoughDataError
from ltvtool.features.table_plan import training_table
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.saved_features import FeaturesReader
from ltvtool.options.ltv import AgeOptions
from ltvtool.options.reading import ReadOptions
from ltvtool.simulation import simulate_game

AGES = {"window": "1,7", "horizon": "20,40"}
FIXTURES = Path(__file__).parent / "fixtures"


def load_table(source, as_of=None, **ages):
    data = read_input(source, ReadOptions(as_of=as_of), table=FeaturesReader())
    return training_table(data, AgeOptions.of(ages))


@pytest.fixture(scope="module")
def game():
    return simulate_game(players=600, days=70, payer_scale=8)


@pytest.fixture(scope="module")
def activity(game):
    users = game.users.with_columns(code=pl.lit("007"), promo=pl.lit("=free"), age=pl.lit(30.5))
    return read_events(game.events, users=users, attribute=("age", "code"))


@pytest.fixture(scope="module")
def written(activity):
    return build_features(activity, **AGES)


def assert_same(found, expected):
    assert (found.spec, found.as_of, found.outages) == (
        expected.spec,
        expected.as_of,
        expected.outages,
    )
    for name in ("users", "revenue", "visits"):
        assert_frame_equal(getattr(found, name), getattr(expected, name), check_exact=True)
    for window, rows in expected.features.items():
        assert_frame_equal(found.features[window], rows, check_exact=True)


@pytest.mark.parametrize("name", ["table.parquet", "table.csv", "table.csv.gz", "table.jsonl"])
def test_a_saved_table_is_the_table_from_the_events(activity, written, tmp_path, name):
    written.write_table(tmp_path / name)
    found, expected = load_table(tmp_path / name), load_table(activity, **AGES)
    assert_same(found, expected)
    assert found.reading == expected.reading


def test_rows_and_columns_may_be_reordered(activity, written):
    shuffled = written.table.sample(fraction=1, shuffle=True, seed=0).select(
        written.table.columns[::-1]
    )
    assert_same(load_table(shuffled), load_table(activity, **AGES))


def test_a_saved_table_gives_fewer_windows_and_a_shorter_horizon(activity, written):
    ages = {"window": 7, "horizon": 30}
    assert_same(load_table(written.table, **ages), load_table(activity, **ages))


def test_cutting_a_table_is_cutting_the_log(game, activity, written):
    earlier = game.today - timedelta(25)
    assert_same(
        load_table(written.table, as_of=earlier), load_table(activity, **AGES, as_of=earlier)
    )


def test_shards_stream_to_the_same_table(activity, written, monkeypatch):
    class Halves:
        def map(self, work, tables):
            whole = next(activity.map(lambda shard: shard))
            for half in (
                pl.col("user") < 250,
                pl.lit(False) & (pl.col("user") > 0),
                pl.col("user") >= 250,
            ):
                yield work(whole.keep_users(half))

    monkeypatch.setattr("ltvtool.jobs.features.MAX_ROWS_IN_MEMORY", 0)
    sharded = replace(activity, shards=Halves())
    streamed = build_features(sharded, **AGES).table
    assert_frame_equal(streamed.collect(), written.table)
    assert_frame_equal(streamed.head(3).select("user_id").collect(), written.table[:3, ["user_id"]])
    assert_same(load_table(sharded, **AGES), load_table(activity, **AGES))


def test_users_short_of_the_horizon_are_never_labelled(game, written):
    rows = written.table.filter(window=1).join(
        game.true_ltv(40).select(pl.col("user_id").cast(pl.String), "true_ltv"), on="user_id"
    )
    is_mature = rows["install_date"] <= game.today - timedelta(40)
    assert 0 < is_mature.sum() < rows.height
    assert (rows["actual_ltv"].is_not_null() == is_mature).all()
    assert (rows["actual_ltv"] - rows["true_ltv"]).abs().max() < 1e-6


def test_users_short_of_the_window_are_left_out_and_counted(game, activity):
    result = build_features(activity, horizon=40)
    n_young = (game.users["install_date"] > game.today - timedelta(7)).sum()
    assert result.table.height == game.users.height - n_young
    assert any(
        note.text.startswith(f"{n_young} users are left out") for note in result.report.notes
    )


def test_a_log_shorter_than_the_window_is_refused(activity):
    with pytest.raises(NotEnoughDataError, match="--window"):
        build_features(activity.cut(activity.first_day + 3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.drop("longest_gap"), "longest_gap"),
        (lambda rows: pl.concat([rows, rows[:1]]), "twice"),
        (lambda rows: rows.with_columns(as_of="install_date"), "different features tables"),
        (lambda rows: rows.with_columns(about=pl.lit("{")), "damaged"),
        (lambda rows: rows.with_columns(about=pl.lit('{"format":2}')), "Upgrade"),
        (lambda rows: rows.with_columns(pl.col("actual_revenue_ages").list.head(1)), "damaged"),
        (lambda rows: rows.with_columns(actual_active_ages=pl.lit("1 x")), "actual_active_ages"),
    ],
)
def test_a_damaged_table_gives_one_clear_error(written, damage, message):
    with pytest.raises(InputError, match=message):
        load_table(damage(written.table))


@pytest.mark.parametrize("ages", [{"window": 3}, {"horizon": 41}])
def test_a_saved_table_cannot_give_what_it_does_not_hold(written, ages):
    with pytest.raises(InputError, match="was made with --window 1,7 and --horizon 40"):
        load_table(written.table, **ages)


@pytest.mark.parametrize("name", ["features-v1.csv", "features-v1.parquet"])
def test_a_table_from_format_1_still_opens(name):
    """Never write these files again: they stand for tables that users have saved."""
    table = load_table(FIXTURES / name)
    assert (table.spec.windows, table.spec.horizons) == ((1, 7), (10, 14))
    assert (str(table.as_of_date), table.reading) == ("2024-03-21", {"timezone": "Europe/Berlin"})
    assert table.users["user_id"].to_list() == ["007", "7", "daily", "late"]
    assert table.features[7]["country", "observed_revenue", "highest_level"].rows() == [
        ("NA", 4.99, 2),
        ("DE", 0.25, 3),
        ("DE", 0, 7),
    ]
    assert table.actual(10).to_list() == [14.99, 0.25, 0, None]
    assert table.actual(14).to_list() == [10, None, 0, None]
    assert table.visits.filter(user=0)["age"].to_list() == [0, 1, 9]


def test_a_features_table_is_not_taken_for_events(written):
    with pytest.raises(InputError, match="needs the events"):
        build_features(written.table)
