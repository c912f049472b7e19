"""Settings of the whole process, which only a program, and not the library, may choose."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
_CORES_PER_HEAP = 4  # Chosen: with many more, threads would wait for its lock.


@contextmanager
def tuned(threads: int | None) -> Iterator[None]:
    """Enter before numpy, polars and pyarrow load: each reads its settings once."""
    # The matrices here are small, and a sum that BLAS splits depends on how many threads it has.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if threads is not None:
        os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    _reuse_freed_memory(threads or os.cpu_count() or 1)
    # Imports make many objects and no garbage: looking through them again and again takes 0.1 s,
    # and as long again at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A thread that is back from parsing would wait 5 ms for one that is running Python.
    sys.setswitchinterval(0.0005)
    usual_hook, sys.unraisablehook = sys.unraisablehook, _unless_undecodable
    sys.meta_path.insert(0, finder := _Unwanted())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.unraisablehook = usual_hook


def _reuse_freed_memory(cores: int) -> None:
    """By default each thread has a heap in each library, and large blocks go back to the system.

    A batch is made on one thread and freed on another, so the same pages would be fetched many
    times over, at a fifth of the time of reading a log.
    """
    # Polars' heap. A parent process that uses polars hands down its own settings; later ones win.
    inherited = os.environ.get("_RJEM_MALLOC_CONF", "")
    os.environ["_RJEM_MALLOC_CONF"] = f"{inherited},narenas:1,dirty_decay_ms:5000".lstrip(",")
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "1")  # Of Parquet, waiting decoded.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, -(-cores // _CORES_PER_HEAP))
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def _unless_undecodable(unraisable: Any) -> None:
    """Pyarrow prints this of a ragged row, and then raises the error that is reported."""
    if unraisable.exc_type is not UnicodeDecodeError:
        sys.__unraisablehook__(unraisable)


class _Unwanted:
    """LightGBM loads these wherever they are installed, in up to a second. No command uses them."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name in ("pandas", "sklearn"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
