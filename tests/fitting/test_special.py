import numpy as np
import pytest
from scipy import special

from ltvtool.fitting.special import beta_quadrature, logit, rising, sigmoid, softplus


def test_sigmoid_and_logit_match_scipy_to_the_extremes():
    log_odds = np.array([-np.inf, -2000, -40, -1, 0, 3, 2000, np.inf])
    assert sigmoid(log_odds) == pytest.approx(special.expit(log_odds), rel=1e-14, abs=0)
    assert logit(sigmoid(log_odds[2:6])) == pytest.approx(log_odds[2:6])


def test_rising_is_a_difference_of_log_gammas():
    logs, slopes = rising(0.3, 50)
    shifted = 0.3 + np.arange(51)
    assert logs == pytest.approx(special.gammaln(shifted) - special.gammaln(0.3))
    assert slopes == pytest.approx(special.digamma(shifted) - special.digamma(0.3))


def test_softplus_takes_extreme_log_odds():
    total, chance = softplus(np.array([-np.inf, 0, 2000]))
    assert total == pytest.approx([0, np.log(2), 2000])
    assert chance == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(("a", "b"), [(0.25, 0.75), (1.0, 1.0), (1e-3, 0.2), (170.0, 1900.0)])
def test_beta_quadrature_gives_the_moments(a, b):
    nodes, weights = beta_quadrature(a, np.array([b]), 10)
    moment = np.exp(special.betaln(a + 7, b) - special.betaln(a, b))
    assert (weights * nodes**7).sum() == pytest.approx(moment, rel=1e-9)
