import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import p_alive, predict
from ltvtool.alive.stacking import lasting_error
from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.simulation import simulate_game


def row(result, user):
    return result.table.row(by_predicate=pl.col("user_id") == user, named=True)


def free(*days_ago):
    return [(ago, 0) for ago in days_ago]


def test_every_user_has_a_coherent_row(crowd, fitted):
    table = fitted.table
    assert table["user_id"].to_list() == crowd["user_id"].unique().sort().to_list()
    assert table.select(
        pl.all_horizontal(
            pl.col("p_active").is_between(0, "p_alive"),
            pl.col("p_alive") < 1,
            pl.col("expected_active_days").is_between("p_active", 30),
            pl.col("expected_revenue") >= 0,
        ).all()
    ).item()
    segments = fitted.summary()["tables"]["segments"]
    assert {each["segment"]: each["users"] for each in segments} == dict(
        table["segment"].value_counts().iter_rows()
    )


def test_the_default_shows_every_model_on_the_held_out_stretch(fitted):
    rows = {each["model"]: each for each in fitted.summary()["tables"]["comparison"]}
    assert len(rows) == 7
    assert rows["auto"]["auc"] > rows["bg-nbd"]["auc"]


def test_a_user_seen_once_long_ago_is_less_alive_than_one_seen_yesterday(among_crowd):
    result = p_alive(among_crowd(a=free(365), b=free(1), c=free(0)))
    assert row(result, "a")["p_alive"] < 0.05 < row(result, "b")["p_alive"]
    assert row(result, "b")["p_alive"] < row(result, "c")["p_alive"] < 1


def test_one_time_users_are_not_certainly_alive_even_where_nobody_leaves():
    rng = np.random.default_rng(0)
    user, day = np.nonzero(rng.random((600, 200)) < rng.gamma(0.8, 0.02, (600, 1)))
    log = pl.DataFrame({"user_id": user, "date": np.datetime64("2024-01-01") + day})
    assert p_alive(log).table.filter(frequency=0)["p_alive"].max() < 0.9999


def test_a_rare_visitor_is_alive_but_unlikely_to_come_soon(cdnow):
    days = pl.date_range(date(1997, 1, 5), date(1998, 6, 30), "60d", eager=True)
    rare = pl.DataFrame({"user_id": "rare", "date": days, "revenue": 20.0})
    scored = row(p_alive(pl.concat([cdnow("sample"), rare]), horizon=14), "rare")
    assert scored["p_active"] < 0.3 < 0.8 < scored["p_alive"]


def test_segments_and_scores_tell_users_apart(among_crowd, fitted):
    log = among_crowd(
        whale=[(ago, 50) for ago in range(0, 200, 2)],
        gone=[(ago, 50) for ago in range(150, 300, 2)],
        once=free(200),
        fresh=free(2, 0),
    )
    result = predict(fitted.model, log)
    keys = ("segment", "r_score", "f_score", "m_score")
    assert [row(result, "whale")[key] for key in keys] == ["champion", 5, 5, 5]
    assert [row(result, "once")[key] for key in keys] == ["one-time", 2, 1, 1]
    assert (row(result, "gone")["segment"], row(result, "fresh")["segment"]) == (
        "lost champion",
        "new",
    )


def test_near_daily_players_are_forecast_better_than_by_the_textbook_model():
    events = simulate_game(players=6_000, days=200, seed=3, details=()).events
    default, textbook = (
        p_alive(events, model=model, holdout=30).summary()["holdout"]
        for model in ("auto", "mbg-nbd")
    )
    assert abs(default["bias"]) < min(0.12, abs(textbook["bias"]))
    assert default["brier"] < textbook["brier"]


def test_only_an_error_that_every_stretch_shares_is_corrected():
    predicted = np.full(4, 1000.0)
    assert lasting_error(np.array([700.0, 1300, 950, 800]), predicted) == 1
    assert 0.7 < lasting_error(np.array([700.0, 720, 690, 700]), predicted) < 0.76


def test_one_stray_visit_does_not_revive_a_dead_game():
    days = [date(2024, 1, 1)] * 300 + [date(2024, 1, 2)] * 100 + [date(2024, 7, 18)]
    log = pl.DataFrame({"user_id": [*range(300), *range(100), 0], "date": days})
    assert p_alive(log, as_of="2024-07-18").summary()["expected_active_days"] < 10


def test_later_rows_change_nothing(crowd):
    day = date(2024, 9, 30)
    early = crowd.filter(pl.col("date") <= day)
    assert_frame_equal(p_alive(crowd, as_of=day).table, p_alive(early, as_of=day).table)


def test_row_order_changes_nothing(crowd, fitted):
    shuffled = crowd.sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(p_alive(shuffled).table, fitted.table, check_exact=True)


def test_a_horizon_in_weeks_is_the_same_as_in_days(crowd):
    days, weeks = (p_alive(crowd, model="mbg-nbd", horizon=each) for each in ("364d", "52w"))
    assert_frame_equal(days.table, weeks.table, check_exact=True)


