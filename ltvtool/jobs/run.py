"""The `run` job: read the log once, do every job that it supports, and fill a folder."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from ltvtool.activity import Activity, InMemory
from ltvtool.errors import NotEnoughDataError, UsageError
from ltvtool.features.subscriptions.table import Subscriptions
from ltvtool.ingest.files.sources import Inputs
from ltvtool.ingest.inputs import read_input, read_log_or_subscriptions
from ltvtool.ingest.tables.calendar import read_calendar
from ltvtool.ingest.tables.costs import read_costs
from ltvtool.jobs.contractual import WITH_SUBSCRIBERS, WITHOUT_SUBSCRIBERS
from ltvtool.jobs.contractual import run as contractual
from ltvtool.jobs.run_steps import STEPS, Step
from ltvtool.modelfile import Model
from ltvtool.options.reading import ReadOptions
from ltvtool.options.run import RunOptions
from ltvtool.output.files import Writer, bytes_writer
from ltvtool.output.folder import check_folder, writing_folder
from ltvtool.output.guard import check_not_an_input
from ltvtool.output.tables import table_writer
from ltvtool.report.html import as_html
from ltvtool.report.pages.run import Outcome, run_report
from ltvtool.result import Result
from ltvtool.threads import available_threads, importing, shared_out
from ltvtool.workers import Worker, here, starter

PAGE, DOCUMENT = "report.html", "report.json"

_MOST_USERS_AT_ONCE = 1_000_000
_MOST_DAYS_TO_COPY = 10_000_000  # Of all users, into each process: under 1 GB.
_MOST_PROCESSES = 3  # The LTV job alone is over a third of the work.


def run(
    events: Inputs | Activity, output: str | os.PathLike[str], *, options: RunOptions
) -> Result:
    """Write every model and table that the log supports, with report.html, into `output`.

    The report's `parts` are those of the single jobs. A job that the data cannot support is
    skipped with its reason, and only if none can be done does the run fail.
    """
    format, reading = options.format, options.reading
    steps, for_subscribers = _chosen(options.skip)
    # Read first: a slip that showed only after training would waste the run.
    cost_columns = _cost_columns(options)
    read_calendar(options.calendar, reading)
    inputs = list(_paths([events, reading.users, options.campaigns.costs, options.calendar]))
    files = dict.fromkeys(file for step in (*steps, *for_subscribers) for file in step.files)
    names = [PAGE, DOCUMENT, *(_named(file, format) for file in files)]
    check_folder(output, names)
    for name in names:
        check_not_an_input(os.path.join(output, name), inputs)  # noqa: PTH118

    with _other_processes(reading) as others:  # They load while the log is read.
        with importing("ltvtool.report.svg"):
            activity = read_log_or_subscriptions(events, reading, burn_in=options.burn_in)
        if isinstance(activity, Subscriptions):
            steps = for_subscribers
            options.refuse_all_but({*options.given()} - {"calendar"}, WITH_SUBSCRIBERS)
        else:
            options.renewals.refuse_all_but((), WITHOUT_SUBSCRIBERS)
            if not isinstance(activity, Activity):
                activity = read_input(activity, reading)  # Which refuses it, by name.
        options = _grouped(options, [name for name in cost_columns if name in activity.attributes])
        return _fill(output, steps, options, activity, _workers(activity, reading, others))


def _fill(
    output: str | os.PathLike[str],
    steps: Sequence[Step[Any]],
    options: RunOptions,
    activity: Activity | Subscriptions,
    workers: Sequence[Worker],
) -> Result:
    with writing_folder(output) as write:
        tasks = [partial(_attempt, step, options, write) for step in steps]
        outcomes = shared_out(tasks, activity, workers, "Jobs")
        if not any(outcome.reports for outcome in outcomes):
            reasons = [f"{each.job}: {each.skipped}" for each in outcomes if each.skipped]
            raise NotEnoughDataError("\n".join(["The log supports none of the jobs.", *reasons]))
        result = Result(run_report(activity, outcomes))
        write(PAGE, bytes_writer(as_html(result.report).encode()))
        write(DOCUMENT, bytes_writer(json.dumps(result.summary(), indent=2).encode() + b"\n"))
    return result


def _cost_columns(options: RunOptions) -> tuple[str, ...]:
    asked = options.campaigns
    if asked.costs is None:
        return ("channel",)
    return read_costs(asked.costs, options.reading, asked).columns


def _grouped(options: RunOptions, sources: Sequence[str]) -> RunOptions:
    """By the first source alone: more would make groups too small to evaluate."""
    asked = options.campaigns.model_copy(update={"by": options.campaigns.by or tuple(sources[:1])})
    return options.model_copy(update={"campaigns": asked})


def _chosen(skip: Sequence[str]) -> tuple[list[Step[Any]], list[Step[Any]]]:
    """For an ordinary log, and for subscriptions."""
    skipped = set(skip)
    names = list(dict.fromkeys(step.name for step in (*STEPS, *contractual.STEPS)))
    if unknown := skipped - set(names):
        raise UsageError(f"--skip {min(unknown)} is not a job.", hint=f"Use {', '.join(names)}.")
    if skipped >= {step.name for step in STEPS} - {"features"}:
        raise UsageError("--skip leaves nothing to report on.")
    return (
        [step for step in STEPS if step.name not in skipped],
        [step for step in contractual.STEPS if step.name not in skipped],
    )


def _other_processes(options: ReadOptions) -> AbstractContextManager[Sequence[Worker]]:
    is_bounded = options.memory_limit or options.scheduler
    count = 1 if is_bounded else min(available_threads(), _MOST_PROCESSES)
    return starter.get()(count - 1, available_threads() // count, __name__)


def _workers(
    activity: Activity | Subscriptions, options: ReadOptions, others: Sequence[Worker]
) -> Sequence[Worker]:
    """Much of each job is serial, so several fill the cores better, where memory allows."""
    if isinstance(activity, Subscriptions):
        return [here] * (1 if options.memory_limit else 2)
    if options.memory_limit or options.scheduler or activity.n_users > _MOST_USERS_AT_ONCE:
        return [here]
    if others and activity.calendar["active_users"].sum() <= _MOST_DAYS_TO_COPY:
        return [here, *others]
    return [here] * (len(STEPS) if isinstance(activity.shards, InMemory) else 2)


def _attempt(
    step: Step[Any],
    options: RunOptions,
    write: Callable[[str, Writer], None],
    activity: Activity | Subscriptions,
) -> Outcome:
    """Tables are written at once, so that only the reports stay in memory."""
    try:
        reports, contents = step.do(options, activity)
    except NotEnoughDataError as error:
        return Outcome(step.name, skipped=error.message)
    files = {_named(file, options.format): content for file, content in contents.items()}
    for name, content in files.items():
        if isinstance(content, Model):
            write(name, bytes_writer(content.to_file().to_bytes()))
        elif content is not None:
            write(name, table_writer(content, name))
    return Outcome(step.name, reports, [name for name in files if files[name] is not None])


def _named(file: str, format: str) -> str:
    return file if "." in file else f"{file}.{format}"


def _paths(given: Any) -> Iterator[str]:
    """Those of the inputs that are not frames."""
    if isinstance(given, str | os.PathLike):
        yield os.fspath(given)
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _paths(each)
