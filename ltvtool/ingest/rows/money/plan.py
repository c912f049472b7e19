"""How one table's money is read, settled once from its headings and some of its rows."""

from dataclasses import dataclass, field

from ltvtool.errors import InputError
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.amounts import (
    Amounts,
    amount_columns,
    choose_amounts,
    is_refund,
)
from ltvtool.ingest.rows.money.currencies import currency_column
from ltvtool.ingest.rows.money.lines import (
    OrderLines,
    echoed_events,
    find_lines,
    item_column,
    shared_keys,
)
from ltvtool.ingest.rows.money.looks import agree
from ltvtool.ingest.rows.money.questions import check_major_units
from ltvtool.ingest.rows.money.statuses import Status, find_statuses, refund_columns
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, meaning_of, plain, says
from ltvtool.names import find_name, listed, squeezed
from ltvtool.options.reading import ReadOptions

# One user's ads earn cents in a day, and hardly anything is sold for less than this.
_AD_SIZED = 0.4
_LOWEST_PRICE = 0.99  # The app stores' usual one.


@dataclass
class MoneyPlan:
    amounts: Amounts = field(default_factory=Amounts)
    statuses: list[Status] = field(default_factory=list)
    lines: OrderLines = field(default_factory=OrderLines)
    no_keys: frozenset[str] = frozenset()
    is_vague: bool = False  # `amount` or `price` may be coins, or a price merely seen.
    is_ad_report: bool = False
    events_are_stages: bool = False  # One sale is logged under several events.
    has_authorisations: bool = False  # Then a void undoes one of those, not a sale.

    def columns(self) -> list[str]:
        return sorted({*(name for _, name in self.parts()), *(it.column for it in self.statuses)})

    def remarks(self, options: ReadOptions) -> list[str]:
        """How revenue is put together, where that is more than reading one column."""
        amounts = self.amounts
        if not amounts.columns:
            return []
        first, *added = amounts.columns
        steps = [
            f"times {amounts.quantity!r}" * amounts.is_per_unit,
            f"less {amounts.discount!r}" * bool(amounts.discount),
            *(f"plus {name!r}" for name in added),
            "once for each order" * self.lines.repeat_total,
            "with the ad revenue already in it" * amounts.includes_ads,
            "all from ads" * self.is_ad_report,
        ]
        if (unit := headings.minor_unit_in(first)) and options.revenue_scale == 1:
            steps.insert(0, "in cents" if unit == 0.01 else "in millionths")
        if amounts.passed_over and not options.revenue_col:
            steps.append(f"and not {listed(amounts.passed_over, 4)}")
        text = " ".join([repr(first), ", ".join(filter(None, steps))])
        return [f"Revenue is {text}."] if any(steps) else []

    def parts(self) -> set[tuple[str, str]]:
        """The columns that it reads, each with its part."""
        amounts = self.amounts
        return {
            *(("revenue", name) for name in amounts.columns),
            *(("ad_revenue", name) for name in amounts.of_ads),
            *(("status", it.column) for it in self.statuses if it.says not in ("event", "tender")),
            *([("quantity", amounts.quantity)] if amounts.quantity else []),
            *([("discount", amounts.discount)] if amounts.discount else []),
        }


def plan_money(
    sample: Sample, names: list[str], roles: dict[str, str], added: list[str]
) -> MoneyPlan:
    """Adds to `roles`, which holds the flags' columns. `added` are summed with its revenue."""
    is_flagged = "revenue" in roles

    def free() -> list[str]:
        return [name for name in names if name not in (*roles.values(), *added)]

    candidates = amount_columns(sample, free())
    given = [roles[part] for part in ("revenue", "ad_revenue", "refund") if part in roles]
    if priced := [
        *candidates,
        *given,
        *(it for it in free() if is_refund(it) and headings.may_be_amount(it)),
    ]:
        sample = sample.with_amounts(priced)
    refunds = refund_columns(sample, free(), roles.get("revenue") or next(iter(candidates), None))
    roles |= refunds | {part: roles[part] for part in refunds if part in roles}
    plan = MoneyPlan(choose_amounts(sample, candidates, free(), roles))
    amounts = plan.amounts
    amounts.columns += added
    if not amounts.columns:
        if "refund" not in roles:
            roles.pop("refund_time", None)
        roles.pop("refund_quantity", None)
        plan.statuses = find_statuses(sample, free(), roles) if "refund" in roles else []
        _add_currency(sample, free(), roles, next(iter(amounts.of_ads), roles.get("refund")), [])
        return plan
    if "refund" in roles and not is_flagged:
        _before_refunds(sample, amounts, roles)
    revenue = roles["revenue"] = amounts.columns[0]
    _add_currency(sample, free(), roles, revenue, amounts.passed_over)
    if not is_flagged and sample.table.options.revenue_scale == 1:
        check_major_units(sample, revenue, roles.get("currency"))
    plan.is_vague = headings.is_amount(revenue) and not headings.is_income(revenue)
    taken = {*(name for _, name in plan.parts()), *amounts.passed_over}
    spare = [name for name in free() if name not in taken]
    if "refund_quantity" in roles and (sold := find_name(names, USUAL["quantity"])):
        roles["units"] = sold
    dated = [roles["refund_time"]] if "refund_time" in roles and "refund" not in roles else []
    plan.statuses = find_statuses(sample, [*spare, *dated], roles)
    if "event" in roles:
        is_named = plain(roles["event"]) != "type"
        otherwise = "doubtful" if plan.is_vague and is_named else "unknown"
        plan.statuses.insert(
            0, Status(roles["event"], "event", "neutral" if is_flagged else otherwise)
        )
    elif not amounts.of_ads and not {"order", "transaction", "purchases"} & set(roles):
        plan.is_ad_report = _is_ad_report(sample, revenue, spare)
    if "currency" in roles:
        plan.statuses.insert(0, Status(roles["currency"], "tender"))
    kinds = [it.column for it in plan.statuses if it.says in ("event", "kind")]
    plan.has_authorisations = any("pending" in map(meaning_of, sample.values(it)) for it in kinds)
    unread = [name for name in spare if name not in plan.columns()]
    if item := item_column(sample, unread, roles):
        roles["item"] = item
    if "event" in roles:
        plan.events_are_stages = _are_stages(sample, roles)
    plan.no_keys = shared_keys(sample, roles)
    plan.lines = find_lines(sample, roles, amounts, [it.column for it in plan.statuses])
    if not {"order", "transaction"} & set(roles):
        roles.pop("item", None)
    return plan


