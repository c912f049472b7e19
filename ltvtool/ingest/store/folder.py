"""A store's files. Each is named by its SHA-256 and never changed; only the manifest is replaced.

Readers share a lock on `parts/`, and nothing is deleted without it, so a reader sees one snapshot.
"""

import fcntl
import hashlib
import io
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ltvtool.columnwise import with_series
from ltvtool.ingest.cells.enums import encode
from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.store.manifest import Manifest, damaged
from ltvtool.output.files import bytes_writer, fill, write_bytes
from ltvtool.paths import STORE_MANIFEST, STORE_PART

ENTRY = "entry"  # The column that says which of the manifest's entries a row came from.

_MEND = "Run `ltvtool ingest` on the files that it came from, or restore it from a backup."


def as_parquet(rows: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    rows.write_parquet(content, compression_level=1, statistics=False)
    return content.getvalue()


def from_parquet(content: bytes, is_wanted: Callable[[str], bool] = bool) -> pl.DataFrame:
    rows = pl.scan_parquet(content)
    names = [name for name in rows.collect_schema() if is_wanted(name)]
    return rows.select(pl.selectors.by_name(names)).collect(engine="in-memory")


def with_vocabularies(rows: pl.DataFrame) -> pl.DataFrame:
    """Typed rows, whose text but for the ids is in Enums, however Parquet kept it."""
    text = (it for it in rows if isinstance(it.dtype, pl.String | pl.Categorical | pl.Enum))
    coded = {it.name: encode(it, lambda values: values) for it in text if it.name != "user_id"}
    return with_series(rows, **coded)


@dataclass(frozen=True)
class Folder:
    store: Path

    def path(self, name: str) -> Path:
        return self.store / "parts" / Path(name).name

    def content(self, name: str) -> bytes:
        if not self.path(name).exists():
            raise damaged(self.store, f"parts/{name} is missing", _MEND)
        with reading(str(self.path(name))):
            content = self.path(name).read_bytes()
        if hashlib.sha256(content).hexdigest() != Path(name).stem:
            raise damaged(self.store, f"parts/{name} does not match its checksum", _MEND)
        return content

    def table(self, name: str, is_wanted: Callable[[str], bool] = bool) -> pl.DataFrame:
        return from_parquet(self.content(name), is_wanted)

    def rows(self, name: str, is_wanted: Callable[[str], bool] = bool) -> pl.DataFrame:
        return with_vocabularies(self.table(name, is_wanted))

    def write(self, content: bytes | pl.DataFrame, suffix: str = ".parquet") -> str:
        content = as_parquet(content) if isinstance(content, pl.DataFrame) else content
        path = self.path(hashlib.sha256(content).hexdigest() + suffix)
        fill(path.with_suffix(".partial"), bytes_writer(content)).replace(path)
        return path.name

    def commit(self, manifest: Manifest) -> None:
        with self._directory() as parts:
            os.fsync(
                parts
            )  # The names of new parts must outlast a power cut, if the manifest does.
        write_bytes(self.store / STORE_MANIFEST, manifest.model_dump_json().encode())

    def listing(self) -> set[str]:
        return {path.name for path in self.store.glob(f"parts/{STORE_PART}")}

    def unsound(self, names: Collection[str]) -> set[str]:
        """Those that are missing or damaged. One untouched since the last update is not read."""
        committed = (self.store / STORE_MANIFEST).stat().st_mtime_ns

        def is_sound(path: Path) -> bool:
            if not path.exists():
                return False
            if path.stat().st_ctime_ns < committed:
                return True
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == path.stem

        return {name for name in names if not is_sound(self.path(name))}

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            self.path(name).unlink()

    def remove_all_but(self, used: Collection[str], wait: bool) -> None:
        """While the store is being read, they are left to a later update, unless it must `wait`."""
        with self._directory() as parts:
            try:
                fcntl.flock(parts, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return
            self.remove(self.listing() - set(used))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within it, the files of any manifest that is read stay where they are."""
        if not (self.store / "parts").is_dir():
            raise damaged(self.store, "its folder `parts` is missing", _MEND)
        with self._directory() as parts:
            fcntl.flock(parts, fcntl.LOCK_SH)
            yield

    @contextmanager
    def _directory(self) -> Iterator[int]:
        descriptor = os.open(self.store / "parts", os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
