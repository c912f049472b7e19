"""The store: each source file's rows, typed and summed by user, day and event, as Parquet.

    ltvtool-store.json   the format version, the settings, and an entry for each source file
    parts/HASH.parquet   rows, named by their SHA-256; never changed once written

Only the manifest is ever replaced, so a store is whole at any moment.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import TypeAdapter, ValidationError

from ltvtool.activity import Needs
from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.enums import encode
from ltvtool.ingest.files.batches import FILE, LINE, open_tables
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.rows.logs import Log
from ltvtool.ingest.rows.roles import RowTest
from ltvtool.ingest.tables.user_table import STORE_MANIFEST
from ltvtool.names import snake_case
from ltvtool.options.reading import ReadOptions

FORMAT_VERSION = 1

# These decide what the stored rows say, so a store has one value of each for good.
FIXED_SETTINGS = (
    *("event_col", "revenue_col", "ad_revenue_col", "install_col", "order_col", "count_col"),
    *("dedupe_col", "ignore_col", "ad_event", "passive_event", "active_event", "revenue_scale"),
    *("rate", "timezone", "preset", "revenue_event"),
    *("refund_col", "status_col", "currency_col", "discount_col", "means", "amount_per"),
    *("quantity_col", "for_file"),
)


@dataclass
class Entry:
    """One source file, as it was last read."""

    version: str
    sha256: str  # Of its content, decompressed.
    settings: dict[str, Any]
    named_by_file: bool
    parts: list[str]
    audit: Any  # An Audit as JSON, left unparsed so that adding a file stays quick.


@dataclass
class Manifest:
    format_version: int = FORMAT_VERSION
    settings: dict[str, Any] = field(default_factory=dict)
    date_columns: list[str] = field(default_factory=list)
    users: str | None = None  # A part with the users file's cells.
    files: dict[str, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Path) -> "Manifest":
        path = store / STORE_MANIFEST
        try:
            with reading(str(path)):
                saved = json.loads(path.read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise InputError(f"{store} was written by a newer ltvtool.", "Upgrade to read it.")
            return TypeAdapter(cls).validate_python(saved)
        except (ValueError, KeyError, TypeError):
            raise damaged(store, "its manifest is not valid") from None

    def to_bytes(self) -> bytes:
        files = {name: vars(entry) for name, entry in sorted(self.files.items())}
        return json.dumps(vars(self) | {"files": files}, separators=(",", ":")).encode()

    def parts(self) -> list[str]:
        return [part for entry in self.files.values() for part in entry.parts]

    def with_settings(self, store: Path, options: ReadOptions) -> ReadOptions:
        """The store's settings under those given, which may not contradict the stored rows."""
        stored = ReadOptions.of(self.settings)
        given = {name: getattr(options, name) for name in options.model_fields_set}
        for name in FIXED_SETTINGS:
            if name in given and given[name] != getattr(stored, name):
                flag = "--" + name.replace("_", "-")
                raise UsageError(
                    f"{store} was not built with this {flag}, and its rows depend on it.",
                    hint=f"Leave {flag} out, or ingest the files into a new store.",
                )
        for name in ("where", "attribute"):
            given[name] = tuple(dict.fromkeys(getattr(stored, name) + getattr(options, name)))
        return ReadOptions.of(self.settings | given)


def part_path(store: Path, part: str) -> Path:
    return store / "parts" / f"{Path(part).name}.parquet"


def damaged(store: Path, why: str) -> InputError:
    return InputError(f"The store {store} is damaged: {why}.", "Ingest the files into a new one.")


@dataclass(frozen=True)
class StoredLog(Log):
    """A store's parts, which are already typed. `stored` is the audit of their first reading."""

    stored: Audit = field(default_factory=Audit)

    @classmethod
    def open(cls, store: Path, needs: Needs, options: ReadOptions) -> Self:
        manifest = Manifest.read(store)
        options = manifest.with_settings(store, options)
        if options.users is None and manifest.users:
            users = _checked(store, manifest.users).name
            options = options.model_copy(update={"users": users})
        audit = Audit()
        try:
            for entry in manifest.files.values():
                audit.add(Audit.from_json(entry.audit))
        except ValidationError:
            raise damaged(store, "its manifest is not valid") from None
        # Unreadable rows were judged as they came in.
        options = options.model_copy(update={"max_bad_rows": 1.0})
        parts = tuple(_checked(store, part) for part in manifest.parts())
        return cls(str(store), parts, options, needs, stored=audit)

    def mended(self, audit: Audit) -> None:
        return None

    def pieces(self, rows: int) -> Iterator[Self]:
        for index, piece in enumerate(super().pieces(rows)):
            yield replace(piece, stored=Audit(columns=self.stored.columns)) if index else piece

    def _batches(self, audit: Audit) -> Iterator[pl.DataFrame]:
        audit.add(self.stored)
        done = self.stored.played("where")
        tests = [RowTest.parse(text) for text in self.options.where if text not in done]
        for table in open_tables(self.sources, self.options):
            tested = {
                test: column
                for test in tests
                for column in (f"attribute:{snake_case(test.column)}", snake_case(test.column))
                if column in table.schema and column.startswith(("attribute:", "event"))
            }
            audit.columns |= {("where", test.text) for test in tested}
            partition = table.files[0].partition
            kept = [
                name for name in table.schema if self._is_needed(name) and name not in partition
            ]
            for batch in table.batches([*kept, *tested.values()], self.part):
                for test, column in tested.items():
                    is_kept = Cells(table).passing(batch[column], test)
                    audit.dropped[f"--where {test.text}"] += int((~is_kept).sum())
                    batch = batch.filter(is_kept)
                if batch.height:
                    yield _with_vocabularies(batch.drop(FILE, LINE).select(kept))

    def _is_needed(self, column: str) -> bool:
        kind, _, name = column.partition(":")
        needs = self.needs
        wanted = {"attribute": needs.attributes, "max": needs.numerics, "sum": needs.numerics}
        return name in needs.dates if kind == "dates" else wanted.get(kind, True)


def _checked(store: Path, part: str) -> Source:
    path = part_path(store, part)
    with reading(str(path)), path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != part:
            raise damaged(store, f"{path.name} does not match its checksum")
    return Source(str(path), path.stat().st_size)


def _with_vocabularies(rows: pl.DataFrame) -> pl.DataFrame:
    text = [name for name, dtype in rows.schema.items() if dtype == pl.String and name != "user_id"]
    return rows.with_columns(encode(rows[name], lambda values: values) for name in text)
