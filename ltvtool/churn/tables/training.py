"""Training on a labelled table: cross-validate, stack and calibrate, then refit on every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ltvtool.arrays import BoolArray, FloatArray, IntArray
from ltvtool.churn.classifier import MEMBERS, Classifier, Kind, Stack
from ltvtool.churn.examples import MOST_EXAMPLES, TrainingSet
from ltvtool.churn.reasons import drivers
from ltvtool.churn.scoring import in_column_order
from ltvtool.churn.selection import Selection
from ltvtool.churn.tables.leaks import Suspect, find_suspects
from ltvtool.churn.tables.lifetimes import RemainingLife, clocks
from ltvtool.churn.tables.model import TableChurnModel, TrainedRows, listed_rows, row_checksums
from ltvtool.churn.training import best_kind, first_fitting, kinds_to_try
from ltvtool.errors import NotEnoughDataError
from ltvtool.evaluation.classification import scorecard
from ltvtool.features.labelled_table import LabelledTable
from ltvtool.fitting.boosting import Params
from ltvtool.options.churn import ChurnRecipe
from ltvtool.progress import track
from ltvtool.sampling import stable_draw

FOLDS = 5

_LEAST_OF_EACH = 2 * FOLDS
_MOST_CROSS_VALIDATED = 75_000  # Rows that the folds' models learn from. They score all.
# The usual settings blur, which suits noisy outcomes. Some tables have hard rules, several deep.
_SHARP = {
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.8,
    "lambda_l2": 1,
    "extra_trees": False,
}


@dataclass(frozen=True)
class LabelledFit:
    """`table` holds the rows learnt from, and `predictions` each one's out-of-fold score.

    `clocks` are the columns that the model of remaining life was not shown.
    """

    model: TableChurnModel
    table: LabelledTable
    predictions: pl.DataFrame
    scorecards: Mapping[Kind, Mapping[str, Any]]
    suspects: Sequence[Suspect]
    clocks: Sequence[str]
    tuned: Mapping[str, Params]

    @cached_property
    def drivers(self) -> list[dict[str, Any]]:
        trees, table = self.model.classifier.trees, self.table
        return drivers(trees, table.values, table.churned, table.spec)


def train_on_table(given: LabelledTable, recipe: ChurnRecipe, selection: Selection) -> LabelledFit:
    table, suspects = _without_leaks(_labelled_sample(given, recipe.seed))
    features, labels = table.values.select(list(table.spec.columns)), table.churned.to_numpy()
    # Where few rows are alike, or all that are have one label, they must be copies: one customer,
    # whatever their ids.
    content = row_checksums(features, None)
    n_kinds = len(np.unique(content))
    is_telling = 2 * n_kinds > len(content) or len(np.unique(2 * content + labels)) == n_kinds
    customers = pl.Series(content).cast(pl.String) if is_telling else table.user_ids
    folds, held_out = _folds(customers, labels, recipe.seed)
    rows = {"user_id": customers, "churned": labels * 1.0, "weight": 1.0, "held_out": held_out}
    examples = TrainingSet(pl.DataFrame(rows), features)

    kinds = kinds_to_try(recipe)
    by_member = _out_of_fold(examples, folds, kinds[0], recipe)
    chances = {kind: _stacked_by_fold(by_member, kind, labels, folds) for kind in kinds}
    cards = {kind: scorecard(labels, each) for kind, each in chances.items()}
    kind = best_kind(cards)

    fitted, tuned = _fitted(examples, kind, recipe)
    stack = Stack.fit({name: by_member[name] for name in MEMBERS[kind]}, labels)
    life, unseen = _remaining_life(table, held_out, recipe.seed)
    ids = table.user_ids if table.has_ids or not is_telling else None
    model = TableChurnModel(
        table=table.spec,
        method=kind,
        classifier=Classifier(fitted.members, stack=stack),
        remaining_life=life,
        selection=selection,
        trained_rows=TrainedRows(np.unique(row_checksums(features, ids)), ids is not None),
        reading=table.reading,
    )
    predictions = listed_rows(table, chances[kind], selection)
    predictions = predictions.with_columns(model_id=pl.lit(model.model_id), in_sample=False)
    return LabelledFit(model, table, in_column_order(predictions), cards, suspects, unseen, tuned)


def _labelled_sample(table: LabelledTable, seed: int) -> LabelledTable:
    kept = table.churned.is_not_null()
    if (labelled := table.churned.count()) > MOST_EXAMPLES:
        kept &= pl.Series(stable_draw(table.user_ids, seed) < MOST_EXAMPLES / labelled)
    churned = table.churned.filter(kept)
    churners, stayers = churned.sum(), (~churned).sum()
    if min(churners, stayers) < _LEAST_OF_EACH:
        raise NotEnoughDataError(
            f"{table.name} has {churners:,} customers who churned and {stayers:,} who stayed; "
            f"learning takes {_LEAST_OF_EACH} of each.",
            hint="--target COL=VALUE says which value means churn. If no other is there, blank "
            "cells then mean a stay.",
        )
    ids, values = table.user_ids.filter(kept), table.values.filter(kept)
    return replace(table, user_ids=ids, values=values, churned=churned)


def _without_leaks(table: LabelledTable) -> tuple[LabelledTable, list[Suspect]]:
    spec = table.spec
    suspects = find_suspects(table.values.select(list(spec.columns)), table.churned)
    leaks = {it.column for it in suspects if it.is_leak} - table.asked_for
    columns = {name: kind for name, kind in spec.columns.items() if name not in leaks}
    if not columns:
        raise NotEnoughDataError(
            f"Every column of {table.name} gives away who churned, so none is left to learn from.",
            hint="Name any that was known beforehand with --attribute.",
        )
    values = table.values.drop(leaks - {spec.tenure, spec.revenue})
    return replace(table, spec=replace(spec, columns=columns), values=values), suspects


def _folds(customers: pl.Series, labels: BoolArray, seed: int) -> tuple[IntArray, BoolArray]:
    """Folds with like shares of churners, and a fifth of each fold on which boosting stops."""
    rows = pl.DataFrame({"draw": stable_draw(customers + "fold", seed), "churned": labels})
    place = (pl.col("draw").rank("dense").over("churned") - 1).cast(pl.Int64)
    rows = rows.with_columns(place=place).select(pl.col("place").min().over("draw"))
    places = rows.to_series().to_numpy()
    return places % FOLDS, (places + places // FOLDS) % FOLDS == 0


def _fitted(
    examples: TrainingSet, kind: Kind, recipe: ChurnRecipe
) -> tuple[Classifier, Mapping[str, Params]]:
    """The whole recipe, tuning included, so that a fold's figures know nothing of its labels."""
    first = first_fitting(examples, recipe, independent=True)
    if "gbm" in MEMBERS[kind]:
        first = first if recipe.tune else first.best_of("gbm", [_SHARP])
        first.classifier("gbm")
    final = replace(first, hold_out=recipe.oversample is not None, params=first.refit_params())
    return final.classifier(kind), first.params if recipe.tune else {}


