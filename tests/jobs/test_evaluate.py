import json
from datetime import date, timedelta

import polars as pl
import pytest
from ltvtool.cli.main import app
from typer.testing import CliRunner

from ltvtool import evaluate
from ltvtool.errors import InputError, UsageError

MONDAY = date(2024, 1, 1)

# The first week predicts 30 for 20 and the second 45 for 60. Without what was observed: 20 for 10,
# and 25 for 40.
WORKED = pl.DataFrame(
    {
        "user_id": ["007", "7", "c", "d"],
        "install_date": [MONDAY + timedelta(day) for day in (0, 6, 7, 8)],
        "channel": ["search", "video", "search", "video"],
        "window": 7,
        "horizon": 30,
        "observed_revenue": [10.0, 0.0, 20.0, 0.0],
        "predicted_ltv": [26.0, 4.0, 44.0, 1.0],
        "actual_ltv": [20.0, 0.0, 60.0, 0.0],
        "in_sample": False,
    }
)


def run(*words):
    return CliRunner().invoke(app, ["evaluate", *map(str, words)])


def test_figures_match_a_worked_example():
    found = evaluate(WORKED).summary()
    expected = {
        "bias": 75 / 80 - 1,
        "mape": (0.5 + 0.25) / 2,
        "weighted_mape": 25 / 80,
        "future_bias": 45 / 50 - 1,
        "future_mape": (1 + 0.375) / 2,
        "mae": 27 / 4,
        "rmse": (309 / 4) ** 0.5,
        "gini": 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_updated_ltv_is_judged_only_where_it_was_still_a_forecast():
    rows = WORKED.with_columns(updated_ltv=pl.Series([20.0, 2.0, 42.0, 3.0]))
    # The first user is 30 days old. The rest: 2 for 0 in the first week, 45 for 60 in the second.
    found = evaluate(rows.with_columns(as_of=MONDAY + timedelta(30))).summary()
    assert (found["updated_bias"], found["updated_mape"]) == pytest.approx((47 / 60 - 1, 0.25))
    assert (
        evaluate(rows.with_columns(as_of=MONDAY + timedelta(38))).summary()["updated_bias"] is None
    )


def test_gini_is_of_the_future_part_alone():
    assert (
        evaluate(WORKED.with_columns(predicted_ltv=pl.col("observed_revenue") + 0.1)).summary()[
            "gini"
        ]
        == 0
    )


def test_by_sets_the_cohorts_and_judges_each():
    rows = WORKED.with_columns(actual_ltv=pl.Series([20.0, 4.0, 60.0, 6.0]))
    found = evaluate(rows, by="Channel").summary()
    assert found["mape"] == pytest.approx((1 / 8 + 1 / 2) / 2)
    assert {row["group"]: row["bias"] for row in found["tables"]["groups"]} == {
        "search": -1 / 8,
        "video": -1 / 2,
    }
    assert len(evaluate(rows, by="install_month").summary()["tables"]["groups"]) == 1


def test_an_unknown_group_lists_the_choices():
    with pytest.raises(InputError, match="channel, install_day"):
        evaluate(WORKED, by="planet")


@pytest.mark.parametrize("change", [{"in_sample": True}, {"veteran": True}, {"actual_ltv": None}])
def test_rows_that_are_no_fair_test_are_left_out(change):
    wild = WORKED.with_columns(user_id=pl.col("user_id") + "x", predicted_ltv=999.0, **change)
    found = evaluate(pl.concat([WORKED, wild], how="diagonal_relaxed")).summary()
    assert (found["judged"], found["bias"]) == (4, 75 / 80 - 1)


def test_with_nothing_to_judge_the_report_says_so_and_a_gate_fails():
    trained_on = WORKED.with_columns(in_sample=True)
    result = evaluate(trained_on)
    assert (result.summary()["bias"], result.failed_gates) == (None, [])
    assert "--predictions" in result.report.answers[0]
    assert "nothing to evaluate" in evaluate(trained_on, max_bias=1).failed_gates[0]
    assert evaluate(trained_on, in_sample=True).summary()["judged"] == 4
    with pytest.raises(UsageError, match="--in-sample"):
        evaluate(trained_on, in_sample=True, max_bias=1)


def test_gates_exit_3_and_keep_the_old_file(tmp_path):
    WORKED.write_csv(tmp_path / "p.csv")
    output = tmp_path / "figures.csv"
    assert run(tmp_path / "p.csv", "--max-bias", "7%", "-o", output).exit_code == 0
    before = output.read_text()
    failed = run(tmp_path / "p.csv", "--max-mape", "0.3", "--by", "week", "-o", output, "--json")
    assert (failed.exit_code, output.read_text()) == (3, before)
    assert json.loads(failed.stdout)["mape"] == 0.375


def test_another_models_table_needs_only_two_columns(tmp_path):
    (tmp_path / "theirs.csv").write_text("Score,Revenue D180\n1.5,2\n0.5,0\n4,3\n")
    result = run(
        tmp_path / "theirs.csv", "--predicted", "score", "--actual", "Revenue D180", "--json"
    )
    found = json.loads(result.stdout)
    assert (found["bias"], found["mape"], found["gini"]) == pytest.approx((0.2, 0.2, 1))


def test_tables_are_compared_on_the_users_they_share():
    theirs = pl.DataFrame({"Customer ID": ["007", "c", "z"], "p": [20, 70, 1], "a": [20, 60, 500]})
    result = evaluate([WORKED, theirs], predicted="p", actual="a", max_bias="12.6%")
    assert result.table["judged", "bias"].rows() == [(2, -0.125), (2, 0.125)]
    assert not result.failed_gates


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ([WORKED, WORKED.with_columns(horizon=90)], {}, "different horizons"),
        ([WORKED.drop("predicted_ltv")], {}, "--predicted COL"),
        ([WORKED], {"predicted": "mine"}, "'mine'"),
        ([WORKED.with_columns(actual_ltv=float("inf"))], {}, "not a number"),
        ([WORKED.drop("actual_ltv")], {}, "--events"),
        ([WORKED.with_columns(predicted_ltv=pl.lit(float("nan")))], {}, "no usable value"),
    ],
)
def test_what_cannot_be_judged_gives_one_clear_error(tables, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(tables, **options)


def log(first_day=0, scale=1):
    """What WORKED's users did: user, day of the log and revenue. Someone else plays every day."""
    rows = [
        ("007", 7, 10),
        ("007", 8, 4),
        ("007", 30, 6),
        ("007", 31, 900),
        ("c", 7, 20),
        ("c", 37, 40),
    ]
    rows += [("007", 0, 0), ("7", 6, 0), ("d", 8, 0), *(("other", day, 0) for day in range(41))]
    return pl.DataFrame(
        [
            (user, MONDAY + timedelta(day), paid * scale)
            for user, day, paid in rows
            if day >= first_day
        ],
        ["user_id", "date", "revenue"],
        orient="row",
    )


@pytest.mark.parametrize("first_day", [0, 8])
def test_outcomes_come_from_a_log_that_holds_at_least_the_later_days(first_day):
    found = evaluate(WORKED.drop("actual_ltv"), log(first_day)).summary()
    assert (found["judged"], found["bias"], found["mape"]) == (4, 75 / 80 - 1, 0.375)


@pytest.mark.parametrize(("first_day", "as_of", "judged"), [(9, 40, 3), (0, 36, 2)])
def test_an_outcome_that_the_log_covers_only_in_part_is_unknown(first_day, as_of, judged):
    result = evaluate(WORKED.drop("actual_ltv"), log(first_day), as_of=MONDAY + timedelta(as_of))
    assert result.summary()["judged"] == judged


@pytest.mark.parametrize("events", [log(scale=100), log().with_columns(pl.col("user_id") + "x")])
def test_a_log_other_than_the_scored_one_is_refused(events):
    with pytest.raises(InputError, match="same reading options"):
        evaluate(WORKED, events)


def test_users_who_appear_twice_are_warned_of():
    notes = evaluate(pl.concat([WORKED, WORKED[:2]])).report.notes
    assert [note.text[:13] for note in notes if note.problem] == ["2 rows repeat"]
