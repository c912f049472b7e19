"""The chance of churn: boosted trees, a random forest, or their mean with a logistic regression.

    p_churn = sigmoid(shift + slope * logit(mean of the members' chances))

shift and slope are 0 and 1, unless oversampling has to be undone by Platt scaling (Platt 1999). The
trees' settings in `_defaults` are round values, chosen with Dodge the Mud, Online Retail II and
simulated games in view. `--tune` searches them on the user's own data.

Where out-of-fold chances are at hand, a Stack takes the place of the mean, shift and slope.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from ltvtool.arrays import BoolArray, FloatArray
from ltvtool.churn.additive import fit_additive
from ltvtool.churn.examples import TrainingSet
from ltvtool.churn.linear import Bounded, LogisticModel, logistic_fit
from ltvtool.evaluation.classification import log_loss
from ltvtool.fitting.boosting import Booster, Examples, Matrix, Params, train
from ltvtool.fitting.glm import fit_glm
from ltvtool.fitting.special import logit, sigmoid
from ltvtool.progress import track

Kind = Literal["gbm", "forest", "ensemble"]
Member = Booster | LogisticModel

MEMBERS: dict[Kind, tuple[str, ...]] = {
    "ensemble": ("gbm", "forest", "linear"),
    "gbm": ("gbm",),
    "forest": ("forest",),
}

_MANY_CASES = 40_000
_MANY_EXAMPLES = 20_000
_PATIENCE = 2  # In trees times the learning rate.
_UNCHECKED_TREES = 40
_LEAST_CASES = 5
_SUREST = 1e-4
_SUREST_MEMBERS = 1e-6
_SUREST_STACKED = 1e-3  # A forest's leaf may hold no churner at all.
_STACK_PENALTY = 4.0  # A prior of about 0.5 either way on each weight.
_SEARCH: dict[str, tuple[Any, ...]] = {
    "num_leaves": (4, 8, 16, 32, 64, 128, 256),
    "min_data_in_leaf": (10, 30, 100, 300),
    "feature_fraction": (0.15, 0.3, 0.5, 0.8),
    "lambda_l2": (0, 1, 10, 100),
    "extra_trees": (True, False),
}


@dataclass(frozen=True)
class Stack:
    """A logistic regression on the members' log-odds (Wolpert 1992). It weighs and calibrates."""

    intercept: Bounded
    weights: Mapping[str, Bounded]

    @classmethod
    def fit(cls, out_of_fold: Mapping[str, FloatArray], churned: BoolArray) -> Self:
        """Pulled toward equal weights."""
        log_odds, labels = _log_odds(list(out_of_fold.values())), churned.astype(np.float64)
        design = np.column_stack([np.ones(len(labels)), log_odds])
        ridge = np.append(0, np.full(len(out_of_fold), _STACK_PENALTY))
        fitted = fit_glm(design, labels, "logistic", offset=log_odds.mean(1), ridge=ridge)
        weights = (fitted[1:] + 1 / len(out_of_fold)).round(6).tolist()
        return cls(round(float(fitted[0]), 6), dict(zip(out_of_fold, weights, strict=True)))

    def predict(self, chances: Mapping[str, FloatArray]) -> FloatArray:
        log_odds = _log_odds([chances[name] for name in self.weights])
        stacked = self.intercept + (log_odds * list(self.weights.values())).sum(axis=1)
        return sigmoid(stacked).clip(_SUREST, 1 - _SUREST)


def _log_odds(chances: list[FloatArray]) -> FloatArray:
    return logit(np.column_stack(chances).clip(_SUREST_STACKED, 1 - _SUREST_STACKED))


