"""Evaluating tables of predictions against what happened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.activity import Activity
from ltvtool.errors import InputError
from ltvtool.evaluation.early_warning import EarlyWarning
from ltvtool.evaluation.family import Family, Metrics
from ltvtool.evaluation.rows import count_repeats, in_groups, on_shared_rows, without_marked
from ltvtool.groups import COHORT


@dataclass(frozen=True)
class Scored:
    n_rows: int
    metrics: Metrics


@dataclass(frozen=True)
class Evaluation:
    """Of one table. `fair` rows are a fair test; of those, `known` have an outcome in every table.

    `left_out` counts rows by the column that marked them unfair.
    """

    fair: pl.DataFrame
    known: pl.DataFrame
    n_unknown: int
    left_out: Mapping[str, int]
    n_repeats: int
    metrics: Metrics | None
    by_group: Mapping[str, Scored]
    early: EarlyWarning

    @property
    def n_unshared(self) -> int:
        return self.fair.height - self.n_unknown - self.known.height

    @property
    def best_known(self) -> Metrics:
        """The metrics, or until any outcome is known those that the pace so far points to."""
        if self.metrics is None and (pace := self.early.pace):
            return Metrics(bias=pace.bias, mape=pace.mape)
        return self.metrics or Metrics()


def evaluate_tables(
    tables: Mapping[str, pl.DataFrame],
    family: Family,
    activity: Activity | None,
    by: Sequence[str],
    in_sample: bool,
) -> dict[str, Evaluation]:
    """Outcomes come from the log, or without one from the tables themselves."""
    marks = ["in_sample"] * (not in_sample) + ["veteran", "in_outage"]
    fair, left_out = {}, {}
    for label, rows in tables.items():
        rows, left_out[label] = without_marked(_with_outcomes(rows, family, activity, label), marks)
        fair[label] = in_groups(rows, by, family, activity)
    known = on_shared_rows(
        {label: rows.drop_nulls(family.outcome) for label, rows in fair.items()}, family
    )
    return {
        label: Evaluation(
            fair=rows,
            known=known[label],
            n_unknown=rows[family.outcome].null_count(),
            left_out=left_out[label],
            n_repeats=count_repeats(rows, family),
            metrics=family.metrics(known[label]) if known[label].height else None,
            by_group=_by_group(known[label], family, by) if by else {},
            early=family.early_warning(rows, activity)
            if activity and len(rows)
            else EarlyWarning(),
        )
        for label, rows in fair.items()
    }


def _with_outcomes(
    rows: pl.DataFrame, family: Family, activity: Activity | None, label: str
) -> pl.DataFrame:
    if activity is not None:
        return family.outcomes(rows, activity)
    if family.outcome not in rows.columns:
        raise InputError(
            f"{label} does not say what happened (it has no column {family.outcome!r}).",
            hint="Pass the later log with --events.",
        )
    return rows


def _by_group(rows: pl.DataFrame, family: Family, by: Sequence[str]) -> dict[str, Scored]:
    """Each group as if it were a table of its own."""
    groups = rows.sort(by, nulls_last=True, maintain_order=True).partition_by(COHORT)
    return {
        group[COHORT][0]: Scored(group.height, family.metrics(group.drop(COHORT)))
        for group in groups
        if group.height
    }
