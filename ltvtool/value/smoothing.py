"""One smoother for every curve of the model: a Gaussian process under quasi-Poisson noise.

    E[actual] = expected * exp(height + f),   Var[actual] = dispersion * E[actual]
    f ~ N(0, sum over k of sd_k^2 K_k)

The posterior is Laplace's approximation, and each sd_k is the mode of the marginal likelihood under
a log-normal prior (Rasmussen and Williams 2006, sections 3.4 and 5.4). So a component is as large
as the data shows it to be, and near its prior where the data is short.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray, SavedFloats
from ltvtool.value.constants import OUTLIER_Z, PRIOR_SPREAD

_HEIGHT_VARIANCE = 25.0  # Flat, for all practical purposes.
_NEWTON_STEPS = 5
_LARGEST_RESIDUAL = 3.0  # In one step, as a multiple of the fitted value.
_SEARCH_STEPS = 12
_LEAST_BUMPINESS = 1e-3


@dataclass(frozen=True)
class Posterior:
    """At new points, component k is variances[k] * K_k(new, seen) @ dual.

    `noise` is the variance of each seen point's log ratio.
    """

    height: Annotated[float, Field(ge=-100, le=100)]
    variances: SavedFloats
    dual: SavedFloats
    noise: SavedFloats

    def __post_init__(self) -> None:
        if self.dual.shape != self.noise.shape or not self.dual.ndim == self.variances.ndim == 1:
            raise ValueError("a smoother's arrays do not match")

    def components(self, kernels: ArrayLike) -> FloatArray:
        """Components by new points, from each component's K(new, seen)."""
        return np.asarray(self.variances[:, None] * (np.asarray(kernels) @ self.dual))

    def outliers(self, kernels: ArrayLike) -> FloatArray:
        """The extra variance that brings each seen point within OUTLIER_Z of what the others say.

        It is one step toward Student's t noise, from the leave-one-out residuals.
        """
        seen = np.tensordot(self.variances, np.asarray(kernels), 1) + _HEIGHT_VARIANCE
        precision = np.diag(np.linalg.inv(seen + np.diag(self.noise)))
        return np.asarray((self.dual**2 / precision / OUTLIER_Z**2 - 1).clip(0) / precision)

    def variance(
        self, seen: FloatArray, across: FloatArray, prior: FloatArray, weight: FloatArray
    ) -> FloatArray:
        """Of weighted sums of height + f, from f's prior covariance: among the seen points,
        of each sum with them, and of each sum with itself. `weight` is each sum's total weight."""
        across = across + _HEIGHT_VARIANCE * weight[:, None]
        solved = np.linalg.solve(seen + _HEIGHT_VARIANCE + np.diag(self.noise), across.T).T
        return np.asarray((prior + _HEIGHT_VARIANCE * weight**2 - (solved * across).sum(1)).clip(0))


def smooth(
    actual: FloatArray,
    expected: FloatArray,
    dispersion: FloatArray | float,
    kernels: ArrayLike,
    sds: ArrayLike,
    learn_sds: bool = True,
    correlation: FloatArray | None = None,
    spikes: FloatArray | None = None,
    growth: ArrayLike = 1.0,
) -> Posterior:
    """`kernels` has each component's K(seen, seen), and `sds` its prior size.

    The points' noise is independent, unless it has that `correlation`. `spikes` is the known
    variance of one more component, which each point has to itself. `growth` is how far each sd
    may be learned to exceed its prior, from 0 for not at all to 1.
    """
    from scipy.linalg import lapack

    kernels, log_sds = np.asarray(kernels), np.log(sds)
    own = 0.0 if spikes is None else np.diag(spikes)
    half_a_payment = np.mean(dispersion) / 2
    height = np.log(max(actual.sum(), half_a_payment) / expected.sum())
    expected = expected * np.exp(height)
    level = np.log((actual.clip(0) + dispersion / 2) / (expected + dispersion / 2))
    for step in range(_NEWTON_STEPS):
        fitted = expected * np.exp(level)
        working = level + (actual / fitted - 1).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        noise = (dispersion / fitted).clip(1e-6, 1e9)
        errors = (
            np.diag(noise) if correlation is None else correlation * np.sqrt(np.outer(noise, noise))
        )
        fixed = errors + own + _HEIGHT_VARIANCE
        if learn_sds and step == 1:
            log_sds = _likeliest(working, fixed, kernels, log_sds, np.asarray(growth))
        signal = _weighted(np.exp(2 * log_sds), kernels)
        dual = lapack.dpotrs(_root(signal + fixed), working, lower=True)[0]
        level = (signal + own + _HEIGHT_VARIANCE) @ dual
    return Posterior(
        float(height + _HEIGHT_VARIANCE * dual.sum()), np.exp(2 * log_sds), dual, noise
    )


