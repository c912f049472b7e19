"""Intervals and adjustment, on outcomes whose true difference is known."""

import numpy as np
import pytest
from scipy import stats

from ltvtool.experiments import inference
from ltvtool.experiments.adjustment import Covariates
from ltvtool.experiments.balance import sample_ratio_p
from ltvtool.experiments.inference import Difference
from ltvtool.fitting.contingency import is_uneven


def whales(random, n_users):
    return (random.random(n_users) < 0.04) * random.lognormal(2, 2, n_users)


def difference(outcome, is_treated, stratum=0):
    return Difference.of(outcome, is_treated, stratum + np.zeros(len(outcome), int), 0.95)


def test_without_whales_the_interval_is_welchs():
    random = np.random.default_rng(0)
    is_treated = np.arange(6000) < 2000
    outcome = random.normal(10 + 0.2 * is_treated, 1 + is_treated)
    found = difference(outcome, is_treated)
    welch = stats.ttest_ind(outcome[is_treated], outcome[~is_treated], equal_var=False)
    assert found.interval() == pytest.approx(welch.confidence_interval(), abs=0.003)
    assert found.lifts()[0] == pytest.approx(
        outcome[is_treated].mean() / outcome[~is_treated].mean() - 1
    )


def test_a_small_arm_with_whales_raises_false_alarms_at_the_stated_rate(monkeypatch):
    monkeypatch.setattr(inference, "_ASSIGNMENTS", 500)
    random, is_treated = np.random.default_rng(1), np.arange(3000) < 300
    outcomes = [whales(random, 3000) for _ in range(500)]
    found = [difference(outcome, is_treated).interval() for outcome in outcomes]
    welch = stats.ttest_ind(*np.split(np.array(outcomes), [300], axis=1), axis=1, equal_var=False)
    assert 0.025 < np.mean([lower > 0 or upper < 0 for lower, upper in found]) < 0.075
    assert (welch.pvalue < 0.05).mean() > 0.1


def test_users_are_compared_within_their_stratum():
    stratum = np.repeat([0, 1], 1000)
    is_treated = np.arange(2000) % 10 < np.where(stratum, 8, 1)
    found = difference(100.0 * stratum + 2 * is_treated, is_treated, stratum)
    assert found.estimate == pytest.approx(2)
    assert difference(np.arange(2000.0), stratum > 0, stratum) is None


def test_earlier_spending_cuts_the_variance_and_keeps_a_whales_lift():
    random = np.random.default_rng(2)
    before, is_treated = whales(random, 20_000), np.arange(20_000) % 2 == 0
    lift = 0.3 * before * is_treated
    outcome = before * random.gamma(25, 1 / 25, 20_000) + lift
    adjusted = Covariates.of(before[:, None], [], random.random(20_000)).residuals(outcome)
    plain, found = difference(outcome, is_treated), difference(adjusted, is_treated)
    assert found.standard_error < 0.4 * plain.standard_error
    lower, upper = found.interval()
    assert 0 < lower < 0.3 * before.mean() < upper


def test_the_checks_on_the_split_agree_with_scipy():
    sizes, planned = np.array([5120, 2480, 2400]), np.array([0.5, 0.25, 0.25])
    assert sample_ratio_p(sizes, planned) == pytest.approx(
        stats.chisquare(sizes, planned * 10_000).pvalue
    )
    random = np.random.default_rng(3)
    level = random.integers(0, 8, 5000)
    assert not is_uneven((random.random(5000) < 0.3) * 1, level)
    assert is_uneven((random.random(5000) < 0.3 + 0.2 * (level == 0)) * 1, level)
