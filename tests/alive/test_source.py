"""Summary tables, as lifetimes writes them."""

import polars as pl
import pytest

from ltvtool import p_alive
from ltvtool.errors import InputError, UsageError


@pytest.fixture(scope="module")
def summary(cdnow):
    days = cdnow("sample").group_by("user_id", "date").agg(pl.col("revenue").sum()).sort("date")
    return days.group_by(customer_id="user_id").agg(
        frequency=pl.len() - 1,
        recency=(pl.last("date") - pl.first("date")).dt.total_days(),
        T=(days["date"].max() - pl.first("date")).dt.total_days(),
        monetary_value=pl.col("revenue").slice(1).mean().fill_null(0),
    )


def test_a_summary_table_gives_the_logs_result(cdnow, summary, tmp_path):
    summary.write_csv(tmp_path / "summary.csv")
    of_table = p_alive(tmp_path / "summary.csv", model="pareto-nbd").table
    of_log = p_alive(cdnow("sample"), model="pareto-nbd").table
    assert of_table["user_id"].equals(of_log["user_id"])
    for name in ("p_alive", "p_active", "expected_active_days", "expected_revenue"):
        assert of_table[name].to_numpy() == pytest.approx(of_log[name].to_numpy(), rel=1e-4)


def test_fractional_weeks_give_the_same_forecast_as_days(summary):
    daily = pl.DataFrame([("daily", 300, 400, 400, 9.0)], summary.schema, orient="row")
    summary = pl.concat([summary, daily])
    weeks = summary.with_columns(pl.col("recency", "T") / 7)
    by_week = p_alive(weeks, model="bg-nbd", period="week", horizon=2).table
    by_day = p_alive(summary, model="bg-nbd", horizon=14).table
    name = "expected_active_days"
    assert by_week[name].max() > 2
    assert by_week[name].to_numpy() == pytest.approx(by_day[name].to_numpy(), rel=1e-4)
    assert p_alive(weeks, period="week").table["p_alive"].max() < 1
    with pytest.raises(InputError, match="BG/BB cannot take this input: it needs whole periods"):
        p_alive(weeks, model="bg-bb")


def test_a_spreadsheets_row_of_totals_is_no_user(summary):
    totals = summary.sum().with_columns(customer_id=pl.lit("Total"))
    result = p_alive(pl.concat([summary, totals], how="vertical_relaxed"), model="bg-nbd")
    assert result.table.height == 2357
    assert any("1 row of totals" in note.text for note in result.report.notes)


def test_weighted_rows_count_as_that_many_users(summary):
    grouped = summary.group_by("frequency", "recency", "T").len("weights")
    one, other = (p_alive(table, model="mbg-nbd").summary() for table in (summary, grouped))
    assert other["users"] == 2357
    assert other["parameters"] == pytest.approx(one["parameters"])
    assert other["alive"] == pytest.approx(one["alive"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"recency": pl.col("T") - pl.col("recency")}, "recency is above 0 with no repeat visit"),
        ({"frequency": pl.col("frequency") + 1}, "frequency counts the first visit"),
        ({"frequency": pl.col("frequency") / 2}, "not a whole number"),
        ({"recency": pl.col("recency") * 7}, "recency is greater than T"),
        ({"T": pl.col("T") * 86_400}, "limit of 36,525"),
        ({"T": pl.lit(None, pl.Float64)}, "'T' is not a number"),
        ({"customer_id": pl.lit("a")}, "on an earlier row too"),
    ],
)
def test_a_table_that_means_something_else_is_refused(summary, change, message):
    with pytest.raises(InputError, match=message):
        p_alive(summary.with_columns(**change))


@pytest.mark.parametrize("option", [{"holdout": 30}, {"user": "1"}, {"event": "login"}])
def test_options_that_need_a_log_say_so(summary, option):
    with pytest.raises(UsageError, match="summary table"):
        p_alive(summary, model="bg-nbd", **option)
