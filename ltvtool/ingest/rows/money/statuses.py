"""Which columns say what became of a row's money, and what each of their values means."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from ltvtool.ingest.cells.numbers import BLANKS
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.amounts import is_refund
from ltvtool.ingest.rows.sample import Sample
from ltvtool.ingest.rows.spellings import USUAL, meaning_of, plain, says
from ltvtool.names import find_name

_OF_A_PAYMENT = {
    *("test", "transfer", "failed", "part_refunded", "refunded", "refund", "cancelled", "pending"),
    *("step", "sale", "asked", "neutral"),
}
_MOST_STATUSES = 30
_MOST_FLAGGED = (
    0.8  # A shop does not refund nearly everything: such a flag is about something else.
)
_MOSTLY = 0.8


@dataclass(frozen=True)
class Status:
    """An `event`, a `file` or a `kind` says what a row is, a `status` or a `flag` what became of
    it, and a `tender` what it was paid with."""

    column: str
    says: Literal["event", "file", "kind", "status", "flag", "tender"]
    # A value that is not understood: `neutral`, `unknown` beside sales, or `doubtful` beside any.
    otherwise: str = "neutral"
    if_true: str = "neutral"
    if_false: str = "neutral"
    overruled: frozenset[str] = frozenset()  # Meanings on which this column has no say.
    refunds_are_rows: bool = True  # Otherwise "refund" marks the sale that was refunded.

    def meaning(self, value: str) -> str:
        if value.strip().lower() in BLANKS:
            return "neutral"
        if self.says == "tender":
            return "virtual" if says(value, "currencies", "virtual") else "neutral"
        if self.says == "flag":
            return self._of_flag(value)
        found = meaning_of(value) or self.otherwise
        if found in self.overruled:
            return "neutral"
        if found == "asked":
            return "intent" if self.says != "status" else "sale"
        if found == "ended":
            return "intent" if self.says != "status" else self.otherwise
        if self.says == "status":
            if found == "refund" and not self.refunds_are_rows:
                return "refunded"
            return found if found in {*_OF_A_PAYMENT, "standing", "side"} else self.otherwise
        if found in ("unclear", "standing"):
            return self.otherwise if found == "unclear" else "neutral"
        return "refund" if found in ("refunded", "part_refunded") else found

    def _of_flag(self, value: str) -> str:
        """Yes or no, the date on which it happened, or how far it got."""
        if says(value, "patterns", "false") or says(value, "patterns", "negation"):
            return self.if_false
        if says(value, "patterns", "true") or value.strip()[:1].isdigit():
            return self.if_false if value.startswith("0000") else self.if_true
        found = meaning_of(value)
        if found in ("failed", "pending", "cancelled", "unclear", "asked", "neutral"):
            return self.if_true if found == self.if_true else self.if_false
        if says(value, "amounts", "partly"):
            return "part_refunded"
        return self.if_true if found or any(map(str.isdigit, value)) else "doubtful"


def refund_columns(sample: Sample, free: list[str], amount: str | None) -> dict[str, str]:
    """The amounts, units and times of refunds, by role."""
    roles: dict[str, str] = {}
    own = set(plain(amount or "").split("_"))
    unit = headings.currency_in(amount or "")

    def fit(name: str) -> tuple[bool, int, int]:
        parts = set(plain(name).split("_"))
        return headings.currency_in(name) != unit, -len(parts & own), len(parts)

    for name in sorted(filter(is_refund, free), key=fit):
        if says(name, "headings", "time") or sample.has_dates(name):
            roles.setdefault("refund_time", name)
        elif any(find_name([word], USUAL["quantity"]) for word in plain(name).split("_")):
            roles.setdefault("refund_quantity", name)
        elif _is_refunded_amount(sample, name):
            is_further = "refund" in roles and headings.has(name, "chargeback") != headings.has(
                roles["refund"], "chargeback"
            )
            roles.setdefault("other_refund" if is_further else "refund", name)
    if "refund" in roles:
        roles.pop("refund_quantity", None)
    return roles


def _is_refunded_amount(sample: Sample, name: str) -> bool:
    if not sample.numbers(name) or headings.has(name, "other"):
        return False
    if headings.may_be_amount(name):
        return True
    is_flag = sample.amounts(name).is_in([0.0, 1.0]).all()
    return not is_flag and not says(name, "headings", "descriptive")


def find_statuses(sample: Sample, free: list[str], roles: dict[str, str]) -> list[Status]:
    """`sample` holds rows with money. A status column already in `roles` was named by a flag."""
    flagged = [roles["status"]] if "status" in roles else []
    named = flagged or [name for name in free if says(name, "headings", "status")]
    of_payment = [name for name in named if says(name, "headings", "payment")]
    found = []
    for name in [*flagged, *free]:
        # An order can be pending or on hold though it is paid for.
        is_second = says(name, "headings", "delivery") or (of_payment and name not in of_payment)
        overruled = frozenset({"pending", "failed"} if is_second else ())
        if name in named and not _is_yes_or_no(sample, name):
            otherwise = "neutral" if is_second else "doubtful"
            rows = _refunds_are_rows(sample, name, roles)
            found.append(
                Status(name, "status", otherwise, overruled=overruled, refunds_are_rows=rows)
            )
        elif says(name, "headings", "kind") or _names_streams(sample, name):
            found.append(Status(name, "kind", "doubtful"))
        elif flag := _flag(sample, name, roles, is_status=name in named):
            found.append(flag)
        elif says(name, "headings", "tender") or says(name, "headings", "currency"):
            found.append(Status(name, "tender"))
        elif _has_statuses(sample, name):
            if says(name, "headings", "maybe_kind"):
                found.append(Status(name, "kind", "unknown"))
            else:
                rows = _refunds_are_rows(sample, name, roles)
                otherwise = "neutral" if is_second else "unknown"
                found.append(
                    Status(name, "status", otherwise, overruled=overruled, refunds_are_rows=rows)
                )
    return found


def _names_streams(sample: Sample, name: str) -> bool:
    """A `source` of "ad" and "iap" is about the money. One of "ads" and "organic" is not."""
    if not sample.has_text(name) or sample.rows[name].n_unique() > _MOST_STATUSES:
        return False
    values = sample.values(name)
    others = [it for it in values if meaning_of(it) != "ad"]
    return 0 < len(others) < len(values) and all(says(it, "amounts", "stream") for it in others)


def _is_yes_or_no(sample: Sample, name: str) -> bool:
    values = sample.values(name)
    return not any(map(str.isdigit, values)) and _are_flags(values) and bool(values)


def _are_flags(values: list[str]) -> bool:
    return all(says(it, "patterns", "true") or says(it, "patterns", "false") for it in values)


def _flag(sample: Sample, name: str, roles: dict[str, str], is_status: bool) -> Status | None:
    """A column such as `is_refunded`, `cancelled_at`, `return_status` or `paid`."""
    if says(name, "headings", "test"):
        return Status(name, "flag", if_true="test")
    if says(name, "headings", "failed"):
        return Status(name, "flag", if_true="failed")
    meaning = meaning_of(name)
    if is_status or says(name, "headings", "paid"):
        flag = Status(name, "flag", if_false="failed")
        # Beside `revenue`, a bare `paid` is more likely how the user was acquired.
        is_of_channel = plain(name) in ("paid", "is_paid") and headings.has(
            roles.get("revenue", ""), "income"
        )
        if is_of_channel or not _are_flags(sample.values(name)):
            return None
    elif says(name, "headings", "refund_id"):
        return Status(name, "flag", if_true="refunded")
    elif says(name, "headings", "descriptive") or headings.has(name, "other"):
        return None
    elif meaning and is_refund(name):
        is_row = meaning == "refund" and not sample.has_dates(name)
        is_row = is_row and plain(name).startswith("is") and "order" not in roles
        flag = Status(
            name, "flag", if_true="refund" if is_row else meaning.removesuffix("ed") + "ed"
        )
    elif meaning == "cancelled":
        flag = Status(name, "flag", if_true="cancelled")
    else:
        return None
    if sample.numbers(name) and not _are_flags(sample.values(name)):
        return flag if says(name, "headings", "time") else None
    values = sample.text(name)
    is_raised = values.is_in([it for it in sample.values(name) if flag.meaning(it) != "neutral"])
    is_raised = is_raised.fill_null(False)
    if len(values) >= 10 and is_raised.sum() > _MOST_FLAGGED * len(values):
        return None
    return (
        None
        if meaning not in ("refund", "refunded") and _is_of_users(sample, is_raised, roles)
        else flag
    )


def _is_of_users(sample: Sample, is_raised: pl.Series, roles: dict[str, str]) -> bool:
    """A subscriber's `cancelled_at` stands on all their payments, and undoes none of them."""
    rows = pl.DataFrame(
        {
            "user": sample.text(roles["user"]),
            "time": sample.text(roles["time"]),
            "raised": is_raised,
        }
    )
    users = rows.group_by("user").agg(times=pl.col("time").n_unique(), share=pl.mean("raised"))
    shares = users.filter(pl.col("times") > 1, pl.col("share") > 0)["share"]
    return len(shares) > ("order" in roles) and bool((shares == 1).all())


