"""Temporary files, which the system frees however the process ends."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from ltvtool.errors import OutputError


def nameless_file() -> IO[bytes]:
    """It needs no closing."""
    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
    stream = os.fdopen(descriptor, "r+b", closefd=False)
    weakref.finalize(stream, os.close, descriptor)
    return stream


@contextmanager
def temporary_space() -> Iterator[None]:
    """Around writing to a temporary file: say where the room ran out."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Temporary data does not fit in {tempfile.tempdir or 'any folder'}: {error.strerror}.",
            hint="Set TMPDIR to a folder on a disk with more room.",
        ) from None
