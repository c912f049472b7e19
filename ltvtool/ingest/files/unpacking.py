"""A file's bytes, however it is compressed."""

import io
import lzma
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow

from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Content

MAX_LINE_BYTES = 1 << 20

_COUNTED_BYTES = 1 << 18  # They stay in the cache.

# By their first bytes, since a pipe has no name to go by.
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
}


def compression_of(content: Content) -> str | None:
    with _opened(content) as file:
        start = file.read_at(5, 0)
    return next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)


@contextmanager
def unpacked(content: Content) -> Iterator[IO[bytes]]:
    """The bytes from the file's start. Several readers may be under way at once."""
    with io.BufferedReader(arrow_stream(content)) as raw:
        if compression_of(content) != "xz":
            yield raw
            return
        with lzma.open(raw) as plain:
            yield plain


def arrow_stream(content: Content) -> Any:
    """The bytes as pyarrow reads them without Python, unpacked but for xz, which it lacks."""
    file, codec = _opened(content), compression_of(content)
    stream = file.get_stream(0, file.size())  # It keeps a position of its own.
    return stream if codec in (None, "xz") else pyarrow.CompressedInputStream(stream, codec)


def last_line(content: Content) -> bytes:
    """What follows a plain file's last line end. Compressed files mark their own end."""
    if compression_of(content):
        return b""
    with _opened(content) as file:
        size = min(file.size(), 1 << 16)
        tail: bytes = file.read_at(size, file.size() - size)
    return tail.rpartition(b"\n")[2].rpartition(b"\r")[2]


def count_line_ends(content: Content) -> int:
    """Line feeds or, in a file with none, carriage returns."""

    def count(mark: str) -> int:
        with unpacked(content) as raw:
            blocks = iter(partial(raw.read, _COUNTED_BYTES), b"")
            found = (np.count_nonzero(np.frombuffer(it, np.uint8) == ord(mark)) for it in blocks)
            return int(sum(found))

    return count("\n") or count("\r")


def line_too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line of over 1 MB, which is past the limit.",
        hint="A quote that is never closed would make one, and so would a file that is no table.",
    )


def _opened(content: Content) -> Any:
    path = content if isinstance(content, Path) else f"/dev/fd/{content.fileno()}"
    return pyarrow.OSFile(os.fsencode(path))
