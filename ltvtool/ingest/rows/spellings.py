"""The usual names of columns, events and statuses, as `vocabulary.toml` lists them."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import resources
from pathlib import PurePath

from ltvtool.names import snake_case, squeezed

VOCABULARY = tomllib.loads(
    resources.files(__package__).joinpath("vocabulary.toml").read_text("utf-8")
)

_LONGEST_NAME = 80  # Longer text is prose, and would only slow the patterns down.
_WORD_EDGES = str.maketrans({"<": "(?<![^_])", ">": "(?![^_])"})


def words(section: str, key: str) -> tuple[str, ...]:
    return tuple(VOCABULARY[section][key].split())


USUAL = {role: words("columns", role) for role in VOCABULARY["columns"]}
USUAL_EVENTS = {kind: tuple(map(squeezed, words("events", kind))) for kind in VOCABULARY["events"]}

# Ids that exporters write for "nobody", and those that may be either that or one real user.
NOBODY = words("ids", "nobody")
NOBODY_PATTERN = r"^(\(not set\)|\(null\)|<na>|-|0{8}(-0{4}){3}-0{12})$"
MAYBE_NOBODY = re.compile(r"0+|-1|na|default|test|9{6,}", re.IGNORECASE)

# Columns that describe the file or the user's whole life, not the event: never features.
NOT_A_FEATURE = re.compile(
    r"(unnamed|column|level(?=_0$)|index_level)?_?\d*|index|row"
    r"|(.*_)?(uuid|guid|ts|at|date|datetime|timestamp|email|ip)"
    r"|(first_|last_|full_|user_?|nick_?)?name|phone|address"
    r"|((event|session|insert|row|message|request|user|device|player|customer|account)_?)?id"
    r"|year|month|week|day|dt|hour|part|partition|shard|bucket|batch|.*_column_\d+"
    r"|(.*_)?(ltv|clv|lifetime|churned)(_.*)?|total_(spend|spent|revenue)"
)
# Digits that are a label, not a quantity.
A_LABEL = re.compile(r"(.*_)?(id|version|code|zip|postcode|campaign|variant|build)")

_TABLE_HEADINGS = "retention period cohort users installs frequency recency channel country cost"
_HEADINGS = {
    squeezed(name) for names in [*USUAL.values(), _TABLE_HEADINGS.split()] for name in names
} | {"price"}
_PERIOD_HEADING = re.compile(r"(d|day|w|week|m|month|retention)\d+")

_EVENT_OF_FILE = {
    "refund": "refund",
    "refunded": "refund",
    "ad": "ad_revenue",
    "failed": "payment_failed",
    "cancelled": "cancellation",
}


def without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    accents = dict.fromkeys(map(ord, filter(unicodedata.combining, set(letters))))
    return unicodedata.normalize("NFC", letters.translate(accents))


@lru_cache(maxsize=20_000)
def plain(name: str) -> str:
    """The spelling in which names meet the vocabulary's patterns."""
    return snake_case(without_accents(name[:_LONGEST_NAME]))


@cache
def pattern(section: str, key: str) -> re.Pattern[str]:
    return re.compile(without_accents("|".join(words(section, key))).translate(_WORD_EDGES))


def says(name: str, section: str, key: str) -> bool:
    """Whether a heading or a value matches one entry of the vocabulary."""
    return pattern(section, key).search(plain(name)) is not None


@lru_cache(maxsize=20_000)
def meaning_of(label: str) -> str | None:
    """What an event or a status says of its money: a key of the vocabulary's [meanings]."""
    meaning = next((key for key in VOCABULARY["meanings"] if says(label, "meanings", key)), None)
    if says(label, "patterns", "negation"):  # "Not paid", "not returned".
        if meaning in ("sale", "step"):
            return "pending" if meaning == "sale" and not says(label, "meanings", "ad") else None
        return "neutral" if meaning in ("refund", "refunded", "cancelled") else meaning
    return meaning


def is_usually_passive(event: str) -> bool:
    return squeezed(event) in USUAL_EVENTS["passive"] or says(event, "patterns", "server_events")


def is_usual_heading(cell: str) -> bool:
    name = squeezed(cell[:_LONGEST_NAME])
    return name in _HEADINGS or _PERIOD_HEADING.fullmatch(name) is not None


def event_of_file(name: str) -> str | None:
    """What the rows of `sessions.csv` or `refunds/day1.csv` are, should they not say."""
    path = PurePath(name)
    stem = path.name.partition(".")[0]
    folders = [part for part in path.parent.parts if "=" not in part][-1:]
    for part in [stem] if says(stem, "patterns", "whole_log") else [stem, *folders]:
        if "session" in part.lower():
            return "session_start"
        is_plain = part == stem or plain(part).count("_") < 2
        event = _EVENT_OF_FILE.get(meaning_of(part) or "")
        if event and is_plain and not says(part, "patterns", "several_kinds"):
            return event
        if says(part, "patterns", "sales_file"):
            return "purchase"
    return None


def are_split_by_event(file_names: Iterable[str]) -> bool:
    # Years of daily files differ only in their digits, which say nothing of events.
    names = {re.sub("[0-9]", "0", name) for name in file_names}
    return len(set(map(event_of_file, names))) > 1
