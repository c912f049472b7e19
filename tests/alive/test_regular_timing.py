"""MBG/CNBD-k against its definition, and `auto` on buyers who come by the calendar."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

from ltvtool import p_alive, predict, read_events
from ltvtool.alive.histories import Histories
from ltvtool.alive.visit_models.registry import MODELS
from ltvtool.alive.visits import Visits
from ltvtool.features.rfm import Counting

MODEL = MODELS["mbg-cnbd-k"]
FIRST_DAY = np.datetime64("2024-01-01")


def log_of(users, days):
    """The baskets differ, as a subscription's charges would not."""
    baskets = np.random.default_rng(0).uniform(5, 80, len(days)).round(2)
    return pl.DataFrame({"user_id": users, "date": FIRST_DAY + np.array(days), "revenue": baskets})


def buyers(gaps, rng, leaving=0.05):
    """A log of 540 days, and each buyer's visit days, which run on past it."""
    days = rng.integers(0, 500, (len(gaps), 1)) + gaps.cumsum(axis=1) - gaps[:, :1]
    made = np.arange(gaps.shape[1]) < rng.geometric(leaving, (len(gaps), 1))
    user, turn = np.nonzero(made & (days < 540))
    return log_of(user, days[user, turn]), np.where(made, days, np.inf)


def histories_of(log):
    return Visits.of(read_events(log), Counting()).grouped[0]


def test_the_likelihood_is_the_integral_that_defines_it():
    r, alpha, a, b, k = values = np.array([2.5, 6.0, 0.8, 5.0, 3.0])
    log = pl.concat([log_of("a", [0, 9, 16, 28]), log_of("b", [39, 40])])
    total = 0.0
    for gaps, silence in (([9, 7, 12], 12), ([1], 0)):
        x = len(gaps)

        def given(rate, gaps=gaps, silence=silence, x=x):
            gap = stats.gamma(k, scale=1 / rate)
            stayed = special.beta(a, b + x + 1) * gap.sf(silence)
            prior = stats.gamma.pdf(rate, r, scale=1 / alpha) / special.beta(a, b)
            return prior * gap.pdf(gaps).prod() * (stayed + special.beta(a + 1, b + x))

        total += np.log(integrate.quad(given, 0, 10, epsabs=0, epsrel=1e-8)[0])
    activity = read_events(log, closed="2024-01-01..2024-02-10", as_of="2024-02-10")
    histories = Visits.of(activity, Counting()).grouped[0]
    assert MODEL.likelihood(histories)(values)[0] == pytest.approx(total, rel=1e-7)


def test_with_k_of_one_it_is_mbg_nbd():
    histories = Histories.of([0, 1, 4, 30, 200], [0, 5, 50, 80, 299], [9, 60, 55, 90, 300])
    values = np.array([1.2, 6.0, 0.8, 5.0])
    for horizon in (7, 365):
        exact = MODELS["mbg-nbd"].forecast(values, histories, horizon)
        found = MODEL.forecast(np.append(values, 1), histories, horizon)
        assert found.p_alive == pytest.approx(exact.p_alive)
        assert found.p_active == pytest.approx(exact.p_active)
        assert found.expected == pytest.approx(exact.expected, rel=0.01)


def test_cdnow_shows_no_regularity_as_its_authors_found(cdnow):
    """The BTYDplus demo of this sample finds k = 1 among whole numbers."""
    fitted = p_alive(cdnow("sample"), model="mbg-cnbd-k", as_of="1997-09-30").summary()
    assert fitted["parameters"]["k"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("k", [2, 6])
def test_k_is_recovered_from_the_gaps_of_a_log(k):
    rng = np.random.default_rng(0)
    gaps = rng.gamma(k, size=(1_000, 120)) / rng.gamma(12, k / 240, (1_000, 1))
    log = buyers(gaps.round().clip(1).astype(int), rng)[0]
    assert histories_of(log).gaps().regularity == pytest.approx(k, rel=0.1)
    fitted = p_alive(log, model="mbg-cnbd-k").summary()["parameters"]
    assert fitted["k"] == pytest.approx(k, rel=0.1)


def test_daily_players_are_not_taken_for_regular(crowd, fitted):
    assert histories_of(crowd).gaps().regularity == pytest.approx(1, abs=0.05)
    assert "mbg-cnbd-k" not in str(fitted.summary())


@pytest.mark.parametrize("jitter", [0, 2])
def test_fortnightly_buyers_who_missed_two_turns_are_gone(jitter, tmp_path):
    """No gap here is over 16 days, so the truth is 0 after two missed turns. One who has just
    bought comes again unless that was the last time, which is 95%."""
    rng = np.random.default_rng(1)
    log, days = buyers(14 + rng.integers(-jitter, jitter + 1, (1_500, 60)), rng)
    result = p_alive(log)
    rows = result.table.with_columns(silence=pl.col("age") - pl.col("recency"))
    missed = rows.filter(pl.col("silence").is_between(29, 41))
    assert missed.height > 20
    assert missed["p_active"].mean() < 0.02
    assert rows.filter(pl.col("silence") < 10)["p_active"].mean() == pytest.approx(0.95, abs=0.03)
    later = ((days >= 540) & (days < 570)).sum()
    assert rows["expected_active_days"].sum() == pytest.approx(later, rel=0.05)
    result.model.save(tmp_path / "model")
    assert predict(tmp_path / "model", log).table.equals(result.table)
