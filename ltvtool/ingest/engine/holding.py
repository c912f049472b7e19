"""Where frames wait between steps: in memory up to a budget, then in a nameless file on disk."""

import io
import os
import threading
from dataclasses import dataclass
from typing import IO, Protocol

import polars as pl

from ltvtool.ingest.files.temporary import nameless_file, temporary_space


class Held(Protocol):
    @property
    def bytes_in_memory(self) -> int: ...

    def load(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class _InMemory:
    frame: pl.DataFrame

    @property
    def bytes_in_memory(self) -> int:
        return int(self.frame.estimated_size())

    def load(self) -> pl.DataFrame:
        return self.frame


@dataclass(frozen=True)
class _OnDisk:
    file: IO[bytes]
    offset: int
    size: int
    bytes_in_memory: int = 0

    def load(self) -> pl.DataFrame:
        return pl.read_ipc_stream(os.pread(self.file.fileno(), self.size, self.offset))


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
        with self._lock, temporary_space():
            self._file = self._file or nameless_file()
            offset = self._file.tell()
            size = self._file.write(buffer.getbuffer())
            self._file.flush()
        return _OnDisk(self._file, offset, size)
