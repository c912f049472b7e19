"""Which column says who the user is, where a table has several that might."""

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, says, words
from ltvtool.names import find_name

# Shared devices and merged accounts cross a few ids in any log.
_MOST_CROSSED = 0.25


def user_column(sample: Sample, free: list[str]) -> str | None:
    """The likeliest by its heading that is not blank. An e-mail address is the last resort."""
    found: list[str] = []
    for spellings in (USUAL["user"], USUAL["email"]):
        while name := find_name([it for it in free if it not in found], spellings):
            found.append(name)
    for name in free:
        if (
            name not in found
            and says(name, "headings", "person")
            and _is_finer(sample, name, found)
        ):
            found.insert(0, name)
            break
    if len(found) < 2:
        return next(iter(found), None)
    first, *others = [name for name in found if sample.values(name)] or found
    unlike_people = (*words("ids", "devices"), *words("ids", "groups"), *USUAL["email"])
    for other in others if not find_name([first], unlike_people) else ():
        if not find_name([other], unlike_people) and _are_crossed(sample, first, other):
            raise InputError(
                f"{sample.table.name}: {first!r} and {other!r} are ids of different people, such "
                "as staff and customers.",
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


def _are_crossed(sample: Sample, one: str, other: str) -> bool:
    """Whether each goes with several of the other, so that neither is part of the other."""
    pairs = pl.DataFrame([sample.text(one), sample.text(other)]).drop_nulls().unique()
    return all(ids.is_duplicated().sum() > _MOST_CROSSED * pairs.height for ids in pairs)
