import json
from datetime import timedelta

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import build_features, evaluate, predict, read_events, train_ltv
from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.simulation import simulate_game


@pytest.fixture(scope="module")
def game():
    return simulate_game(
        players=3_000, days=120, days_after=70, install_days_after=28, payer_scale=6, details=()
    )


@pytest.fixture(scope="module")
def activity(game):
    return read_events(game.events, users=game.users, as_of=game.today + timedelta(30))


@pytest.fixture(scope="module")
def model(game, activity):
    return train_ltv(activity, window="1,7", horizon=40, as_of=game.today, loss="hurdle").model


def test_each_user_is_scored_from_the_longest_window_finished(game, activity, model):
    rows = predict(model, activity).table
    age = (activity.as_of_date - rows["install_date"]).dt.total_days()
    assert rows["user_id"].is_sorted()
    assert rows["user_id"].n_unique() == rows.height
    assert set(rows["window"]) == {1, 7}
    assert ((rows["window"] == 7) == (age >= 7)).all()
    assert (rows["actual_ltv"].is_null() == (age < 40)).all()
    assert not rows.filter(pl.col("install_date") > game.today)["in_sample"].any()
    assert rows["as_of", "horizon", "model_id"].unique().rows() == [
        (activity.as_of_date, 40, model.model_id)
    ]


def test_a_features_table_scores_as_its_events_do(activity, model, tmp_path):
    build_features(activity, window="1,3,7", horizon=60).write_table(tmp_path / "features.csv")
    assert_frame_equal(
        predict(model, tmp_path / "features.csv").table, predict(model, activity).table
    )


def test_saved_predictions_are_judged_later_against_the_truth(game, activity, model, tmp_path):
    result = predict(model, activity, since=game.today + timedelta(1))
    result.write_table(tmp_path / "predictions.csv")
    truth = game.true_ltv(40).filter(pl.col("install_date") > game.today)
    found = evaluate(tmp_path / "predictions.csv", game.events, users=game.users).summary()
    assert found["judged"] == truth.height
    assert found["bias"] == pytest.approx(
        result.table["predicted_ltv"].sum() / truth["true_ltv"].sum() - 1
    )


def test_the_command_values_each_channel_against_its_spend(game, model, tmp_path):
    for name in ("events", "users", "costs"):
        getattr(game, name).write_parquet(tmp_path / f"{name}.parquet")
    model.save(tmp_path / "ltv.model")
    words = (
        "predict {0}/ltv.model {0}/events.parquet --users {0}/users.parquet --json --by channel "
        "--costs {0}/costs.parquet --target-roas 125% -o {0}/users.csv --campaigns {0}/groups.csv"
    )
    result = CliRunner().invoke(app, [word.format(tmp_path) for word in words.split()])
    assert result.exit_code == 0, result.output
    groups = pl.read_csv(tmp_path / "groups.csv").drop_nulls("spend")
    users = pl.read_csv(tmp_path / "users.csv").group_by("channel").agg(pl.mean("updated_ltv"))
    both = groups.join(users, on="channel")
    assert both.height == game.costs["channel"].n_unique()
    assert both["ltv_per_install"].to_list() == pytest.approx(both["updated_ltv"].to_list())
    assert both["max_bid"].to_list() == pytest.approx((both["next_ltv"] / 1.25).to_list())
    found = json.loads(result.stdout)
    assert found["spend"] + found["unmatched_spend"] == pytest.approx(game.costs["spend"].sum())


def test_actual_returns_are_the_logs_and_the_fee_comes_off_purchases_only(game, activity, model):
    result = predict(model, activity, costs=game.costs, by="channel", store_fee=0.3)
    kept = pl.when(pl.col("event") == "ad_impression").then(1).otherwise(0.7)
    reached = pl.col("install_date") <= activity.as_of_date - timedelta(30)
    is_search = pl.col("channel") == "search_ads"
    age = (pl.col("timestamp").dt.date() - pl.col("install_date")).dt.total_days()
    events = game.events.join(game.users, on="user_id").filter(is_search, reached, age <= 30)
    spend = game.costs.rename({"date": "install_date"}).filter(is_search, reached)["spend"].sum()
    assert result.tables["campaigns"].filter(is_search)["roas_d30"].item() == pytest.approx(
        events.select((pl.col("revenue") * kept).sum()).item() / spend
    )


