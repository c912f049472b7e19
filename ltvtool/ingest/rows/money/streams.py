"""Income in several columns, such as `iap_revenue` and `dlc_revenue`, with or without a total."""

import polars as pl

from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.headings import has
from ltvtool.ingest.rows.money.looks import SAME_SALE, agree, are_whole, mostly
from ltvtool.ingest.rows.money.questions import which_is_revenue
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import pattern


def is_stream(name: str) -> bool:
    return headings.is_income(name) and not has(name, "unit_price") and bool(_source(name))


def income_streams(
    sample: Sample, first: str, streams: list[str], ads: pl.Series | None
) -> list[str]:
    """Each source of income once, whether or not `first` is their total."""
    if first in streams:
        return each_once(sample, [first, *(name for name in streams if name != first)])
    apart = each_once(sample, streams)
    total = sample.amounts(first)
    parts = total_of(sample, apart)
    if ads is not None and (ads != 0).any() and agree(total, parts + ads):
        return apart
    outside = []
    for name in apart:
        amounts = sample.amounts(name)
        if not has(name, "income") and are_whole(amounts) and not are_whole(total):
            continue  # A `purchase_amount` in coins, beside the revenue.
        if mostly(total.filter(amounts != 0) == 0):
            outside.append(name)
        elif (amounts.abs() > total.abs() * SAME_SALE[1]).any():
            raise which_is_revenue(sample, first, name)
    return [first, *outside]


def each_once(sample: Sample, names: list[str]) -> list[str]:
    """Without those that hold an earlier one's money again, net or in another currency."""
    apart: list[str] = []
    for name in names:
        amounts = sample.amounts(name)
        if not any(
            _source(name) == _source(it) or agree(amounts, sample.amounts(it)) for it in apart
        ):
            apart.append(name)
    wholes = [it for it in apart if agree(sample.amounts(it) * 2, total_of(sample, apart))]
    return wholes[:1] if len(apart) > 2 and wholes else apart


def total_of(sample: Sample, names: list[str]) -> pl.Series:
    return sum(map(sample.amounts, names), start=pl.zeros(sample.rows.height, eager=True))


def _source(heading: str) -> set[str]:
    """The words that say where income comes from, as `dlc` does in `dlc_revenue`."""
    generic = ("income", "money", "part", "total", "hundredths", "millionths")
    own = {word for word in headings.stem(heading).split("_") if not _is_any(word, generic)}
    return own - {"event", "daily", "in"}


def _is_any(word: str, kinds: tuple[str, ...]) -> bool:
    return any(pattern("amounts", kind).fullmatch(word) for kind in kinds)
