"""The manifest: the one file of a store that is ever replaced. docs/store.md describes it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from ltvtool.errors import InputError
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.overlap.deliveries import Delivery
from ltvtool.paths import STORE_MANIFEST

FORMAT_VERSION = 2


@dataclass
class Entry:
    """A delivery that the store has taken in."""

    sha256: str  # Of its content, decompressed.
    delivery: Delivery | None  # None where it had no usable rows.
    rows: int  # Those that the store still holds.
    named_by_file: bool = False
    is_summed: bool = False  # Taken over from format 1, which kept no times of day.


@dataclass
class Seen:
    """What a path last held."""

    version: str
    entry: int


@dataclass
class Part:
    """A file of typed rows."""

    name: str
    rows: int
    days: list[int]
    entries: list[int]


@dataclass
class Review:
    """What only the whole log can tell, for readers that skip its older users."""

    burn_in: int
    mailings: tuple[str, ...]
    events: tuple[str, ...]
    rows_until_next: int  # How many more may come or go before it is made again.


@dataclass
class Forgotten:
    salt: str = ""
    digests: list[str] = field(default_factory=list)


class Manifest(BaseModel):
    """Every `str` that is not a setting names a file in `parts/`."""

    format_version: int = FORMAT_VERSION
    settings: dict[str, Any] = {}
    date_columns: list[str] = []
    updates: int = 0
    entries: dict[int, Entry] = {}
    paths: dict[str, Seen] = {}
    parts: list[Part] = []
    users: str | None = None
    forgotten: Forgotten = Forgotten()
    audit: dict[str, Any] = {}  # Of all entries together, without `slots`.
    audits: str | None = None  # Each entry's own, a JSON line each.
    specimens: dict[str, str] = {}  # By kind of file. One that is lost is begun again.
    # Derived from the parts, and made again from them if lost.
    slots: str | None = None
    calendar: str | None = None
    first_days: list[str] = []
    review: Review | None = None

    @classmethod
    def of(cls, store: Path, saved: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(saved)
        except ValidationError:
            raise damaged(store, "its manifest is not valid") from None

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def derived(self) -> list[str]:
        return [name for name in (self.slots, self.calendar, *self.first_days) if name]

    @property
    def files(self) -> set[str]:
        rows = (part.name for part in self.parts)
        others = self.users, self.audits, *self.specimens.values(), *self.derived
        return {name for name in (*rows, *others) if name}


def read_manifest(store: Path) -> dict[str, Any]:
    """As saved, in any format that this version knows."""
    path = store / STORE_MANIFEST
    if not path.exists():
        raise InputError(
            f"The store {store} has lost its {STORE_MANIFEST}. Its parts were left as they are.",
            hint="Restore that file from a backup, or ingest the files into a new store.",
        )
    try:
        with reading(str(path)):
            saved: dict[str, Any] = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{store} was written by a newer ltvtool.", "Upgrade to read it.")
    except (ValueError, KeyError, TypeError):
        raise damaged(store, "its manifest is not valid") from None
    return saved


def damaged(store: Path, why: str, hint: str = "") -> InputError:
    hint = hint or "Restore it from a backup, or ingest the files into a new store."
    return InputError(f"The store {store} is damaged: {why}.", hint)
