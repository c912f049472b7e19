"""The column that says who churned: its usual headings, and which of its values mean churn."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells.numbers import BLANKS
from ltvtool.ingest.personal import masked
from ltvtool.ingest.tables.user_table import FLAGS, UserTable
from ltvtool.names import listed, snake_case, squeezed

_LEAVING = (
    r"churn(ed|er|ing)?|attrit(ed|ion)|exit(ed)?|cancel+(ed|ation)?|left|leaver?|lost|lapsed?"
    r"|inactive|terminat(ed|ion)|unsubscribed?|defected|dropout|closed|expired"
)
_STAYING = (
    r"active|stay(s|ed|er)?|retain(ed)?|retention|renew(s|ed|al)?|alive|existing|current|subscribed"
    r"|surviv(ed|or)|returned|loyal|joined"
)
_NEGATIONS = {"no", "non", "not", "never"}
_FILLERS = r"is|has|did|will|was|flag|label|status|value|target|ind|yn|customer|user|account|\d+\w?"
_OUTCOMES = ("target", "label", "y", "class", "outcome", "status")
_ANSWERS = (
    FLAGS
    | dict.fromkeys(["ja", "oui", "si", "sí", "sim", "wahr", "vrai"], True)
    | dict.fromkeys(["-1", "-1.0", "nein", "nee", "non", "não", "nao", "falsch", "faux"], False)
)


@dataclass(frozen=True)
class Target:
    """`--target COL`, or `COL=A,B` where those values mean churn."""

    column: str
    churn_values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, given: str, table: UserTable) -> "Target":
        if "=" not in given or table.find(given):
            return cls(given)
        column, _, values = given.partition("=")
        return cls(column, tuple(_plain(value) for value in values.split(",")))

    def read(self, table: UserTable) -> tuple[pl.Series, str]:
        """Who churned, null where a cell is blank, and what counted as churn in words."""
        column = table.require(self.column)
        text = table.text(column)
        values = [it for it in text.drop_nulls().unique().sort() if it.lower() not in BLANKS]
        meanings = {value: self._meaning(value, column) for value in values}
        if None in meanings.values():
            raise InputError(
                f"{table.name}: it is not clear which values of {column!r} mean churn. "
                f"It holds {listed(map(masked, values), 6)}.",
                hint=f"Name them, as in --target '{column}={masked(values[-1])}'.",
            )
        # A column that only marks the churners leaves the others blank.
        blank = False if self.churn_values and values and all(meanings.values()) else None
        churned = text.replace_strict(meanings, default=blank, return_dtype=pl.Boolean)
        marks = {_plain(value): value for value in values if meanings[value]}
        return churned, f"{column!r} being {listed(map(masked, marks.values()), 4)}"

    def _meaning(self, value: str, column: str) -> bool | None:
        if self.churn_values:
            return _plain(value) in self.churn_values
        if (answer := _ANSWERS.get(_plain(value))) is None:
            return speaks_of_leaving(value)
        return answer != (speaks_of_leaving(column) is False)


def speaks_of_leaving(text: str) -> bool | None:
    """True of `Exited` and `not_renewed`, False of `is_active`, and None if it does not say."""
    words = snake_case(text).split("_")
    leaves, stays = (any(re.fullmatch(it, word) for word in words) for it in (_LEAVING, _STAYING))
    return None if leaves == stays else leaves == _NEGATIONS.isdisjoint(words)


def headings_of_labels(columns: Iterable[str]) -> list[str]:
    """Those that may say who churned, likeliest first."""

    def rank(column: str) -> int | None:
        words = [it for it in snake_case(column).split("_") if not re.fullmatch(_FILLERS, it)]
        if (leaving := speaks_of_leaving(column)) is not None:
            return 2 * (not leaving) + (len(words) > 1)
        return 4 if not words and snake_case(column).endswith(_OUTCOMES) else None

    ranks = {name: 4 if squeezed(name) in _OUTCOMES else rank(name) for name in columns}
    known = {name: found for name, found in ranks.items() if found is not None}
    return sorted(known, key=known.__getitem__)


def likely_target(table: UserTable, headings: Sequence[str]) -> str | None:
    """The first of those columns that reads as labels, and has both outcomes."""
    for column in headings:
        try:
            if Target(column).read(table)[0].drop_nulls().n_unique() == 2:
                return column
        except InputError:
            continue
    return None


def _plain(value: str) -> str:
    return value.strip().casefold().removesuffix(".0").removesuffix(".")