def _likeliest(
    working: FloatArray,
    fixed: FloatArray,
    kernels: FloatArray,
    prior: FloatArray,
    growth: FloatArray,
) -> FloatArray:
    from scipy.linalg import lapack
    from scipy.optimize import minimize

    def misfit(log_sds: FloatArray) -> tuple[float, FloatArray]:
        variances = np.exp(2 * log_sds)
        root = _root(_weighted(variances, kernels) + fixed)
        lower = lapack.dpotri(root, lower=True)[0]
        precision = lower + lower.T
        np.fill_diagonal(precision, lower.diagonal())
        dual = precision @ working
        away = (log_sds - prior) / PRIOR_SPREAD
        slopes = kernels.reshape(len(kernels), -1) @ (precision - dual[:, None] * dual).ravel()
        value = (dual @ working + away @ away) / 2 + np.log(root.diagonal()).sum()
        return float(value), variances * slopes + away / PRIOR_SPREAD

    found = minimize(
        misfit,
        prior,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(prior - 4, prior + 3 * growth, strict=True)),
        options={"maxiter": _SEARCH_STEPS, "ftol": 1e-4},
    )
    return np.asarray(found.x.round(3))  # So that rounding in one machine's sums goes no further.


def _weighted(variances: FloatArray, kernels: FloatArray) -> FloatArray:
    return (variances @ kernels.reshape(len(kernels), -1)).reshape(kernels.shape[1:])


def _root(covariance: FloatArray) -> FloatArray:
    """The lower Cholesky factor. At these sizes, scipy's checks take longer than LAPACK does."""
    from scipy.linalg import lapack

    root, failed = lapack.dpotrf(covariance, lower=True)
    if failed:
        raise np.linalg.LinAlgError("A covariance is not positive definite.")
    return np.asarray(root)


def sums(index: IntArray, values: ArrayLike, length: int = 0) -> FloatArray:
    """Of the values at each index."""
    return np.bincount(index, np.asarray(values), length).astype(np.float64, copy=False)


def random_walk(distance: FloatArray | IntArray, year: float) -> FloatArray:
    """A kernel whose variance grows by 1 a year: Ornstein-Uhlenbeck, too slow to revert."""
    return np.asarray(10 * np.exp(-np.abs(distance) / (20 * year)))


def credible_ratios(actual: FloatArray, expected: FloatArray, dispersion: float) -> FloatArray:
    """Each actual over its expected, pulled toward 1 by as much as it may be noise (Buhlmann 1967).

    The variance between the true ratios is estimated by the method of moments.
    """
    actual, damping = actual.clip(0), expected + dispersion
    excess = (np.square(actual - expected) - dispersion * expected) / damping
    between = excess.sum() / max((expected**2 / damping).sum(), 1e-300)
    pseudo_count = dispersion / max(between, _LEAST_BUMPINESS)
    return np.asarray((actual + pseudo_count) / (expected + pseudo_count))


def cycle_factors(
    actual: FloatArray, expected: FloatArray, dispersion: float, first: int, length: int
) -> FloatArray:
    """A factor for each position in a cycle, such as a weekday. The series begin at `first`."""
    turn, position = np.divmod(first + np.arange(len(actual)), length)
    turn -= turn[0]
    actual = actual.clip(0) * (expected > 0)
    # Each turn is scaled to its own total, so that growth does not pass for a cycle.
    expected = (
        expected * (np.bincount(turn, actual) / np.bincount(turn, expected).clip(1e-300))[turn]
    )
    return credible_ratios(
        sums(position, actual, length), sums(position, expected, length), dispersion
    )