@dataclass(frozen=True)
class Classifier:
    """The mean of its members' chances, then `shift` and `slope` on the log-odds."""

    members: Mapping[str, Member]
    shift: Bounded = 0.0
    slope: Bounded = 1.0
    stack: Stack | None = None

    @property
    def trees(self) -> Booster:
        """The member that explains a prediction."""
        return next(member for member in self.members.values() if isinstance(member, Booster))

    def is_of(self, kind: Kind, features: tuple[str, ...]) -> bool:
        """Whether the members are that kind's and all read those features, as a file's must."""
        parts = self.members.values()
        encodings = [part.encoding for part in parts if isinstance(part, Booster)]
        read = [at for part in parts if isinstance(part, LogisticModel) for at in part.features]
        return (
            bool(encodings)
            and set(self.members) == set(MEMBERS[kind])
            and (self.stack is None or set(self.stack.weights) == set(self.members))
            and all(each == encodings[0] and each.names == features for each in encodings)
            and all(at < len(features) for at in read)
        )

    def predict(self, matrix: Matrix) -> FloatArray:
        return self.combine({name: member.predict(matrix) for name, member in self.members.items()})

    def combine(self, chances: Mapping[str, FloatArray]) -> FloatArray:
        """From each member's chances. Those of other models are passed over."""
        if self.stack:
            return self.stack.predict(chances)
        mean = np.mean([chances[name] for name in self.members], axis=0)
        log_odds = logit(mean.clip(_SUREST_MEMBERS, 1 - _SUREST_MEMBERS))
        return sigmoid(self.shift + self.slope * log_odds).clip(_SUREST, 1 - _SUREST)


