from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ltvtool import evaluate, predict, read_events, train_churn
from ltvtool.churn import training
from ltvtool.churn.linear import logistic_fit
from ltvtool.errors import InputError, NotEnoughDataError, UsageError
from ltvtool.outages import Outages

DAY_120, DAY_200 = "2024-04-30", "2024-07-19"


def test_logistic_regression_recovers_known_coefficients():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(30_000, 2))
    labels = rng.random(30_000) < 1 / (1 + np.exp(2 - design @ [1.0, -0.5]))
    intercept, slopes = logistic_fit(design, labels, np.ones(30_000), penalty=0.1)
    assert [intercept, *slopes] == pytest.approx([-2, 1, -0.5], abs=0.06)


def test_the_model_beats_the_idle_rule_on_later_dates(trained):
    report = trained.summary()
    assert report["out_of_time"]
    assert report["auc"] > report["baseline"]["auc"]
    assert report["brier"] < report["baseline"]["brier"]
    assert abs(report["bias"]) < 0.15


def test_on_shuffled_outcomes_auc_is_near_a_half(game, monkeypatch):
    real_gather = training.gather

    def shuffled(*arguments):
        examples, schedule = real_gather(*arguments)
        rows = examples.rows.with_columns(pl.col("churned").shuffle(seed=0))
        return replace(examples, rows=rows), schedule

    monkeypatch.setattr(training, "gather", shuffled)
    assert train_churn(game).summary()["auc"] == pytest.approx(0.5, abs=0.06)


@dataclass
class Split:
    shards: list

    def map(self, work, tables):
        return map(work, self.shards)


def test_row_order_and_shards_change_nothing(game, trained):
    whole = read_events(game.sample(fraction=1, shuffle=True, seed=0), as_of=DAY_120)
    shard = next(whole.map(lambda shard: shard))
    ranges = [(0, 1), (1, 1), (1, 300), (300, 900)]
    parts = [shard.keep_users(pl.col("user").is_between(*ends, closed="left")) for ends in ranges]
    split = replace(whole, shards=Split(parts))
    again = train_churn(split, usage_col="minutes")
    assert again.model.model_id == trained.model.model_id
    assert_frame_equal(again.table, trained.table, check_exact=True)
    lists = [predict(again.model, log).table for log in (whole, split)]
    assert_frame_equal(*lists, check_exact=True)


@pytest.mark.parametrize(
    ("model", "oversample"), [("gbm", None), ("gbm", "50%"), ("forest", 0.5), ("ensemble", 0.3)]
)
def test_rare_churn_keeps_its_rate_with_or_without_oversampling(business, model, oversample):
    events = business[0]
    fitted = train_churn(
        events, churn_event="cancel", as_of=DAY_200, model=model, oversample=oversample
    )
    rows = predict(fitted.model, events, as_of=DAY_200).table
    assert 0.022 < rows["p_churn"].mean() < 0.04
    assert (fitted.model.scorer.classifier.shift < -1) == bool(oversample)


def test_a_subscription_business_with_cancel_dates_works_end_to_end(business):
    events, users = business[0].filter(pl.col("event") != "cancel"), business[1]
    users = users.with_columns(
        status=pl.when(pl.col("cancel_date").is_null()).then(pl.lit("on")).otherwise(pl.lit("off"))
    )
    reading = {"users": users, "as_of": DAY_200}
    fitted = train_churn(events, churn_date_col="cancel_date", horizon=30, max_days=90, **reading)
    assert any("'status' gives away" in note.text for note in fitted.report.notes)

    rows = predict(fitted.model, events, **reading).table
    still_on = users.filter(pl.col("cancel_date").fill_null(date.max) > date(2024, 7, 19))
    assert rows["user_id"].to_list() == still_on["user_id"].to_list()
    flagged, others = rows.filter("at_risk"), rows.filter(~pl.col("at_risk"))
    assert flagged["reason_1"].str.contains("support_ticket").mean() > 0.7
    for group, hazard in [(flagged, 0.01), (others, 0.0015)]:
        true_stay = (1 - (1 - hazard) ** 90) / hazard
        assert group["expected_remaining_days"].mean() == pytest.approx(true_stay, rel=0.15)
    assert (rows["revenue_at_risk"] / rows["p_churn"]).mean() == pytest.approx(10, rel=0.1)

    errors = evaluate(rows, events, users=users).summary()
    cancelled = still_on["cancel_date"] <= date(2024, 8, 18)
    assert errors["churn_rate"] == pytest.approx(cancelled.sum() / rows.height)
    assert errors["auc"] > 0.7


def test_an_outage_is_not_churn(game, trained):
    lost = pl.col("date").is_between(date(2024, 3, 20), date(2024, 4, 4))
    holed = read_events(game.filter(~lost), as_of=DAY_120)
    aware, blind = (
        train_churn(log, model="gbm") for log in (holed, replace(holed, outages=Outages()))
    )
    rates = [
        predict(fitted.model, game, as_of=DAY_120).table["p_churn"].mean()
        for fitted in (trained, aware, blind)
    ]
    assert rates[1] == pytest.approx(rates[0], abs=0.025)
    assert rates[2] > rates[0] + 0.05
    assert any("outage is not churn" in note.text for note in aware.report.notes)


def test_tuning_picks_settings_and_keeps_those_given(game):
    fitted = train_churn(game, model="gbm", tune=3, param=["num_leaves=3", "n_estimators=7"])
    trees = fitted.model.scorer.classifier.trees.trees
    assert [len(tree.leaf_value) for tree in trees] == [3] * 7
    assert "feature_fraction" in fitted.summary()["tuned"]["gbm"]


def test_a_short_log_is_checked_on_other_users_and_says_so(game):
    fitted = train_churn(game, as_of="2024-02-25", horizon=28)
    assert not fitted.summary()["out_of_time"]
    assert any("optimistic" in note.text and note.problem for note in fitted.report.notes)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"horizon": 150}, NotEnoughDataError, "covers 150 days"),
        ({"min_active_days": 100}, NotEnoughDataError, "Too few outcomes"),
        ({"churn_event": "quit"}, InputError, "Its events are: play, purchase"),
        ({"usage_col": "hours"}, InputError, "It has: minutes"),
        ({"horizon": "10y"}, UsageError, "--horizon"),
        ({"tune": 10**6}, UsageError, "--tune"),
        ({"oversample": "99%"}, UsageError, "--oversample"),
        ({"model": "svm"}, UsageError, "--model"),
        ({"resume_event": "play"}, UsageError, "--resume-event"),
    ],
)
def test_what_cannot_be_trained_gets_a_clear_error(game, options, error, message):
    with pytest.raises(error, match=message):
        train_churn(game, **options)
