"""Checks on a whole log: each finds what would give a wrong number, and stops or says so."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ltvtool.activity import Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.audit import ANONYMOUS, PASSED_OVER, UNREADABLE, Audit
from ltvtool.ingest.checks.money import check_money, left_out_notes, money_notes
from ltvtool.ingest.engine.reduction import NOT_IN_USERS_FILE, Tally
from ltvtool.ingest.personal import PERSONAL, quoted
from ltvtool.ingest.rows.roles import FLAGGED_ROLES, RowTest
from ltvtool.ingest.rows.spellings import MAYBE_NOBODY, USUAL, USUAL_EVENTS, is_usually_passive
from ltvtool.ingest.rows.vendors import Preset, presets
from ltvtool.names import listed, snake_case, squeezed
from ltvtool.notes import Note
from ltvtool.options.reading import ReadOptions
from ltvtool.wording import counted

_LEAST_USERS_TO_COMPARE = 20
_SUSPECTS = 4  # The busiest ids, each compared with the next one after them all.


def check_rows(audit: Audit, options: ReadOptions, name: str) -> None:
    """Refuse a log that is empty, too damaged, or in several currencies."""
    if not audit.rows:
        raise InputError(f"{name} is empty: it has no rows of events.")
    bad = audit.dropped[UNREADABLE]
    if bad > _share(options.max_bad_rows) * audit.rows:
        raise InputError(
            f"{bad:,} of {counted(audit.rows, 'row')} cannot be read, more than --max-bad-rows "
            f"allows ({options.max_bad_rows}). {'; '.join(audit.unreadable)}.",
            hint="Mend them, check --time-col and --revenue-col, or raise --max-bad-rows.",
        )
    for preset in _presets_of(audit):
        limits = {rows for counts in preset.cut_off.values() for rows in counts}
        for file, rows in sorted(audit.downloads.items()):
            if rows in limits:
                raise InputError(
                    f"{file} has exactly {rows:,} rows, where {preset.title} cuts downloads off.",
                    hint="Download it again in shorter ranges of dates, and give them all.",
                )
    check_money(audit, options, name)


def _presets_of(audit: Audit) -> list[Preset]:
    titles = audit.played("preset")
    return [preset for preset in presets().values() if preset.title in titles] if titles else []


def check_anything_left(audit: Audit, n_left: int, name: str) -> None:
    if not n_left:
        reasons = "; ".join(f"{count:,}: {why}" for why, count in (+audit.dropped).items())
        raise InputError(f"{name} has no usable rows ({reasons}).", hint="Check the columns.")


def check_flags(audit: Audit, options: ReadOptions, needs: Needs) -> None:
    """A misspelt name must not pass as one that matched nothing. Any one file may lack it."""
    for item in options.for_file:
        if item not in audit.played("for_file"):
            raise InputError(f"--for-file {item}: no file has such a name.")
    for own in (options, *(options.with_items((item,)) for item in options.for_file)):
        for role in FLAGGED_ROLES:
            _check_played(audit, role, getattr(own, f"{role}_col"))
    for test in options.where:
        if test not in audit.played("where") | audit.played("users where"):
            raise _no_column(audit, "--where", RowTest.parse(test).column)
    attributes = audit.played("attributes") | audit.played("users attributes")
    for name in options.attribute if needs.attributes else ():
        if snake_case(name) not in attributes:
            raise _no_column(audit, "--attribute", name)
    for name in needs.dates:
        if name not in audit.played("dates"):
            raise _no_column(audit, "The dates are to come from", name)


def _check_played(audit: Audit, role: str, named: str | None) -> None:
    played = audit.played(role) | (audit.played("users id") if role == "user" else set())
    spellings = {squeezed(part) for column in played for part in (column, column.split(".")[-1])}
    if named and squeezed(named) not in spellings:
        for part in named.split("+"):
            if squeezed(part) not in spellings:
                raise _no_column(audit, f"--{role.replace('_', '-')}-col", part)


def _no_column(audit: Audit, flag: str, name: str) -> InputError:
    parts = {*USUAL, *FLAGGED_ROLES, "attributes", "numerics", "unused", "users attributes"}
    known = sorted({column for part, column in audit.columns if part in parts})
    return InputError(
        f"{flag} {name}: no input has that column.", hint=f"The columns are {listed(known)}."
    )


def _share(text: str | float) -> float:
    written = str(text).strip()
    try:
        share = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise UsageError(f"--max-bad-rows {text} is not a share.", "Write it as 0.5% or 0.005.")
    return share


def session_events(audit: Audit, options: ReadOptions, as_of: int) -> tuple[str, ...]:
    """The events named, or the one most like a session's start: counting two would double it."""
    seen = sorted(name for name, day in audit.event_first_days.items() if day <= as_of)
    if options.session_event:
        found = matching(seen, options.session_event)
        if not found:
            raise InputError(
                f"--session-event {options.session_event[0]}: the log has no such event.",
                hint=f"Its events are {listed(seen)}.",
            )
        return found
    usual = [*sorted(audit.session_events), *USUAL_EVENTS["session"]]
    return next(filter(None, (matching(seen, [name]) for name in usual)), ())


