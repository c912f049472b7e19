"""A file's bytes, however it is compressed."""

import bz2
import gzip
import io
import lzma
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow

from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Content

MAX_LINE_BYTES = 1 << 20

# By their first bytes, since a pipe has no name to go by.
_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: io.BufferedReader(pyarrow.CompressedInputStream(raw, "zstd")),
}


@contextmanager
def unpacked(content: Content) -> Iterator[IO[bytes]]:
    """The bytes from the file's start. Several readers may be under way at once."""
    with _opened(content) as raw:
        start = raw.peek()
        yield next((it(raw) for magic, it in _CODECS.items() if start.startswith(magic)), raw)


def is_compressed(content: Content) -> bool:
    with _opened(content) as raw:
        return raw.peek().startswith(tuple(_CODECS))


def line_too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line of over 1 MB, which is past the limit.",
        hint="A quote that is never closed would make one, and so would a file that is no table.",
    )


def _opened(content: Content) -> io.BufferedReader:
    return (
        content.open("rb")
        if isinstance(content, Path)
        else io.BufferedReader(_OwnPosition(content))
    )


class _OwnPosition(io.RawIOBase):
    """Reads a temporary file, which has no name to open again, without moving or closing it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = os.preadv(self._file.fileno(), [buffer], self._position)
        self._position += size
        return size
