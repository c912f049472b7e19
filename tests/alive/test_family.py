from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import backtest, evaluate, p_alive, predict
from ltvtool.errors import InputError, ModelFileError
from ltvtool.modelfile import read_model_file

SAVED = Path(__file__).with_name("saved_v1.model")


def test_a_saved_model_predicts_the_same(crowd, fitted, tmp_path):
    fitted.model.save(tmp_path / "alive.model")
    again = predict(tmp_path / "alive.model", crowd.select("revenue", "date", "user_id"))
    assert_frame_equal(again.table, fitted.table, check_exact=True)


def test_a_model_scores_a_later_log_as_of_that_logs_end(crowd):
    model = p_alive(crowd, model="mbg-nbd", as_of="2024-10-31").model
    later = predict(model, crowd).table
    assert (later["as_of"][0], later["model_id"][0]) == (date(2024, 12, 31), model.model_id)
    assert "in_sample" not in later.columns
    assert predict(model, crowd, as_of="2024-09-30").table["in_sample"].all()


def test_a_model_asked_for_another_horizon_agrees_with_one_fitted_for_it(cdnow):
    log = cdnow("sample")
    for fitted_for, asked in ((90, 7), (1, 30)):
        carried = predict(p_alive(log, horizon=fitted_for).model, log, horizon=asked).summary()
        own = p_alive(log, horizon=asked).summary()
        assert carried["active"] == pytest.approx(own["active"], rel=0.2)


def test_a_model_saved_in_the_first_format_still_predicts_the_same():
    users = pl.DataFrame(
        {"frequency": [0, 40], "recency": [0, 88], "T": [3, 90], "monetary_value": [0, 5]}
    )
    table = predict(SAVED, users).table
    scored = table.select("p_alive", "p_active", "expected_active_days", "expected_revenue")
    assert scored.row(0) == pytest.approx((0.5726621, 0.4905343, 2.613496, 0.77065), rel=1e-5)
    assert scored.row(1) == pytest.approx((0.9591005, 0.9530136, 11.41091, 89.22433), rel=1e-5)


def test_a_parameter_out_of_range_is_a_damaged_model(crowd, tmp_path):
    file = read_model_file(SAVED)
    file.spec["blend"]["members"][0]["parameters"]["alpha"] = -1.0
    (tmp_path / "bad.model").write_bytes(replace(file).to_bytes())
    with pytest.raises(ModelFileError, match="alpha is out of range"):
        predict(tmp_path / "bad.model", crowd)


def test_evaluate_counts_what_users_did_in_the_horizon(crowd, tmp_path):
    result = p_alive(crowd, model="bg-bb", as_of="2024-11-15")
    result.write_table(tmp_path / "alive.csv")
    summary = evaluate(tmp_path / "alive.csv", crowd).summary()
    later = crowd.filter(
        pl.col("date").is_between(date(2024, 11, 16), date(2024, 12, 15)),
        pl.col("user_id").is_in(result.table["user_id"].implode()),
    )
    totals = result.table.select(pl.col(pl.Float64).sum()).row(0, named=True)
    assert summary["bias"] == pytest.approx(totals["expected_active_days"] / later.height - 1)
    of_revenue = totals["expected_revenue"] / later["revenue"].sum() - 1
    assert summary["revenue_bias"] == pytest.approx(of_revenue)
    assert summary["auc"] > 0.95


def test_evaluate_counts_the_same_periods_and_event_as_the_table(crowd, tmp_path):
    log = crowd.with_columns(
        event=pl.when(pl.col("revenue") > 0).then(pl.lit("buy")).otherwise(pl.lit("play"))
    )
    options = {"model": "bg-bb", "period": "week", "event": "buy", "horizon": 4}
    result = p_alive(log, as_of="2024-12-01", **options)  # A Sunday.
    result.write_table(tmp_path / "alive.csv")
    weeks = log.filter(
        pl.col("date").is_between(date(2024, 12, 2), date(2024, 12, 29)),
        pl.col("user_id").is_in(result.table["user_id"].implode()),
        event="buy",
    ).select("user_id", pl.col("date").dt.week())
    everyone = evaluate(tmp_path / "alive.csv", log).summary()["tables"]["by_frequency"][-1]
    assert everyone["actual"] == weeks.n_unique()


def test_an_unfinished_horizon_is_unknown_and_fails_a_gate(crowd, fitted):
    result = evaluate(fitted.table, crowd, min_auc=0.5)
    assert result.summary()["bias"] is None
    assert result.failed_gates


def test_another_games_log_is_refused(crowd):
    table = p_alive(crowd, model="bg-nbd", as_of="2024-10-31").table
    with pytest.raises(InputError, match="None of the predicted users"):
        evaluate(table, crowd.with_columns(pl.col("user_id") + "x"))


def test_backtest_agrees_with_a_holdout_on_the_same_date(crowd):
    folds = backtest(crowd, for_="p-alive", dates=2, model="bg-bb").table
    assert set(folds["model"]) == {"default", "bg-nbd", "mbg-nbd", "pareto-nbd", "frozen"}
    holdout = p_alive(crowd, model="bg-bb", holdout=30).summary()["holdout"]
    assert folds.filter(model="default")["bias"][-1] == pytest.approx(holdout["bias"])


def test_evaluate_groups_by_an_attribute_that_only_the_log_has(crowd, fitted):
    table = predict(fitted.model, crowd, as_of="2024-10-31").table.drop("in_sample")
    is_french = pl.col("user_id").str.ends_with("0")
    log = crowd.with_columns(country=pl.when(is_french).then(pl.lit("FR")).otherwise(pl.lit("US")))
    french, _ = evaluate(table, log, by="country").summary()["tables"]["groups"]
    alone = evaluate(table.filter(is_french), log).summary()
    assert (french["group"], french["rows"]) == ("FR", alone["judged"])
    assert french["bias"] == pytest.approx(alone["bias"])
