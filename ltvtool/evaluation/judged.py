"""The rows of a prediction table that can be judged, and comparisons of their figures."""

from collections.abc import Mapping, Sequence

import polars as pl

from ltvtool.errors import InputError
from ltvtool.evaluation.family import HEADLINE_FIGURES, Family
from ltvtool.evaluation.groups import COHORT, group_heading
from ltvtool.notes import Note
from ltvtool.report.content import Column, Figure, Table
from ltvtool.wording import Value, counted

_LEFT_OUT = {
    "in_sample": "the model was trained on their dates, so they would flatter it",
    "veteran": "they are veterans, not installs",
}


def fair_rows(rows: pl.DataFrame, keep_in_sample: bool) -> tuple[pl.DataFrame, list[str]]:
    """The rows that are a fair test, and a sentence on each kind that is not."""
    reasons = []
    for column, why in _LEFT_OUT.items():
        if column not in rows.columns or (keep_in_sample and column == "in_sample"):
            continue
        is_marked = rows[column].fill_null(False)
        if is_marked.any():
            reasons.append(f"Left out: {counted(int(is_marked.sum()), 'row')}, as {why}.")
            rows = rows.filter(~is_marked)
    return rows, reasons


def repeats_note(rows: pl.DataFrame, family: Family, subject: str) -> list[Note]:
    """Several nights' tables stacked into one would count a user once for each."""
    if not set(family.KEY) <= set(rows.columns):
        return []
    n_repeats = rows.height - rows.select(family.KEY).n_unique()
    text = (
        f"{counted(n_repeats, 'row')} repeat the {' and '.join(family.KEY)} of another; all count."
    )
    return [Note(subject + text, problem=True)] if n_repeats else []


def on_shared_rows(
    tables: Mapping[str, pl.DataFrame], family: Family
) -> tuple[dict[str, pl.DataFrame], list[Note]]:
    """Each table cut to the rows that all have: otherwise the easier users would win."""
    if len(tables) == 1:
        return dict(tables), []
    key = [name for name in family.KEY if all(name in rows.columns for rows in tables.values())]
    if not key:
        raise InputError(f"To be compared, every table needs the column {family.KEY[0]!r}.")
    horizons = {
        label: frozenset(rows["horizon"].unique())
        for label, rows in tables.items()
        if "horizon" in rows.columns and rows.height
    }
    if len(set(horizons.values())) > 1:
        listed = ", ".join(f"{label}: {max(days)}" for label, days in horizons.items())
        raise InputError(f"The tables have different horizons ({listed}), so cannot be compared.")
    keys = pl.concat(rows.select(key).unique() for rows in tables.values())
    shared = keys.group_by(key).len().filter(len=len(tables))
    kept = {
        label: rows.join(shared, on=key, how="semi", nulls_equal=True, maintain_order="left")
        for label, rows in tables.items()
    }
    notes = [
        Note(f"Left out of {label}: {counted(lost, 'row')} that another table cannot be judged on.")
        for label, rows in tables.items()
        if (lost := rows.height - kept[label].height)
    ]
    return kept, notes


def comparison(
    key: str, title: str, first: Column, judged: Mapping[str, tuple[int, Sequence[Figure]]]
) -> Table:
    """A row for each name, with its number of rows and its figures."""
    rows: list[dict[str, Value]] = [
        {first.key: name, "rows": n_rows, **{figure.key: figure.value for figure in figures}}
        for name, (n_rows, figures) in judged.items()
    ]
    headline = next(iter(judged.values()))[1][:HEADLINE_FIGURES]
    columns = [
        Column(figure.key, figure.label, figure.unit)
        for figure in headline
        if any(row.get(figure.key) is not None for row in rows)
    ]
    return Table(key, title, [first, Column("rows", "Rows", "count"), *columns], rows)


def by_group(rows: pl.DataFrame, family: Family, by: Sequence[str]) -> Table:
    """Each group is judged as if it were a table of its own."""
    groups = rows.sort(by, nulls_last=True, maintain_order=True).partition_by(COHORT)
    judged = {
        group[COHORT][0]: (group.height, family.metrics(group.drop(COHORT))) for group in groups
    }
    heading = group_heading(by)
    return comparison("groups", f"By {heading.lower()}", Column("group", heading, "text"), judged)
