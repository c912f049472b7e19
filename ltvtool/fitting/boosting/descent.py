"""The leaf that each row reaches in each tree.

LightGBM walks a row at a time, and mispredicts a branch at most steps. Testing a whole column at
each split has no branches: it is 3 to 6 times as fast up to 30 leaves, and a little faster at 128.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ltvtool.fitting.boosting.encoding import MAX_LEVELS
from ltvtool.fitting.boosting.trees import BY_CATEGORY, MISSING_GOES_LEFT, NAN_IS_MISSING, Tree

_LARGEST = np.finfo(np.float32).max


class Split(NamedTuple):
    """`levels` are those that go left, where it is by category. A child below zero is a leaf."""

    feature: int
    kind: int
    threshold: float
    levels: list[int]
    left: int
    right: int


def leaves_reached(
    trees: Sequence[Sequence[Split]], values: NDArray[np.float32]
) -> Iterator[NDArray[Any]]:
    """For each tree, every row's leaf. `values` is rows by features."""

    @cache
    def numbers(feature: int) -> NDArray[np.float32]:
        return np.ascontiguousarray(values[:, feature])

    for splits in trees:
        leaf = np.min_scalar_type(len(splits) + 1).type
        reached: dict[int, Any] = {~index: leaf(index) for index in range(len(splits) + 1)}
        for split in reversed(range(len(splits))):
            feature, kind, threshold, levels, left, right = splits[split]
            chosen, other = reached.pop(left), reached.pop(right)
            nan_goes_left = kind & MISSING_GOES_LEFT if kind & NAN_IS_MISSING else threshold >= 0
            if kind & BY_CATEGORY:
                passes = np.zeros(len(values), np.bool_)
                for level in levels:
                    passes |= numbers(feature) == level
            elif nan_goes_left:  # A NaN fails every comparison.
                passes, chosen, other = numbers(feature) > threshold, other, chosen
            else:
                passes = numbers(feature) <= threshold
            # `chosen` where a row passes, and else `other`: ten times as fast as np.where.
            reached[split] = passes.view(np.uint8) * (chosen ^ other)
            reached[split] ^= other
        yield np.broadcast_to(reached.popitem()[1], len(values))


def splits_of(tree: Tree) -> list[Split]:
    """Thresholds are rounded down to the values' precision, which changes no comparison."""
    nearest = tree.threshold.clip(-_LARGEST, _LARGEST).astype(np.float32)
    thresholds = np.where(nearest > tree.threshold, np.nextafter(nearest, -_LARGEST), nearest)
    kinds = tree.decision_type.tolist()
    levels = [
        _left_levels(tree, int(number)) if kind & BY_CATEGORY else []
        for kind, number in zip(kinds, thresholds, strict=True)
    ]
    children = tree.left_child.tolist(), tree.right_child.tolist()
    return list(
        map(Split, tree.split_feature.tolist(), kinds, thresholds.tolist(), levels, *children)
    )


def _left_levels(tree: Tree, number: int) -> list[int]:
    words = tree.cat_threshold[tree.cat_boundaries[number] : tree.cat_boundaries[number + 1]]
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), count=MAX_LEVELS, bitorder="little")
    return np.flatnonzero(bits).tolist()
