"""The `evaluate` job: judge prediction tables of any family against what happened."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Shard
from ltvtool.errors import InputError, UsageError
from ltvtool.evaluation.arguments import Rate
from ltvtool.evaluation.family import Family
from ltvtool.evaluation.gates import Gates
from ltvtool.evaluation.groups import COHORT, By, group_label, parse_by, unknown_groups, with_groups
from ltvtool.evaluation.judged import by_group, comparison, fair_rows, on_shared_rows, repeats_note
from ltvtool.evaluation.sections import joined
from ltvtool.ingest.inputs import read_input
from ltvtool.ingest.tables.predictions import OtherModel, read_predictions
from ltvtool.jobs.families import FAMILIES, family_named
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.report.content import Column, Figure, Report
from ltvtool.result import Result
from ltvtool.wording import counted


def evaluate(
    predictions: Any,
    events: Any = None,
    *,
    by: By = None,
    predicted: str | None = None,
    actual: str | None = None,
    observed: str | None = None,
    in_sample: bool = False,
    max_bias: Rate = None,
    max_mape: Rate = None,
    min_auc: Rate = None,
    max_drift: Rate = None,
    **reading: Any,
) -> Result:
    """Judge a table, or compare a list of them on the rows that they share.

    Outcomes come from the tables, or from `events`. The report's own figures are the first
    table's, and every table must pass the gates. The result's table has a row per table judged.
    """
    gates = Gates.of(max_bias, max_mape, min_auc, max_drift)
    if in_sample and gates.are_set:
        raise UsageError("Gates judge out-of-sample rows only, so cannot go with --in-sample.")
    options, groups = ReadOptions.of(reading), parse_by(by)
    kind, tables = read_predictions(
        predictions,
        OtherModel(predicted, actual, observed),
        options,
        lambda name: family_named(name).COLUMNS,
    )
    family = family_named(kind)
    activity = None
    notes: list[Note] = []
    if events is not None:
        needs = family.needs(next(iter(tables.values())))
        if any(unknown_groups(rows, groups) for rows in tables.values()):
            needs = replace(needs, attributes=True)
        activity = read_input(events, options, needs)
        notes += activity.notes
    as_of = activity.as_of_date if activity else _latest_as_of(tables)

    subjects = {label: f"{label}: " if len(tables) > 1 else "" for label in tables}
    for label, rows in tables.items():
        rows, reasons = fair_rows(_with_outcomes(rows, family, activity, label), in_sample)
        notes += [Note(subjects[label] + reason) for reason in reasons]
        notes += repeats_note(rows, family, subjects[label])
        tables[label] = _in_groups(rows, groups, family, activity)
    known, more_notes = on_shared_rows(
        {label: rows.drop_nulls(family.OUTCOME) for label, rows in tables.items()}, family
    )
    notes += more_notes
    if in_sample:
        notes.append(
            Note("Rows that the model was trained on flatter these figures.", problem=True)
        )

    verdicts = {
        label: _verdict(kind, rows, known[label], activity, groups)
        for label, rows in tables.items()
    }
    failed = [
        sentence
        for label, verdict in verdicts.items()
        for sentence in gates.failures(_figures_of(verdict), subjects[label])
    ]
    sections = [next(iter(verdicts.values()))]
    if len(tables) > 1 and all(rows.height for rows in known.values()):
        sections.insert(0, _compared(known, kind))
    report = joined(f"Evaluation: {FAMILIES[kind].subject}", as_of, sections, notes)
    summary = [{"table": label, **_figures_of(verdict)} for label, verdict in verdicts.items()]
    return Result(report, pl.DataFrame(summary, infer_schema_length=None), failed_gates=failed)


def _latest_as_of(tables: Mapping[str, pl.DataFrame]) -> date | None:
    days = [rows["as_of"].max() for rows in tables.values() if "as_of" in rows.columns]
    return max((day for day in days if isinstance(day, date)), default=None)


def _in_groups(
    rows: pl.DataFrame, by: Sequence[str], family: Family, activity: Activity | None
) -> pl.DataFrame:
    """An attribute that the table lacks is taken from the log."""
    if not by:
        return rows
    texts = rows.select(pl.col(pl.String).exclude(*family.KEY, "model_id", "^reason_.*$")).columns
    logged = activity.attributes if activity and "user_id" in rows.columns else ()
    if activity and (wanted := [name for name in unknown_groups(rows, by) if name in logged]):
        attributes = activity.reduce(partial(_attributes, wanted))
        rows = rows.join(attributes, on="user_id", how="left", maintain_order="left")
    offered = list(dict.fromkeys([*texts, *logged]))
    return with_groups(rows, by, offered).with_columns(group_label(by).alias(COHORT))


def _attributes(names: Sequence[str], shard: Shard) -> pl.DataFrame:
    return shard.users.select("user_id", **{name: f"attribute:{name}" for name in names})


def _with_outcomes(
    rows: pl.DataFrame, family: Family, activity: Activity | None, label: str
) -> pl.DataFrame:
    if activity is not None:
        return family.outcomes(rows, activity)
    if family.OUTCOME not in rows.columns:
        raise InputError(
            f"{label} does not say what happened (it has no column {family.OUTCOME!r}).",
            hint="Pass the later log with --events.",
        )
    return rows


def _verdict(
    kind: str, rows: pl.DataFrame, known: pl.DataFrame, activity: Activity | None, by: Sequence[str]
) -> Report:
    """Of one table: `rows` are all that are a fair test, and `known` those that can be judged."""
    family = family_named(kind)
    sections = []
    if known.height:
        figures = [Figure("judged", "Rows judged", known.height, "count"), *family.metrics(known)]
        groups = [by_group(known, family, by)] if by else []
        sections += [Report("", None, blocks=[*figures, *groups]), family.judge(known)]
    if kind == "ltv" and activity is not None and rows.height:
        from ltvtool.ltv.early_warning import early_warning

        sections += early_warning(rows, activity, stands_alone=known.is_empty())
    if n_open := rows[family.OUTCOME].null_count():
        note = Note(f"The outcome is not yet known for {counted(n_open, 'row')}.")
        sections.append(Report("", None, notes=[note]))
    verdict = joined("", None, sections)
    if "bias" not in _figures_of(verdict):
        unjudged = {"judged": 0, **dict.fromkeys(("bias", "mape", *FAMILIES[kind].ranking))}
        answers = [_why_unjudged(rows, family, activity), *verdict.answers]
        verdict = replace(verdict, answers=answers, values={**verdict.values, **unjudged})
    return replace(verdict, values={"kind": kind, **verdict.values})


def _why_unjudged(rows: pl.DataFrame, family: Family, activity: Activity | None) -> str:
    if rows.is_empty():
        return (
            "Nothing can be judged: no row is a fair test. Judge the table that training writes "
            "with --predictions, or predictions for later users; --in-sample shows the fit."
        )
    if rows[family.OUTCOME].count():
        key = " and ".join(family.KEY)
        return f"Nothing can be judged: the tables share no row ({key}) whose outcome is known."
    if activity is None:
        return "Nothing can be judged yet. Pass a later log with --events."
    return f"Nothing can be judged from a log that runs to {activity.as_of_date}."


def _figures_of(report: Report) -> dict[str, Any]:
    return {block.key: block.value for block in report.blocks if isinstance(block, Figure)}


def _compared(tables: Mapping[str, pl.DataFrame], kind: str) -> Report:
    family, error = family_named(kind), FAMILIES[kind].error
    judged = {label: (rows.height, family.metrics(rows)) for label, rows in tables.items()}
    table = comparison(
        "comparison", "On the rows they share", Column("table", "Table", "text"), judged
    )
    ranked = pl.DataFrame(table.rows, infer_schema_length=None).drop_nulls(error).sort(error)
    first = next(iter(tables))
    label = next(figure.label for figure in judged[first][1] if figure.key == error)
    best = f"{ranked['table'][0]} has the lowest {label}. " if ranked.height else ""
    return Report(
        "", None, [f"{best}All figures outside the comparison are those of {first}."], [table]
    )
