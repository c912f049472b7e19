"""Writing to stdout and stderr, either of which may be a closed pipe or a full disk."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from ltvtool.errors import OutputError
from ltvtool.wording import printable

MAX_WIDTH = 100


@contextmanager
def writing_to(stream: TextIO) -> Iterator[None]:
    """A reader that has seen enough, as `head` does, is no failure. Any other fault is."""
    try:
        yield
        stream.flush()
    except OSError as error:
        # What is still buffered would fail again, and noisily, when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            name = "standard output" if stream is sys.stdout else "standard error"
            raise OutputError(f"Cannot write to {name}: {error.strerror or error}.") from error


def say(message: str, label: str = "") -> None:
    """A message on stderr, wrapped only for a terminal: a log is easier to search unwrapped."""
    lines = [printable(line) for line in message.split("\n")]
    lines[0] = f"{label}: {lines[0]}" if label else lines[0]
    if sys.stderr.isatty():
        wrapper = textwrap.TextWrapper(
            min(shutil.get_terminal_size().columns, MAX_WIDTH),
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines = [wrapper.fill(line) for line in lines]
    with suppress(OutputError), writing_to(sys.stderr):
        sys.stderr.write("\n  ".join(lines) + "\n")