def _out_of_fold(
    examples: TrainingSet, folds: IntArray, kind: Kind, recipe: ChurnRecipe
) -> dict[str, FloatArray]:
    chances = {name: np.zeros(len(examples)) for name in MEMBERS[kind]}
    draws = stable_draw(examples.rows["user_id"], recipe.seed + 1)
    is_learnt = pl.Series(draws < _MOST_CROSS_VALIDATED / len(examples))
    for fold in track(np.unique(folds), "Cross-validating", FOLDS):
        is_left_out = pl.Series(folds == fold)
        classifier = _fitted(examples.filter(pl.lit(is_learnt & ~is_left_out)), kind, recipe)[0]
        matrix = classifier.trees.encoding.encode(examples.features.filter(is_left_out))
        for name, member in classifier.members.items():
            chances[name][folds == fold] = member.predict(matrix)
    return chances


def _stacked_by_fold(
    by_member: Mapping[str, FloatArray], kind: Kind, labels: BoolArray, folds: IntArray
) -> FloatArray:
    """Each fold under the weights and the calibration that the other folds give."""
    chances = np.zeros(len(labels))
    for fold in np.unique(folds):
        here = folds == fold
        stack = Stack.fit({name: by_member[name][~here] for name in MEMBERS[kind]}, labels[~here])
        chances[here] = stack.predict({name: by_member[name][here] for name in MEMBERS[kind]})
    return chances


def _remaining_life(
    table: LabelledTable, held_out: BoolArray, seed: int
) -> tuple[RemainingLife | None, list[str]]:
    if (name := table.spec.tenure) is None:
        return None, []
    is_known = table.values[name].is_not_null()
    tenure, churned = table.values[name].filter(is_known), table.churned.filter(is_known)
    if (churned & (tenure > 0)).sum() < _LEAST_OF_EACH:
        raise NotEnoughDataError(
            f"--tenure-col {name}: under {_LEAST_OF_EACH} churners have a tenure above 0."
        )
    others = table.values.select(it for it in table.spec.columns if it != name)
    others = others.filter(is_known) if others.width else others
    unseen = clocks(others, tenure)
    rows = tenure.to_numpy(), churned.to_numpy(), held_out[is_known.to_numpy()]
    return RemainingLife.fit(others.drop(unseen), *rows, seed), unseen
