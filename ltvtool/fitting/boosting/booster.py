"""Fitted trees: predict with them, explain them, save and load them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import core_schema

from ltvtool.arrays import FloatArray, IntArray
from ltvtool.errors import ModelFileError
from ltvtool.fitting.boosting.descent import Split, leaves_reached, splits_of
from ltvtool.fitting.boosting.encoding import MAX_LEVELS, Encoding, Features
from ltvtool.fitting.boosting.trees import Tree, read_trees, write_trees
from ltvtool.fitting.special import sigmoid

Link = Literal["identity", "log", "logit"]

MAX_FEATURES = 10_000

_ROWS_AT_ONCE = 65_536  # Their columns stay in the cache.
_CELLS_AT_ONCE = 4_000_000
_LARGEST_EXPONENT = 80.0


class _Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    names: tuple[str, ...] = Field(min_length=1, max_length=MAX_FEATURES)
    levels: dict[str, tuple[str, ...]]
    link: Link


@dataclass(frozen=True, eq=False)
class Booster:
    """Fitted trees. Their sum is the raw score, and the inverse link of that is the prediction."""

    encoding: Encoding
    trees: tuple[Tree, ...]
    link: Link

    def raw(self, features: Features) -> FloatArray:
        values = self.encoding.encode(features).values
        sums = np.zeros(len(values))
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            reached = leaves_reached(self._splits, values[rows])
            for tree, leaves in zip(self.trees, reached, strict=True):
                sums[rows] += tree.leaf_value.take(leaves)
        return sums

    def predict(self, features: Features, init_score: ArrayLike = 0.0) -> FloatArray:
        """Always finite. A model trained with an `init_score` needs one here too."""
        raw: FloatArray = self.raw(features) + np.asarray(init_score, dtype=np.float64)
        if self.link == "identity":
            return raw
        raw = raw.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.exp(raw) if self.link == "log" else sigmoid(raw)

    def contributions(self, features: Features) -> FloatArray:
        """Rows by features: what each feature adds to the raw score, against the average row.

        Each split on a row's path is credited with the change in the mean that it makes (Saabas's
        method). That costs little more than predicting, where exact SHAP costs a hundred times.
        """
        from scipy.sparse import csr_array

        values = self.encoding.encode(features).values
        first_leaves = np.cumsum([0] + [len(tree.leaf_value) for tree in self.trees[:-1]])
        result = np.zeros(values.shape)
        step = min(_CELLS_AT_ONCE // len(self.trees), _ROWS_AT_ONCE)
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            leaves = np.array(list(leaves_reached(self._splits, rows)))
            reached = (leaves.T + first_leaves).ravel()
            row_starts = np.arange(len(rows) + 1) * len(self.trees)
            paths = csr_array(
                (np.ones(len(reached), dtype=np.float32), reached, row_starts),
                shape=(len(rows), self._leaf_credits.shape[0]),
            )
            result[start : start + step] = (paths @ self._leaf_credits).toarray()
        return result

    def spec(self) -> dict[str, Any]:
        """The JSON half of a saved booster; `text` is the other."""
        spec = _Spec(names=self.encoding.names, levels=dict(self.encoding.levels), link=self.link)
        return spec.model_dump(mode="json")

    @cached_property
    def text(self) -> str:
        return write_trees(self.trees, len(self.encoding.names))

    @classmethod
    def load(cls, spec: Any, text: str) -> Self:
        """Neither half is trusted: whatever is wrong with them is a ModelFileError."""
        damaged = ModelFileError("The model's list of features is damaged.", hint="Train it again.")
        try:
            saved = _Spec.model_validate(spec)
        except ValidationError:
            raise damaged from None
        repeats = any(len(set(row)) < len(row) for row in (saved.names, *saved.levels.values()))
        if repeats or any(len(known) > MAX_LEVELS for known in saved.levels.values()):
            raise damaged
        trees = read_trees(text, len(saved.names))
        return cls(Encoding(saved.names, saved.levels), trees, saved.link)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        """As a field of a Model: its spec, naming its text among those of the model file."""

        def loaded(saved: dict[str, Any], info: core_schema.ValidationInfo) -> "Booster":
            texts: Any = info.context
            if (text := texts.get(str(saved.get("trees")))) is None:
                raise ValueError("its trees are missing")
            return cls.load({key: saved[key] for key in saved.keys() - {"trees"}}, text)

        def saved(booster: "Booster", info: core_schema.SerializationInfo) -> dict[str, Any]:
            texts: Any = info.context
            name = hashlib.sha256(booster.text.encode()).hexdigest()[:12]
            texts[name] = booster.text
            return booster.spec() | {"trees": name}

        return core_schema.with_info_after_validator_function(
            loaded,
            core_schema.dict_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(saved, info_arg=True),
        )

    @cached_property
    def _splits(self) -> list[list[Split]]:
        return list(map(splits_of, self.trees))

    @cached_property
    def _leaf_credits(self) -> Any:
        from scipy.sparse import csr_array, vstack

        n_features = len(self.encoding.names)
        credits = [csr_array(tree.leaf_credits(n_features)) for tree in self.trees]
        return vstack(credits, format="csr", dtype=np.float32)


def top_features(contributions: FloatArray, count: int) -> IntArray:
    """For each row, the columns of its largest positive contributions; -1 where they run out."""
    order = np.argsort(-contributions, axis=1, kind="stable")[:, :count]
    top = np.where(np.take_along_axis(contributions, order, axis=1) > 0, order, -1)
    return np.pad(top, [(0, 0), (0, count - top.shape[1])], constant_values=-1)
