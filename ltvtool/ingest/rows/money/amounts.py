"""Which columns hold a row's money. Any that might, and is not accounted for, stops the run."""

import re
from dataclasses import dataclass, field

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.headings import has
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, meaning_of, pattern, says, words
from ltvtool.names import find_name, squeezed

_NEARLY_ALL = 0.95
# Tax, shipping, a fee or a discount seldom halves or doubles the amount of a sale.
_SAME_SALE = (0.5, 2.0)
# Packs of gems hold dozens and up, where people buy a few units of a thing.
_LEAST_PACK_SIZE = 50
_LEAST_USERS_TO_COMPARE = 3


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
    quantity = roles.get("quantity") or _numeric(sample, find_name(free, USUAL["quantity"]))
    of_ads = list(filter(headings.is_ad_income, candidates))
    chosen = Amounts(
        quantity=quantity,
        of_ads=[roles["ad_revenue"]] if "ad_revenue" in roles else _each_once(sample, of_ads),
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
            _check_unnamed(sample, free, roles)
        return Amounts(of_ads=chosen.of_ads)
    chosen.passed_over = [name for name in candidates if name not in chosen.columns]
    if "revenue" not in roles:
        _prefer_what_was_paid(sample, chosen, free)
    _settle_quantity(sample, chosen, free, is_flagged="quantity" in roles)
    if "discount" in roles:
        in_percent = (sample.table.options.discount_col or "").endswith("%")
        chosen.discount, chosen.discount_unit = roles["discount"], 0.01 if in_percent else None
    else:
        _settle_discount(sample, chosen, free)
    return chosen


def _numeric(sample: Sample, name: str | None) -> str | None:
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
        or (_is_in_cents_steps(amounts) and not _are_whole(amounts))
        or (has(name, "plainly") and "event" not in roles and not amounts.is_in([0.0, 1.0]).all())
    )


def _without_counts(
    sample: Sample, candidates: list[str], free: list[str], chosen: Amounts
) -> list[str]:
    """Beside a price, an `amount` may count the gems in a pack, or the units sold."""
    whole = [it for it in candidates if _are_whole(sample.amounts(it)) and not has(it, "income")]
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
            if _end_like_prices(each) and _are_packs(many, each):
                return rest if price in rest else [price, *rest]
    return candidates


def _end_like_prices(amounts: pl.Series) -> bool:
    endings = (amounts.filter(amounts != 0).abs() * 100).round() % 100
    return (
        _is_in_cents_steps(amounts) and endings.is_in([49.0, 95.0, 99.0]).sum() > len(endings) / 2
    )


def _choose(sample: Sample, candidates: list[str], chosen: Amounts, roles: dict[str, str]) -> None:
    filled = [name for name in candidates if (sample.amounts(name) != 0).any()]
    first, *others = filled or candidates[:1]
    if not filled or not headings.is_income(first):
        # The first rows of a game's log may hold prices that were seen, and no sale yet.
        first = next(filter(_is_usual_income, candidates), first)
    if not (headings.is_amount(first) or has(first, "income") or _has_signs(sample, first)):
        raise _is_it_revenue(sample, first)
    if has(first, "maybe_lifetime") and _is_running_total(sample, first, roles):
        raise _is_it_revenue(sample, first)
    ads = _total(sample, chosen.of_ads) if chosen.of_ads else None
    streams = [name for name in candidates if _is_stream(name)]
    if streams and headings.is_income(first):
        chosen.columns = _streams(sample, first, streams, ads)
    else:
        chosen.columns = [first]
    if ads is not None and chosen.columns == [first] and not _is_stream(first):
        whole, some = sample.amounts(first).filter(ads != 0), ads.filter(ads != 0)
        is_total = has(first, "total") or ((whole - some).abs() < 1e-9).any()
        chosen.includes_ads = bool(len(some) and is_total and (whole >= some - 1e-9).all())
    for other in others:
        if other not in chosen.columns:
            _account_for(sample, other, chosen, roles)


def _is_usual_income(name: str) -> bool:
    return has(name, "income") and headings.is_amount(name) and not has(name, "maybe_lifetime")


def _source(heading: str) -> set[str]:
    """The words that say where income comes from, as `dlc` does in `dlc_revenue`."""
    generic = ("income", "money", "part", "total", "hundredths", "millionths")
    own = {word for word in headings.stem(heading).split("_") if not _is_any(word, generic)}
    return own - {"event", "daily", "in"}


