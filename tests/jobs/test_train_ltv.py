import json
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import build_features, predict, train_ltv
from ltvtool.errors import UsageError
from ltvtool.simulation import simulate_game

PLAIN = {"payer_scale": 6, "details": (), "revenue": "purchases"}


@pytest.fixture(scope="module")
def game():
    return simulate_game(players=3_000, days=160, **PLAIN)


@pytest.fixture(scope="module")
def trained(game):
    return train_ltv(game.events, users=game.users, horizon=40)


def future(result, game, events=None):
    events = game.events if events is None else events
    return predict(result.model, events, users=game.users).table["predicted_future"]


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def said(result):
    return " ".join([*result.report.answers, *(note.text for note in result.report.notes)])


def test_the_report_compares_out_of_time_errors_with_two_baselines(trained):
    summary, rows = trained.summary(), trained.table
    compared = summary["tables"]["comparison"]
    assert [row["model"] for row in compared] == ["auto", "multiplier", "l2_snapshot"]
    assert summary["out_of_time"]
    assert "optimistic" not in said(trained)
    assert summary["bias"] == pytest.approx(
        rows["predicted_ltv"].sum() / rows["actual_ltv"].sum() - 1
    )
    assert compared[0]["gini"] > compared[1]["gini"]
    assert not rows["in_sample"].any()
    assert rows["actual_ltv"].null_count() == 0


def test_the_checked_predictions_are_those_of_a_model_trained_back_then(trained, game):
    day = trained.table["install_date"].min() - timedelta(1)
    then = train_ltv(game.events, users=game.users, horizon=40, as_of=day).model
    again = predict(then, game.events, users=game.users).table
    again = again.filter(pl.col("user_id").is_in(trained.table["user_id"].implode()))
    assert_frame_equal(again.select("predicted_ltv"), trained.table.select("predicted_ltv"))


def test_a_log_too_short_for_that_says_that_its_figures_are_optimistic(game):
    result = train_ltv(game.events, users=game.users, horizon=100, loss="l2")
    assert result.summary()["out_of_time"] is False
    assert "optimistic" in said(result)


def test_a_young_game_is_labelled_as_extrapolated_and_passes_no_gate(game):
    result = train_ltv(game.events, users=game.users, horizon=200, loss="l2", max_bias="300%")
    assert "extrapolated" in said(result)
    assert result.summary()["bias"] is None
    assert "nothing to evaluate" in result.failed_gates[0]


def test_a_soft_launch_gets_a_wide_labelled_range_that_holds_the_truth():
    launch = simulate_game(players=4_000, days=21, days_after=180, **PLAIN)
    result = train_ltv(launch.events, users=launch.users, as_of=launch.today)
    summary = result.summary()
    assert "retention x revenue per active day" in said(result)
    assert summary["upper"] > 2 * summary["lower"]
    assert summary["lower"] < launch.true_ltv(180)["true_ltv"].mean() < summary["upper"]


def test_shuffled_rows_give_the_same_model(trained, game):
    events, users = (
        rows.sample(fraction=1, shuffle=True, seed=1) for rows in (game.events, game.users)
    )
    assert train_ltv(events, users=users, horizon=40).model.model_id == trained.model.model_id


def test_revenue_in_cents_gives_a_hundred_times_the_predictions(trained, game):
    cents = game.events.with_columns((pl.col("revenue") * 100).round())
    in_cents = future(train_ltv(cents, users=game.users, horizon=40), game, cents)
    assert (in_cents / 100).to_list() == pytest.approx(future(trained, game).to_list(), rel=0.01)


def test_a_features_table_trains_the_same_model_as_its_events(trained, game, tmp_path):
    build_features(game.events, users=game.users, horizon=40).write_table(tmp_path / "table.csv")
    from_table = future(train_ltv(tmp_path / "table.csv"), game)
    assert from_table.to_list() == pytest.approx(future(trained, game).to_list(), rel=1e-3)


