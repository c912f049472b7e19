"""Files that are copies of each other, as a second download or a rotated log leaves."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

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


def find_copies(sources: Sequence[Source]) -> list[Source]:
    """Only local files that share a size, or a name but for `.gz`, are read to find out."""
    local = [source for source in sources if source.size and not source.fetch]
    names = [re.sub(r"\.(gz|zstd?|bz2)$", "", source.name) for source in local]
    sharing = Counter([*names, *(source.size for source in local)])
    seen: dict[str, list[str]] = {}
    copies = []
    for source, name in zip(local, names, strict=True):
        if sharing[name] > 1 or sharing[source.size] > 1:
            twins = seen.setdefault(fingerprint(source), [])
            if any(is_same_place(twin, source.name) for twin in twins):
                copies.append(source)
            twins.append(source.name)
    return copies
