"""A churn model trained on a labelled table: what it says of customers, and its file."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.arrays import FloatArray, IntArray, SavedInts
from ltvtool.churn.classifier import Classifier, Kind
from ltvtool.churn.model import KIND
from ltvtool.churn.reasons import reasons
from ltvtool.churn.scoring import COLUMNS, in_column_order
from ltvtool.churn.selection import Selection
from ltvtool.churn.tables.lifetimes import RemainingLife
from ltvtool.errors import InputError
from ltvtool.features.labelled_table import LabelledTable, TableSpec
from ltvtool.modelfile import Model
from ltvtool.sampling import stable_draw

# Beside the list's own columns, those to which `evaluate` gives a meaning.
_RESERVED = {*COLUMNS, "veteran", "in_outage", "predicted_ltv", "install_date"}


@dataclass(frozen=True)
class TrainedRows:
    """A 32-bit checksum of each row that was learnt from, so that it is known again as in-sample.

    The id is part of it only `with_ids`: row numbers change when a table is cut or sorted.
    """

    checksums: SavedInts
    with_ids: bool

    def __post_init__(self) -> None:
        if self.checksums.ndim != 1:
            raise ValueError("the checksums are not a list")


@dataclass(frozen=True)
class TableChurnModel(Model):
    kind = KIND

    table: TableSpec
    method: Kind
    classifier: Classifier
    remaining_life: RemainingLife | None
    selection: Selection
    trained_rows: TrainedRows

    def __post_init__(self) -> None:
        spec, life = self.table, self.remaining_life
        texts = {name for name, kind in spec.columns.items() if kind == "text"}
        if not (
            self.classifier.is_of(self.method, tuple(spec.columns))
            and set(self.classifier.trees.encoding.levels) == texts
            and texts.isdisjoint([spec.tenure, spec.revenue])
            and (life is None or spec.tenure)
        ):
            raise ValueError("its parts are not of one model")

    def score(self, table: LabelledTable, selection: Selection) -> pl.DataFrame:
        """A row per customer. Their labels, where known, are copied and never looked at."""
        features, trees = table.values.select(list(self.table.columns)), self.classifier.trees
        rows = listed_rows(
            table, self.classifier.predict(trees.encoding.encode(features)), selection
        )
        flagged = features.filter(rows["at_risk"])
        found = reasons(trees, flagged, self.table)
        found = found.with_columns(user_id=table.user_ids.filter(rows["at_risk"]))
        rows = rows.join(found, on="user_id", how="left", maintain_order="left")
        if self.remaining_life and self.table.tenure:
            life = self.remaining_life.predict(features, table.values[self.table.tenure].to_numpy())
            rows = rows.with_columns(
                expected_remaining_life=pl.Series(life.round(2)).fill_nan(None)
            )
        known = self.trained_rows
        seen = row_checksums(features, table.user_ids if known.with_ids else None)
        in_sample = pl.Series(np.isin(seen, known.checksums))
        return in_column_order(
            rows.with_columns(model_id=pl.lit(self.model_id), in_sample=in_sample)
        )


def listed_rows(table: LabelledTable, chances: FloatArray, selection: Selection) -> pl.DataFrame:
    """The list for those chances, with the table's own columns to split it by."""
    rows = pl.DataFrame([table.user_ids, pl.Series("p_churn", chances.round(6))])
    worth = table.values[table.spec.revenue].fill_null(0).clip(0) if table.spec.revenue else None
    rows = rows.with_columns(
        revenue_at_risk=(pl.col("p_churn") * pl.lit(worth, pl.Float64)).round(6),
        as_of=pl.lit(table.as_of, pl.Date),
        target=pl.lit(table.spec.target),
    )
    dates = [name for name, kind in table.spec.columns.items() if kind == "date"]
    own = table.values.with_columns(pl.col(dates).cast(pl.Int32).cast(pl.Date))
    return rows.with_columns(
        *([table.churned] if table.churned.count() else []),
        *(it.alias(f"attribute_{it.name}" if it.name in _RESERVED else it.name) for it in own),
        at_risk=selection.flags(rows),
    )


def row_checksums(features: pl.DataFrame, ids: pl.Series | None) -> IntArray:
    cells = [it.cast(pl.String).fill_null("") for it in features]
    joined = pl.select(pl.concat_str([*cells, *([] if ids is None else [ids])], separator="\t"))
    return (stable_draw(joined.to_series()) * 2**32).astype(np.int64)


def with_later_labels(predictions: pl.DataFrame, later: LabelledTable) -> pl.DataFrame:
    """The predictions, with who churned as a later table of the same customers has it."""
    if not later.has_ids or "user_id" not in predictions.columns:
        raise InputError(
            f"Without ids, the rows of {later.name} cannot be matched to the predictions.",
            hint="Name them with --user-col, or let `predict` score the table that has the labels.",
        )
    if not later.churned.count():
        raise InputError(f"{later.name} has no labels for --target {later.spec.target}.")
    if not predictions["user_id"].is_in(later.user_ids.implode()).any():
        raise InputError(f"None of the scored customers is in {later.name}.", "Check --user-col.")
    labels = pl.DataFrame([later.user_ids, later.churned])
    rows = predictions.drop("churned", strict=False)
    return rows.join(labels, on="user_id", how="left", maintain_order="left")
