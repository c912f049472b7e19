"""A generalised linear mixed model: a sum of effects, each with a normal prior.

    link(E[y] / exposure) = sum over terms of effect[key] * multiplier

A term's levels are independent, or a random walk over whole numbers. The posterior is Laplace's
approximation, and the standard deviations that are learned follow MacKay's (1992) fixed point.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field

from ltvtool.arrays import FloatArray, IntArray, SavedFloats
from ltvtool.fitting.special import sigmoid

DRAWS = 200

_PRIOR_LEVELS = 2.0  # The weight of a term's stated sd, against its levels, where that is learned.
_FASTEST_WALK = (
    4.0  # Times its stated sd. A faster one is chasing outliers, and would forecast them.
)
_MAX_STEPS = 60
_LONGEST_STEP = 2.0
_STALE = 0.15  # The information is the costly part, and hardly changes over a shorter move.
_TOLERANCE = 2e-3
_DECIMALS = 5


@dataclass(frozen=True)
class Term:
    """`key` and `times` name columns. With no key there is one level; a null has no effect."""

    key: str | None
    sd: Annotated[float, Field(gt=0, le=100)]
    times: str | None = None
    mean: float = 0.0
    is_learned: bool = False
    is_walk: bool = False


@dataclass(frozen=True)
class Effect:
    """`values` has a row per level: the posterior mode, then half the draws' deviations from it."""

    term: Term
    levels: tuple[str, ...]
    values: SavedFloats
    sd: Annotated[float, Field(gt=0, le=100)]

    def __post_init__(self) -> None:
        if self.levels and self.values.shape != (len(self.levels), 1 + DRAWS // 2):
            raise ValueError("an effect's values do not match its levels")
        if self.term.is_walk and not all(it.lstrip("-").isdecimal() for it in self.levels):
            raise ValueError("a random walk's levels are not whole numbers")

    def at(self, rows: pl.DataFrame, with_draws: bool) -> FloatArray:
        """Rows by the mode and any draws. A level that was never seen is drawn from the prior."""
        levels, codes = _coded(rows, self.term)
        table = np.array([*map(self._level, levels), np.zeros(1 + DRAWS // 2)])
        mode, deviations = table[:, :1], table[:, 1:]
        table = np.hstack([mode, mode + deviations, mode - deviations]) if with_draws else mode
        return np.asarray(table[codes] * _multiplier(rows, self.term)[:, None])

    def _level(self, level: str) -> FloatArray:
        if level in self.levels:
            return np.asarray(self.values[self.levels.index(level)])
        if not (self.term.is_walk and self.levels):
            return np.append(self.term.mean, self._noise(level, 1)[0])
        beyond = int(level) - int(self.levels[-1])
        if beyond < 0:
            return np.asarray(self.values[0])
        return np.asarray(self.values[-1] + np.append(0, self._noise("", beyond).sum(axis=0)))

    def _noise(self, level: str, n_steps: int) -> FloatArray:
        seed = zlib.crc32(f"{self.term}{level}".encode())
        return np.random.default_rng(seed).normal(0, self.sd, (n_steps, DRAWS // 2))


@dataclass(frozen=True)
class Effects:
    effects: tuple[Effect, ...]

    @classmethod
    def fit(
        cls, cells: pl.DataFrame, terms: Sequence[Term], family: Literal["logistic", "poisson"]
    ) -> Self:
        """`cells` has `events` out of `exposure`, and the terms' columns."""
        from scipy.linalg import block_diag, cho_factor, cho_solve, solve_triangular
        from scipy.sparse import csr_array

        levels, codes = zip(*(_levels(cells, term) for term in terms), strict=True)
        ends = np.cumsum([len(own) for own in levels])
        spans = [slice(end - len(own), end) for own, end in zip(levels, ends, strict=True)]
        columns = np.array([own + span.start for own, span in zip(codes, spans, strict=True)])
        is_keyed = np.array(codes) >= 0
        entries = np.array([_multiplier(cells, term) for term in terms])[is_keyed]
        places = np.nonzero(is_keyed)[1], columns[is_keyed]
        design = csr_array((entries, places), shape=(cells.height, ends[-1]))
        events, exposure = (cells[name].to_numpy() for name in ("events", "exposure"))
        shapes = [_precision(len(own), term) for own, term in zip(levels, terms, strict=True)]
        prior = np.repeat([term.mean for term in terms], np.diff(ends, prepend=0))
        mode, sds = prior.copy(), np.array([term.sd for term in terms])
        moved = np.inf
        for _ in range(_MAX_STEPS):
            rate = sigmoid(design @ mode) if family == "logistic" else np.exp(design @ mode)
            if moved > _STALE:
                weight = exposure * rate * (1 - rate if family == "logistic" else 1)
                information, moved = (design.T * weight @ design).toarray(), 0.0
            precision = block_diag(*(own / sd**2 for own, sd in zip(shapes, sds, strict=True)))
            factor = cho_factor(information + precision)
            gradient = design.T @ (events - exposure * rate) - precision @ (mode - prior)
            step = cho_solve(factor, gradient)
            size = np.abs(design @ step).max(initial=0)
            mode += step * _LONGEST_STEP / max(size, _LONGEST_STEP)
            moved += size
            if size > _LONGEST_STEP / 4:
                continue
            covariance, before = cho_solve(factor, np.eye(len(mode))), sds.copy()
            for index, (term, span, shape) in enumerate(zip(terms, spans, shapes, strict=True)):
                if term.is_learned:
                    informed = len(shape) - (shape * covariance[span, span]).sum() / sds[index] ** 2
                    squares = mode[span] @ shape @ mode[span] + _PRIOR_LEVELS * term.sd**2
                    learned = np.sqrt(squares / (informed + _PRIOR_LEVELS))
                    sds[index] = min(learned, _FASTEST_WALK * term.sd) if term.is_walk else learned
            if max(size / 5, np.abs(sds - before).max()) < _TOLERANCE:
                break
        noise = np.random.default_rng(0).normal(size=(len(mode), DRAWS // 2))
        values = np.column_stack([mode, solve_triangular(factor[0], noise)]).round(_DECIMALS)
        fitted = zip(terms, levels, spans, sds.round(_DECIMALS).tolist(), strict=True)
        return cls(tuple(Effect(term, own, values[span], sd) for term, own, span, sd in fitted))

    def at(self, rows: pl.DataFrame, with_draws: bool = False) -> FloatArray:
        """The sum of the terms whose key, or else whose multiplier, the rows have."""
        total = np.zeros((rows.height, 1 + DRAWS * with_draws))
        for effect in self.effects:
            if (effect.term.key or effect.term.times) in rows.columns:
                total += effect.at(rows, with_draws)
        return total


def _multiplier(rows: pl.DataFrame, term: Term) -> FloatArray:
    return rows[term.times].cast(pl.Float64).to_numpy() if term.times else np.ones(rows.height)


def _coded(rows: pl.DataFrame, term: Term) -> tuple[tuple[str, ...], IntArray]:
    """The levels that are present, and each row's position among them, or -1."""
    if term.key is None:
        return ("",), np.zeros(rows.height, np.int64)
    present = rows[term.key].drop_nulls().unique().sort()
    positions = pl.int_range(len(present), eager=True)
    codes = rows[term.key].replace_strict(present, positions, default=-1, return_dtype=pl.Int64)
    return tuple(present.cast(pl.String)), codes.to_numpy()


def _levels(cells: pl.DataFrame, term: Term) -> tuple[tuple[str, ...], IntArray]:
    if not (term.is_walk and cells.height):
        return _coded(cells, term)
    steps = cells[str(term.key)].to_numpy()
    return tuple(map(str, range(steps.min(), steps.max() + 1))), steps - steps.min()


def _precision(n_levels: int, term: Term) -> FloatArray:
    """Of the levels, at an sd of 1."""
    steps = np.eye(n_levels) - term.is_walk * np.eye(n_levels, k=-1)
    return steps.T @ steps
