"""Whether rows that share an order are its lines, to be added up, or repeat its total."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.cells.labels import as_text
from ltvtool.ingest.files.batches import FILE
from ltvtool.ingest.rows.money.amounts import Amounts
from ltvtool.ingest.rows.money.headings import has, is_unit_price, may_be_amount
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import (
    A_LABEL,
    NOBODY,
    NOBODY_PATTERN,
    NOT_A_FEATURE,
    meaning_of,
    plain,
    says,
    words,
)

# So many orders whose lines all cost the same, at different prices, are no coincidence.
_ENOUGH_ORDERS = 5
# Below this share of orders, equal rows with nothing to tell them apart were delivered twice.
_RARE = 0.05
_NEARLY_ALL = 0.9
_NO_KEY = (*NOBODY, *words("ids", "no_key"))


@dataclass(frozen=True)
class OrderLines:
    """How a table spreads an order over its rows."""

    are_baskets: bool = False  # One order or transaction can be several rows of one moment.
    repeat_total: bool = False
    repeat_refund: bool = False
    refund_on_unpriced: bool = False  # The total is on one line, and the refund on them all.


def find_lines(
    sample: Sample, roles: dict[str, str], amounts: Amounts, labels: list[str]
) -> OrderLines:
    """`labels` are the columns of events and statuses: rows that differ there are not lines."""
    revenue, asked = roles["revenue"], sample.table.options.amount_per
    keys = [roles[it] for it in ("order", "transaction") if it in roles]
    if not keys and (asked or "item" not in roles or is_unit_price(revenue)):
        return OrderLines(repeat_total=asked == "order")
    price = next(filter(is_unit_price, amounts.passed_over), None)
    compared = {part: roles.get(part) for part in ("revenue", "item", "refund")} | {"price": price}
    together = [roles["user"], *keys, roles["time"], *labels]
    together += [roles["version"]] if "version" in roles else []
    is_per_line = asked == "line" or is_unit_price(revenue) or has(revenue, "of_line")
    sample = sample.further([*together, *filter(None, compared.values())])
    rows = _rows_by_order(sample, [FILE, *together], [*keys, roles["time"]][0], compared)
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
    if not keys:  # Two rows of one moment may be two orders, so only plain evidence counts.
        is_usual = orders.height >= _ENOUGH_ORDERS and orders["amount"].n_unique() > 2
        is_named = has(revenue, "of_order")
        is_total = are_equal and have_items and (is_named or is_usual)
        return OrderLines(
            repeat_total=is_total
            or (is_named and has(revenue, "total") and have_items and n_equal > 0)
        )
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
    return OrderLines(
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


def item_column(sample: Sample, spare: list[str], roles: dict[str, str]) -> str | None:
    """What tells an order's lines apart: a column about the product, or any text that does so."""
    spare = [it for it in spare if not may_be_amount(it) and not says(it, "headings", "measure")]
    found = [it for it in spare if says(it, "headings", "item")]
    found = [it for it in found if not sample.rows[it].dtype.is_float()]
    together = [roles[it] for it in ("order", "transaction") if it in roles]
    if together and not found:
        moments = sample.rows.select(pl.selectors.by_name(roles["user"], roles["time"], *together))
        is_shared = moments.is_duplicated()
        found = [
            name
            for name in (spare if is_shared.any() else ())
            if sample.has_text(name) and not sample.numbers(name) and not sample.has_dates(name)
            if not NOT_A_FEATURE.fullmatch(plain(name)) and not A_LABEL.fullmatch(plain(name))
            if moments.with_columns(sample.rows[name]).n_unique() > moments.n_unique()
        ]
    return max(found, key=lambda name: sample.rows[name].n_unique(), default=None)


def echoed_events(sample: Sample, roles: dict[str, str]) -> tuple[str, str] | None:
    """Two events that both read as sales, one of which repeats the other's amounts on the day."""
    event = sample.text(roles["event"]).str.to_lowercase()
    sales = [it for it in event.drop_nulls().unique().sort() if meaning_of(it) in ("sale", "step")]
    if len(sales) < 2:
        return None
    rows = (
        pl.DataFrame(
            {
                "event": event,
                "user": sample.text(roles["user"]),
                "amount": sample.amounts(roles["revenue"]),
                "day": sample.days(roles["time"]),
            }
        )
        .filter(pl.col("event").is_in(sales), pl.col("amount") > 0)
        .unique()
    )
    twins = rows.join(rows, on=["user", "amount", "day"]).filter(
        pl.col("event") != pl.col("event_right")
    )
    sizes = dict(rows["event"].value_counts().rows())
    for one, other, n_twins in sorted(twins.group_by("event", "event_right").len().rows()):
        if n_twins >= _NEARLY_ALL * sizes[one] and n_twins >= sizes[other] / 2:
            return one, other
    return None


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
    odd = (~keys.str.contains("[1-9]") | (keys == "-1")).arg_true()
    lower = keys.gather(odd).str.to_lowercase()
    is_none = lower.is_in([*_NO_KEY, *map(str.lower, shared)]) | lower.str.contains(
        rf"^[\W0]*$|^xx+$|{NOBODY_PATTERN}"
    )
    return keys.scatter(odd.filter(is_none), None)
