"""Which columns hold a row's money. Any that might, and is not accounted for, stops the run."""

import re
from dataclasses import dataclass, field

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.headings import has
from ltvtool.ingest.rows.money.looks import (
    SAME_SALE,
    agree,
    are_packs,
    are_whole,
    end_like_prices,
    is_in_cents_steps,
    mostly,
)
from ltvtool.ingest.rows.money.questions import (
    check_unnamed,
    is_it_revenue,
    is_running_total,
    which_is_revenue,
)
from ltvtool.ingest.rows.money.streams import each_once, income_streams, is_stream, total_of
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, meaning_of, says
from ltvtool.names import find_name, squeezed


@dataclass
class Amounts:
    """Revenue is the sum of `columns`; with `quantity` and `discount`, they adjust the first."""

    columns: list[str] = field(default_factory=list)
    of_ads: list[str] = field(default_factory=list)  # Summed, as ad revenue.
    passed_over: list[str] = field(default_factory=list)  # Other amounts of the same sales.
    quantity: str | None = None
    is_per_unit: bool = False  # Otherwise only the quantity's sign counts: it marks returns.
    discount: str | None = None
    discount_unit: float | None = None  # 1 or 0.01 for a share of the price; None for an amount.
    includes_ads: bool = False


def amount_columns(sample: Sample, free: list[str]) -> list[str]:
    """Those that may be money by their headings or their currency signs, the likeliest first."""
    found = []
    for name in free:
        is_named = headings.is_amount(name) or headings.may_be_amount(name)
        if is_refund(name) or (has(name, "discount") and not has(name, "after_discount")):
            continue
        if not (is_named or _has_signs(sample, name)) or find_name([name], USUAL["quantity"]):
            continue
        # A usual heading over words is a fault to report, and no reason to see no revenue.
        if sample.numbers(name) or squeezed(name) in ("revenue", "amount", "price"):
            found.append(name)
    return sorted(found, key=lambda name: (not headings.is_amount(name), headings.rank(name)))


def is_refund(heading: str) -> bool:
    is_net = "(-" in heading or has(heading, "net_of")  # As in `Total (- Refund)`.
    return meaning_of(heading) in ("refund", "refunded", "part_refunded") and not is_net


def _has_signs(sample: Sample, name: str) -> bool:
    cells = sample.rows[name]
    if cells.dtype != pl.String or has(name, "other"):
        return False
    signed = cells.drop_nulls().head(20).str.contains(r"\p{Sc}|[0-9] [A-Z]{3}$|^[A-Z]{3} [0-9]")
    return bool(signed.any()) and sample.numbers(name) is not None


def choose_amounts(
    sample: Sample, candidates: list[str], free: list[str], roles: dict[str, str]
) -> Amounts:
    """`sample` holds rows with money. A revenue column already in `roles` was named by a flag."""
    quantity = roles.get("quantity") or if_numeric(sample, find_name(free, USUAL["quantity"]))
    of_ads = list(filter(headings.is_ad_income, candidates))
    chosen = Amounts(
        quantity=quantity,
        of_ads=[roles["ad_revenue"]] if "ad_revenue" in roles else each_once(sample, of_ads),
    )
    candidates = [it for it in candidates if it not in of_ads and _is_money(sample, it, roles)]
    if "revenue" not in roles:
        candidates = _without_counts(sample, candidates, free, chosen)
    if "revenue" in roles:
        chosen.columns = [roles["revenue"]]
    elif candidates:
        _choose(sample, candidates, chosen, roles)
    else:
        if not chosen.of_ads and "refund" not in roles:
            check_unnamed(sample, free, roles)
        return Amounts(of_ads=chosen.of_ads)
    chosen.passed_over = [name for name in candidates if name not in chosen.columns]
    if "revenue" not in roles:
        _prefer_what_was_paid(sample, chosen, free)
    settle_quantity(sample, chosen, free, is_flagged="quantity" in roles)
    if "discount" in roles:
        in_percent = (sample.table.options.discount_col or "").endswith("%")
        chosen.discount, chosen.discount_unit = roles["discount"], 0.01 if in_percent else None
    else:
        settle_discount(sample, chosen, free)
    return chosen


