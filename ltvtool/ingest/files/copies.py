"""Files that are copies of each other, as a second download or a rotated log leaves."""

import hashlib

from ltvtool.ingest.files.formats import reading
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.files.unpacking import unpacked
from ltvtool.ingest.rows.spellings import are_split_by_event


def fingerprint(source: Source) -> str:
    """The SHA-256 of the content, decompressed."""
    with reading(source.name), unpacked(source.content()) as raw:
        return str(hashlib.file_digest(raw, "sha256").hexdigest())  # type: ignore[call-overload]


def is_same_place(one: str, other: str) -> bool:
    """Equal bytes under another partition, or as another kind of event, are other rows."""
    return Source(one).partition == Source(other).partition and not are_split_by_event([one, other])
