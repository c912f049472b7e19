"""Names as people spell them: `User ID`, `userId` and `{user_id}` are one name."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_NAMES_KEPT = 4_096  # Each search of a header spells all its names again.


@lru_cache(_NAMES_KEPT)
def squeezed(name: str) -> str:
    """Only the letters and digits, in lower case: what two spellings of a name share."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


@lru_cache(_NAMES_KEPT)
def snake_case(name: str) -> str:
    """The spelling that a user's column has in our tables."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", words.casefold()))


def find_name(names: Iterable[str], spellings: Iterable[str]) -> str | None:
    """The name that matches the earliest spelling. `user.country` also answers to `country`."""
    names = list(names)[::-1]
    whole = {squeezed(name): name for name in names}
    leaves = {squeezed(name.rpartition(".")[2]): name for name in names}
    keys = [squeezed(spelling) for spelling in spellings]
    return next((known[key] for known in (whole, leaves) for key in keys if key in known), None)


def listed(names: Iterable[str], most: int = 12) -> str:
    """Some of a user's names or values, for a message."""
    names = list(names)
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
