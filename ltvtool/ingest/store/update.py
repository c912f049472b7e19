"""Adding files to a store: only new or changed ones are read, and each is counted once."""

import hashlib
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ltvtool.activity import Needs
from ltvtool.errors import InputError, OutputError, UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells.enums import stack
from ltvtool.ingest.checks import whole_log as checks
from ltvtool.ingest.engine.local import Budget
from ltvtool.ingest.files.batches import bunched
from ltvtool.ingest.files.copies import fingerprint, is_same_place
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.files.sources import Inputs, Source, identity
from ltvtool.ingest.rows.logs import Log, event_sources
from ltvtool.ingest.rows.spellings import are_split_by_event
from ltvtool.ingest.store.manifest import Entry, Manifest, part_path
from ltvtool.ingest.tables.user_table import STORE_MANIFEST
from ltvtool.ingest.tables.users import read_users, users_to_store
from ltvtool.options.reading import ReadOptions
from ltvtool.output.files import fill, locked, reported_as_output_error, write_bytes
from ltvtool.progress import track

NEW, CHANGED, UNCHANGED, COPY, PRUNED = "new", "changed", "unchanged", "copy", "pruned"


@dataclass(frozen=True)
class Update:
    manifest: Manifest
    options: ReadOptions
    files: Counter[str]  # By what became of them.
    audit: Audit  # Of the files that were read.


def update(
    events: Inputs, store: Path, options: ReadOptions, date_columns: Sequence[str], prune: bool
) -> Update:
    """All of the files go in, or, on any failure, none. Two updates at once take turns."""
    sources = event_sources(events, options)
    inside = f"{identity(str(store))}/"
    sources = [source for source in sources if not identity(source.name).startswith(inside)]
    if any(source.frame is not None for source in sources):
        raise UsageError("A store keeps track of files, so it cannot take a data frame.")
    with reported_as_output_error(store):
        _claim(store)
        with locked(store):
            try:
                result = _Updater(store, options, date_columns).update(sources, prune)
                write_bytes(store / STORE_MANIFEST, result.manifest.to_bytes())
            finally:
                _remove_unused_parts(store)
    return result


def _claim(store: Path) -> None:
    ours = {STORE_MANIFEST, "parts"}
    if store.is_dir() and not (store / STORE_MANIFEST).exists():
        found = [path for path in store.iterdir() if not path.name.startswith(".")]
        if any(path.name not in ours for path in found):
            raise OutputError(
                f"{store} holds other files, and is not a store.", "Name a new folder."
            )
    (store / "parts").mkdir(parents=True, exist_ok=True)


def _remove_unused_parts(store: Path) -> None:
    """Those of replaced files, and those that a failed or killed update left."""
    exists = (store / STORE_MANIFEST).exists()
    manifest = Manifest.read(store) if exists else Manifest()
    used = {*manifest.parts(), manifest.users}
    for path in (store / "parts").glob("[0-9a-f]" * 64 + ".*"):
        if path.stem not in used or path.suffix != ".parquet":
            path.unlink()
    if not exists and not any((store / "parts").iterdir()):
        (store / "parts").rmdir()


