"""Which options a store fixes, which it remembers, and which it cannot honour."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ltvtool.errors import UsageError
from ltvtool.options.fields import flag_of
from ltvtool.options.reading import ReadOptions

# How one file is spelt. Each update may give its own; the first update's are the default.
_OF_A_FILE = ("user_col", "time_col", "separator", "encoding", "decimal", "date_order")
# Applied as the store is read, so a later update or a reader may give others.
_OF_A_READING = ("session_event", "settle_days", "outage", "closed", "attribute", "billing")
_ADDED_UP = ("where", "attribute")
# A store holds every day and every user, so these are for its readers.
_NOT_ON_INGEST = ("as_of", "ignore_user", "keep_user")


def for_update(
    store: Path, stored: Mapping[str, Any], options: ReadOptions, hidden: Mapping[str, str]
) -> ReadOptions:
    """`hidden` gives the stored form of each `--where` that names a forgotten user."""
    _refuse(options, _NOT_ON_INGEST, "with `ingest`: give it to the commands that read the store")
    _refuse(options, ("start_col", "end_col"), "with `ingest`: a store holds events")
    built = ReadOptions.of(stored).where
    if {hidden.get(test, test) for test in options.where} - {hidden.get(it, it) for it in built}:
        raise UsageError(f"{store} was not built with this --where.", "Use a new store.")
    return _merged(store, stored, options).model_copy(update={"where": built})


def after_update(
    stored: Mapping[str, Any], merged: ReadOptions, hidden: Mapping[str, str]
) -> dict[str, Any]:
    now = merged.remembered()
    kept = {name: value for name, value in stored.items() if name not in _OF_A_READING}
    kept |= {"where": [hidden.get(test, test) for test in merged.where]} if merged.where else {}
    return kept | {name: now[name] for name in _OF_A_READING if name in now}


def for_reading(store: Path, stored: Mapping[str, Any], options: ReadOptions) -> ReadOptions:
    """Separators and the like may still be meant for a users file or a costs file."""
    built = ReadOptions.of(stored)
    spent = ["time_col", "max_bad_rows", *(["user_col"] if options.users is None else [])]
    other = [name for name, value in options if name in spent and value != getattr(built, name)]
    _refuse(options, other, "with a store, whose files are read already: give it to `ingest`")
    # Unreadable rows were judged as they came in.
    return _merged(store, stored, options).model_copy(update={"max_bad_rows": 1.0})


def _refuse(options: ReadOptions, names: tuple[str, ...] | list[str], reason: str) -> None:
    options.refuse_all_but(ReadOptions.model_fields.keys() - {*names}, reason)


def _merged(store: Path, stored: Mapping[str, Any], options: ReadOptions) -> ReadOptions:
    """Any other option that a model would remember decides what the rows say, and so is fixed."""
    built, given = ReadOptions.of(stored), options.given()
    asked = options.remembered().keys() | stored.keys() & given.keys()
    for name in sorted(asked - {*_OF_A_FILE, *_OF_A_READING, *_ADDED_UP}):
        if given[name] != getattr(built, name):
            raise UsageError(
                f"{store} was not built with this {flag_of(name)}, and its rows depend on it.",
                hint=f"Leave {flag_of(name)} out, or ingest the files into a new store.",
            )
    for name in _ADDED_UP:
        given[name] = tuple(dict.fromkeys(getattr(built, name) + getattr(options, name)))
    return ReadOptions.of({**stored, **given})