def if_numeric(sample: Sample, name: str | None) -> str | None:
    return name if name and sample.numbers(name) else None


def _is_money(sample: Sample, name: str, roles: dict[str, str]) -> bool:
    amounts = sample.amounts(name)
    if has(name, "weak") and not headings.currency_in(name):
        if amounts.is_in([0.0, 1.0]).all():
            return False
        if "event" in roles:
            priced = sample.text(roles["event"]).filter(amounts != 0).drop_nulls().unique()
            return "sale" in map(meaning_of, priced)
    return (
        headings.is_amount(name)
        or has(name, "income")
        or _has_signs(sample, name)
        or (is_in_cents_steps(amounts) and not are_whole(amounts))
        or (has(name, "plainly") and "event" not in roles and not amounts.is_in([0.0, 1.0]).all())
    )


def _without_counts(
    sample: Sample, candidates: list[str], free: list[str], chosen: Amounts
) -> list[str]:
    """Beside a price, an `amount` may count the gems in a pack, or the units sold."""
    whole = [it for it in candidates if are_whole(sample.amounts(it)) and not has(it, "income")]
    for name in whole if not chosen.quantity else ():
        many, rest = sample.amounts(name), [it for it in candidates if it != name]
        for price in filter(headings.is_unit_price, rest if squeezed(name) == "amount" else ()):
            if any(
                agree(sample.amounts(it), many * sample.amounts(price))
                for it in rest
                if it != price
            ):
                chosen.quantity = name
                return rest
        for price in (
            free if not headings.currency_in(name) and not headings.minor_unit_in(name) else ()
        ):
            each = sample.amounts(price)
            if end_like_prices(each) and are_packs(many, each):
                return rest if price in rest else [price, *rest]
    return candidates


def _choose(sample: Sample, candidates: list[str], chosen: Amounts, roles: dict[str, str]) -> None:
    filled = [name for name in candidates if (sample.amounts(name) != 0).any()]
    first, *others = filled or candidates[:1]
    if not filled or not headings.is_income(first):
        # The first rows of a game's log may hold prices that were seen, and no sale yet.
        first = next(filter(_is_usual_income, candidates), first)
    if not (headings.is_amount(first) or has(first, "income") or _has_signs(sample, first)):
        raise is_it_revenue(sample, first)
    if has(first, "maybe_lifetime") and is_running_total(sample, first, roles):
        raise is_it_revenue(sample, first)
    ads = total_of(sample, chosen.of_ads) if chosen.of_ads else None
    streams = [name for name in candidates if is_stream(name)]
    if streams and headings.is_income(first):
        chosen.columns = income_streams(sample, first, streams, ads)
    else:
        chosen.columns = [first]
    if ads is not None and chosen.columns == [first] and not is_stream(first):
        whole, some = sample.amounts(first).filter(ads != 0), ads.filter(ads != 0)
        is_total = has(first, "total") or ((whole - some).abs() < 1e-9).any()
        chosen.includes_ads = bool(len(some) and is_total and (whole >= some - 1e-9).all())
    for other in others:
        if other not in chosen.columns:
            _account_for(sample, other, chosen, roles)


def _is_usual_income(name: str) -> bool:
    return has(name, "income") and headings.is_amount(name) and not has(name, "maybe_lifetime")