class _Updater:
    def __init__(self, store: Path, options: ReadOptions, date_columns: Sequence[str]) -> None:
        self._store = store
        self._is_new = not (store / STORE_MANIFEST).exists()
        if self._is_new:
            self._manifest = Manifest(settings=options.remembered(), date_columns=[*date_columns])
        else:
            self._manifest = Manifest.read(store)
        self._options = self._manifest.with_settings(store, options)
        stored = ReadOptions.of(self._manifest.settings)
        added = {*date_columns} - {*self._manifest.date_columns}
        if added or self._options.where != stored.where:
            flag = "--date-col" if added else "--where"
            raise UsageError(f"{store} was not built with this {flag}.", "Use a new store.")
        self._needs = Needs(dates=tuple(self._manifest.date_columns))
        self._audit = Audit()

    def update(self, sources: Sequence[Source], prune: bool) -> Update:
        files, outcomes = self._manifest.files, Counter[str]()
        keys = [identity(source.name) for source in sources]
        for key in set(files) - set(keys) if prune else ():
            del files[key]
            outcomes[PRUNED] += 1
        named = are_split_by_event([*files, *keys])
        for key, source in track(zip(keys, sources, strict=True), "Adding files", len(keys)):
            outcomes[self._add(key, source, named)] += 1
        if self._audit.rows or self._is_new:
            for entry in files.values():
                self._audit.currencies.update(entry.audit["currencies"])
            checks.check_rows(self._audit, self._options, "The log")
        if self._options.users is not None:
            read_users(self._options, self._needs, self._audit)
            self._manifest.users = self._write(users_to_store(self._options, self._needs))
        if self._is_new:
            checks.check_flags(self._audit, self._options, self._needs)
        return Update(self._manifest, self._options, outcomes, self._audit)

    def _add(self, key: str, source: Source, named: bool) -> str:
        files = self._manifest.files
        known = files.get(key)
        is_current = known is not None and known.named_by_file == named
        if known and is_current and source.version and known.version == source.version:
            return UNCHANGED
        with reading(source.name):
            content = source.content()
        if not isinstance(content, Path):
            source = replace(source, fetch=lambda: content)
        digest = fingerprint(source)
        if source.is_pipe:
            key, known = f"{source.name} {digest}", None
        if known and is_current and known.sha256 == digest:
            known.version = source.version
            return UNCHANGED
        twin = next((k for k, it in files.items() if it.sha256 == digest and k != key), None)
        if twin is not None and is_same_place(twin, key):
            if source.is_pipe or "://" in twin or _still_holds(twin, files[twin]):
                files.pop(key, None)
            else:
                files[key] = replace(files.pop(twin), version=source.version)  # It was moved.
            return COPY
        if source.is_pipe and key in files:
            return UNCHANGED
        files[key] = self._read(source, digest, named)
        if known and _starts_after(files[key], known):
            files[f"{key} {known.sha256}"] = known  # The name was used again for a later export.
            return NEW
        return CHANGED if known else NEW

    def _read(self, source: Source, digest: str, named: bool) -> Entry:
        columns = (it for entry in self._manifest.files.values() for it in entry.audit["columns"])
        text = frozenset(name for part, name in columns if part == "attributes")
        log: Log | None = Log(source.name, (source,), self._options, self._needs, named, text)
        run_rows = 2 * Budget.of(self._options.memory_limit).shard_rows
        while log is not None:
            audit = Audit()
            runs = bunched(log.batches(audit), run_rows)
            parts = [self._write(_summed(stack(run))) for run in runs]
            log = log.mended(audit)
        if not audit.rows and not source.size and identity(source.name) in self._manifest.files:
            raise InputError(f"{source.name} is now empty, and would wipe out its stored rows.")
        self._audit.add(audit)
        settings = self._options.remembered()
        return Entry(source.version, digest, settings, named, parts, audit.to_json())

    def _write(self, rows: pl.DataFrame) -> str:
        content = io.BytesIO()
        rows.write_parquet(content, compression_level=1, statistics=False)
        part = hashlib.sha256(content.getbuffer()).hexdigest()
        path = part_path(self._store, part)
        written = fill(path.with_suffix(".partial"), lambda file: file.write(content.getbuffer()))
        written.replace(path)
        return part


def _starts_after(later: Entry, earlier: Entry) -> bool:
    starts, ends = (list(map(int, entry.audit["slots"])) for entry in (later, earlier))
    return bool(starts and ends) and min(starts) > max(ends)


def _still_holds(name: str, entry: Entry) -> bool:
    path = Path(name)
    return path.is_file() and entry.version == f"{path.stat().st_size}:{path.stat().st_mtime_ns}"


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that differ only in what adds up become one. Purchases and keyed rows stay apart."""
    has = set(rows.columns)
    numerics = [name for name in rows.columns if name.startswith("max:")]
    rows = rows.with_columns(
        *(pl.col(name).cast(pl.Float64).alias(f"sum:{name[4:]}") for name in numerics),
        count=pl.col("count") if "count" in has else pl.lit(1, pl.UInt32),
    )
    stays = [pl.col(name).is_not_null() for name in has & {"dedupe", "transaction", "sessions"}]
    if "revenue" in has:
        stays.append(
            (pl.col("revenue") != 0) & ~(pl.col("is_ad") if "is_ad" in has else pl.lit(False))
        )
    apart = pl.any_horizontal(pl.col("day").is_null(), *stays)
    adding = [name for name in rows.columns if name.startswith("sum:")]
    adding += has & {"revenue", "ad_revenue", "purchases"} | {"count"}
    keys = [name for name in rows.columns if name not in (*adding, *numerics)]
    merged = rows.filter(~apart).group_by(keys).agg(pl.col(adding).sum(), pl.col(numerics).max())
    summed = pl.concat([merged.select(rows.columns), rows.filter(apart)]).sort("user_id", "day")
    return summed.with_columns(pl.selectors.enum().cast(pl.String))
