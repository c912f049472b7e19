"""From what the user named (files, folders, globs, URLs, stdin, frames) to a list of sources."""

import glob
import os
import stat
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import polars as pl

from ltvtool.errors import InputError, UsageError
from ltvtool.ingest.files.frames import ArrowFrame, from_arrow
from ltvtool.ingest.files.temporary import nameless_file, temporary_space
from ltvtool.paths import STORE_MANIFEST, STORE_PART, is_data_file, may_hold_data

Frame = pl.DataFrame | pl.LazyFrame
Input = str | os.PathLike[str] | Frame
Inputs = Input | ArrowFrame | Sequence[Input | ArrowFrame]
Content = Path | IO[bytes]

MAX_UNZIPPED_RATIO = 1_000

_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Source:
    """One file or frame. `fetch` is set where the bytes must first be copied to this machine."""

    name: str
    size: int = 0
    version: str = ""  # Changes when the content does.
    fetch: Callable[[], IO[bytes]] | None = None
    frame: Frame | None = None
    is_pipe: bool = False
    modified: float = field(default_factory=time.time)  # Seconds since 1970.
    entry: int = 0  # In a store that is taking it in.
    real_name: str = ""  # Its identity, where listing it showed that.

    def content(self) -> Content:
        return self.fetch() if self.fetch else Path(self.name)

    @cached_property
    def identity(self) -> str:
        return self.real_name or identity(self.name)

    @property
    def partition(self) -> dict[str, str | None]:
        """The values in a hive-style path such as `country=US/part-0.parquet`."""
        pairs = (part.partition("=") for part in Path(self.name).parent.parts)
        return {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }


def as_list(given: Inputs) -> list[Input]:
    items = [given] if isinstance(given, str | os.PathLike | Frame | ArrowFrame) else given
    return [
        it if isinstance(it, str | Frame) or not isinstance(it, ArrowFrame) else from_arrow(it)
        for it in items
    ]


def find_sources(given: Inputs, passed_over: list[str] | None = None) -> list[Source]:
    """Every source once, however many of the names given reach it.

    `passed_over` receives the files beside them that may hold data, but of no kind that is read.
    """
    found: dict[object, Source] = {}
    passed_over, real_folder = [] if passed_over is None else passed_over, cache(identity)
    for index, item in enumerate(as_list(given)):
        if isinstance(item, Frame):
            found[index] = Source(
                f"data frame {index + 1}" if index else "the data frame", frame=item
            )
        else:
            for source in _expand(os.fspath(item), passed_over, real_folder):
                found.setdefault(source.identity, source)
    if not found:
        raise UsageError("No input was given.", hint="Name a file, a folder or a glob.")
    return list(found.values())


def identity(name: str) -> str:
    """The same text for every way to write one file's path."""
    return name if "://" in name else os.path.realpath(name)


def spooled(stream: IO[bytes]) -> IO[bytes]:
    """A copy that can be read more than once."""
    with temporary_space():
        copy = nameless_file()
    with stream:
        while block := stream.read(_BLOCK_BYTES):
            with temporary_space():
                copy.write(block)
                copy.flush()
    return copy


def _expand(
    name: str, passed_over: list[str], real_folder: Callable[[str], str]
) -> Iterable[Source]:
    if name == "-":
        return [_pipe("standard input", sys.stdin, lambda: sys.stdin.buffer)]
    if "://" in name:
        from ltvtool.ingest.files.cloud import list_objects

        return list_objects(name, passed_over)
    path = Path(name).expanduser()
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = (
        file for match in sorted(matches) for file in _files(match, match == path, passed_over)
    )
    sources = [source for file in files for source in _local(file, real_folder)]
    if not sources:
        problem = "holds no data files" if path.exists() else "does not exist"
        raise InputError(f"{name} {problem}.", hint="Check the path.")
    return sources


def _files(path: Path, is_named: bool, passed_over: list[str]) -> Iterator[Path]:
    """A file that is named is read whatever it is called, and a glob may also pick text files."""
    if path.is_dir():
        walk = sorted(os.walk(path, followlinks=True))
        folders = ((Path(it), os.path.relpath(it, path), sorted(names)) for it, _, names in walk)
        found = [(at / name, f"{below}/{name}") for at, below, names in folders for name in names]
    elif is_named or (path.suffix in {".txt", ".log"} and not _is_stored(path)):
        yield path
        return
    else:
        found = [(path, path.name)]
    for file, relative in found:
        if _is_stored(file):
            continue
        if is_data_file(relative):
            yield file
        elif may_hold_data(relative):
            passed_over.append(str(file))


def _local(path: Path, real_folder: Callable[[str], str]) -> Iterator[Source]:
    """Years of daily files share a folder, whose links are followed once."""
    name = str(path)
    try:
        info = path.lstat()
        is_link = stat.S_ISLNK(info.st_mode)
        info = path.stat() if is_link else info
    except OSError as error:
        if path.is_symlink():
            raise InputError(f"{path} is a link to a file that does not exist.") from None
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    folder = real_folder(name.removesuffix(path.name)).rstrip(os.sep)
    source = Source(
        name,
        info.st_size,
        f"{info.st_size}:{info.st_mtime_ns}",
        modified=info.st_mtime,
        real_name="" if is_link else f"{folder}{os.sep}{path.name}",
    )
    if not stat.S_ISREG(info.st_mode):
        yield _pipe(str(path), (path, info.st_ino), partial(_open_bytes, path))
    elif path.suffix.lower() == ".zip":
        yield from zip_members(source, partial(_open_bytes, path.absolute()))
    else:
        yield source


def _open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_stored(path: Path) -> bool:
    """A store may lie inside the folder that feeds it."""
    is_part = path.parts[-2:-1] == ("parts",) and path.match(STORE_PART)
    return is_part or path.name == STORE_MANIFEST


_pipes: dict[object, IO[bytes]] = {}


def _pipe(name: str, key: object, open_pipe: Callable[[], IO[bytes]]) -> Source:
    """A pipe can be read only once, and a command may look at its header first."""
    if key not in _pipes:
        _pipes[key] = spooled(open_pipe())
    return Source(name, fetch=partial(_pipes.__getitem__, key), is_pipe=True)


def zip_members(archive: Source, open_archive: Callable[[], IO[bytes]]) -> Iterator[Source]:
    try:
        with open_archive() as file, zipfile.ZipFile(file) as opened:
            members = [member for member in opened.infolist() if is_data_file(member.filename)]
    except zipfile.BadZipFile as error:
        raise InputError(f"{archive.name} is damaged or cut short: {error}.") from None
    if sum(member.file_size for member in members) > MAX_UNZIPPED_RATIO * archive.size:
        raise InputError(f"{archive.name} unpacks to over {MAX_UNZIPPED_RATIO:,} times its size.")
    for member in members:
        if not member.is_dir():
            name, fetch = f"{archive.name}/{member.filename}", partial(_unzip, open_archive, member)
            yield Source(name, member.file_size, str(member.CRC), fetch, modified=archive.modified)


def _unzip(open_archive: Callable[[], IO[bytes]], member: zipfile.ZipInfo) -> IO[bytes]:
    """By its entry as listed, whose checksum fails if the archive has since been replaced."""
    with open_archive() as file, zipfile.ZipFile(file) as archive:
        return spooled(archive.open(member))
