"""Training trees with LightGBM, around the faults that it would pass in silence."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ltvtool.arrays import FloatArray
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.fitting.boosting.booster import Booster, Link
from ltvtool.fitting.boosting.encoding import Features, Matrix
from ltvtool.fitting.boosting.trees import Tree, read_trees
from ltvtool.fitting.special import logit
from ltvtool.options.boosting import MAX_LEAVES_IN_ALL, Params
from ltvtool.threads import available_threads

if TYPE_CHECKING:
    import lightgbm

_LINKS: dict[str, Link] = {
    "binary": "logit",
    "cross_entropy": "logit",
    "gamma": "log",
    "poisson": "log",
    "tweedie": "log",
}
_ROWS_FOR_BINS = 10_000  # Over 100 to a bin. Sorting more takes as long as growing the trees.


@dataclass(frozen=True)
class Examples:
    """Rows to learn from, in a fixed order: bagging depends on it.

    `init_score` is an offset on the raw scale, such as the log of an exposure.
    """

    features: Features
    labels: ArrayLike
    weights: ArrayLike | None = None
    init_score: ArrayLike | None = None
    # LightGBM's copies, by their settings: binning takes half as long as growing the trees.
    binned: dict[str, "lightgbm.Dataset"] = field(default_factory=dict, init=False, repr=False)


def train(
    examples: Examples,
    params: Mapping[str, Any],
    *,
    validation: Examples | None = None,
    patience: int = 30,
    seed: int = 0,
    link: Link | None = None,
) -> Booster:
    """Fit trees under LightGBM's main parameter names.

    With `validation`, `num_iterations` is a ceiling: the trees kept are those up to the best score
    there, once `patience` more have not improved on it. `link` is for labels already on its scale.
    """
    import lightgbm

    features = examples.features
    matrix = features if isinstance(features, Matrix) else Matrix.of(features)
    settings = _settings(params, seed)
    _check_labels(np.asarray(examples.labels, dtype=np.float64), settings["objective"])
    own_link = _LINKS.get(settings["objective"], "identity")
    # Given an offset, LightGBM starts from a rate of 1 and may never leave it.
    has_exposure = own_link == "log" and examples.init_score is not None
    level = _mean_score(examples, own_link) if has_exposure else 0.0
    training = _dataset(examples, matrix, level, settings)
    training = examples.binned.setdefault(repr((seed, level, training.get_params())), training)
    held_out = []
    if validation is not None:
        later = matrix.encoding.encode(validation.features)
        held_out = [_dataset(validation, later, level, settings, training)]
        settings["early_stopping_round"] = patience
    try:
        fitted = lightgbm.train(settings, training, valid_sets=held_out, keep_training_booster=True)
    except lightgbm.basic.LightGBMError as error:
        reason = str(error).strip().split(" at /")[0]
        raise UsageError(f"LightGBM could not train: {reason}", hint="Check --param.") from None
    trees = read_trees(fitted.model_to_string(), len(matrix.encoding.names))
    if settings.get("boosting") == "rf":
        trees = _averaged(trees, _mean_score(examples, own_link))
    trees = (replace(trees[0], leaf_value=trees[0].leaf_value + level), *trees[1:])
    return Booster(matrix.encoding, trees, link or own_link)


def _settings(params: Mapping[str, Any], seed: int) -> Params:
    settings: Params = {
        "objective": "regression",
        "num_iterations": 100,
        "num_leaves": 31,
        # LightGBM ignores bagging_fraction unless it is also told how often to draw.
        "bagging_freq": int(params.get("bagging_fraction", 1) < 1),
        # Dense columns train twice as fast as rows on tables of this width.
        "force_col_wise": True,
        "is_enable_sparse": False,
        "bin_construct_sample_cnt": _ROWS_FOR_BINS,
        **params,
        "seed": seed % 2**31,
        "deterministic": True,
        "feature_pre_filter": False,
        "num_threads": available_threads(),
        "verbose": -1,
    }
    if settings["num_iterations"] * settings["num_leaves"] > MAX_LEAVES_IN_ALL:
        raise UsageError(
            f"--param: num_iterations x num_leaves is past the limit of {MAX_LEAVES_IN_ALL:,}."
        )
    return settings


def _check_labels(labels: FloatArray, objective: str) -> None:
    """LightGBM would take most of these without a word and return a useless model."""
    if not np.isfinite(labels).all():
        raise ValueError("Labels must be finite.")
    if len(labels) < 2:
        raise NotEnoughDataError(f"There are {len(labels)} examples to learn from.")
    link = _LINKS.get(objective)
    if link and labels.min() < 0:
        raise ValueError(f"The {objective} objective takes no negative labels.")
    if link and (labels.max() == 0 or (link == "logit" and labels.min() == 1)):
        raise NotEnoughDataError("Every example has the same outcome: there is nothing to learn.")


def _mean_score(examples: Examples, link: Link) -> float:
    """The raw score of the mean label; under the log link, per unit of exposure."""
    weights = None if examples.weights is None else np.asarray(examples.weights)
    mean = np.average(np.asarray(examples.labels, np.float64), weights=weights)
    if link == "log" and examples.init_score is not None:
        mean /= np.average(np.exp(examples.init_score), weights=weights)
    if link == "logit":
        return float(logit(np.asarray(mean)))
    return float(np.log(mean) if link == "log" else mean)


def _averaged(forest: tuple[Tree, ...], mean_score: float) -> tuple[Tree, ...]:
    """Trees whose sum is the forest's mean. LightGBM scores a tree that found no split as 0."""
    leaves = [
        tree.leaf_value if len(tree.split_feature) else np.array([mean_score]) for tree in forest
    ]
    return tuple(
        replace(tree, leaf_value=values / len(forest))
        for tree, values in zip(forest, leaves, strict=True)
    )


def _dataset(
    examples: Examples,
    matrix: Matrix,
    level: float,
    settings: Params,
    reference: "lightgbm.Dataset | None" = None,
) -> "lightgbm.Dataset":
    import lightgbm

    def column(values: ArrayLike | None, shift: float = 0.0) -> FloatArray | None:
        return None if values is None else np.asarray(values, dtype=np.float64) + shift

    return lightgbm.Dataset(
        matrix.values,
        label=column(examples.labels),
        weight=column(examples.weights),
        init_score=column(examples.init_score, level),
        categorical_feature=matrix.encoding.categorical,
        reference=reference,
        params=settings,
    )
