"""Money whose meaning a file leaves open, and the questions with which the run then stops."""

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.headings import has
from ltvtool.ingest.rows.money.looks import are_whole, end_like_prices, is_in_cents_steps, mostly
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import says, words

_LEAST_USERS_TO_COMPARE = 3


def check_unnamed(sample: Sample, free: list[str], roles: dict[str, str]) -> None:
    """With no heading for money, a column of prices must not pass for a mere number."""
    is_trade = bool({"order", "transaction", "currency"} & set(roles)) or says(
        roles["user"], "headings", "buyer"
    )
    for name in free:
        amounts = sample.amounts(name)
        if not amounts.abs().sum() or (has(name, "other") and not has(name, "cost")):
            continue
        has_cents = is_in_cents_steps(amounts) and not are_whole(amounts)
        if end_like_prices(amounts) or (is_trade and (has_cents or has(name, "cost"))):
            raise is_it_revenue(sample, name)


def check_major_units(sample: Sample, name: str, currency: str | None) -> None:
    """Payment APIs give 999 for 9.99, and say so nowhere."""
    amounts = sample.amounts(name).abs()
    amounts = amounts.filter(amounts != 0)
    codes = sample.values(currency) if currency else [headings.currency_in(name) or ""]
    strong = [code for code in codes if code.upper() in words("currencies", "strong")]
    if not strong or headings.minor_unit_in(name) or not are_whole(amounts) or not len(amounts):
        return
    if sample.text(name).str.contains(r"[.,]|\p{Sc}").any():
        return
    is_like_api = strong[0].islower() and (amounts >= 50).all()
    if is_like_api or mostly(amounts % 100 == 99):
        raise InputError(
            f"{sample.table.name}: is {amounts[0]:.0f} in {name!r} in cents?",
            hint=f"If so, pass --revenue-scale 0.01. If not, pass --revenue-col {name!r}.",
        )


def is_running_total(sample: Sample, name: str, roles: dict[str, str]) -> bool:
    """Whether it never falls, or never rises, from one of a user's rows to the next."""
    rows = pl.DataFrame({"user": sample.text(roles["user"]), "total": sample.amounts(name)})
    steps = rows.select("user", step=pl.col("total").diff().over("user")).drop_nulls()
    is_one_way = (steps["step"] >= 0).all() or (steps["step"] <= 0).all()
    return steps.height >= _LEAST_USERS_TO_COMPARE and is_one_way


def is_it_revenue(sample: Sample, name: str) -> InputError:
    return InputError(
        f"{sample.table.name}: is {name!r} the revenue of each row?",
        hint=f"Say so with --revenue-col {name!r}, or pass --ignore-col {name!r}.",
    )


def which_is_revenue(sample: Sample, first: str, other: str) -> InputError:
    return InputError(
        f"{sample.table.name}: {first!r} and {other!r} both look like money, and they disagree.",
        hint=f"Name the one that is revenue, as in --revenue-col {other!r}, or add them up with "
        f"--revenue-col {first + '+' + other!r}.",
    )
