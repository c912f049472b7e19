"""What a column of numbers looks like, alone or beside another: prices, counts, the same sales."""

import polars as pl

_NEARLY_ALL = 0.95
# Tax, shipping, a fee or a discount seldom halves or doubles the amount of a sale.
SAME_SALE = (0.5, 2.0)
# Packs of gems hold dozens and up, where people buy a few units of a thing.
_LEAST_PACK_SIZE = 50


def agree(one: pl.Series, other: pl.Series) -> bool:
    """Equal, but for rounding, on nearly all the rows where either has an amount."""
    is_close = (one - other).abs() <= 0.011 + 0.001 * one.abs()
    return mostly(is_close.filter((one != 0) | (other != 0)))


def mostly(holds: pl.Series) -> bool:
    return len(holds) > 0 and holds.sum() >= _NEARLY_ALL * len(holds)


def are_whole(amounts: pl.Series) -> bool:
    return bool((amounts == amounts.round()).all())


def is_in_cents_steps(amounts: pl.Series) -> bool:
    return bool(((amounts * 100 - (amounts * 100).round()).abs() < 1e-3).all())


def end_like_prices(amounts: pl.Series) -> bool:
    endings = (amounts.filter(amounts != 0).abs() * 100).round() % 100
    return is_in_cents_steps(amounts) and endings.is_in([49.0, 95.0, 99.0]).sum() > len(endings) / 2


def are_packs(many: pl.Series, price: pl.Series) -> bool:
    """Whether a count is large and grows in step with the price, as gems in a pack do."""
    both = (many > 0) & (price > 0)
    if not both.any() or many.filter(both).median() < _LEAST_PACK_SIZE:  # type: ignore[operator]
        return False
    packs = pl.DataFrame({"many": many, "price": price}).filter(both).unique().sort("price", "many")
    return packs["price"].n_unique() > 1 and packs["many"].is_sorted()
