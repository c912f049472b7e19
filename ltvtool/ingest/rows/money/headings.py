"""What a heading says of the amounts under it."""

import re
from functools import cache

from ltvtool.ingest.rows.spellings import USUAL, VOCABULARY, meaning_of, pattern, plain, says, words
from ltvtool.names import squeezed

CODES = frozenset(words("currencies", "codes"))
SIGNS: dict[str, str] = VOCABULARY["currencies"]["signs"]

_UNITS = {code.lower() for code in CODES - set(words("currencies", "words"))}
_USUAL_RANKS = {squeezed(name): rank for rank, name in enumerate(USUAL["revenue"])}
_LONGEST_COMPOUND = 40


def currency_in(heading: str) -> str | None:
    """As in `amount_usd`, `Revenue (EUR)` and `Total €`."""
    if code := next((word for word in plain(heading).split("_") if word in _UNITS), None):
        return code.upper()
    sign = re.search(r"(?:^|[\s(\[_])([$€£¥₹₩₽₺])[)\]]?$", heading.strip())
    return SIGNS[sign[1]] if sign else None


def minor_unit_in(heading: str) -> float | None:
    """What one unit of `amount_cents` or `price_micros` is worth."""
    if has(heading, "millionths"):
        return 1e-6
    return 0.01 if has(heading, "hundredths") else None


def stem(heading: str) -> str:
    """A nested field's own name, less any currency and any words on tax."""
    name = pattern("amounts", "tax_basis").sub(
        "", plain(re.sub(r"^[\w.]+\.(?=\$?\w)", "", heading))
    )
    return "_".join(word for word in name.split("_") if word not in _UNITS) or "amount"


def has(heading: str, kind: str) -> bool:
    return says(stem(heading), "amounts", kind) and not (
        kind == "hundredths" and says(heading, "amounts", "share")
    )


def is_amount(heading: str) -> bool:
    """Whether it is made of words for a sale's money, and of no others."""
    name = squeezed(stem(heading))
    whole = name + "amount" * bool(currency_in(heading))  # As in `iap_usd`.
    is_worded = len(name) <= _LONGEST_COMPOUND and _compound().fullmatch(whole) is not None
    return (
        bool(plain(heading)) and (name in _USUAL_RANKS or is_worded) and not has(heading, "other")
    )


def may_be_amount(heading: str) -> bool:
    """Whether any of its words is one for money, as in `battle_pass_revenue` or `damage_total`."""
    money = (pattern("amounts", "income"), pattern("amounts", "money"))
    is_named = any(it.fullmatch(word) for word in stem(heading).split("_") for it in money)
    return (is_named or currency_in(heading) is not None) and not has(heading, "other")


def is_income(heading: str) -> bool:
    """`revenue` is money earned. An `amount` or a `price` may be coins, or a price merely seen."""
    return (
        has(heading, "income")
        or (has(heading, "stream") and not has(heading, "unit_price"))
        or ("purchase" in plain(heading))
    )


def is_ad_income(heading: str) -> bool:
    """`banner_revenue` or `ads_usd`, but not `ad_spend`."""
    is_named = has(heading, "income") or (currency_in(heading) and "_" not in stem(heading))
    return (
        meaning_of(heading) == "ad" and bool(is_named) and not says(heading, "patterns", "negation")
    )


def is_unit_price(heading: str) -> bool:
    return has(heading, "unit_price") and not has(heading, "total")


def rank(heading: str) -> tuple[int, ...]:
    """Lower is more likely what the customer paid, in one currency."""
    usual = _USUAL_RANKS.get(squeezed(stem(heading)), len(_USUAL_RANKS))
    unit = currency_in(heading)
    return (
        has(heading, "weak") and not unit,
        has(heading, "maybe_lifetime"),
        has(heading, "part") and usual == len(_USUAL_RANKS) and has(heading, "unit_price"),
        unit is None,
        is_unit_price(heading),
        usual,
        has(heading, "part"),
        not has(heading, "after_discount"),
        plain(heading).startswith("net"),  # Revenue is before fees and tax.
        unit != "USD",
    )


@cache
def _compound() -> re.Pattern[str]:
    money = f"{pattern('amounts', 'income').pattern}|{pattern('amounts', 'money').pattern}"
    any_word = f"(?:{money}|{pattern('amounts', 'qualifiers').pattern})"
    return re.compile(f"(?=.*(?:{money})){any_word}+")
