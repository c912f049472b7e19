"""Which column says who the user is, where a table has several that might."""

from collections.abc import Sequence

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, says, words
from ltvtool.names import find_name

# Shared devices and merged accounts cross a few ids in any log.
_MOST_CROSSED = 0.25
_USUAL = (*USUAL["user"], *USUAL["email"])


def id_columns(names: Sequence[str]) -> list[str]:
    """Those headed like ids of users: the usual ones best first, then any others."""
    found: list[str] = []
    for spellings in (USUAL["user"], USUAL["email"]):
        while name := find_name([it for it in names if it not in found], spellings):
            found.append(name)
    return found + [it for it in names if it not in found and says(it, "headings", "person")]


def user_column(sample: Sample, free: list[str]) -> str | None:
    """The likeliest by its heading that is not blank. An e-mail address is the last resort."""
    named = id_columns(free)
    found = [name for name in named if find_name([name], _USUAL)]
    finer = [name for name in named if name not in found and _is_finer(sample, name, found)]
    found = finer[:1] + found
    if len(found) < 2:
        return next(iter(found), None)
    first, *others = [name for name in found if sample.values(name)] or found
    unlike_people = (*words("ids", "devices"), *words("ids", "groups"), *USUAL["email"])
    for other in others if not find_name([first], unlike_people) else ():
        if not find_name([other], unlike_people) and _differ(sample, first, other):
            raise InputError(
                f"{sample.table.name}: {first!r} and {other!r} tell people apart differently.",
                hint=f"Name those whose value you want, as in --user-col {other!r}.",
            )
    return first


def _is_finer(sample: Sample, name: str, found: list[str]) -> bool:
    """Whether it is the only id, or tells apart the people of an account."""
    if not found or find_name(found[:1], USUAL["email"]):
        return True
    if not find_name(found[:1], words("ids", "groups")):
        return False
    pairs = pl.DataFrame([sample.text(name), sample.text(found[0])]).drop_nulls().unique()
    return pairs.height > 0 and bool(pairs[name].is_unique().all())


def _differ(sample: Sample, first: str, other: str) -> bool:
    """Staff and customers cross each other, and a customer may be a firm with members."""
    pairs = pl.DataFrame([sample.text(first), sample.text(other)]).drop_nulls().unique()
    has_several, is_shared = (it.is_duplicated().sum() > _MOST_CROSSED * len(it) for it in pairs)
    may_be_firm = says(first, "headings", "buyer") and not says(other, "headings", "buyer")
    return has_several and (is_shared or may_be_firm)
