"""The report of `run`: the main answers of every job, over their full reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ltvtool.activity import Activity
from ltvtool.days import date_of
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.notes import Note
from ltvtool.report.content import Column, Figure, Report, Table, Topic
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
# The decisions in reading order, each with the parts that speak to it.
_TOPICS = {
    "LTV": ("ltv", "backtest", "ltv_model"),
    "Revenue forecast": ("forecast",),
    "Who to keep": ("churn", "churn_model", "p_alive"),
    "Retention": ("retention",),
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
    topics = list(_topics(parts))
    quoted = [block for part in parts.values() for block in part.headline.blocks]
    answers = [answer for topic in topics for answer in (*topic.answers, *topic.error)]
    answers += [
        f"There is no {_SUBJECTS[it]} forecast. {skipped[it]}" for it in _SUBJECTS if it in skipped
    ]
    return Report(
        _title(parts),
        activity.as_of_date,
        answers,
        [*(block for topic in topics for block in topic.blocks), _jobs(outcomes)],
        [_extent(activity), *activity.notes, *notes],
        {
            **{it.key: it.value for it in quoted if isinstance(it, Figure)},
            "files": [file for outcome in outcomes for file in outcome.files],
            "skipped": skipped,
        },
        parts,
        topics=topics,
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


def _title(parts: Mapping[str, Report]) -> str:
    if "ltv" in parts and parts["ltv"].headline.decisions:
        return "What to spend, what to expect, and who to keep"
    if parts.keys() & {"ltv", "forecast"}:
        return "What to expect, and who to keep"
    return "Who stays, and who is leaving"


def _topics(parts: Mapping[str, Report]) -> Iterator[Topic]:
    for title, names in _TOPICS.items():
        told = [it for it in names if it in parts and _STANDS_IN_FOR.get(it) not in parts]
        headlines = [parts[name].headline for name in told]
        decisions = [sentence for one in headlines for sentence in one.decisions]
        answers = [*decisions, *(sentence for one in headlines for sentence in one.answers)]
        checks = [parts[it].headline for it in told if _CHECKED_BETTER_BY.get(it) not in parts]
        if answers:
            yield Topic(
                "What to scale and cut" if decisions and "ltv" in told else title,
                list(dict.fromkeys(answers)),
                [it for one in headlines for it in one.blocks if not isinstance(it, Figure)],
                list(dict.fromkeys(sentence for one in checks for sentence in one.error)),
            )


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