def test_users_can_be_grouped_by_an_attribute_that_the_model_never_saw(game, model):
    users = game.users.with_columns(
        creative=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("cat"))
    )
    groups = predict(model, game.events, users=users, by="creative").tables["campaigns"]
    assert groups["creative"].to_list() == ["cat", None]


def test_a_model_reads_as_it_did_in_training(game, tmp_path):
    events = game.events.rename({"user_id": "who"}).with_columns(pl.col("revenue") * 100)
    events.write_csv(tmp_path / "cents.csv", separator="|")
    reading = {"user_col": "who", "revenue_scale": 0.01, "separator": "|"}
    model = train_ltv(tmp_path / "cents.csv", horizon=40, loss="l2", **reading).model
    table = build_features(game.events, horizon=40)
    table.write_table(tmp_path / "features.csv")
    for source in ("cents.csv", "features.csv"):
        observed = predict(model, tmp_path / source).table["observed_revenue"]
        assert observed.to_list() == pytest.approx(table.table["observed_revenue"].to_list())


def test_a_forgotten_users_file_is_an_error(game, model):
    with pytest.raises(InputError, match=r"'channel'.*--users"):
        predict(model, game.events)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"top": "10"}, UsageError, "--top cannot be used with ltv"),
        ({"store_fee": "30"}, UsageError, "--store-fee"),
        ({"target_roas": 0}, UsageError, "--target-roas"),
        ({"since": "May"}, UsageError, "--since"),
        ({"since": "2090-01-01"}, NotEnoughDataError, "since 2090"),
        ({"by": "planet"}, InputError, "Choose from channel"),
    ],
)
def test_bad_options_are_refused_by_name(activity, model, options, error, message):
    with pytest.raises(error, match=message):
        predict(model, activity, **options)


def test_recent_narrows_the_report_but_not_the_table(activity, model):
    result = predict(model, activity, recent=10)
    newest = result.table["install_date"].max()
    recent = result.table.filter(pl.col("install_date") > newest - timedelta(10))
    assert result.summary()["installs"] == recent.height < result.table.height
    assert result.summary()["ltv_per_install"] == pytest.approx(recent["updated_ltv"].mean())


def test_rows_beyond_the_memory_limit_wait_on_disk(activity, model):
    whole, bounded = (predict(model, activity, memory_limit=limit) for limit in (None, "1kB"))
    assert_frame_equal(bounded.table.collect(), whole.table)


def test_a_log_without_event_names_is_scored(game):
    events = game.events.drop("event")
    model = train_ltv(events, horizon=40, loss="l2").model
    assert predict(model, events).table["user_id"].equals(build_features(events).table["user_id"])


def test_a_small_file_keeps_an_attribute_that_looks_too_varied(game, model):
    users = game.users.head(40).with_columns(country=pl.format("C{}", pl.int_range(40)))
    events = game.events.join(users, on="user_id", how="semi")
    assert predict(model, events, users=users).table["country"].n_unique() == 40


def test_a_few_users_who_passed_no_level_score_as_they_do_among_the_rest():
    game = simulate_game(players=600, days=80, payer_scale=6, details=("levels",))
    model = train_ltv(game.events, horizon=20, loss="hurdle").model
    idle = game.events.filter(pl.col("level").count().over("user_id") == 0)
    few = idle.filter(pl.col("user_id").rank("dense") <= 30).drop("level")
    reading = {"as_of": few["timestamp"].max().date()}
    alone, among = (predict(model, log, **reading) for log in (few, game.events))
    expected = among.table.join(alone.table, on="user_id", how="semi")
    assert_frame_equal(
        *(rows.select("user_id", "predicted_ltv") for rows in (alone.table, expected))
    )
    assert any(note.problem and "no 'level'" in note.text for note in alone.report.notes)
    with pytest.raises(InputError, match="'level', which this input lacks"):
        predict(model, game.events.drop("level"))


def test_spend_whose_source_the_users_lack_is_called_blended(game, activity, model):
    def is_warned(costs):
        notes = predict(model, activity, costs=costs).report.notes
        return any(note.problem and "flatters ROAS" in note.text for note in notes)

    assert is_warned(game.costs.select("date", "spend", network="channel"))
    assert not is_warned(game.costs)
