"""Which files a folder or a glob stands for. Inputs are found, and outputs kept apart, by these."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

STORE_MANIFEST = "ltvtool-store.json"
STORE_PART = "[0-9a-f]" * 64 + ".*"  # In a store's folder `parts`.

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".json", ".jsonl", ".ndjson", ".xlsx"}
_PACKED_SUFFIXES = {".gz", ".zst", ".zstd", ".bz2", ".xz", ".zip"}
_NOTES = {"readme", "license", "licence", "notes", "changelog"}
_NOT_DATA_SUFFIXES = {
    *(".md", ".rst", ".html", ".pdf", ".png", ".jpg", ".svg", ".crc", ".md5", ".sha256"),
    *(".toml", ".yaml", ".yml", ".ini", ".py", ".ipynb", ".r", ".sh", ".sql", ".model"),
}


def is_data_file(relative: str) -> bool:
    """False for what sits beside the data in a folder: markers, notes and hidden files."""
    path = Path(relative)
    # A rotated log is `events.csv.1` or `events.csv-20240131`.
    suffix = Path(re.sub(r"(?<=[a-z])[-.][-\d]+$", "", path.name.lower())).suffix
    is_bare_part = not suffix and any(character.isdigit() for character in path.name)
    return not _is_hidden(path) and (is_bare_part or suffix in _TABLE_SUFFIXES | _PACKED_SUFFIXES)


def may_hold_data(relative: str) -> bool:
    """Whether a file that is not read, such as `events.csv.lz4`, is worth telling the user of."""
    path = Path(relative.lower())
    is_note = path.stem in _NOTES or path.suffix in _NOT_DATA_SUFFIXES or not path.suffix
    return not (_is_hidden(path) or is_note)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def is_store(item: object) -> bool:
    """One that has lost its manifest too: its parts must never pass for a log's files."""
    return isinstance(item, str | Path) and (
        Path(item, STORE_MANIFEST).is_file() or any(Path(item, "parts").glob(STORE_PART))
    )


def matches_glob(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As a shell would: `*` stays within one folder, and `**` crosses any number."""
    if not parts or not pattern:
        return not pattern
    if pattern[0] == "**":
        return any(matches_glob(parts[skip:], pattern[1:]) for skip in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and matches_glob(parts[1:], pattern[1:])
