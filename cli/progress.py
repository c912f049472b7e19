"""Progress bars on stderr, where that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ltvtool.progress import listener
from ltvtool.wording import printable


@contextmanager
def showing_progress(wanted: bool) -> Iterator[None]:
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    tasks: dict[tuple[int, str], TaskID] = {}

    def show(label: str, done: int, total: int | None) -> None:
        key = (threading.get_ident(), label)  # Jobs side by side may be at the same step.
        if key not in tasks:
            tasks[key] = bars.add_task(printable(label), total=total)
        bars.update(tasks[key], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(key))

    token = listener.set(show)
    try:
        with bars:
            yield
    finally:
        listener.reset(token)
