"""A sparse additive logistic model, for rows that are independent of each other.

    logit p_churn = sum of each feature's line, log or levels + a few curves + a few products

Curves and products enter where a score test on the residuals asks for them. Each group of terms has
the ridge penalty of greatest evidence (MacKay 1992), so a feature that tells nothing is shrunk away
and adds no sampling noise. Snapshots of a log overlap, which would overstate all this evidence.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.churn.linear import (
    DesignMatrix,
    LinearTerm,
    LogisticModel,
    Product,
    logistic_fit,
    plain_terms,
)
from ltvtool.fitting.boosting import Matrix
from ltvtool.fitting.special import sigmoid

Group = Sequence[LinearTerm | Product]

_KNOTS = (0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.999)
_STRAIGHT = 100  # A log is nearly a line for values this far below its unit.
_CURVE_Z = 2.5
_PRODUCT_Z = 4.0  # About one false product in 15,000 pairs of terms.
_LEAST_CASES = 10
_FIRST_PENALTY = 10.0
_PENALTY_RANGE = (0.1, 1e8)
_EVIDENCE_STEPS = 30
# Limits on time and memory.
_MOST_CELLS = 3_000_000
_MOST_LEVELS = 50
_MOST_CURVES = 12
_MOST_PRODUCTS = 10
_MOST_FACTORS = 250


def fit_additive(matrix: Matrix, labels: FloatArray, weights: FloatArray) -> LogisticModel:
    plain = list(plain_terms(matrix, _MOST_LEVELS))
    rows = slice(None, None, 1 + len(matrix) * sum(map(len, plain)) // _MOST_CELLS)
    matrix, labels, weights = matrix[rows], labels[rows], weights[rows] / weights[rows].mean()
    logs = [term for group in plain for term in group if term.kind == "log"]
    pieces = {log: found for log in logs if len(found := _pieces(log, matrix)) > 1}
    lines = [_line(log, matrix) for log in pieces]
    groups: list[Group] = [*plain, *([line] for line in lines)]

    first = _shrunk(groups, matrix, labels, weights)
    chances = first.predict(matrix)
    residuals, variances = weights * (labels - chances), weights**2 * chances * (1 - chances)
    bends = {log: _bend(each, matrix, residuals, variances) for log, each in pieces.items()}
    bent = sorted(bends, key=bends.__getitem__, reverse=True)[:_MOST_CURVES]
    curves = [pieces[log] for log in bent if bends[log] > _CURVE_Z]
    factors = [*lines, *(term for group in [*plain, *pieces.values()] for term in group)]
    products = list(_products(factors[:_MOST_FACTORS], matrix, residuals, variances))
    if not curves and not products:
        return first
    return _shrunk([*groups, *curves, *([each] for each in products)], matrix, labels, weights)


def _line(log: LinearTerm, matrix: Matrix) -> LinearTerm:
    line = replace(log, value=min(log.value * _STRAIGHT, 1e39))
    least, most = np.quantile(line.column(matrix), [1 - _KNOTS[-1], _KNOTS[-1]])
    return replace(line, least=least, most=most)


def _pieces(log: LinearTerm, matrix: Matrix) -> list[LinearTerm]:
    """A ramp between each two quantiles. Together they can draw any curve."""
    knots = np.unique(np.quantile(log.column(matrix), _KNOTS, method="lower"))
    return [replace(log, least=low, most=high) for low, high in pairwise(knots.tolist())]


def _bend(
    pieces: Sequence[LinearTerm], matrix: Matrix, residuals: FloatArray, variances: FloatArray
) -> float:
    """How far the residuals differ between the pieces: a chi-square, in standard deviations."""
    whole = replace(pieces[0], most=pieces[-1].most).column(matrix)
    bins = np.searchsorted([piece.least for piece in pieces], whole)
    squares = np.bincount(bins, residuals) ** 2 / (np.bincount(bins, variances) + 1)
    freedom = max(len(squares) - 2, 1)
    return float((squares.sum() - freedom) / np.sqrt(2 * freedom))


def _products(
    factors: Sequence[LinearTerm], matrix: Matrix, residuals: FloatArray, variances: FloatArray
) -> Iterator[Product]:
    """For the pairs of features that the residuals point to, the pair of terms that fits best."""
    design = DesignMatrix.of([factors], matrix)
    terms = [term for term in design.terms if isinstance(term, LinearTerm)]
    columns, squares = design.columns, design.columns**2
    spreads = (squares.T * variances) @ squares
    # The few rows in which two rare terms meet would make any z look large.
    cases = spreads**2 / (((squares**2).T * variances) @ squares**2 + 1e-12)
    scores = (columns.T * residuals) @ columns / np.sqrt(spreads + 1e-12)
    z = np.triu(np.abs(scores) * (cases >= _LEAST_CASES)).round(6)
    seen: set[frozenset[int]] = set()
    for i, j in sorted(np.argwhere(z > _PRODUCT_Z).tolist(), key=lambda at: -z[at[0], at[1]]):
        pair = frozenset((terms[i].feature, terms[j].feature))
        if len(pair) == 2 and pair not in seen and len(seen) < _MOST_PRODUCTS:
            seen.add(pair)
            yield Product((terms[i], terms[j]), (design.means[i], design.means[j]))


def _shrunk(
    groups: Sequence[Group], matrix: Matrix, labels: FloatArray, weights: FloatArray
) -> LogisticModel:
    design = DesignMatrix.of(groups, matrix)
    penalties = _penalties(design.columns, labels, weights, design.groups)
    return design.model(*logistic_fit(design.columns, labels, weights, penalties))


def _penalties(
    columns: FloatArray, labels: FloatArray, weights: FloatArray, groups: IntArray
) -> FloatArray:
    penalty = np.full(columns.shape[1], _FIRST_PENALTY)
    intercept, slopes = logistic_fit(columns, labels, weights, penalty)
    # The log-likelihood is nearly quadratic about that fit, so no later step needs the rows.
    log_odds = intercept + columns @ slopes
    chances = sigmoid(log_odds)
    variances = weights * chances * (1 - chances)
    columns = columns - variances @ columns / variances.sum()
    information = (columns.T * variances) @ columns
    score = columns.T @ (variances * log_odds + weights * (labels - chances))
    for _ in range(_EVIDENCE_STEPS):
        covariance = np.linalg.inv(information + np.diag(penalty))
        determined = np.bincount(groups, 1 - penalty * np.diag(covariance))[groups]
        squares = np.bincount(groups, (covariance @ score) ** 2)[groups]
        penalty = (determined / (squares + 1e-12)).clip(*_PENALTY_RANGE)
    return penalty