@dataclass(frozen=True)
class Fitting:
    """Fits classifiers to one set of snapshots, each member once.

    With `hold_out`, a share of the users is kept from the members, to stop the boosting early
    and to undo the oversampling. `params` holds each tree member's own settings. `independent`
    examples are each of another user.
    """

    examples: TrainingSet
    matrix: Matrix
    seed: int
    hold_out: bool
    oversample: float | None = None
    params: Mapping[str, Params] = field(default_factory=dict)
    independent: bool = False
    _members: dict[str, Member] = field(default_factory=dict, init=False)

    def classifier(self, kind: Kind) -> Classifier:
        for name in track(MEMBERS[kind], f"Fitting the {kind}", len(MEMBERS[kind])):
            if name not in self._members:
                self._members[name] = self._fit(name)
        fitted = Classifier({name: self._members[name] for name in MEMBERS[kind]})
        return self._calibrated(fitted) if self._rare_weight > 1 else fitted

    def tuned(self, kind: Kind, trials: int) -> "Fitting":
        return self.best_of(kind, list(_draws(trials, self.seed)))

    def best_of(self, kind: Kind, others: Sequence[Params]) -> "Fitting":
        """Of these settings and the others, by held-out log loss."""
        if not self._can_hold_out:
            return self
        held = self._held_out
        best, best_loss = self, np.inf
        for drawn in track([{}, *others], "Tuning", len(others) + 1):
            trial = replace(self, params={**self.params, kind: drawn | self.params.get(kind, {})})
            chances = trial.classifier(kind).predict(self.matrix[held])
            if (loss := log_loss(self._labels[held], chances)) < best_loss:
                best, best_loss = trial, loss
        return best

    def refit_params(self) -> dict[str, Params]:
        """The settings for a fit that holds nobody out, so must be told how many trees to grow."""
        params = dict(self.params)
        if isinstance(gbm := self._members.get("gbm"), Booster) and not self.oversample:
            grown = {"num_iterations": len(gbm.trees) * 5 // 4, "learning_rate": self._step}
            params["gbm"] = grown | params.get("gbm", {})
        return params

    @cached_property
    def _step(self) -> float:
        """On many examples, the longer step lost nothing on six real and two simulated logs."""
        stops_early = self._can_hold_out and "num_iterations" not in self.params.get("gbm", {})
        return 0.2 if stops_early and len(self.matrix) >= _MANY_EXAMPLES else 0.1

    @cached_property
    def _labels(self) -> FloatArray:
        return self.examples["churned"]

    @cached_property
    def _can_hold_out(self) -> bool:
        cells = np.bincount((2 * self.examples["held_out"] + self._labels).astype(int), minlength=4)
        return self.hold_out and bool(cells.min() >= _LEAST_CASES)

    @cached_property
    def _held_out(self) -> Any:
        return self.examples["held_out"] & self._can_hold_out

    @cached_property
    def _churn_rate(self) -> float:
        return float(np.average(self._labels, weights=self.examples["weight"]))

    @cached_property
    def _rare_share(self) -> float:
        return min(self._churn_rate, 1 - self._churn_rate)

    @cached_property
    def _rare_weight(self) -> float:
        """How many times each example of the rarer outcome counts, to make up its share."""
        rare, share = self._rare_share, self.oversample or 0.0
        return max(share / (1 - share) * (1 - rare) / rare, 1.0)

    @cached_property
    def _weights(self) -> FloatArray:
        is_rare = self._labels == (self._churn_rate < 0.5)
        weights = self.examples["weight"] * np.where(is_rare, self._rare_weight, 1.0)
        return np.asarray(weights / weights.mean())

    @cached_property
    def _learnt(self) -> tuple[Matrix, FloatArray, FloatArray]:
        rows = ~self._held_out if self._can_hold_out else slice(None)
        return self.matrix[rows], self._labels[rows], self._weights[rows]

    @cached_property
    def _for_trees(self) -> Examples:
        return Examples(*self._learnt)

    def _fit(self, name: str) -> Member:
        if name == "linear":
            return (fit_additive if self.independent else LogisticModel.fit)(*self._learnt)
        given = self.params.get(name, {})
        params = _defaults(name, len(self.matrix), self._rare_share, self._step) | given
        validation = None
        if name == "gbm" and "num_iterations" not in given:
            if self._can_hold_out:
                held = self._held_out
                validation = Examples(self.matrix[held], self._labels[held], self._weights[held])
            else:
                params["num_iterations"] = _UNCHECKED_TREES
        patience = round(_PATIENCE / float(params.get("learning_rate", self._step)))
        return train(
            self._for_trees, params, validation=validation, patience=patience, seed=self.seed
        )

    def _calibrated(self, fitted: Classifier) -> Classifier:
        """Platt scaling on users whom the members never saw, at the outcomes' true shares."""
        rows = self._held_out if self._can_hold_out else slice(None)
        odds = logit(fitted.predict(self.matrix[rows]))[:, None]
        shift, slopes = logistic_fit(odds, self._labels[rows], self.examples["weight"][rows], 1.0)
        return replace(fitted, shift=shift, slope=float(slopes[0]))


def _defaults(name: str, n_examples: int, rare_share: float, step: float) -> Params:
    """How much detail the trees can afford depends on the cases of the rarer outcome."""
    cases = n_examples * rare_share
    if name == "forest":
        # Squared error makes each leaf a share of churners, as in Breiman's forest.
        return {
            "objective": "regression",
            "boosting": "rf",
            "num_iterations": 40,
            "num_leaves": 128,
            "min_data_in_leaf": int(np.clip(4 / rare_share, 30, max(n_examples / 100, 30))),
            "bagging_fraction": 0.3,
            "bagging_freq": 1,
            "feature_fraction": 0.3,
            "max_bin": 63,
        }
    return {
        "objective": "binary",
        "num_iterations": 240,
        "learning_rate": step,
        "num_leaves": int(np.clip(cases**0.5 / 10, 6, 31)),
        "min_data_in_leaf": int(np.clip(n_examples // 100, 10, 100)),
        "feature_fraction": 0.4,
        "lambda_l2": 20,
        "extra_trees": cases < _MANY_CASES,
        "max_bin": 63,
    }


def _draws(trials: int, seed: int) -> Iterator[Params]:
    rng = np.random.default_rng(seed % 2**63)
    for _ in range(trials):
        yield {name: values[rng.integers(len(values))] for name, values in _SEARCH.items()}
