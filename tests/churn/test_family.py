import json
import re
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from ltvtool.cli.main import app
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from ltvtool import backtest, evaluate, predict, train_churn
from ltvtool.errors import InputError

TODAY = date(2024, 4, 30)


@pytest.fixture(scope="module")
def scored(game, trained):
    return predict(trained.model, game, as_of=TODAY, top="30%").table


def seen_between(game, first, last):
    return game.filter(pl.col("date").is_between(first, last))["user_id"].unique().sort()


def test_the_list_has_each_active_user_and_reasons_for_the_flagged(game, scored):
    assert scored["user_id"].to_list() == seen_between(game, date(2024, 4, 17), TODAY).to_list()
    assert scored["reason_1"].is_not_null().to_list() == scored["at_risk"].to_list()
    assert scored.select(pl.corr("p_churn", "expected_remaining_days")).item() < -0.7
    assert not scored["in_sample"].any()


def test_reasons_quote_the_users_own_values(game, scored):
    pattern = r"(\d+) days since last visit; the longest gap before was (\d+)"
    cited = scored.filter(pl.col("reason_1").str.contains(pattern))
    assert cited.height > 10
    for user, reason in cited["user_id", "reason_1"].iter_rows():
        days = game.filter(pl.col("date") <= TODAY, user_id=user)["date"].sort()
        true_values = (TODAY - days[-1]).days, days.diff().max().days
        assert tuple(map(int, re.fullmatch(pattern, reason).groups())) == true_values


def test_previous_marks_who_is_newly_flagged(game, trained, scored):
    rows = predict(trained.model, game, as_of="2024-05-03", top="30%", previous=scored).table
    now, before = (set(table.filter("at_risk")["user_id"]) for table in (rows, scored))
    assert set(rows.filter("newly_at_risk")["user_id"]) == now - before
    assert now - before
    assert now & before


def test_an_empty_list_is_a_problem_but_no_failure(game, trained):
    result = predict(trained.model, game, precision=1)
    assert not result.table["at_risk"].any()
    assert any("Nobody is flagged" in note.text and note.problem for note in result.report.notes)


def test_dates_that_the_model_has_seen_are_in_sample(game, trained):
    assert predict(trained.model, game, as_of="2024-04-20").table["in_sample"].all()


def test_a_log_without_the_models_inputs_is_refused(game, trained):
    for column in ("country", "minutes", "revenue", "event"):
        with pytest.raises(InputError, match=f"lacks: {column}"):
            predict(trained.model, game.drop(column))


def test_a_few_users_are_scored_though_none_has_paid_or_logged_minutes(game, trained):
    on_the_day = game.filter(date=TODAY)["user_id"].unique().sort().head(3)
    few = game.filter(pl.col("user_id").is_in(on_the_day.implode()), pl.col("date") <= TODAY)
    result = predict(trained.model, few.with_columns(revenue=0.0).drop("minutes"))
    assert result.table["user_id"].to_list() == on_the_day.to_list()
    assert result.table["p_churn"].is_between(0, 1).all()
    problems = " ".join(note.text for note in result.report.notes if note.problem)
    assert "no 'minutes'" in problems
    assert "no revenue" in problems


def test_a_log_cut_to_its_last_weeks_is_a_problem(game, trained):
    report = predict(trained.model, game.filter(pl.col("date") > TODAY)).report
    assert any("will look new" in note.text and note.problem for note in report.notes)


def test_evaluate_finds_outcomes_in_the_whole_log_or_only_its_later_part(game, scored):
    came_back = seen_between(game, date(2024, 5, 1), date(2024, 5, 14))
    churned = ~scored["user_id"].is_in(came_back.implode())
    for log in (game, game.filter(pl.col("date") > TODAY)):
        errors = evaluate(scored, log).summary()
        assert errors["churn_rate"] == pytest.approx(churned.mean())
        assert errors["brier"] == pytest.approx(((scored["p_churn"] - churned) ** 2).mean())
        assert sum(row["users"] for row in errors["tables"]["by_tenure"]) == scored.height


def test_an_open_outcome_is_not_judged_and_fails_a_gate(game, scored):
    errors = evaluate(scored, game, as_of="2024-05-13", min_auc=0.5)
    assert errors.summary()["judged"] == 0
    assert errors.failed_gates


def test_the_wrong_log_is_refused_rather_than_read_as_silence(game, scored):
    with pytest.raises(InputError, match="None of the scored users"):
        evaluate(scored, game.with_columns(pl.col("user_id") + "x"))
    with pytest.raises(InputError, match="starts on 2024-05-10"):
        evaluate(scored, game.filter(pl.col("date") >= date(2024, 5, 10)))


def test_backtest_replays_the_model_beside_the_rule(game):
    table = backtest(game, for_="churn", dates=2, model="gbm").table
    auc = dict(table.group_by("model").agg(pl.mean("auc")).iter_rows())
    assert auc["default"] > auc["idle_rule"] > 0.5


def test_a_saved_model_scores_the_same_with_columns_reordered(game, trained, scored, tmp_path):
    trained.model.save(tmp_path / "churn.model")
    again = predict(tmp_path / "churn.model", game[game.columns[::-1]], as_of=TODAY, top="30%")
    assert_frame_equal(again.table, scored, check_exact=True)
    assert "u00" not in repr(trained.model.to_file())


def test_one_users_attribute_value_is_not_saved(game):
    regular = game["user_id"].mode().min()
    log = game.with_columns(
        pl.when(user_id=regular).then(pl.lit("Sealand")).otherwise("country").alias("country")
    )
    saved = repr(train_churn(log, model="gbm").model.to_file())
    assert "'BR'" in saved
    assert "Sealand" not in saved


def test_a_model_saved_in_format_1_still_predicts_the_same():
    folder = Path(__file__).with_name("saved")
    rows = predict(folder / "format-1.model", folder / "events.csv", top="100%").table
    expected = pl.read_csv(folder / "format-1-predictions.csv")
    assert_frame_equal(rows[expected.columns], expected)


def test_the_commands_chain_and_a_failed_gate_writes_nothing(game, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    game.write_csv("log.csv")

    def run(command):
        return CliRunner().invoke(app, command.split())

    training = f"train-churn log.csv --as-of {TODAY} --model gbm --recall 80% -o m"
    assert run(f"{training} --min-auc 0.99").exit_code == 3
    assert not Path("m").exists()
    report = json.loads(run(f"{training} --min-auc 0.7 --predictions checks.csv --json").stdout)
    assert report["recall"] == pytest.approx(0.8, abs=0.1)
    assert json.loads(run("evaluate checks.csv --json").stdout)["auc"] == report["auc"]
    assert run(f"predict m log.csv --as-of {TODAY} -o list.csv").exit_code == 0
    assert run("evaluate list.csv --events log.csv --by country --min-auc 0.7").exit_code == 0


def test_groups_of_the_list_add_up(game, trained):
    result = predict(trained.model, game, as_of=TODAY, by="install_month")
    groups = pl.DataFrame(result.summary()["tables"]["groups"])
    april = result.table.filter(pl.col("tenure_days") < 30)
    assert groups["users"].sum() == result.table.height
    assert groups.row(-1, named=True)["group"] == "2024-04-01"
    assert groups["expected_churners"][-1] == pytest.approx(april["p_churn"].sum())
