"""Which column names the currency of the amounts, and what each currency is worth."""

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells import labels
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import plain, says, words


def currency_column(sample: Sample, free: list[str], amount: str, others: list[str]) -> str | None:
    """Of several, the one whose heading goes with the amount's: `local_price`, `local_currency`."""
    found = [name for name in free if _holds_currencies(sample, name)]

    def shared(name: str, other: str) -> int:
        return len(_own_words(name) & set(plain(other).split("_")))

    found = [
        name for name in found if all(shared(name, it) <= shared(name, amount) for it in others)
    ]
    found.sort(key=lambda name: (-shared(name, amount), len(_own_words(name))))
    if len(found) > 1 and not shared(found[0], amount) and _own_words(found[0]):
        first, second = (tidy_currencies(sample.text(name)) for name in found[:2])
        if (first != second).any():
            raise InputError(
                f"{sample.table.name}: is {amount!r} in {found[0]!r} or in {found[1]!r}?",
                hint=f"Name the right one, as in --currency-col {found[0]!r}.",
            )
    return next(iter(found), None)


def _own_words(heading: str) -> set[str]:
    parts = plain(heading).split("_")
    return {
        it
        for it in parts
        if it not in ("code", "name", "iso") and not says(it, "headings", "currency")
    }


def _holds_currencies(sample: Sample, name: str) -> bool:
    if not sample.has_text(name):
        return plain(name) in ("currency", "currency_id", "currency_code")
    values = tidy_currencies(sample.text(name).unique()).drop_nulls()
    if not says(name, "headings", "currency"):
        return (
            values.is_in(headings.CODES).all()
            and not values.is_in(words("currencies", "words")).all()
        )
    if values.str.contains("[0-9]").any():
        return not _own_words(name) - {"id"}
    # A `currency_type` may only tell real money from gems, which is a status's work.
    is_kind = says(name, "headings", "maybe_kind") and not values.is_in(headings.CODES).any()
    return not is_kind and not says(name, "currencies", "virtual")


def tidy_currencies(cells: pl.Series) -> pl.Series:
    codes = labels.tidy_text(cells).str.normalize("NFKC").str.strip_chars_end(".")
    return codes.replace(headings.SIGNS).str.to_uppercase()


def minor_unit_of(code: str) -> float:
    """What a payment API's whole number is worth: there are no cents in a yen."""
    if code in words("currencies", "without_decimals"):
        return 1.0
    return 0.001 if code in words("currencies", "with_three_decimals") else 0.01
