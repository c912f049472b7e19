import numpy as np
import pytest
from scipy import optimize

from ltvtool.fitting.glm import fit_glm, fit_non_negative


def test_poisson_matches_dobsons_trial():
    """Dobson (1990, p. 93), as in R's help for glm: counts by outcome and treatment."""
    counts = np.array([18.0, 17, 15, 20, 10, 20, 25, 13, 12])
    outcome, treatment = np.arange(9) % 3, np.arange(9) // 3
    design = np.column_stack([np.ones(9), outcome == 1, outcome == 2, treatment == 1])
    fitted = fit_glm(design, counts, "poisson")
    assert fitted == pytest.approx([3.0445, -0.4543, -0.2930, 0], abs=1e-4)


def test_logistic_on_shares_matches_blisss_beetles():
    """Bliss (1935), as fitted by Dobson and Barnett (2008, section 7.3.1)."""
    dose = np.array([1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839])
    beetles = np.array([59.0, 60, 62, 56, 63, 59, 62, 60])
    killed = np.array([6, 13, 18, 28, 52, 53, 61, 60])
    design = np.column_stack([np.ones(8), dose])
    fitted = fit_glm(design, killed / beetles, "logistic", weights=beetles)
    assert fitted == pytest.approx([-60.72, 34.27], abs=0.005)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_weights_and_an_offset_give_the_weighted_rate_in_any_currency(scale):
    labels, exposure, weights = np.array([[2.0 * scale, 20 * scale], [1, 4], [3, 1]])
    fitted = fit_glm(np.ones((2, 1)), labels, "poisson", weights=weights, offset=np.log(exposure))
    assert np.exp(fitted) == pytest.approx([26 / 7 * scale], rel=1e-8)


def test_ridge_keeps_separated_labels_finite_at_the_penalised_optimum():
    fitted = fit_glm(np.array([[-1.0], [1.0]]), np.array([0.0, 1.0]), "logistic", ridge=0.1)
    assert fitted == pytest.approx([optimize.brentq(lambda b: 2 / (1 + np.exp(b)) - b / 10, 0, 9)])


def test_a_repeated_column_shares_its_coefficient():
    fitted = fit_glm(np.ones((3, 2)), np.array([2.0, 4.0, 6.0]), "poisson")
    assert fitted == pytest.approx([np.log(2)] * 2)


def test_non_negative_coefficients_are_recovered_and_a_harmful_column_gets_none():
    rng = np.random.default_rng(0)
    design, exposure = rng.exponential(size=(20_000, 3)), rng.uniform(0.5, 2, 20_000)
    labels = rng.poisson(exposure * (design @ [2.0, 0.5, -0.2]).clip(0)).astype(float)
    fitted = fit_non_negative(design, labels, exposure=exposure)
    assert fitted == pytest.approx([1.9, 0.45, 0], abs=0.06)
    assert exposure @ design @ fitted == pytest.approx(labels.sum())


def test_pseudo_counts_pull_toward_equal_shares_and_no_labels_give_zeros():
    labels = np.array([8.0, 0.0])
    assert fit_non_negative(np.eye(2), labels, pseudo_counts=1) == pytest.approx([6, 2])
    assert not fit_non_negative(np.eye(2), labels * 0).any()
