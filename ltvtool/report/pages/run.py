"""The report of `run`: the main answers of every job, over their full reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ltvtool.activity import Activity
from ltvtool.days import date_of
from ltvtool.notes import Note
from ltvtool.report.content import Block, Column, Figure, Report, Table
from ltvtool.wording import counted, shown

_TITLES = {
    "ltv": "What an install is worth",
    "backtest": "How far to trust it",
    "ltv_model": "The LTV model",
    "retention": "Retention",
    "churn": "Who is leaving",
    "churn_model": "The churn model",
    "p_alive": "Who is still around",
}
_SUBJECTS = {"ltv": "LTV", "retention": "retention", "churn": "churn", "p-alive": "P(alive)"}

# The part and key of each block that opens the report.
_HEADLINES = (
    ("ltv", "ltv_per_install"),
    ("retention", "expected_active_days"),
    ("churn", "users"),
    ("churn", "expected_churners"),
    ("churn", "revenue_at_risk"),
    ("ltv", "returns"),
)


@dataclass(frozen=True)
class Outcome:
    """What came of one job: its reports and files, or the reason that it was skipped."""

    job: str
    reports: Mapping[str, Report] = field(default_factory=dict)
    files: Sequence[str] = ()
    skipped: str | None = None


def run_report(activity: Activity, outcomes: Sequence[Outcome]) -> Report:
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
    return Report(
        "What your users are worth, and who is leaving"
        if "ltv" in parts
        else "Who stays, and who is leaving",
        activity.as_of_date,
        list(_answers(reports, skipped)),
        [*_headlines(parts), _jobs(outcomes)],
        [_extent(activity), *activity.notes, *notes],
        {"files": [file for outcome in outcomes for file in outcome.files], "skipped": skipped},
        parts,
    )


def _parts(reports: Mapping[str, Report], activity: Activity) -> dict[str, Report]:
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
        parts["ltv_model"] = replace(model, answers=model.answers[1:], blocks=blocks)
    return parts


def _answers(reports: Mapping[str, Report], skipped: Mapping[str, str]) -> Iterator[str]:
    if "ltv" in reports:
        yield from reports["ltv"].answers
        yield _trust(reports)
    if "retention" in reports:
        yield _retention(reports["retention"])
    if "churn" in reports:
        yield _churn(reports["churn"], reports["churn_model"])
    elif "p_alive" in reports:
        yield reports["p_alive"].answers[0]
    for job, subject in _SUBJECTS.items():
        if job in skipped:
            yield f"There is no {subject} forecast. {skipped[job]}"


def _trust(reports: Mapping[str, Report]) -> str:
    """The best check that there is, and any way in which it falls short of a full one."""
    model, backtest = reports["ltv_model"], reports.get("backtest")
    horizon, checked = model.values["horizon"], model.values["checked_horizon"]
    sentences = ["How far can the LTV be trusted?"]
    if backtest:
        sentences.append(backtest.answers[0])
        checked = backtest.values["horizon"]
    elif checked:
        sentences.append(model.answers[1])
        if not model.values["out_of_time"]:
            sentences.append("That check is optimistic: it saw later revenue of earlier users.")
    else:
        sentences.append("That is unknown: the log is too short to check any forecast.")
    if checked and checked < horizon:
        sentences.append(f"Only day {checked} could be checked, and day {horizon} is harder.")
    if model.values["extrapolated"]:
        sentences.append(f"Too few users have reached day {horizon}, so it is extrapolated.")
    return " ".join(sentences)


def _retention(report: Report) -> str:
    sentences, values = [report.answers[0]], report.values
    if values["fitted_through"] < values["horizon"]:
        sentences.append(f"After day {values['fitted_through']} the curve is extrapolated.")
    if values.get("held_out_error") is not None:
        error = shown(values["held_out_error"], "percent")
        sentences.append(f"On days that it had not seen, the method was {error} off.")
    return " ".join(sentences)


def _churn(report: Report, model: Report) -> str:
    checked = {block.key: block.value for block in model.blocks if isinstance(block, Figure)}
    return (
        f"{report.answers[0]} When last checked, the model expected "
        f"{shown(checked['predicted_rate'], 'percent')} to leave, and "
        f"{shown(checked['churn_rate'], 'percent')} did."
    )


def _headlines(parts: Mapping[str, Report]) -> Iterator[Block]:
    for name, key in _HEADLINES:
        if name in parts:
            yield from (block for block in parts[name].blocks if block.key == key)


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


def _extent(activity: Activity) -> Note:
    events, revenue = activity.calendar.select("events", "revenue").sum().row(0)
    money = f", and {shown(revenue, 'money')} of revenue" if activity.has_revenue else ""
    return Note(
        f"The log has {counted(events, 'event')} of {counted(activity.n_users, 'user')}{money}, "
        f"from {date_of(activity.first_day)} to {activity.as_of_date}."
    )