def install_events(audit: Audit) -> tuple[str, ...]:
    own = [name for preset in _presets_of(audit) for name in preset.events.get("install", [])]
    return matching(audit.event_first_days, [*own, *USUAL_EVENTS["install"]])


def matching(events: Iterable[str], names: Iterable[str]) -> tuple[str, ...]:
    wanted = set(map(squeezed, names))
    return tuple(event for event in events if squeezed(event) in wanted)


def pooled_ids(tallies: Sequence[Tally], options: ReadOptions) -> tuple[str, ...]:
    """Ids such as 0 that are far too busy for one person. Any other such id stops the run."""
    is_small = sum(tally.n_users for tally in tallies) < _LEAST_USERS_TO_COMPARE
    pooled: list[str] = []
    for measure in ("events", "purchases"):
        busiest = sorted((it for tally in tallies for it in tally.busiest[measure]), reverse=True)
        total = sum(int(tally.calendar[measure].sum()) for tally in tallies)
        for count, user_id in busiest[:_SUSPECTS] if len(busiest) > _SUSPECTS else ():
            times = count / max(busiest[_SUSPECTS][0], 1)
            is_odd = MAYBE_NOBODY.fullmatch(user_id) and times >= 2.5
            is_huge = measure == "events" and times >= 10 and count >= max(0.02 * total, 1_000)
            if user_id in (*options.keep_user, *pooled):
                continue
            if is_odd and not is_small and count >= 25:
                pooled.append(user_id)
            elif (is_huge and not is_small) or (is_odd and count >= 0.25 * total):
                raise InputError(
                    f"The id {quoted(user_id)} has {count:,} {measure}, {count / total:.0%} of "
                    f"all and {times:.0f} times those of other busy users: it seems to pool many.",
                    hint=f"Pass --ignore-user {quoted(user_id)}, or --keep-user if it is one user.",
                )
    return tuple(pooled)


def check_users_match(audit: Audit, tallies: Sequence[Tally], n_rows: int) -> None:
    if n_rows and audit.remarks[NOT_IN_USERS_FILE] >= n_rows - audit.dropped[ANONYMOUS] > 0:
        raise InputError(
            "No id in the users file appears in the events.",
            hint="Check that both hold the same kind of id, with any leading zeros kept.",
        )
    early = sum(tally.n_active_before_install for tally in tallies)
    stated = sum(tally.n_stated_installs for tally in tallies)
    if early >= _LEAST_USERS_TO_COMPARE and early > 0.2 * stated:
        raise InputError(
            f"{counted(early, 'user')} were active days before their install date, too many to "
            "be stray rows.",
            hint="Check --install-col and --date-order, or leave it out with --ignore-col.",
        )


def reading_notes(audit: Audit, options: ReadOptions, revenue: float = 0.0) -> list[Note]:
    """Every row and user left out, and every guess that changes a number. `revenue` was kept."""
    notes = [Note(f"Read as an export of {title}.") for title in sorted(audit.played("preset"))]
    if unread := sorted(Path(name).name for name in audit.played(PASSED_OVER)):
        text = f"Not read, as no known kind of data file: {listed(unread, 3)} (name any to try it)."
        notes.append(Note(text, problem=True))
    if empty := sorted(audit.played("empty file")):
        notes.append(Note(f"{counted(len(empty), 'file')} held nothing: {listed(empty, 3)}.", True))
    notes += left_out_notes(audit, options, revenue)
    for reason, count in sorted((+audit.dropped_users).items()):
        notes.append(Note(f"Left out {counted(count, 'user')}: {reason}."))
    for remark, count in sorted((+audit.remarks).items()):
        notes.append(Note(f"Rows that {remark}: {count:,}.", problem=count > 0.2 * audit.rows))
    for test in sorted(audit.played("where") - audit.played("users where")):
        if untested := audit.untested[test]:
            text = f"--where {test}: kept {counted(untested, 'row')} of files without that column."
            notes.append(Note(text, problem=True))
    notes += money_notes(audit, options)
    if personal := set(map(snake_case, audit.played(PERSONAL))):
        text = f"Not read: {counted(len(personal), 'column')} of personal details or free text"
        notes.append(Note(f"{text} (`inspect` lists them, and --attribute keeps one)."))
    if audit.too_varied:
        notes.append(Note(f"Not attributes (too many values): {listed(sorted(audit.too_varied))}."))
    events = sorted(audit.event_first_days)
    named = matching(events, [*options.active_event, *options.passive_event])
    if passive := [name for name in events if is_usually_passive(name) and name not in named]:
        notes.append(
            Note(f"Not counted as activity: {listed(passive)} (--active-event overrides).")
        )
    for flag in ("ad_event", "passive_event", "revenue_event"):
        for name in getattr(options, flag):
            if not matching(events, [name]):
                text = f"--{flag.replace('_', '-')} {name}: the log has no such event."
                notes.append(Note(text, problem=True))
    return notes
