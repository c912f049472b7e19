"""Special functions. scipy's are imported on first use, as that takes longer than most fits."""

import numpy as np

from ltvtool.arrays import FloatArray


def log_gamma(values: FloatArray) -> FloatArray:
    from scipy.special import gammaln

    return np.asarray(gammaln(values))


def digamma(values: FloatArray) -> FloatArray:
    from scipy.special import psi

    return np.asarray(psi(values))


def log_beta(a: FloatArray | float, b: FloatArray | float) -> FloatArray:
    from scipy.special import betaln

    return np.asarray(betaln(a, b))


def beta_cdf(a: FloatArray | float, b: FloatArray | float, values: FloatArray) -> FloatArray:
    from scipy.special import betainc

    return np.asarray(betainc(a, b, values))


def beta_quantile(a: FloatArray, b: float, probabilities: FloatArray) -> FloatArray:
    from scipy.special import betaincinv

    return np.asarray(betaincinv(a, b, probabilities))


def normal_quantile(probabilities: FloatArray) -> FloatArray:
    from scipy.special import ndtri

    return np.asarray(ndtri(probabilities))


def sigmoid(log_odds: FloatArray) -> FloatArray:
    """In numpy, so that scoring with a saved model need not wait for scipy."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-log_odds)))


def logit(probability: FloatArray) -> FloatArray:
    return np.log(probability / (1 - probability))


def rising(base: float, longest: int) -> tuple[FloatArray, FloatArray]:
    """ln[G(base + n) / G(base)] and its derivative by base, for n = 0 to longest.

    Summing term by term keeps its precision where a difference of log-gammas loses it.
    """
    terms = base + np.arange(longest)
    return np.append(0.0, np.cumsum(np.log(terms))), np.append(0.0, np.cumsum(1 / terms))


def softplus(log_odds: FloatArray) -> tuple[FloatArray, FloatArray]:
    """ln(1 + odds) and its derivative, the sigmoid, without overflow."""
    total = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return total, np.exp(log_odds - total)


def beta_quadrature(a: float, b: FloatArray, n_nodes: int) -> tuple[FloatArray, FloatArray]:
    """Gauss nodes and weights for the mean under Beta(a, b), a column for each b (Golub-Welsch)."""
    k = np.arange(1, n_nodes)
    b = b[:, None]
    total = a + b + 2 * k
    # The Jacobi matrix in its factored form, which has no 0/0 at a + b = 1 or 2.
    odd = np.hstack([a / (a + b), (a + k) * (total - k - 1) / (total * (total - 1))])
    even = k * (b + (k - 1)) / ((total - 1) * (a + b + (2 * k - 2)))
    matrix = np.zeros((len(b), n_nodes, n_nodes))
    matrix[:, 0, 0] = odd[:, 0]
    matrix[:, k, k] = odd[:, 1:] + even
    matrix[:, k, k - 1] = np.sqrt(odd[:, :-1] * even)
    nodes, vectors = np.linalg.eigh(matrix)
    return np.clip(nodes.T, 1e-100, 1), vectors[:, 0, :].T ** 2
