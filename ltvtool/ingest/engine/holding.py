"""Where frames wait between steps: in memory up to a budget, then in a nameless file on disk."""

import io
import os
import tempfile
import threading
import weakref
from dataclasses import dataclass
from typing import IO, Protocol

import polars as pl

from ltvtool.errors import OutputError


class Held(Protocol):
    def load(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class _InMemory:
    frame: pl.DataFrame

    def load(self) -> pl.DataFrame:
        return self.frame


@dataclass(frozen=True)
class _OnDisk:
    file: IO[bytes]
    offset: int
    size: int

    def load(self) -> pl.DataFrame:
        return pl.read_ipc_stream(os.pread(self.file.fileno(), self.size, self.offset))


def nameless_file() -> IO[bytes]:
    """A temporary file that the system frees however the process ends. It needs no closing."""
    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    stream = os.fdopen(descriptor, "r+b", closefd=False)
    weakref.finalize(stream, os.close, descriptor)
    return stream


class Holder:
    def __init__(self, budget_bytes: float) -> None:
        self._budget = budget_bytes
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def hold(self, frame: pl.DataFrame) -> Held:
        with self._lock:
            self._budget -= frame.estimated_size()
            if self._budget >= 0:
                return _InMemory(frame)
        buffer = io.BytesIO()
        frame.write_ipc_stream(buffer, compression="lz4")
        try:
            with self._lock:
                self._file = self._file or nameless_file()
                offset = self._file.tell()
                size = self._file.write(buffer.getbuffer())
                self._file.flush()
        except OSError as error:
            raise OutputError(
                f"Temporary data does not fit in {tempfile.gettempdir()}: {error.strerror}.",
                hint="Set TMPDIR to a folder on a disk with more room.",
            ) from None
        return _OnDisk(self._file, offset, size)