def _account_for(sample: Sample, other: str, chosen: Amounts, roles: dict[str, str]) -> None:
    """Pass over another amount only if it is plainly no further money, and no better reading."""
    first = chosen.columns[0]
    mine, theirs = sample.amounts(first), sample.amounts(other)
    is_alone = (theirs != 0) & (sum(sample.amounts(it).abs() for it in chosen.columns) == 0)
    is_apart = mostly(is_alone.filter(theirs != 0))
    if is_apart and headings.currency_in(other) not in (None, headings.currency_in(first)):
        chosen.columns.append(other)  # A column for each currency.
    elif is_apart and not has(other, "unit_price") and not has(other, "weak"):
        if headings.is_amount(other) and headings.is_income(first) and are_whole(theirs):
            return  # Coins or points, on rows that earned nothing.
        raise which_is_revenue(sample, first, other)
    elif is_alone.any() and not headings.is_amount(other) and not headings.is_income(first):
        raise which_is_revenue(sample, first, other)
    elif headings.is_income(first) or not headings.is_amount(other) or headings.currency_in(first):
        return
    elif not any(has(other, kind) for kind in ("part", "weak", "maybe_lifetime", "of_order")):
        both = (mine != 0) & (theirs != 0)
        ratio = (mine / theirs).filter(both).abs()
        if has(other, "unit_price") and (chosen.quantity or has(first, "total")):
            return
        is_multiple = has(other, "unit_price") and mostly((ratio - ratio.round()).abs() < 0.01)
        if is_multiple and not are_packs(mine, theirs):
            return
        if key := roles.get("order") or roles.get("transaction"):
            lines = pl.DataFrame({"order": sample.text(key), "amount": theirs})
            of_order = lines.select(pl.sum("amount").over("order")).to_series()
            if mostly((mine / of_order).filter(both).is_between(*SAME_SALE)):
                return
        is_within = has(first, "of_order") and mostly(ratio >= SAME_SALE[0])
        is_count = are_whole(mine) and not are_whole(theirs) and not has(first, "total")
        if is_count or not (is_within or mostly(ratio.is_between(*SAME_SALE))):
            raise which_is_revenue(sample, first, other)


def _prefer_what_was_paid(sample: Sample, chosen: Amounts, free: list[str]) -> None:
    """Of two amounts, the customer paid the one after the discount and before the seller's fee."""
    first = chosen.columns[0]
    mine = sample.amounts(first)
    ways = []
    for name in (it for it in free if has(it, "discount") or has(it, "fee")):
        off = sample.amounts(name).abs()
        if has(name, "discount"):
            ways += [mine - off, mine * (1 - off), mine * (1 - off / 100)]
        elif has(first, "part") and not headings.is_income(first):
            ways.append(mine + off * mine.sign())
    for at, other in enumerate(chosen.passed_over):
        theirs = sample.amounts(other)
        if not agree(theirs, mine) and any(agree(theirs, way) for way in ways):
            chosen.columns[0], chosen.passed_over[at] = other, first
            return


def settle_quantity(sample: Sample, chosen: Amounts, free: list[str], is_flagged: bool) -> None:
    if per := re.search(r"_per_(\w+)", headings.stem(chosen.columns[0])):
        chosen.quantity = chosen.quantity or if_numeric(
            sample, find_name(free, [f"{per[1]}s", per[1]])
        )
    if not chosen.quantity or is_flagged:
        chosen.is_per_unit = is_flagged
        return
    many, amounts = sample.amounts(chosen.quantity), sample.amounts(chosen.columns[0])
    if headings.is_unit_price(chosen.columns[0]):
        prices = filter(headings.is_unit_price, chosen.passed_over)
        is_extended = (many > 1).any() and any(
            agree(amounts, many * sample.amounts(price)) for price in prices
        )
        chosen.is_per_unit = not is_extended and not are_packs(many, amounts)
    if not chosen.is_per_unit and not ((many < 0) & (amounts > 0)).any():
        chosen.quantity = None


def settle_discount(sample: Sample, chosen: Amounts, free: list[str]) -> None:
    """A total is after its discount. A price may not be."""
    price = chosen.columns[0]
    if not headings.is_unit_price(price) or has(price, "after_discount"):
        return
    for name in free:
        if not has(name, "discount") or name == price or says(name, "headings", "code"):
            continue
        cells = sample.text(name).drop_nulls()
        off = sample.amounts(name).abs()
        in_percent = has(name, "share") or "%" in name or cells.str.ends_with("%").any()
        if not in_percent and off.is_in([0.0, 1.0]).all():
            continue
        chosen.discount = name
        if (off <= 1).all() and not has(name, "money") and not cells.str.ends_with("%").any():
            chosen.discount_unit = 1.0
        elif in_percent:
            chosen.discount_unit = 0.01
        is_clear = chosen.discount_unit or has(name, "money") or not are_whole(off)
        if is_clear and (chosen.is_per_unit or has(price, "part")):
            return
        raise InputError(
            f"{sample.table.name}: is {name!r} still to come off {price!r}?",
            hint=f"If so, pass --discount-col {name!r} (an amount) or --discount-col "
            f"{name + '%'!r} (a percentage). If not, pass --ignore-col {name!r}.",
        )
