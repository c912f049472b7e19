"""Objects in S3 and Google Cloud Storage as sources."""

import re
from functools import partial
from typing import IO

from pyarrow import fs

from ltvtool.errors import InputError
from ltvtool.ingest.files.sources import Source, spooled
from ltvtool.object_stores import storage
from ltvtool.paths import is_data_file, matches_glob


def list_objects(url: str) -> list[Source]:
    """The object at a URL, or those under a prefix, or those that match a glob."""
    scheme, _, path = url.rstrip("/").partition("://")
    bucket = path.partition("/")[0]
    fixed = re.split(r"[*?\[]", path)[0]
    folder = path if fixed == path else fixed.rpartition("/")[0]
    try:
        objects = storage(scheme, bucket)
        found = [objects.get_file_info(folder)]
        if found[0].type == fs.FileType.Directory:
            found = [
                item
                for item in objects.get_file_info(fs.FileSelector(folder, recursive=True))
                if is_data_file(item.path.removeprefix(f"{folder}/"))
                and (fixed == path or matches_glob(item.path.split("/"), path.split("/")))
            ]
    except (OSError, ValueError) as error:
        raise InputError(f"{url} cannot be listed: {error}", "Check the credentials.") from None
    sources = [
        Source(
            f"{scheme}://{item.path}",
            item.size,
            f"{item.size}:{item.mtime_ns}",
            partial(_download, scheme, bucket, item.path),
            modified=(item.mtime_ns or 0) / 1e9,
        )
        for item in sorted(found, key=lambda item: item.path)
        if item.is_file
    ]
    if not sources:
        raise InputError(f"{url} holds no data files.", hint="Check the path.")
    return sources


def _download(scheme: str, bucket: str, path: str) -> IO[bytes]:
    return spooled(storage(scheme, bucket).open_input_stream(path, compression=None))
