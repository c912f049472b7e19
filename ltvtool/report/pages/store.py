"""What an update did to a store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from ltvtool.names import listed
from ltvtool.notes import Note
from ltvtool.report.content import Figure, Report
from ltvtool.wording import counted, shown

_FILES = {
    "new": "New files",
    "changed": "Changed files, read again",
    "unchanged": "Unchanged files",
    "copy": "Copies, not counted twice",
    "pruned": "Files pruned",
    "mended": "Files read again to mend the store",
}


@dataclass(frozen=True)
class Movement:
    rows: int
    revenue: float
    days: Sequence[date]


@dataclass(frozen=True)
class StoreUpdate:
    """The store holds what it held, plus `added`, less `removed`.

    `added` is net of the rows that it `replaced`. Its days are new to the store, and those of
    `removed` are gone from it.
    """

    files: Mapping[str, int]
    rows_read: int
    latest_day_read: date | None
    added: Movement
    replaced: Movement
    removed: Movement
    rows_stored: int
    days_stored: int
    files_stored: int
    users_forgotten: int
    rewritten: Sequence[str]  # Files that came again for the same days, with none of their rows.


def store_page(update: StoreUpdate, reading_notes: Sequence[Note]) -> Report:
    files = update.files
    n_read = files["new"] + files["changed"] + files["mended"]
    answer = [
        f"Read {counted(update.rows_read, 'row')} from {counted(n_read, 'file')}.",
        *_changes(update),
        f"The store holds {counted(update.rows_stored, 'row')} on "
        f"{counted(update.days_stored, 'day')}, from {counted(update.files_stored, 'file')}.",
    ]
    figures = [Figure(f"{key}_files", label, files[key], "count") for key, label in _FILES.items()]
    if update.latest_day_read:
        figures.append(Figure("latest_day_read", "Latest day read", update.latest_day_read, "text"))
    if update.users_forgotten:
        figures.append(Figure("users_forgotten", "Users kept out", update.users_forgotten, "count"))
    values: dict[str, object] = {
        name: getattr(update, name)
        for name in ("rows_read", "rows_stored", "days_stored", "files_stored")
    }
    for name in ("added", "replaced", "removed"):
        moved: Movement = getattr(update, name)
        values |= {f"rows_{name}": moved.rows, f"revenue_{name}": moved.revenue}
        values[f"days_{name}"] = len(moved.days)
    notes = [*reading_notes, *_notes(update)]
    return Report("Store", None, [" ".join(answer)], figures, notes, values)


def _changes(update: StoreUpdate) -> list[str]:
    added, replaced, removed = update.added, update.replaced, update.removed
    sentences = []
    if added.rows or added.revenue or added.days:
        sentences.append(f"Added {_worth(added)}, with {_days(added.days, 'new day')}.")
    if replaced.rows:
        sentences.append(f"Replaced {_worth(replaced)}, on {_days(replaced.days, 'day')}.")
    if removed.rows:
        gone = f", and with them {_days(removed.days, 'whole day')}" if removed.days else ""
        sentences.append(f"Removed {_worth(removed)}{gone}.")
    return sentences


def _worth(moved: Movement) -> str:
    return f"{counted(moved.rows, 'row')} worth {shown(moved.revenue, 'money')}"


def _days(days: Sequence[date], noun: str) -> str:
    ends = " to ".join(dict.fromkeys(map(str, [*days[:1], *days[-1:]])))
    return counted(len(days), noun) + (f" ({ends})" if days else "")


def _notes(update: StoreUpdate) -> list[Note]:
    notes = []
    if update.files["mended"]:
        notes.append(Note("A part of the store was lost or damaged, and has been mended.", True))
    if update.rewritten:
        text = (
            f"{listed(update.rewritten, 3)} came again for the same days, but with other events, "
            "so both versions are kept. If the new one replaces the old, name all the files that "
            "count and pass --prune."
        )
        notes.append(Note(text, problem=True))
    return notes
