"""The page of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from ltvtool.activity import Activity
from ltvtool.evaluation.family import Family
from ltvtool.evaluation.predictions import Evaluation, Scored
from ltvtool.groups import group_heading
from ltvtool.notes import Note
from ltvtool.options.any_family import EvaluateOptions
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.report.pages.early_warning import early_warning_sections
from ltvtool.report.pages.metrics import MetricPages
from ltvtool.report.sections import joined
from ltvtool.wording import Value, counted

_LEFT_OUT = {
    "in_sample": "the model was trained on their dates, so they would flatter it",
    "veteran": "they are veterans, not installs",
    "in_outage": "the log lost some of their first days, so their outcome is not known",
}


def evaluation_page(
    results: Mapping[str, Evaluation],
    family: Family,
    pages: MetricPages,
    activity: Activity | None,
    as_of: date | None,
    options: EvaluateOptions,
) -> tuple[Report, pl.DataFrame]:
    """The report, whose own figures are the first table's, and every table's figures as a row."""
    own = {
        label: _section(result, family, pages, activity, options.by)
        for label, result in results.items()
    }
    sections = [next(iter(own.values()))]
    if len(results) > 1 and all(result.metrics for result in results.values()):
        sections.insert(0, _compared(results, pages))
    notes = [*(activity.notes if activity else ()), *_notes(results, family)]
    if options.in_sample:
        notes.append(Note("Rows that the model was trained on flatter these figures.", True))
    rows = [{"table": label, **_figures_of(section)} for label, section in own.items()]
    report = joined(f"Evaluation: {pages.subject}", as_of, sections, notes)
    return report, pl.DataFrame(rows, infer_schema_length=None)


def prefix_of(label: str, n_tables: int) -> str:
    return f"{label}: " if n_tables > 1 else ""


def _section(
    result: Evaluation,
    family: Family,
    pages: MetricPages,
    activity: Activity | None,
    by: Sequence[str],
) -> Report:
    sections = []
    if result.metrics:
        blocks: list[Block] = [
            Figure("judged", "Rows evaluated", result.known.height, "count"),
            *pages.figures(result.metrics),
        ]
        if by:
            first = Column("group", group_heading(by), "text")
            blocks.append(
                _table("groups", f"By {first.label.lower()}", first, result.by_group, pages)
            )
        sections += [Report("", None, blocks=blocks), pages.details(result.known)]
    elif result.early.pace is None:
        unknown = {"judged": 0, **dict.fromkeys(pages.labels)}
        sections.append(Report("", None, [_why_unknown(result, family, activity)], values=unknown))
    sections += early_warning_sections(result.early, result.metrics is None, is_grouped=bool(by))
    if result.n_unknown:
        note = Note(f"The outcome is not yet known for {counted(result.n_unknown, 'row')}.")
        sections.append(Report("", None, notes=[note]))
    section = joined("", None, sections)
    return replace(section, values={"kind": family.name, **section.values})


def _why_unknown(result: Evaluation, family: Family, activity: Activity | None) -> str:
    if result.fair.is_empty():
        return (
            "Nothing can be evaluated: no row is a fair test. Use the table that training writes "
            "with --predictions, or predictions for later users; --in-sample shows the fit."
        )
    if result.n_unshared:
        key = " and ".join(family.key)
        return f"Nothing can be evaluated: the tables share no row ({key}) whose outcome is known."
    if activity is None:
        return "Nothing can be evaluated yet. Pass a later log with --events."
    return f"Nothing can be evaluated from a log that runs to {activity.as_of_date}."


def _notes(results: Mapping[str, Evaluation], family: Family) -> Iterator[Note]:
    for label, result in results.items():
        prefix = prefix_of(label, len(results))
        for mark, count in result.left_out.items():
            yield Note(f"{prefix}Left out: {counted(count, 'row')}, as {_LEFT_OUT[mark]}.")
        if result.n_repeats:
            rows, key = counted(result.n_repeats, "row"), " and ".join(family.key)
            yield Note(f"{prefix}{rows} repeat the {key} of another; all count.", problem=True)
        if result.n_unshared:
            rows = counted(result.n_unshared, "row")
            yield Note(f"Left out of {label}: {rows} with no known outcome in another table.")


def _compared(results: Mapping[str, Evaluation], pages: MetricPages) -> Report:
    scored = {label: Scored(each.known.height, each.best_known) for label, each in results.items()}
    first = Column("table", "Table", "text")
    table = _table("comparison", "On the rows they share", first, scored, pages)
    error = pages.ranked_by
    ranked = pl.DataFrame(table.rows, infer_schema_length=None).drop_nulls(error).sort(error)
    best = [f"{label} has the lowest {pages.labels[error].text}." for label in ranked["table"][:1]]
    others = f"All figures outside the comparison are those of {next(iter(results))}."
    return Report("", None, [" ".join([*best, others])], [table])


def _table(
    key: str, title: str, first: Column, scored: Mapping[str, Scored], pages: MetricPages
) -> Table:
    rows: list[dict[str, Value]] = [
        {first.key: name, "rows": each.n_rows, **pages.values(each.metrics)}
        for name, each in scored.items()
    ]
    columns = pages.columns(pl.DataFrame(rows, infer_schema_length=None))
    return Table(key, title, [first, Column("rows", "Rows", "count"), *columns], rows)


def _figures_of(report: Report) -> dict[str, Value]:
    return {block.key: block.value for block in report.blocks if isinstance(block, Figure)}