def _is_any(word: str, kinds: tuple[str, ...]) -> bool:
    return any(pattern("amounts", kind).fullmatch(word) for kind in kinds)


def _is_stream(name: str) -> bool:
    return headings.is_income(name) and not has(name, "unit_price") and bool(_source(name))


def _each_once(sample: Sample, names: list[str]) -> list[str]:
    """Without those that hold an earlier one's money again, net or in another currency."""
    apart: list[str] = []
    for name in names:
        amounts = sample.amounts(name)
        if not any(
            _source(name) == _source(it) or agree(amounts, sample.amounts(it)) for it in apart
        ):
            apart.append(name)
    wholes = [it for it in apart if agree(sample.amounts(it) * 2, _total(sample, apart))]
    return wholes[:1] if len(apart) > 2 and wholes else apart


def _total(sample: Sample, names: list[str]) -> pl.Series:
    return sum(map(sample.amounts, names), start=pl.zeros(sample.rows.height, eager=True))


def _streams(sample: Sample, first: str, streams: list[str], ads: pl.Series | None) -> list[str]:
    """Each source of income once, whether or not `first` is their total."""
    if first in streams:
        return _each_once(sample, [first, *(name for name in streams if name != first)])
    apart = _each_once(sample, streams)
    total = sample.amounts(first)
    parts = _total(sample, apart)
    if ads is not None and (ads != 0).any() and agree(total, parts + ads):
        return apart
    outside = []
    for name in apart:
        amounts = sample.amounts(name)
        if not has(name, "income") and _are_whole(amounts) and not _are_whole(total):
            continue  # A `purchase_amount` in coins, beside the revenue.
        if _mostly(total.filter(amounts != 0) == 0):
            outside.append(name)
        elif (amounts.abs() > total.abs() * _SAME_SALE[1]).any():
            raise _which(sample, first, name)
    return [first, *outside]


def _account_for(sample: Sample, other: str, chosen: Amounts, roles: dict[str, str]) -> None:
    """Pass over another amount only if it is plainly no further money, and no better reading."""
    first = chosen.columns[0]
    mine, theirs = sample.amounts(first), sample.amounts(other)
    is_alone = (theirs != 0) & (sum(sample.amounts(it).abs() for it in chosen.columns) == 0)
    is_apart = _mostly(is_alone.filter(theirs != 0))
    if is_apart and headings.currency_in(other) not in (None, headings.currency_in(first)):
        chosen.columns.append(other)  # A column for each currency.
    elif is_apart and not has(other, "unit_price") and not has(other, "weak"):
        if headings.is_amount(other) and headings.is_income(first) and _are_whole(theirs):
            return  # Coins or points, on rows that earned nothing.
        raise _which(sample, first, other)
    elif is_alone.any() and not headings.is_amount(other) and not headings.is_income(first):
        raise _which(sample, first, other)
    elif headings.is_income(first) or not headings.is_amount(other) or headings.currency_in(first):
        return
    elif not any(has(other, kind) for kind in ("part", "weak", "maybe_lifetime", "of_order")):
        both = (mine != 0) & (theirs != 0)
        ratio = (mine / theirs).filter(both).abs()
        if has(other, "unit_price") and (chosen.quantity or has(first, "total")):
            return
        is_multiple = has(other, "unit_price") and _mostly((ratio - ratio.round()).abs() < 0.01)
        if is_multiple and not _are_packs(mine, theirs):
            return
        if key := roles.get("order") or roles.get("transaction"):
            lines = pl.DataFrame({"order": sample.text(key), "amount": theirs})
            of_order = lines.select(pl.sum("amount").over("order")).to_series()
            if _mostly((mine / of_order).filter(both).is_between(*_SAME_SALE)):
                return
        is_within = has(first, "of_order") and _mostly(ratio >= _SAME_SALE[0])
        is_count = _are_whole(mine) and not _are_whole(theirs) and not has(first, "total")
        if is_count or not (is_within or _mostly(ratio.is_between(*_SAME_SALE))):
            raise _which(sample, first, other)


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


