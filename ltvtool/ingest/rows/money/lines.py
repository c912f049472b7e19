"""Whether rows that share an order are its lines, to be added up, or repeat its total."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells.labels import as_text
from ltvtool.ingest.files.batches import FILE
from ltvtool.ingest.rows.money.amounts import Amounts
from ltvtool.ingest.rows.money.headings import has, is_unit_price
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import NOBODY, NOBODY_PATTERN, words

# So many orders whose lines all cost the same, at different prices, are no coincidence.
_ENOUGH_ORDERS = 5
# Below this share of orders, equal rows with nothing to tell them apart were delivered twice.
_RARE = 0.05
_NEARLY_ALL = 0.9
_NO_KEY = (*NOBODY, *words("ids", "no_key"))


@dataclass(frozen=True)
class Lines:
    are_baskets: bool = False  # One order or transaction can be several rows of one moment.
    repeat_total: bool = False
    repeat_refund: bool = False
    refund_on_unpriced: bool = False  # The total is on one line, and the refund on them all.


def find_lines(sample: Sample, roles: dict[str, str], amounts: Amounts, labels: list[str]) -> Lines:
    """`labels` are the columns of events and statuses: rows that differ there are not lines."""
    revenue, asked = roles["revenue"], sample.table.options.amount_per
    keys = [roles[it] for it in ("order", "transaction") if it in roles]
    if not keys:
        is_total = has(revenue, "of_order") and has(revenue, "total") and "item" in roles
        return Lines(repeat_total=asked == "order" or (is_total and not asked))
    price = next(filter(is_unit_price, amounts.passed_over), None)
    compared = {part: roles.get(part) for part in ("revenue", "item", "refund")} | {"price": price}
    together = [roles["user"], *keys, roles["time"], *labels]
    together += [roles["version"]] if "version" in roles else []
    is_per_line = asked == "line" or is_unit_price(revenue) or has(revenue, "of_line")
    sample = sample.further([*together, *filter(None, compared.values())])
    rows = _rows_by_order(sample, [FILE, *together], keys[0], compared)
    priced = rows.filter(pl.col("amount") > 0)
    n_orders = priced["order"].n_unique()
    orders = (
        priced.filter(pl.col("order").is_duplicated())
        .group_by("order")
        .agg(pl.col(*compared).n_unique(), pl.col("amount", "is_refunded").max())
    )
    n_equal = int((orders["revenue"] == 1).sum())
    are_equal = n_equal >= _NEARLY_ALL * orders.height
    have_items = bool((orders["item"] > 1).any())
    if asked or is_per_line or not are_equal:
        is_total = asked == "order"
    elif has(revenue, "of_order") or not orders.height:
        is_total = has(revenue, "of_order")
    elif has(revenue, "total") or (orders["price"] > 1).any():
        is_total = True
    elif "transaction" in roles and not have_items:
        is_total = False  # Equal rows of a transaction were sent again, and count once anyway.
    elif orders.height > 1 and orders["amount"].n_unique() == 1 and have_items:
        is_total = False  # Everything has one price.
    elif orders.height >= _ENOUGH_ORDERS or (orders.height < _RARE * n_orders and not have_items):
        is_total = True
    else:
        raise InputError(
            f"{sample.table.name}: the rows of an order all hold the same {revenue!r}. Is that "
            "the order's total, or the amount of each line?",
            hint="Say which, with --amount-per order or --amount-per line.",
        )
    refunded = orders.filter(pl.col("is_refunded"), pl.col("revenue") > 1)
    unpriced = rows.filter(pl.col("amount") == 0, pl.col("is_refunded"))
    return Lines(
        refund_on_unpriced=unpriced.join(priced, on=["order", "refund"], how="semi").height > 0,
        are_baskets=not is_total and (have_items or n_equal < orders.height or asked == "line"),
        repeat_total=is_total,
        repeat_refund=is_total or (refunded.height > 0 and bool((refunded["refund"] == 1).all())),
    )


def _rows_by_order(
    sample: Sample, together: list[str], key: str, compared: dict[str, str | None]
) -> pl.DataFrame:
    """The rows that have an id. Those alike in `together` share an `order`."""
    revenue, refund = compared["revenue"], compared["refund"]
    named = pl.selectors.by_name
    rows = sample.rows.select(
        pl.struct(named(*together)).hash().alias("order"),
        *((named(it) if it else pl.lit(0)).alias(part) for part, it in compared.items()),
        amount=sample.amounts(revenue) if revenue else 0,
        is_refunded=sample.amounts(refund) != 0 if refund else False,
    )
    return rows.filter(real_keys(sample.rows[key]).is_not_null())


def shared_keys(sample: Sample, roles: dict[str, str]) -> frozenset[str]:
    """A word such as `offline` that stands for the ids of several users' orders is none."""
    found: set[str] = set()
    for column in filter(None, map(roles.get, ("order", "transaction"))):
        pairs = pl.DataFrame({"user": sample.text(roles["user"]), "key": sample.text(column)})
        keys = pairs.drop_nulls().unique()["key"]
        found.update(keys.filter(keys.is_duplicated() & ~keys.str.contains("[1-9]")))
    return frozenset(found)


def real_keys(keys: pl.Series, shared: Collection[str] = ()) -> pl.Series:
    """Ids of orders as text, and null for what stands in where there is none: `N/A`, `0`, `-`."""
    keys = as_text(keys).str.strip_chars()
    odd = (~keys.str.contains("[1-9]")).arg_true()
    lower = keys.gather(odd).str.to_lowercase()
    is_none = lower.is_in([*_NO_KEY, *map(str.lower, shared)]) | lower.str.contains(
        rf"^[\W0]*$|{NOBODY_PATTERN}"
    )
    return keys.scatter(odd.filter(is_none), None)