def _has_statuses(sample: Sample, name: str) -> bool:
    """Whatever its heading, most of its values are words for the fate of a payment."""
    if not sample.has_text(name) or sample.rows[name].n_unique() > _MOST_STATUSES:
        return False
    if says(name, "headings", "descriptive"):
        return False
    meanings = [meaning_of(it) if it.count(" ") < 4 else None for it in sample.values(name)]
    known = [it for it in meanings if it in _OF_A_PAYMENT or it == "ad"]
    if set(known) <= {"neutral", "ad"} or set(known) == {"test"}:
        return False
    is_telling = {"sale", "step"} & set(known) and set(known) - {"sale", "step", "neutral", "ad"}
    return len(known) > len(meanings) / 2 or bool(is_telling)


def _refunds_are_rows(sample: Sample, name: str, roles: dict[str, str]) -> bool:
    """A status of "refund" is an entry of its own if those who have one have also bought before."""
    if "revenue" not in roles:
        return True
    nouns = [value for value in sample.values(name) if meaning_of(value) == "refund"]
    rows = pl.DataFrame(
        {
            "user": sample.text(roles["user"]),
            "amount": sample.amounts(roles["revenue"]).abs(),
            "is_refund": sample.text(name).is_in(nouns).fill_null(False),
        }
    )
    largest_sale = pl.col("amount").filter(~pl.col("is_refund")).max().over("user").fill_null(0)
    has_sale = rows.select((pl.col("amount") <= largest_sale).filter("is_refund")).to_series()
    return "order" not in roles and has_sale.sum() >= _MOSTLY * len(has_sale)