def _settle_quantity(sample: Sample, chosen: Amounts, free: list[str], is_flagged: bool) -> None:
    if per := re.search(r"_per_(\w+)", headings.stem(chosen.columns[0])):
        chosen.quantity = chosen.quantity or _numeric(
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
        chosen.is_per_unit = not is_extended and not _are_packs(many, amounts)
    if not chosen.is_per_unit and not ((many < 0) & (amounts > 0)).any():
        chosen.quantity = None


def _settle_discount(sample: Sample, chosen: Amounts, free: list[str]) -> None:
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
        is_clear = chosen.discount_unit or has(name, "money") or not _are_whole(off)
        if is_clear and (chosen.is_per_unit or has(price, "part")):
            return
        raise InputError(
            f"{sample.table.name}: is {name!r} still to come off {price!r}?",
            hint=f"If so, pass --discount-col {name!r} (an amount) or --discount-col "
            f"{name + '%'!r} (a percentage). If not, pass --ignore-col {name!r}.",
        )


def _check_unnamed(sample: Sample, free: list[str], roles: dict[str, str]) -> None:
    """With no heading for money, a column of prices must not pass for a mere number."""
    is_trade = bool({"order", "transaction", "currency"} & set(roles)) or says(
        roles["user"], "headings", "buyer"
    )
    for name in free:
        amounts = sample.amounts(name)
        if not amounts.abs().sum() or (has(name, "other") and not has(name, "cost")):
            continue
        has_cents = _is_in_cents_steps(amounts) and not _are_whole(amounts)
        if _end_like_prices(amounts) or (is_trade and (has_cents or has(name, "cost"))):
            raise _is_it_revenue(sample, name)


def check_major_units(sample: Sample, name: str, currency: str | None) -> None:
    """Payment APIs give 999 for 9.99, and say so nowhere."""
    amounts = sample.amounts(name).abs()
    amounts = amounts.filter(amounts != 0)
    codes = sample.values(currency) if currency else [headings.currency_in(name) or ""]
    strong = [code for code in codes if code.upper() in words("currencies", "strong")]
    if not strong or headings.minor_unit_in(name) or not _are_whole(amounts) or not len(amounts):
        return
    if sample.text(name).str.contains(r"[.,]|\p{Sc}").any():
        return
    is_like_api = strong[0].islower() and (amounts >= 50).all()
    if is_like_api or _mostly(amounts % 100 == 99):
        raise InputError(
            f"{sample.table.name}: is {amounts[0]:.0f} in {name!r} in cents?",
            hint=f"If so, pass --revenue-scale 0.01. If not, pass --revenue-col {name!r}.",
        )


def _is_running_total(sample: Sample, name: str, roles: dict[str, str]) -> bool:
    """Whether it never falls, or never rises, from one of a user's rows to the next."""
    rows = pl.DataFrame({"user": sample.text(roles["user"]), "total": sample.amounts(name)})
    steps = rows.select("user", step=pl.col("total").diff().over("user")).drop_nulls()
    is_one_way = (steps["step"] >= 0).all() or (steps["step"] <= 0).all()
    return steps.height >= _LEAST_USERS_TO_COMPARE and is_one_way


def _are_packs(many: pl.Series, price: pl.Series) -> bool:
    """Whether a count is large and grows in step with the price, as gems in a pack do."""
    both = (many > 0) & (price > 0)
    if not both.any() or many.filter(both).median() < _LEAST_PACK_SIZE:  # type: ignore[operator]
        return False
    packs = pl.DataFrame({"many": many, "price": price}).filter(both).unique().sort("price", "many")
    return packs["price"].n_unique() > 1 and packs["many"].is_sorted()


def agree(one: pl.Series, other: pl.Series) -> bool:
    """Equal, but for rounding, on nearly all the rows where either has an amount."""
    is_close = (one - other).abs() <= 0.011 + 0.001 * one.abs()
    return _mostly(is_close.filter((one != 0) | (other != 0)))


def _mostly(holds: pl.Series) -> bool:
    return len(holds) > 0 and holds.sum() >= _NEARLY_ALL * len(holds)


def _are_whole(amounts: pl.Series) -> bool:
    return bool((amounts == amounts.round()).all())


def _is_in_cents_steps(amounts: pl.Series) -> bool:
    return bool(((amounts * 100 - (amounts * 100).round()).abs() < 1e-3).all())


def _is_it_revenue(sample: Sample, name: str) -> InputError:
    return InputError(
        f"{sample.table.name}: is {name!r} the revenue of each row?",
        hint=f"Say so with --revenue-col {name!r}, or pass --ignore-col {name!r}.",
    )


def _which(sample: Sample, first: str, other: str) -> InputError:
    return InputError(
        f"{sample.table.name}: {first!r} and {other!r} both look like money, and they disagree.",
        hint=f"Name the one that is revenue, as in --revenue-col {other!r}, or add them up with "
        f"--revenue-col {first + '+' + other!r}.",
    )