def test_an_outage_is_not_churn(crowd, fitted):
    is_lost = pl.col("date").is_between(date(2024, 12, 21), date(2024, 12, 30))
    hundreds = pl.concat(crowd.with_columns(pl.col("user_id") + tag) for tag in "abc")
    regular = pl.date_range(date(2024, 10, 1), date(2024, 12, 20), eager=True)
    log = pl.concat([hundreds, pl.DataFrame({"user_id": "x", "date": regular, "revenue": 0.0})])
    with_outage = row(predict(fitted.model, log.filter(~is_lost)), "x")
    without = row(predict(fitted.model, log), "x")
    assert with_outage["age"] == without["age"] == 91
    assert without["p_alive"] < 0.3 < 0.8 < with_outage["p_alive"]


def test_one_users_chance_ends_where_the_table_has_it_after_an_outage(among_crowd, fitted):
    log = among_crowd(x=free(30, 29, 28, 10))
    late = {"as_of": date(2025, 1, 10)}
    in_table = row(predict(fitted.model, log, **late), "x")["p_alive"]
    assert in_table < row(predict(fitted.model, log), "x")["p_alive"]
    path = predict(fitted.model, log, user="x", **late).table
    assert path["p_alive"][-1] == pytest.approx(in_table)


def test_one_users_chance_falls_in_silence_and_rises_with_a_visit(among_crowd, fitted):
    log = among_crowd(x=free(30, 29, 28, 10))
    result = predict(fitted.model, log, user="x")
    path = result.table
    assert path["date"].to_list()[::30] == [date(2024, 12, 1), date(2024, 12, 31)]
    assert path["visited"].arg_true().to_list() == [0, 1, 2, 20]
    changes = path["p_alive"].diff()
    assert ((changes > 0) == path["visited"]).all()
    assert path["p_alive"][-1] == pytest.approx(row(predict(fitted.model, log), "x")["p_alive"])


def test_the_command_prints_a_users_chart_and_writes_its_files(crowd, tmp_path):
    log, table, model = (str(tmp_path / name) for name in ("log.csv", "out.csv", "alive.model"))
    crowd.write_csv(log)
    run = CliRunner().invoke
    shown = run(app, ["p-alive", log, "--model", "bg-bb", "--user", "u8"])
    assert "P(alive) of user u8" in shown.stdout
    done = run(
        app, ["p-alive", log, "--model", "bg-bb", "-o", table, "--save-model", model, "--json"]
    )
    assert list(json.loads(done.stdout)["parameters"]) == ["alpha", "beta", "gamma", "delta"]
    assert pl.read_csv(table)["p_alive"].to_list() == predict(model, log).table["p_alive"].to_list()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": "bgnbd2"}, UsageError, "--model bgnbd2"),
        ({"period": "year"}, UsageError, "--period year"),
        ({"horizon": 0}, UsageError, "--horizon 0"),
        ({"horizon": "11y"}, UsageError, "limit of 10 years"),
        ({"discount_rate": "10"}, UsageError, "--discount-rate 10"),
        ({"holdout": 400}, NotEnoughDataError, "--holdout 400 days leaves nothing"),
        ({"holdout": 364}, NotEnoughDataError, "shorter --holdout"),
        ({"event": "login"}, InputError, "--event login"),
        ({"user": "nobody", "model": "bg-nbd"}, InputError, "--user nobody"),
    ],
)
def test_bad_options_are_named(crowd, options, error, message):
    with pytest.raises(error, match=message):
        p_alive(crowd, **options)


def test_a_log_in_which_nobody_returns_is_refused(crowd):
    with pytest.raises(NotEnoughDataError, match="Only 0 of 1,500 users"):
        p_alive(crowd.unique("user_id", keep="first"))


def test_a_log_too_short_to_hold_out_is_still_scored_and_says_so():
    log = pl.DataFrame(
        {
            "user_id": [*range(200), *range(80)],
            "date": [date(2024, 1, 1)] * 200 + [date(2024, 1, 2)] * 80,
        }
    )
    result = p_alive(log, as_of="2024-01-02")
    assert result.table.height == 200
    assert any("unchecked" in note.text for note in result.report.notes)


def test_the_totals_come_with_how_far_off_they_have_been(fitted):
    summary = fitted.summary()
    biases = summary["held_out_biases"]
    assert len(biases) == 4
    assert biases[-1] == pytest.approx(summary["tables"]["comparison"][0]["bias"])
    assert f"{abs(biases[-1]):.1%} too" in summary["answers"][-1]
    assert f"{max(map(abs, biases)):.1%} off at worst" in summary["answers"][-1]


def test_groups_add_up_and_the_table_carries_the_attributes():
    game = simulate_game(players=1_500, days=60, seed=2, details=())
    users = game.users.with_columns(period=pl.col("channel"))
    result = p_alive(game.events, users=users, model="mbg-nbd", by="channel,install_month")
    assert {"channel", "attribute_period", "install_month"} <= set(result.table.columns)
    summary = result.summary()
    groups = pl.DataFrame(summary["tables"]["groups"])
    assert groups["users"].sum() == summary["users"]
    assert groups["expected_revenue"].sum() == pytest.approx(summary["expected_revenue"])
    first = result.table.filter(channel="organic", install_month=date(2024, 1, 1))
    assert groups.filter(group="organic / 2024-01-01")["p_alive"][0] == pytest.approx(
        first["p_alive"].mean()
    )
