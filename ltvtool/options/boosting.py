"""`--param key=value`, checked here because LightGBM ignores a misspelt parameter in silence.

Only parameters that shape the trees are offered. The rest would change what a prediction means,
break repeatability, read files or open sockets.
"""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator

from ltvtool.errors import UsageError
from ltvtool.options.values import Names

Params = dict[str, Any]

MAX_TREES = 20_000
MAX_LEAVES = 4_096
MAX_LEAVES_IN_ALL = 1_000_000


@dataclass(frozen=True)
class _Range:
    kind: type[int] | type[float] | type[bool]
    least: float = 0
    most: float = 1e9
    aliases: str = ""


_TINY = 1e-9
_KNOWN = {
    "num_iterations": _Range(int, 1, MAX_TREES, "n_estimators num_trees num_boost_round num_round"),
    "learning_rate": _Range(float, _TINY, 1, "eta shrinkage_rate"),
    "num_leaves": _Range(int, 2, MAX_LEAVES, "max_leaves max_leaf_nodes num_leaf"),
    "max_depth": _Range(int, -1, MAX_LEAVES),
    "min_data_in_leaf": _Range(int, aliases="min_child_samples min_samples_leaf min_data"),
    "min_sum_hessian_in_leaf": _Range(float, aliases="min_child_weight min_hessian"),
    "min_gain_to_split": _Range(float, aliases="min_split_gain"),
    "bagging_fraction": _Range(float, 0.01, 1, "subsample sub_row"),
    "bagging_freq": _Range(int, aliases="subsample_freq"),
    "feature_fraction": _Range(float, _TINY, 1, "colsample_bytree sub_feature"),
    "feature_fraction_bynode": _Range(float, _TINY, 1, "colsample_bynode"),
    "extra_trees": _Range(bool),
    "lambda_l1": _Range(float, aliases="reg_alpha l1_regularization"),
    "lambda_l2": _Range(float, aliases="reg_lambda lambda l2_regularization"),
    "max_delta_step": _Range(float, aliases="max_leaf_output"),
    "path_smooth": _Range(float),
    "max_bin": _Range(int, 2, 4_096, "max_bins"),
    "min_data_in_bin": _Range(int, 1),
    "min_data_per_group": _Range(int, 1),
    "max_cat_threshold": _Range(int, 1, 4_096),
    "max_cat_to_onehot": _Range(int, 1, 4_096),
    "cat_l2": _Range(float),
    "cat_smooth": _Range(float),
    "alpha": _Range(float, _TINY),
    "tweedie_variance_power": _Range(float, 1, 1.999),
    "poisson_max_delta_step": _Range(float, _TINY, 100),
    "boost_from_average": _Range(bool),
}
_NAMES = {alias: name for name, known in _KNOWN.items() for alias in (name, *known.aliases.split())}


def parse_params(given: Iterable[str] | Mapping[str, Any] | None) -> Params:
    """Parameters under LightGBM's main names, from `key=value` texts or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    params: Params = {}
    for pair in [given] if isinstance(given, str) else given or ():
        key, equals, text = (part.strip().lower() for part in pair.partition("="))
        if not equals:
            raise UsageError(f"--param {pair} is not key=value.", hint="Try --param num_leaves=15.")
        if key not in _NAMES:
            close = difflib.get_close_matches(key, _NAMES, n=1, cutoff=0.75)
            raise UsageError(
                f"--param {key} is not a LightGBM parameter that can be set here.",
                hint=f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(_KNOWN)}.",
            )
        params[_NAMES[key]] = _checked(pair, text, _KNOWN[_NAMES[key]])
    return params


def _checked(pair: str, text: str, allowed: _Range) -> float:
    if allowed.kind is bool:
        if text not in ("true", "false", "1", "0"):
            raise UsageError(f"--param {pair}: the value must be true or false.")
        return text in ("true", "1")
    kind = "a whole number" if allowed.kind is int else "a number"
    refusal = UsageError(
        f"--param {pair}: the value must be {kind} from {allowed.least:g} to {allowed.most:g}."
    )
    try:
        value = allowed.kind(text)
    except ValueError:
        raise refusal from None
    if not allowed.least <= value <= allowed.most:
        raise refusal
    return value


def _understood(pairs: tuple[str, ...]) -> tuple[str, ...]:
    parse_params(pairs)
    return pairs


ParamPairs = Annotated[Names, AfterValidator(_understood)]
