"""The report of `run`: the main answers of every job, over their full reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ltvtool.activity import Activity
from ltvtool.days import date_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.notes import Note
from ltvtool.report.content import Column, Report, Table
from ltvtool.wording import counted, shown

_TITLES = {
    "ltv": "Predicted LTV",
    "backtest": "How wrong the LTV has been",
    "ltv_model": "The LTV model",
    "forecast": "Revenue forecast",
    "retention": "Retention",
    "churn": "Who is at risk of churn",
    "churn_model": "The churn model",
    "p_alive": "Who is alive",
}
_SUBJECTS = {
    "ltv": "LTV",
    "forecast": "revenue",
    "retention": "retention",
    "churn": "churn",
    "p-alive": "P(alive)",
}
# What a part says only where the better source of the same is missing.
_STANDS_IN_FOR = {"p_alive": "churn"}
_CHECKED_BETTER_BY = {"ltv_model": "backtest"}


@dataclass(frozen=True)
class Outcome:
    """What came of one job: its reports and files, or the reason that it was skipped."""

    job: str
    reports: Mapping[str, Report] = field(default_factory=dict)
    files: Sequence[str] = ()
    skipped: str | None = None


def run_report(activity: Activity | Subscriptions, outcomes: Sequence[Outcome]) -> Report:
    reports = {name: report for outcome in outcomes for name, report in outcome.reports.items()}
    skipped = {outcome.job: outcome.skipped for outcome in outcomes if outcome.skipped}
    parts = _parts(reports, activity)
    # Remarks on how a model was trained would mislead out of their part.
    notes = [
        note
        for name, part in parts.items()
        for note in part.notes
        if note.problem or not name.endswith("_model")
    ]
    people = "subscribers" if isinstance(activity, Subscriptions) else "users"
    return Report(
        f"What your {people} are worth, and who is leaving"
        if "ltv" in parts
        else "Who stays, and who is leaving",
        activity.as_of_date,
        list(dict.fromkeys(_answers(parts, skipped))),
        [
            *(block for name in _leading(parts) for block in parts[name].headline.blocks),
            _jobs(outcomes),
        ],
        [_extent(activity), *activity.notes, *notes],
        {"files": [file for outcome in outcomes for file in outcome.files], "skipped": skipped},
        parts,
    )


def _parts(reports: Mapping[str, Report], activity: Activity | Subscriptions) -> dict[str, Report]:
    """In reading order, with each note given once."""
    parts, told = {}, set(activity.notes)
    for name, title in _TITLES.items():
        if name in reports:
            notes = [note for note in reports[name].notes if note not in told]
            told.update(notes)
            parts[name] = replace(reports[name], title=title, notes=notes)
    if model := parts.get("ltv_model"):
        # Training also prices the latest installs. One such figure in a report is enough.
        blocks = [block for block in model.blocks if block.key != "ltv_per_install"]
        parts["ltv_model"] = replace(
            model, answers=[*model.headline.error, *model.headline.answers], blocks=blocks
        )
    return parts


def of_shorter_horizon(backtest: Report, checked: int, horizon: int) -> Report:
    """The backtest's report, owning up if the log allowed only a shorter horizon."""
    caveat = [f"Only day {checked} could be checked, and day {horizon} is harder."]
    error = [*backtest.headline.error, *(caveat if checked < horizon else [])]
    return replace(backtest, headline=replace(backtest.headline, error=error))


def _leading(parts: Mapping[str, Report]) -> list[str]:
    return [name for name in parts if _STANDS_IN_FOR.get(name) not in parts]


def _answers(parts: Mapping[str, Report], skipped: Mapping[str, str]) -> Iterator[str]:
    yield from (sentence for part in parts.values() for sentence in part.headline.decisions)
    for name in _leading(parts):
        yield from parts[name].headline.answers
        if _CHECKED_BETTER_BY.get(name) not in parts:
            yield from parts[name].headline.error
    for job, subject in _SUBJECTS.items():
        if job in skipped:
            yield f"There is no {subject} forecast. {skipped[job]}"


def _jobs(outcomes: Sequence[Outcome]) -> Table:
    rows = [
        {
            "job": each.job,
            "result": f"skipped: {each.skipped}" if each.skipped else ", ".join(each.files),
        }
        for each in outcomes
    ]
    columns = [Column("job", "Job", "text"), Column("result", "Files", "text")]
    return Table("jobs", "In the folder, beside report.html and report.json", columns, rows)


def _extent(activity: Activity | Subscriptions) -> Note:
    if isinstance(activity, Subscriptions):
        count, first = counted(activity.rows.height, "subscription"), date_of(activity.first_day)
        return Note(f"There are {count}, seen from {first} to {activity.as_of_date}.")
    events, revenue = activity.calendar.select("events", "revenue").sum().row(0)
    money = f", and {shown(revenue, 'money')} of revenue" if activity.has_revenue else ""
    return Note(
        f"The log has {counted(events, 'event')} of {counted(activity.n_users, 'user')}{money}, "
        f"from {date_of(activity.first_day)} to {activity.as_of_date}."
    )