@pytest.mark.parametrize("revenue", ["ads", "both"])
def test_ad_revenue_is_forecast_as_its_own_stream(revenue):
    settings = {"days_after": 60, "install_days_after": 20, "install_scale_after": 5}
    game = simulate_game(players=3_000, days=100, **PLAIN | settings | {"revenue": revenue})
    model = train_ltv(game.events, users=game.users, horizon=40, as_of=game.today).model
    rows = predict(model, game.events, users=game.users, since=game.today + timedelta(1)).table
    ads = game.events.filter(pl.col("event") == "ad_impression").join(rows, on="user_id")
    age = (pl.col("timestamp").dt.date() - pl.col("install_date")).dt.total_days()
    actual = ads.filter(age.is_between(8, 40))["revenue"].sum()
    assert rows["predicted_future_ads"].sum() == pytest.approx(actual, rel=0.15)
    only_ads = (rows["predicted_future_ads"] - rows["predicted_future"]).abs().max() < 1e-9
    assert only_ads == (revenue == "ads")


def test_a_new_process_predicts_alike_with_columns_reordered_and_a_new_country(
    trained, game, tmp_path
):
    trained.model.save(tmp_path / "model")
    moved = pl.col("user_id") == game.users["user_id"][0]
    users = game.users.with_columns(
        country=pl.when(moved).then(pl.lit("Atlantis")).otherwise("country")
    )
    for name, rows in (("events", game.events), ("users", users)):
        rows.select(reversed(rows.columns)).write_parquet(tmp_path / f"{name}.parquet")
    words = "predict model events.parquet --users users.parquet -o out.parquet --quiet"
    subprocess.run([sys.executable, "-m", "ltvtool.cli", *words.split()], cwd=tmp_path, check=True)
    there = pl.read_parquet(tmp_path / "out.parquet")
    here = predict(trained.model, game.events, users=game.users).table
    assert_frame_equal(
        there.filter(~moved)[["predicted_ltv"]], here.filter(~moved)[["predicted_ltv"]]
    )
    assert there.filter(moved)["predicted_future"].item() > 0


def test_a_failed_gate_exits_3_and_keeps_the_old_model(game, tmp_path):
    game.events.write_parquet(tmp_path / "events.parquet")
    model, predictions = tmp_path / "model", tmp_path / "predictions.csv"
    words = ["train-ltv", tmp_path / "events.parquet", "--horizon", 40, "--loss", "l2", "--json"]
    passed = run(*words, "-o", model, "--predictions", predictions, "--max-bias", "90%")
    before = model.read_bytes()
    judged = json.loads(run("evaluate", predictions, "--json").stdout)
    assert judged["bias"] == pytest.approx(json.loads(passed.stdout)["bias"], abs=1e-4)
    assert run(*words, "-o", model, "--seed", 1, "--max-mape", "0.01%").exit_code == 3
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda events: events.clear(), "no rows"),
        (lambda events: events.drop("user_id"), "--user-col"),
        (lambda events: events.with_columns(revenue=0.0), "no payers"),
        (lambda events: events.drop("revenue"), "--revenue-col"),
        (lambda events: events.filter(pl.col("user_id").rank("dense") < 25), "Too few users"),
        (
            lambda events: events.with_columns(
                pl.col("revenue") * (pl.col("user_id").rank("dense") < 60)
            ),
            "Too few payers",
        ),
    ],
)
def test_data_that_cannot_train_gives_one_clear_error_and_no_file(game, tmp_path, spoil, message):
    spoil(game.events).write_csv(tmp_path / "events.csv")
    result = run("train-ltv", tmp_path / "events.csv", "-o", tmp_path / "model")
    assert result.exit_code == 1
    assert message in " ".join(result.stderr.split())
    assert not (tmp_path / "model").exists()


def test_a_damaged_model_gives_one_clear_error_and_no_file(trained, game, tmp_path):
    (tmp_path / "model").write_bytes(trained.model.to_file().to_bytes()[:-500])
    game.events.write_parquet(tmp_path / "events.parquet")
    result = run(
        "predict", tmp_path / "model", tmp_path / "events.parquet", "-o", tmp_path / "o.csv"
    )
    assert result.exit_code == 1
    assert "damaged" in result.stderr
    assert not (tmp_path / "o.csv").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "l3"},
        {"immature": "yes"},
        {"huber_delta": 5.0},
        {"huber_delta": float("nan"), "loss": "huber"},
        {"half_life": 0},
        {"param": ["num_leafs=3"]},
    ],
)
def test_a_bad_option_is_named_before_any_file_is_read(options):
    with pytest.raises(UsageError, match="--" + next(iter(options)).replace("_", "-")):
        train_ltv("absent.csv", **options)
