"""Logistic regression on the logs of the features: smooth where trees are steps, so it steadies
an ensemble on small logs and when the users drift."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ltvtool.arrays import FloatArray
from ltvtool.fitting.boosting import Matrix
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.special import sigmoid

Bounded = Annotated[float, Field(ge=-1e6, le=1e6)]

_MOST_ROWS = 60_000
_MOST_LEVELS = 12
_PENALTY = 60.0  # On standardised columns; overlapping snapshots make the rows look too many.
_DIGITS = 6  # Drops the last bits, which depend on how many threads the algebra used.
_INTERCEPT_PENALTY = 1e-6  # Keeps it finite where every label is the same.


@dataclass(frozen=True)
class Term:
    """A column of the regression: a feature's log, its being missing, or its being one level.

    `value` is the level's code, or the size that counts as 1 before the log is taken. The log is
    held to the range seen in training, `least` to `most`.
    """

    feature: Annotated[int, Field(ge=0)]
    kind: Literal["log", "missing", "level"]
    value: Annotated[float, Field(ge=0, le=1e39)] = 0.0
    least: Bounded = -1e6
    most: Bounded = 1e6
    weight: Bounded = 0.0

    def column(self, matrix: Matrix) -> FloatArray:
        values = matrix.values[:, self.feature].astype(np.float64)
        if self.kind == "missing":
            return np.isnan(values).astype(np.float64)
        if self.kind == "level":
            return np.asarray(values == self.value, dtype=np.float64)
        logs = np.copysign(np.log1p(np.abs(values) / max(self.value, 1e-30)), values)
        return np.where(np.isnan(logs), 0.0, logs).clip(self.least, self.most)


@dataclass(frozen=True)
class LogisticModel:
    intercept: Bounded
    terms: Annotated[tuple[Term, ...], Field(max_length=20_000)]

    @classmethod
    def fit(cls, matrix: Matrix, labels: FloatArray, weights: FloatArray) -> Self:
        rows = slice(None, None, 1 + len(matrix) // _MOST_ROWS)
        matrix, labels, weights = matrix[rows], labels[rows], weights[rows]
        terms, columns = [], []
        for term in _terms(matrix):
            column = term.column(matrix)
            if column.min() < column.max():
                terms.append(replace(term, least=column.min(), most=column.max()))
                columns.append(column)
        design = np.reshape(columns, (len(terms), len(matrix))).T
        means, spreads = design.mean(axis=0), design.std(axis=0)
        intercept, slopes = logistic_fit((design - means) / spreads, labels, weights, _PENALTY)
        slopes = slopes / spreads
        return cls(
            intercept - float((slopes * means).sum()),
            tuple(replace(term, weight=slope) for term, slope in zip(terms, slopes, strict=True)),
        )

    def predict(self, matrix: Matrix) -> FloatArray:
        raw = np.full(len(matrix), self.intercept)
        for term in self.terms:
            raw += term.weight * term.column(matrix)
        return sigmoid(raw)


def logistic_fit(
    design: FloatArray, labels: FloatArray, weights: FloatArray, penalty: float
) -> tuple[float, FloatArray]:
    """The intercept and slopes of a ridge logistic regression, with weights scaled to mean 1."""
    ridge = np.array([_INTERCEPT_PENALTY] + [penalty] * design.shape[1])
    design = np.column_stack([np.ones(len(design)), design])
    fitted = fit_glm(design, labels, "logistic", weights=weights / weights.mean(), ridge=ridge)
    fitted = fitted.round(_DIGITS)
    return float(fitted[0]), fitted[1:]


def _terms(matrix: Matrix) -> Iterator[Term]:
    for index, name in enumerate(matrix.encoding.names):
        yield Term(index, "missing")
        if name in matrix.encoding.levels:
            levels = matrix.encoding.levels[name][:_MOST_LEVELS]
            yield from (Term(index, "level", float(code)) for code in range(len(levels)))
            continue
        sizes = np.abs(matrix.values[:, index])
        if len(sizes := sizes[sizes > 0]):
            yield Term(index, "log", float(np.median(sizes)))
