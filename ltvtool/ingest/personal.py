"""Personal details: known by heading or by value, and kept out unless `--attribute` names them."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources

import polars as pl

from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.dates import looks_like_dates
from ltvtool.ingest.cells.numbers import BLANKS
from ltvtool.ingest.rows.spellings import USUAL
from ltvtool.names import find_name, listed, snake_case
from ltvtool.options.reading import ReadOptions

PERSONAL = "personal"  # The part that such a column plays in an Audit.
HIDDEN = "(hidden)"

_ROWS_JUDGED = 5_000
_VALUES_JUDGED = 200
_CHARACTERS_JUDGED = 200
_FLAGS = {"true", "false", "yes", "no", "t", "f", "y", "n", "0", "1"}
# Chosen so that place names, of which a few are also people's, stay well below them.
_SHARE_OF_FULL_NAMES = 0.3
_SHARE_OF_SINGLE_NAMES = 0.6
# Fewer users than this may all differ in an ordinary attribute.
_LEAST_USERS = 20
_SHARE_SINGLED_OUT = 0.8
_LIKE_A_NAME = re.compile(r"[^\W\d_]+(?:[ .,'\u2019-]+[^\W\d_]+){0,3}\.?")
_LIKE_A_PHONE = re.compile(r"[2-9]\d{9}|[1-9]\d{10,11}")  # Ten digits from 1 are epoch seconds.


@dataclass(frozen=True)
class _Detail:
    name: str
    heading: str
    holding: str = ""
    value: str | None = None
    share: float = 0.2
    vague: bool = False


@dataclass(frozen=True)
class _Vocabulary:
    details: list[_Detail]
    things: set[str]
    names: set[str]
    suffix: str


def personal_detail(heading: str, cells: pl.Series, users: pl.Series | None = None) -> str | None:
    """What personal detail a column holds, such as "names", judged by some of its cells.

    With the `users` of those cells, text that singles users out is known whatever it says.
    """
    if cells.dtype.is_nested():
        return None
    rows = cells.is_not_null().arg_true()
    rows = rows.gather_every(len(rows) // _ROWS_JUDGED + 1)
    cells, users = cells.gather(rows), None if users is None else users.gather(rows)
    distinct = labels.as_text(cells.unique(maintain_order=True).head(_VALUES_JUDGED))
    values = [value.strip()[:_CHARACTERS_JUDGED] for value in distinct.drop_nulls()]
    values = [value for value in values if value.lower() not in BLANKS]
    if values and {value.lower() for value in values} <= _FLAGS:
        return None
    is_of_things = not _vocabulary().things.isdisjoint(_words(heading))
    if found := _by_heading(heading, values) or _by_values(values, is_of_things):
        return found
    if is_of_things or not values:
        return None
    if _words(heading)[-1:] != ["id"] and _share(_LIKE_A_PHONE.fullmatch, values) == 1:
        return "phone numbers" if len(set(map(len, values))) <= 2 < len(values) else None
    is_text = _share(re.compile(r"[^\W\d_]{2}").search, values) > 0.5
    if is_text and _singles_out(cells, users) and not looks_like_dates(pl.Series(values)):
        return "a value per user"
    return None


def tidy_for(name: str, options: ReadOptions) -> Callable[[pl.Series], pl.Series]:
    """How an attribute's values are tidied: all stay if it was asked for."""
    return labels.tidy_text if is_asked_for(name, options) else _without_contacts


def is_asked_for(name: str, options: ReadOptions) -> bool:
    return find_name([name], options.attribute) is not None


def names_people(column: str, value: str, id_columns: Iterable[str]) -> bool:
    """Whether a `--where` on this column and value picks out particular people."""
    if find_name([column], [*USUAL["user"], *id_columns]):
        return True
    words = _words(column)
    is_id = words[-1] in ("id", "uuid") and _vocabulary().things.isdisjoint(words)
    return is_id or personal_detail(column, pl.Series(value.split(","))) is not None


def masked(text: str, heading: str = "") -> str:
    return HIDDEN if text and personal_detail(heading, pl.Series([text])) else text


def quoted(cell: object, heading: str = "") -> str:
    """A cell as a message may show it."""
    text = masked("" if cell is None else str(cell), heading)
    return text if text == HIDDEN else repr(text[:40])


def listed_columns(names: Iterable[str]) -> str:
    """Headings as a message may show them: in a file with no header, they are someone's row."""
    return listed(map(masked, names))


def _without_contacts(values: pl.Series) -> pl.Series:
    """An ordinary attribute's values, less the odd one with an e-mail address or a phone number."""
    text = labels.tidy_text(values)
    suspects = text.filter(text.str.contains(r"@|%40|[0-9]{3}[^0-9]{1,2}[0-9]{3}|^\+"))
    found = [value for value in suspects if _by_values([value[:_CHARACTERS_JUDGED]], True)]
    return text.replace(found, [HIDDEN] * len(found)) if found else text


@cache
def _vocabulary() -> _Vocabulary:
    read = tomllib.loads(resources.files(__package__).joinpath("personal.toml").read_text("utf-8"))
    return _Vocabulary(
        [_Detail(**detail) for detail in read["detail"]],
        set(read["things"].split()),
        set(read["names"].split()),
        rf"(_({'|'.join(read['suffixes'].split())})|_?\d+|_column)$",
    )


def _words(text: str) -> list[str]:
    """In lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text)
    return snake_case("".join(it for it in letters if not unicodedata.combining(it))).split("_")


def _by_heading(heading: str, values: Sequence[str]) -> str | None:
    vocabulary = _vocabulary()
    stems = ["_".join(_words(heading))]
    while (stem := re.sub(vocabulary.suffix, "", stems[-1])) != stems[-1]:
        stems.append(stem)
    for detail in vocabulary.details:
        is_named = any(re.fullmatch(detail.heading, stem) for stem in stems)
        if is_named and (not values or any(re.search(detail.holding, it) for it in values)):
            return detail.name
    return None


def _by_values(values: Sequence[str], is_of_things: bool) -> str | None:
    if not values:
        return None
    for detail in _vocabulary().details:
        if detail.value is None or (detail.vague and is_of_things):
            continue
        if _share(re.compile(detail.value).search, values) >= detail.share:
            return detail.name
    return "names" if not is_of_things and _are_names(values) else None


def _are_names(values: Sequence[str]) -> bool:
    known = _vocabulary().names
    named = [
        words
        for words in map(_words, filter(_LIKE_A_NAME.fullmatch, values))
        if not known.isdisjoint(words)
    ]
    n_full = sum(len(words) > 1 for words in named)
    return n_full >= _SHARE_OF_FULL_NAMES * len(values) or len(named) >= max(
        3, _SHARE_OF_SINGLE_NAMES * len(values)
    )


def _singles_out(cells: pl.Series, users: pl.Series | None) -> bool:
    if users is None:
        return False
    pairs = pl.DataFrame({"user": users, "value": cells}).drop_nulls().unique()
    is_own = pairs["value"].is_unique()
    return pairs["user"].n_unique() >= _LEAST_USERS and is_own.sum() >= (
        _SHARE_SINGLED_OUT * pairs.height
    )


def _share(matches: Callable[[str], object], values: Sequence[str]) -> float:
    return sum(bool(matches(value)) for value in values) / len(values)
