"""From what the user named to Activity: sort the rows by user, settle the rules, reduce."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ltvtool.activity import Activity, Needs, Shards, as_amount
from ltvtool.errors import InputError
from ltvtool.ingest import personal
from ltvtool.ingest.audit import MAILING, Audit
from ltvtool.ingest.cells.dates import check_zone
from ltvtool.ingest.cells.enums import common_schema, values_of
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.cells.letter_case import usual_spellings
from ltvtool.ingest.checks import whole_log as checks
from ltvtool.ingest.checks.feeds import find_outages
from ltvtool.ingest.checks.mailings import SAMPLE_ROWS, find_mailings
from ltvtool.ingest.checks.span import find_span
from ltvtool.ingest.engine.local import Budget, Engine, LocalEngine, check_heavy_users
from ltvtool.ingest.engine.reduction import Rules, Tally
from ltvtool.ingest.engine.runs import Sorted, split_run
from ltvtool.ingest.files.sources import Inputs, as_list
from ltvtool.ingest.rows.logs import Log, log_of
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.rows.typed import check_event_types
from ltvtool.ingest.tables.users import has_few_values, read_users
from ltvtool.names import listed, snake_case
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.paths import is_store

EVERYTHING = Needs()


def read_and_audit(events: Inputs, needs: Needs, options: ReadOptions) -> tuple[Activity, Audit]:
    """A log or store as Activity, with the account of what was read and left out."""
    check_zone(options.timezone)
    engine = engine_for(options)
    with _opened(events, needs, options) as log:
        options = log.options
        known = log.overview.mailings if log.overview else ()
        named = tidy_ids(pl.Series(options.ignore_user, dtype=pl.String), "--ignore-user")
        ignored = tuple(named.drop_nulls())
        read = _reduced(engine, log, ignored, known)
        log, pooled = read.log, checks.pooled_ids(read.tallies, options)
        mailings = known if log.overview else _mailings(read, options)
        if pooled or mailings != known:  # Rare, and known only once every user has been seen.
            del read
            read = _reduced(engine, log, ignored + pooled, mailings)
    read.audit.columns |= {(MAILING, name) for name in mailings}
    if pooled:
        text = f"Taken for nobody: {listed(pooled)}, too busy for one user (--keep-user overrides)."
        read.notes.append(Note(text, problem=True))
    if mailings:
        text = (
            f"Not counted as activity: {listed(mailings)}, which long-silent users get as often as "
            "active ones, as with a mailing (--active-event overrides)."
        )
        read.notes.append(Note(text, problem=True))
    return _activity(read, log), read.audit


@dataclass(frozen=True)
class _Reduced:
    """The shards of one reading of the log, before the checks that need them all."""

    shards: Shards
    tallies: list[Tally]
    rules: Rules
    audit: Audit
    notes: list[Note]
    log: Log  # As last read: see `Log.revised`.


def _reduced(
    engine: Engine,
    log: Log,
    ignored_ids: tuple[str, ...],
    mailings: tuple[str, ...] = (),
) -> _Reduced:
    """Split the rows by user, settle the rules that every shard must share, and sum the shards."""
    options, needs = log.options, log.needs
    result = engine.sort(log, ignored_ids)
    while (revised := log.revised(result.audit)) is not None:
        del result  # Free its rows before they are read again.
        log, result = revised, engine.sort(revised, ignored_ids)
    check_heavy_users(result, engine.budget)
    audit = result.audit
    checks.check_rows(audit, options, log.name)
    checks.check_anything_left(audit, len(result.blocks), log.name)
    span = find_span(audit.slots, options)
    schema = _event_schema(result, options, needs)
    notes = list(span.notes)
    users_schema, is_filtered = pl.Schema({"user": pl.UInt32()}), False
    if options.users is not None:
        users = read_users(options, needs, audit)
        users_schema, is_filtered = users.run.batches[0].schema, users.is_filtered
        rows = engine.budget.block_rows
        result.blocks += split_run(
            users.run, engine.holder(), rows, ignored_ids, is_users_file=True
        ).blocks
        notes += users.notes
        del users
    checks.check_flags(audit, options, needs)
    rules = Rules(
        span,
        needs,
        schema,
        users_schema,
        checks.session_events(audit, options, span.last),
        checks.install_events(audit),
        is_filtered,
        usual_spellings(pl.Schema({**schema, **users_schema}), audit),
        mailings,
        SAMPLE_ROWS / audit.rows,
    )
    for column, usual in rules.spellings.items():
        name = column.removeprefix("attribute:")
        notes.append(
            Note(f"In {name!r}, read in their usual letter case: {listed(sorted(usual))}.")
        )
    return _Reduced(*engine.reduce(result.blocks, rules), rules, audit, notes, log)


def _mailings(read: _Reduced, options: ReadOptions) -> tuple[str, ...]:
    samples = [it.sampled_events for it in read.tallies if it.sampled_events is not None]
    own = [*options.active_event, *read.rules.session_events, *read.rules.install_events]
    return find_mailings(pl.concat(samples), read.rules.span.last, own) if samples else ()


def _activity(read: _Reduced, log: Log) -> Activity:
    audit, rules, span = read.audit, read.rules, read.rules.span
    n_rows = sum(audit.slots.values()) - span.rows_outside
    for tally in read.tallies:
        audit.add(tally.audit)
    checks.check_users_match(audit, read.tallies, n_rows)
    calendar = log.overview.calendar if log.overview else _calendar(read.tallies)
    checks.check_anything_left(audit, int(calendar["events"].sum()), log.name)
    outages, gap_notes = find_outages(calendar, span, log.options)
    notes = checks.reading_notes(audit, log.options, float(calendar["revenue"].sum())) + read.notes
    columns = sorted({*rules.schema, *rules.users_schema})
    reading, reading_notes = _remembered(log.options, audit)
    return Activity(
        read.shards,
        span.last,
        calendar,
        attributes=_named(columns, "attribute:"),
        numerics=_named(columns, "max:"),
        has_session_events=bool(rules.session_events) or "sessions" in rules.schema,
        outages=outages,
        last_logged=span.last_logged,
        notes=(*notes, *gap_notes, *reading_notes),
        reading=reading,
        counted_users=sum(tally.n_users for tally in read.tallies),
        memory_limit=log.options.memory_limit,
        burn_in=log.overview.burn_in if log.overview else None,
    )


def _remembered(options: ReadOptions, audit: Audit) -> tuple[dict[str, Any], list[Note]]:
    """What models and features tables keep of the options. They are passed around, so no ids."""
    ids = audit.played("user") | audit.played("users id")
    where = tuple(
        test.text
        for test in map(RowTest.parse, options.where)
        if not personal.names_people(test.column, test.value, ids)
    )
    text = "A --where that names people is not saved in a model: pass it to `predict` too."
    notes = [Note(text)] if where != options.where else []
    return options.model_copy(update={"where": where}).remembered(), notes


def _opened(events: Inputs, needs: Needs, options: ReadOptions) -> AbstractContextManager[Log]:
    given = as_list(events)
    if not any(map(is_store, given)):
        return nullcontext(log_of(given, needs, options))
    if len(given) > 1:
        raise InputError(
            "A store cannot be read together with other inputs.",
            hint="Add them to it first, with `ltvtool ingest FILE... -o STORE`.",
        )
    from ltvtool.ingest.store.stored_log import opened

    return opened(Path(str(given[0])), needs, options)


def engine_for(options: ReadOptions) -> Engine:
    budget = Budget.of(options.memory_limit)
    if options.scheduler is None:
        return LocalEngine(budget)
    from ltvtool.ingest.engine.cluster import ClusterEngine

    return ClusterEngine(options.scheduler, budget)


def _event_schema(result: Sorted, options: ReadOptions, needs: Needs) -> pl.Schema:
    """The columns of all the files, less the text that is too varied to be an attribute."""
    schema, audit = common_schema(result.schemas), result.audit
    if "event" in schema:
        check_event_types(len(values_of(schema["event"])), "The log")
    asked = set(map(snake_case, options.attribute))
    for name in _named(list(schema), "attribute:"):
        values = values_of(schema[f"attribute:{name}"])
        if name in {*asked, *needs.text_attributes}:
            continue
        if personal.personal_detail(name, values):  # In an old store, or far into a file.
            audit.columns.add((personal.PERSONAL, name))
            del schema[f"attribute:{name}"]
        elif not has_few_values(len(values), audit.rows):
            audit.too_varied.add(name)
    if refused := sorted(asked & audit.too_varied):
        raise InputError(f"--attribute {refused[0]} has over 2,000 values, which is the limit.")
    unused = {f"attribute:{name}" for name in audit.too_varied}
    unused |= {f"max:{name}" for name in audit.played("numerics") if not audit.numbers[name]}
    return pl.Schema((name, schema[name]) for name in sorted(schema) if name not in unused)


def _named(columns: list[str], prefix: str) -> tuple[str, ...]:
    return tuple(name.removeprefix(prefix) for name in columns if name.startswith(prefix))


def _calendar(tallies: list[Tally]) -> pl.DataFrame:
    money = pl.col("revenue", "ad_revenue")
    days = pl.concat(tally.calendar for tally in tallies).with_columns(money.cast(pl.Int128))
    return (
        days.group_by("day")
        .sum()
        .filter((pl.col("events") > 0) | (pl.col("revenue") != 0))
        .with_columns(as_amount(money))
        .sort("day")
    )