def plan_vendor_money(
    sample: Sample | None, names: list[str], roles: dict[str, str], added: list[str]
) -> MoneyPlan:
    """With a `sample`, a flag has replaced the preset's revenue, and its companions go with it."""
    plan = MoneyPlan(Amounts([roles["revenue"], *added] if "revenue" in roles else []))
    plan.amounts.of_ads = [roles["ad_revenue"]] if "ad_revenue" in roles else []
    plan.amounts.quantity, plan.amounts.is_per_unit = roles.get("quantity"), "quantity" in roles
    plan.statuses = [Status(roles["event"], "event")] if "event" in roles else []
    plan.statuses += [Status(roles["status"], "status", "doubtful")] if "status" in roles else []
    if sample:
        revenue = roles["revenue"]
        free = [name for name in names if name != revenue]
        others = amount_columns(sample, free)
        sample = sample.with_amounts([revenue])
        _add_currency(sample, free, roles, revenue, others)
        if refund := refund_columns(sample, free, revenue).get("refund"):
            roles.setdefault("refund", refund)
    return plan


def _are_stages(sample: Sample, roles: dict[str, str]) -> bool:
    options = sample.table.options
    if options.revenue_event or not (echo := echoed_events(sample, roles)):
        return False
    if {"order", "transaction"} & set(roles):
        return True
    if options.meanings().keys().isdisjoint(map(squeezed, echo)):
        raise InputError(
            f"{sample.table.name}: {echo[0]!r} repeats the amounts of {echo[1]!r}, so each sale "
            "seems to be logged twice.",
            hint=f"Name the one that counts, as in --revenue-event {echo[1]!r}. To count both, "
            f"pass --means {echo[0]!r}=sale.",
        )
    return False


def _is_ad_report(sample: Sample, revenue: str, spare: list[str]) -> bool:
    """By a mediator's columns and small amounts, or by nothing but a few cents."""
    amounts = sample.amounts(revenue).abs()
    is_small = amounts < _AD_SIZED
    if any(says(name, "headings", "ad_report") for name in spare):
        return is_small.sum() > len(amounts) / 2
    is_fraction = (amounts * 100 - (amounts * 100).round()).abs() > 1e-3
    is_income = headings.is_income(revenue) and bool((amounts < _LOWEST_PRICE).all())
    return is_income and (is_small & (is_fraction | (amounts < 0.1))).sum() > len(amounts) / 2


def _add_currency(
    sample: Sample, free: list[str], roles: dict[str, str], amount: str | None, others: list[str]
) -> None:
    if not amount or "currency" in roles or headings.currency_in(amount):
        return
    if found := currency_column(sample, free, amount, others):
        roles["currency"] = found


def _before_refunds(sample: Sample, amounts: Amounts, roles: dict[str, str]) -> None:
    """A net amount may have had its refund taken off already."""
    first, refund = amounts.columns[0], roles["refund"]
    given_back = sample.amounts(refund).abs()
    net = sample.amounts(first).filter(given_back != 0)
    for other in amounts.passed_over:
        if agree(net, (sample.amounts(other) - given_back).filter(given_back != 0)):
            amounts.columns[0], amounts.passed_over = other, [first]
            return
    if "net" in plain(first).split("_") and "event" not in roles:
        if not (given_back.filter(given_back != 0) > net + 0.011).any() and len(net):
            raise InputError(
                f"{sample.table.name}: is {refund!r} still to come off {first!r}?",
                hint=f"If so, pass --revenue-col {first!r}. If not, pass --ignore-col {refund!r}.",
            )
        del roles["refund"]
