"""Logistic regression on the logs of the features: smooth where trees are steps, so it steadies
an ensemble on small logs and when the users drift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray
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
class LinearTerm:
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
class Product:
    """A column of the regression: two terms, each less its mean, multiplied."""

    factors: tuple[LinearTerm, LinearTerm]
    means: tuple[Bounded, Bounded]
    weight: Bounded = 0.0

    def column(self, matrix: Matrix) -> FloatArray:
        first, second = (factor.column(matrix) for factor in self.factors)
        return (first - self.means[0]) * (second - self.means[1])


@dataclass(frozen=True)
class LogisticModel:
    intercept: Bounded
    terms: Annotated[tuple[LinearTerm, ...], Field(max_length=20_000)]
    products: Annotated[tuple[Product, ...], Field(max_length=100)] = ()

    @staticmethod
    def fit(matrix: Matrix, labels: FloatArray, weights: FloatArray) -> "LogisticModel":
        rows = slice(None, None, 1 + len(matrix) // _MOST_ROWS)
        some = matrix[np.arange(len(matrix))[rows]]
        design = DesignMatrix.of(list(plain_terms(some, _MOST_LEVELS)), some)
        return design.model(*logistic_fit(design.columns, labels[rows], weights[rows], _PENALTY))

    @property
    def features(self) -> set[int]:
        factors = [factor for product in self.products for factor in product.factors]
        return {term.feature for term in [*self.terms, *factors]}

    def predict(self, matrix: Matrix) -> FloatArray:
        raw = np.full(len(matrix), self.intercept)
        parts: list[LinearTerm | Product] = [*self.terms, *self.products]
        for part in parts:
            raw += part.weight * part.column(matrix)
        return sigmoid(raw)


@dataclass(frozen=True)
class DesignMatrix:
    """The standardised columns of those terms that vary, and the group that each came from."""

    terms: list[LinearTerm | Product]
    groups: IntArray
    columns: FloatArray
    means: FloatArray
    spreads: FloatArray

    @classmethod
    def of(cls, grouped: Sequence[Sequence[LinearTerm | Product]], matrix: Matrix) -> Self:
        terms, groups, found = [], [], []
        for group, members in enumerate(grouped):
            for term in members:
                column = term.column(matrix)
                if (least := column.min()) < (most := column.max()):
                    if isinstance(term, LinearTerm):
                        term = replace(term, least=least, most=most)
                    terms.append(term)
                    groups.append(group)
                    found.append(column)
        columns = np.reshape(found, (len(terms), len(matrix))).T
        means, spreads = columns.mean(axis=0), columns.std(axis=0)
        return cls(terms, np.array(groups, np.int64), (columns - means) / spreads, means, spreads)

    def model(self, intercept: float, slopes: FloatArray) -> LogisticModel:
        """From the coefficients of the standardised columns."""
        slopes = slopes / self.spreads
        parts = [replace(term, weight=it) for term, it in zip(self.terms, slopes, strict=True)]
        return LogisticModel(
            intercept - float((slopes * self.means).sum()),
            tuple(part for part in parts if isinstance(part, LinearTerm)),
            tuple(part for part in parts if isinstance(part, Product)),
        )


def logistic_fit(
    design: FloatArray, labels: FloatArray, weights: FloatArray, penalty: float | FloatArray
) -> tuple[float, FloatArray]:
    """The intercept and slopes of a ridge logistic regression, with weights scaled to mean 1."""
    ridge = np.append(_INTERCEPT_PENALTY, np.broadcast_to(penalty, design.shape[1]))
    design = np.vstack([np.ones(len(design)), design.T]).T
    fitted = fit_glm(design, labels, "logistic", weights=weights / weights.mean(), ridge=ridge)
    fitted = fitted.round(_DIGITS)
    return float(fitted[0]), fitted[1:]


def plain_terms(matrix: Matrix, most_levels: int) -> Iterator[list[LinearTerm]]:
    """For each feature, its being missing, and then its log or its levels."""
    for index, name in enumerate(matrix.encoding.names):
        yield [LinearTerm(index, "missing")]
        if name in matrix.encoding.levels:
            levels = matrix.encoding.levels[name][:most_levels]
            yield [LinearTerm(index, "level", float(code)) for code in range(len(levels))]
            continue
        sizes = np.abs(matrix.values[:, index])
        if len(sizes := sizes[sizes > 0]):
            yield [LinearTerm(index, "log", float(np.median(sizes)))]
