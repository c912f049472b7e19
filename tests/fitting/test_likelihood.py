import numpy as np
import pytest

from ltvtool.errors import NotEnoughDataError
from ltvtool.fitting.likelihood import Parameter, maximise


def coin(heads, tails):
    def log_likelihood(values):
        (chance,) = values
        total = heads * np.log(chance) + tails * np.log1p(-chance)
        return total, np.array([heads / chance - tails / (1 - chance)])

    return log_likelihood


def normal(sample):
    def log_likelihood(values):
        mean, spread = values
        z = (sample - mean) / spread
        total = np.sum(-np.log(spread) - z**2 / 2)
        return total, np.array([z.sum(), np.sum(z**2 - 1)]) / spread

    return log_likelihood


def test_a_share_and_its_standard_error_match_the_closed_form():
    fit = maximise(coin(30, 70), [Parameter.probability("p")], [[0.99]])
    assert fit.parameters["p"] == pytest.approx(0.3, rel=1e-5)
    assert fit.standard_errors["p"] == pytest.approx(np.sqrt(0.3 * 0.7 / 100), rel=1e-4)
    assert fit.problem is None


@pytest.mark.parametrize("start", [(1, 1), (1e-4, 1e4), (1e5, 1e-3)])
def test_far_starts_reach_the_same_maximum(start):
    sample = np.random.default_rng(0).normal(50, 4, 400)
    fit = maximise(normal(sample), [Parameter("mean"), Parameter("spread")], [start])
    assert fit.converged
    assert fit.values == pytest.approx([sample.mean(), sample.std()], rel=1e-5)
    assert np.diag(fit.covariance) == pytest.approx(sample.var() / np.array([400, 800]), rel=1e-3)


def test_the_highest_of_several_peaks_wins():
    def two_peaks(values):
        u = np.log(values[0])
        return -((u**2 - 4) ** 2) + u, np.array([(1 - 4 * u * (u**2 - 4)) / values[0]])

    assert maximise(two_peaks, [Parameter("x")], [[0.1]]).parameters["x"] < 1
    assert maximise(two_peaks, [Parameter("x")], [[0.1], [10]]).parameters["x"] > 1


def test_a_fit_on_its_bound_says_so():
    fit = maximise(coin(90, 10), [Parameter("p", high=0.5, share=True)], [[0.1]])
    assert fit.parameters["p"] == pytest.approx(0.5)
    assert (fit.converged, fit.at_bound, fit.standard_errors["p"]) == (True, ("p",), None)


def test_a_ridge_is_reported_as_unidentified():
    def only_the_ratio_counts(values):
        a, b = values
        total, (slope,) = coin(30, 70)([a / (a + b)])
        return total, slope * np.array([b, -a]) / (a + b) ** 2

    fit = maximise(only_the_ratio_counts, [Parameter("a"), Parameter("b")], [[1, 1]])
    assert fit.values[0] / fit.values.sum() == pytest.approx(0.3, rel=1e-4)
    assert "cannot identify a, b" in fit.problem


def test_a_wrong_gradient_is_not_called_converged():
    fit = maximise(lambda v: (-(np.log(v[0]) ** 2), 5 / v), [Parameter("x")], [[1.0]])
    assert not fit.converged


def test_the_search_steps_back_from_nan():
    fit = maximise(coin(99, 1), [Parameter("p")], [[0.01], [5.0]])
    assert fit.parameters["p"] == pytest.approx(0.99, rel=1e-5)


def test_no_usable_start_is_a_clear_error():
    with pytest.raises(NotEnoughDataError, match="no likelihood"):
        maximise(coin(1, 1), [Parameter("p")], [[5.0]])
