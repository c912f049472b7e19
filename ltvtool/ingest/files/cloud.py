"""Objects in S3 and Google Cloud Storage as sources."""

import mmap
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import IO, Any

import pyarrow
from pyarrow import fs

from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Source, spooled, zip_members
from ltvtool.ingest.files.temporary import nameless_file, temporary_space
from ltvtool.object_stores import storage
from ltvtool.paths import is_data_file, matches_glob, may_hold_data
from ltvtool.threads import in_threads

# Large beside the wait for each request, and together small beside the least memory limit.
_RANGE_BYTES = 8 << 20
_RANGES_AT_ONCE = 6


def list_objects(url: str, passed_over: list[str]) -> list[Source]:
    """The object at a URL, or those under a prefix, or those that match a glob."""
    scheme, _, path = url.rstrip("/").partition("://")
    try:
        found = sorted(_listed(scheme, path, passed_over), key=lambda item: item.path)
        sources = [source for item in found for source in _sources(scheme, item)]
    except (OSError, ValueError) as error:
        raise InputError(f"{url} cannot be listed: {error}", "Check the credentials.") from None
    if not sources:
        raise InputError(f"{url} holds no data files.", hint="Check the path.")
    return sources


def _listed(scheme: str, path: str, passed_over: list[str]) -> Iterator[Any]:
    """A bucket is never asked about itself, which takes more rights than reading its objects."""
    objects = _storage(scheme, path)
    fixed = re.split(r"[*?\[]", path)[0]
    if fixed == path and "/" in path and (item := objects.get_file_info(path)).is_file:
        yield item
        return
    folder = path if fixed == path else fixed.rpartition("/")[0]
    for item in objects.get_file_info(
        fs.FileSelector(folder, allow_not_found=True, recursive=True)
    ):
        if item.is_file and (fixed == path or matches_glob(item.path.split("/"), path.split("/"))):
            relative = item.path.removeprefix(f"{folder}/")
            if is_data_file(relative):
                yield item
            elif may_hold_data(relative):
                passed_over.append(f"{scheme}://{item.path}")


def _sources(scheme: str, item: Any) -> Iterator[Source]:
    fetch = partial(_download, scheme, item.path, _stamp(item))
    name, modified = f"{scheme}://{item.path}", (item.mtime_ns or 0) / 1e9
    source = Source(name, item.size, f"{item.size}:{item.mtime_ns}", fetch, modified=modified)
    if name.lower().endswith(".zip"):
        yield from zip_members(source, partial(_open_archive, scheme, item.path, _stamp(item)))
    else:
        yield source


def _stamp(item: Any) -> tuple[int, int]:
    """To the second, as a listing may give milliseconds that an object's own header lacks."""
    return item.size, (item.mtime_ns or 0) // 10**9


def _storage(scheme: str, path: str) -> Any:
    return storage(scheme, path.partition("/")[0])


def _open_archive(scheme: str, path: str, listed: tuple[int, int]) -> Any:
    """A handle with a position of its own, as members may be read side by side."""
    copy = _last_archive(scheme, path, listed)
    return pyarrow.BufferReader(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))


@lru_cache(maxsize=1)
def _last_archive(scheme: str, path: str, listed: tuple[int, int]) -> IO[bytes]:
    return _download(scheme, path, listed)


def _download(scheme: str, path: str, listed: tuple[int, int]) -> IO[bytes]:
    """The object as it was listed. Arrow reads one of GCS in a single request."""
    objects = _storage(scheme, path)
    copy, is_whole = (
        _in_ranges(objects, path)
        if scheme == "s3"
        else (spooled(objects.open_input_stream(path, compression=None)), True)
    )
    if not is_whole or _stamp(objects.get_file_info(path)) != listed:
        raise InputError(
            f"{scheme}://{path} was replaced while it was being read.", hint="Run it again."
        )
    return copy


def _in_ranges(objects: Any, path: str) -> tuple[IO[bytes], bool]:
    """Arrow cannot send If-Match, so this also tells whether the ETag stayed the same."""
    with temporary_space():
        copy = nameless_file()
    with objects.open_input_file(path) as remote:
        size, tags = remote.size(), remote.metadata()

        def read(start: int) -> bytes:
            return bytes(remote.read_at(min(_RANGE_BYTES, size - start), start))

        for block in in_threads(read, range(0, size, _RANGE_BYTES), _RANGES_AT_ONCE):
            with temporary_space():
                copy.write(block)
                copy.flush()
    if size <= _RANGE_BYTES:
        return copy, True
    with objects.open_input_file(path) as after:
        return copy, after.metadata() == tags
