from datetime import date, timedelta

import polars as pl
import pytest

from ltvtool import evaluate
from ltvtool.ltv.curves import expected_by

START = date(2024, 1, 1)
SCORED_ON = 28


def cohort(name, day, count=150):
    return pl.DataFrame({"user_id": [f"{name}{n}" for n in range(count)], "install": day})


NEW = cohort("new", SCORED_ON)
PREDICTIONS = NEW.select(
    "user_id",
    install_date=START + timedelta(SCORED_ON),
    window=4,
    horizon=100,
    observed_revenue=5.0,
    predicted_ltv_d16=17.0,
    predicted_ltv=45.0,
    trained_through=START,
    in_sample=False,
)


def log(daily_spend, device="ios", lost_age=None):
    """Everyone pays daily: 1 in the window, and later `daily_spend`. New users reach day 16."""
    users = pl.concat([cohort("old", 0), NEW])
    days = users.join(pl.DataFrame({"day": range(SCORED_ON + 17)}), how="cross")
    age = pl.col("day") - pl.col("install")
    return days.filter((age >= 0) & (pl.col("day") - SCORED_ON).ne_missing(lost_age)).select(
        "user_id",
        date=START + pl.duration(days="day"),
        revenue=pl.when(age <= 4).then(1.0).otherwise(daily_spend),
        device=pl.when(pl.col("install") == 0).then(pl.lit("ios")).otherwise(pl.lit(device)),
    )


def test_the_expected_curve_runs_through_the_tables_ages():
    rows = pl.concat([PREDICTIONS[:1]] * 6)
    found = expected_by(rows, pl.Series([2, 4, 9, 16, 49, 500]))
    assert found == pytest.approx([5, 5, 11, 17, 31, 45])


def test_revenue_on_track_passes_the_gates():
    result = evaluate(PREDICTIONS, log(1.0), max_bias="1%", max_drift=0.1)
    found = result.summary()
    assert (found["expected_so_far"], found["actual_so_far"], found["bias"]) == (1800, 1800, 0)
    assert not result.failed_gates


def test_a_gate_fires_months_before_the_horizon():
    result = evaluate(PREDICTIONS, log(0.5), max_bias="50%")
    assert result.summary()["bias"] == pytest.approx(45 / (5 + 20) - 1)
    assert "--max-bias" in result.failed_gates[0]


def test_a_day_that_the_log_lost_is_not_held_against_the_model():
    found = evaluate(PREDICTIONS, log(1.0, lost_age=9)).summary()
    assert found["expected_so_far"] == pytest.approx(150 * (12 - 6 * (3 - 8**0.5)))


def test_the_feature_that_drifted_is_named():
    result = evaluate(PREDICTIONS, log(1.0, device="web"), max_drift=0.25)
    assert result.summary()["tables"]["drift"][0]["feature"] == "device"
    assert "--max-drift" in result.failed_gates[0]


def test_on_the_day_of_scoring_there_is_nothing_to_judge():
    result = evaluate(PREDICTIONS, log(1.0), max_bias="50%", as_of=START + timedelta(SCORED_ON + 4))
    assert "nothing to evaluate" in result.failed_gates[0]
