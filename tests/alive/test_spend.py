from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ltvtool import p_alive, predict
from ltvtool.alive.spend import beta_binomial, fit_streams, gamma_gamma


@pytest.fixture(scope="module")
def by_visits(fitted):
    """The model as it prices a summary table: expected visits times spend per visit."""
    return replace(fitted.model, valuation=None)


def per_visit(result, user):
    row = result.table.row(by_predicate=pl.col("user_id") == user, named=True)
    return row["expected_revenue"] / row["expected_active_days"]


def buyers(counts, means):
    return pl.DataFrame(
        {"frequency": counts, "purchase_periods": counts, "purchase_amount": counts * means}
    )


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 40, 200)
    for likelihood, values in (
        (gamma_gamma(counts, rng.lognormal(2, 1, 200)), np.array([2.5, 3.5, 12.0])),
        (beta_binomial(rng.binomial(counts, 0.2), counts), np.array([0.4, 3.0])),
    ):
        steps = np.eye(len(values)) * 1e-6
        numeric = [(likelihood(values + d)[0] - likelihood(values - d)[0]) / 2e-6 for d in steps]
        assert likelihood(values)[1] == pytest.approx(numeric, rel=1e-5)


def test_spend_with_no_finite_mean_stays_positive_and_near_what_was_paid():
    """Drawn at p = 4, q = 0.7 and gamma = 5, where the formula's mean is -66.7."""
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 6, 3_000)
    means = rng.gamma(4 * counts) / np.maximum(counts, 1) / rng.gamma(0.7, 1 / 5, 3_000)
    users = buyers(counts, means)
    (fit,) = fit_streams(users, textbook=True)
    assert fit.uses_observed_mean
    expected = fit.stream.per_visit(users)
    assert expected.min() > 0
    assert expected.mean() == pytest.approx(means[users["frequency"] > 0].mean(), rel=0.05)


def test_a_single_price_is_expected_of_everyone():
    users = buyers(np.arange(300) % 7, 4.99)
    (fit,) = fit_streams(users, textbook=True)
    assert fit.stream.per_visit(users) == pytest.approx(4.99, rel=1e-3)


def test_a_free_sign_up_does_not_dilute_the_orders_that_follow():
    users = buyers(np.arange(300) % 3, 20.0).with_columns(first_purchase=0.0)
    (fit,) = fit_streams(users, textbook=False)
    assert fit.stream.per_visit(users) == pytest.approx(20, rel=0.01)


def test_payers_are_worth_their_rate_and_long_time_free_players_next_to_nothing(
    among_crowd, by_visits
):
    log = among_crowd(
        payer=[(ago, 8.66 * (ago % 4 == 0)) for ago in range(200)],
        free=[(ago, 0) for ago in range(200)],
        new_payer=[(0, 10)],
        new_free=[(0, 0)],
    )
    result = predict(by_visits, log)
    assert per_visit(result, "payer") == pytest.approx(8.66 / 4, rel=0.1)
    assert per_visit(result, "free") < 0.01
    assert per_visit(result, "new_payer") > 5 * per_visit(result, "new_free") > 0


def test_a_refunded_purchase_is_neither_spend_nor_a_visit(among_crowd, by_visits):
    log = among_crowd(refunded=[(20, 9.99), (15, 0), (11, -9.99)], free=[(20, 0), (15, 0)])
    table = predict(by_visits, log).table.filter(pl.col("user_id").is_in(["refunded", "free"]))
    assert table.drop("user_id").n_unique() == 1


def test_a_game_funded_by_ads_alone_is_priced(crowd):
    log = crowd.with_columns(event=pl.lit("ad_impression"), revenue=0.02)
    assert per_visit(p_alive(log, model="mbg-nbd"), "u1") == pytest.approx(0.02, rel=0.01)


def test_revenue_in_cents_gives_a_hundred_times_as_much(crowd, fitted):
    cents = p_alive(crowd.with_columns(pl.col("revenue") * 100)).table["expected_revenue"]
    assert cents.to_numpy() == pytest.approx(
        fitted.table["expected_revenue"].to_numpy() * 100, 1e-3
    )


def test_the_discount_rate_is_per_year():
    """For steady users who never leave, 10% over two years discounts by (1 - 1.1^-2) / ln 1.21."""
    user, day = np.nonzero(np.random.default_rng(2).random((300, 400)) < 0.3)
    log = pl.DataFrame({"user_id": user, "date": np.datetime64("2023-01-01") + day, "revenue": 5})
    plain, discounted = (
        p_alive(log, model="bg-bb", horizon="2y", discount_rate=rate).summary()["expected_revenue"]
        for rate in (None, "10%")
    )
    assert discounted / plain == pytest.approx((1 - 1.1**-2) / np.log(1.21), rel=1e-3)


def test_a_log_without_revenue_has_no_money_columns(crowd, fitted):
    result = predict(fitted.model, crowd.drop("revenue"))
    assert not {"expected_revenue", "m_score"} & set(result.table.columns)
    assert any(note.problem and "lacks revenue" in note.text for note in result.report.notes)


def test_a_few_users_who_bought_nothing_are_still_priced(crowd, fitted):
    few = crowd.filter(pl.col("user_id").is_in(["u1", "u2", "u3"]))
    assert few["revenue"].sum() == 0
    beside_others = predict(fitted.model, crowd).table.join(few, on="user_id", how="semi")
    last_day = pl.DataFrame([("z", crowd["date"].max(), 0.0)], crowd.schema, orient="row")
    alone = predict(fitted.model, pl.concat([few, last_day]), as_of=crowd["date"].max())
    expected = beside_others["expected_revenue"].to_list()
    assert alone.table["expected_revenue"][:3].to_list() == pytest.approx(expected)
    assert any("no purchase revenue" in note.text for note in alone.report.notes)
