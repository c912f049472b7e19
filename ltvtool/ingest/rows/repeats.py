"""Rows that repeat or undo others, which takes each user's rows together to see.

Besides `order` and `transaction`, typed rows may have these columns, which end here:

    dedupe     one row counts for each key and sign: that of the latest `version`, else the first
    total      the key of an order whose total, or whose refund, stands on each of its lines
    line       what tells the lines of an order apart
    sent       the moment of a row with money
    in_basket  whether equal rows of one moment are separate lines
    stage      the row's statuses: the same sale at another stage is no new one
    is_payment whether it is from a file of payments, which stand for the orders that they pay
    undoes     see Undoes
"""

from enum import IntEnum

import polars as pl

from ltvtool.columnwise import without
from ltvtool.ingest.audit import Audit

# Clients retry for hours, not days, and a subscription that reuses an id renews weekly at most.
_RESENT_WITHIN_DAYS = 3

_OWN_COLUMNS = {
    "dedupe": pl.Float64,
    "version": pl.Int64,
    "total": pl.Float64,
    "line": pl.Float64,
    "sent": pl.Int64,
    "in_basket": pl.Boolean,
    "stage": pl.Float64,
    "is_payment": pl.Boolean,
    "undoes": pl.Int8,
}
_SHARED_COLUMNS = {"order": pl.Float64, "transaction": pl.Float64, "revenue": pl.Int64}

_REVENUE, _UNDOES, _DAY, _SENT = map(pl.col, ("revenue", "undoes", "day", "sent"))
_SAME_SALE = ["user", "revenue", "order"]
_KEY = pl.coalesce("order", "transaction")


class Undoes(IntEnum):
    NAMED = 1  # A refund that a sale's own row named, and that the log may also hold as a row.
    IN_FULL = 2  # A refund, with no amount, of whatever its key was sold for.
    RESTATES = 3  # A sale marked as refunded, which the log may also hold as it was before.
    CANCELS = 4  # No sale, and it undoes an earlier one with the same keys and amount.
    VOIDS = 5  # No sale, and it undoes the user's last one of that amount.


_IS_MARKER = _UNDOES >= Undoes.CANCELS
_IS_SALE = (_REVENUE > 0) & ~_IS_MARKER
_IS_REFUND_ROW = (_REVENUE < 0) & (_UNDOES == 0)


def without_repeats(rows: pl.DataFrame, audit: Audit) -> pl.DataFrame:
    has = set(rows.columns)
    if not has & {"dedupe", "total", "stage", "undoes", "transaction", "is_payment"}:
        return without(rows, *_OWN_COLUMNS)
    absent = {
        name: pl.lit(None, dtype)
        for name, dtype in (_OWN_COLUMNS | _SHARED_COLUMNS).items()
        if name not in has
    }
    concerned = (
        rows.with_row_index("row")
        .with_columns(**absent)
        .with_columns(pl.col("revenue", "undoes", "stage").fill_null(0))
        .filter((_REVENUE != 0) | pl.col("dedupe").is_not_null() | (_UNDOES != 0))
    )
    is_kept = pl.repeat(True, rows.height, eager=True)
    for needed, reason, rule in _RULES:
        if needed in has and len(gone := rule(concerned)):
            is_kept = is_kept.scatter(gone, False)
            stays = is_kept.gather(concerned["row"])
            audit.leave_out(reason, concerned.filter(~stays))
            concerned = concerned.filter(stays)
    if "undoes" in has and (whole := _refunds_in_full(concerned)).height:
        rows = rows.with_columns(rows["revenue"].clone().scatter(whole["row"], whole["revenue"]))
    return rows.drop(has & set(_OWN_COLUMNS)).filter(is_kept)


def _refunds_in_full(rows: pl.DataFrame) -> pl.DataFrame:
    """The first such refund of each sale, with the amount that is left of that sale."""
    is_whole = _UNDOES == Undoes.IN_FULL
    if not rows.select(is_whole.any()).item():
        return rows.clear()
    keyed = rows.with_columns(key=pl.coalesce(_KEY, "dedupe")).drop_nulls("key")
    keyed = keyed.with_columns(revenue=-_REVENUE.sum().over("user", "key").clip(0))
    return keyed.filter(is_whole).sort("day").unique(["user", "key"], keep="first")


def _shared(rows: pl.DataFrame, key: pl.Expr, *alike: pl.Expr | str) -> pl.DataFrame:
    """Rows that share a user, a key and the rest, numbered by `group` and each group in order.

    Ties never fall to the order in which the rows were read.
    """
    named = {f"alike {n}": pl.col(it) if isinstance(it, str) else it for n, it in enumerate(alike)}
    keyed = rows.with_columns(key=key, **named).drop_nulls("key")
    # Equal hashes only keep a row for the exact grouping below, which few rows then reach.
    keyed = keyed.filter(pl.struct("user", "key", *named).hash().is_duplicated())
    ties = sorted(set(rows.columns) - {"user", "day", "sent", "row"})
    return keyed.with_columns(group=pl.col("row").min().over("user", "key", *named)).sort(
        "day", "sent", -_REVENUE.abs(), *ties, nulls_last=True
    )


def _first(column: pl.Expr) -> pl.Expr:
    return column.first().over("group")


_IS_LATER = pl.col("row") != _first(pl.col("row"))
_IS_APART = (_first(_SENT) != _SENT).fill_null(False) | ~pl.col("in_basket")


def _superseded(rows: pl.DataFrame) -> pl.Series:
    version = pl.col("version")
    return _shared(rows, pl.col("dedupe")).filter(version < version.max().over("group"))["row"]


def _same_key(rows: pl.DataFrame) -> pl.Series:
    # A refund often carries the key of its purchase, and is no repeat of it.
    is_refund = (_REVENUE < 0) | (_UNDOES == Undoes.IN_FULL)
    return _shared(rows, pl.col("dedupe"), is_refund, _IS_MARKER).filter(_IS_LATER)["row"]


def _repeated_totals(rows: pl.DataFrame) -> pl.Series:
    """A refund named on an order's row is the total so far, so the largest counts."""
    amount = pl.when(_UNDOES != Undoes.NAMED).then(_REVENUE)
    shared = _shared(rows.filter(~_IS_MARKER), pl.col("total"), amount)
    return shared.sort(_REVENUE, maintain_order=True).filter(_IS_LATER)["row"]


def _resent(rows: pl.DataFrame) -> pl.Series:
    rows = rows.filter(_REVENUE != 0, ~_IS_MARKER)
    if rows["in_basket"].has_nulls():  # The rows of a store of format 1 do not say.
        sales = rows.filter(_IS_SALE, pl.col("in_basket").is_null()).drop_nulls("transaction")
        sizes = sales.group_by("user", "transaction", "day").agg(_REVENUE.n_unique())
        rows = rows.with_columns(pl.col("in_basket").fill_null((sizes["revenue"] > 1).any()))
    is_named = _UNDOES == Undoes.NAMED
    shared = _shared(rows, pl.col("transaction"), "line", "revenue", is_named)
    is_soon = _DAY - _first(_DAY) <= _RESENT_WITHIN_DAYS
    return shared.filter(_IS_LATER, _IS_APART, is_soon)["row"]


def _other_stages(rows: pl.DataFrame) -> pl.Series:
    sales = rows.filter(_IS_SALE)
    stage = pl.col("stage")
    is_apart = _IS_APART | pl.col("line").is_not_null()
    staged = _shared(sales, _KEY, "line", "revenue").filter(stage != _first(stage), is_apart)
    return staged["row"]


def _paid_elsewhere(rows: pl.DataFrame) -> pl.Series:
    sales = rows.filter(_IS_SALE).with_columns(pl.col("is_payment").fill_null(False))
    payments, orders = (sales.filter(is_payment=it) for it in (True, False))
    return orders.join(payments, on=["user", "order"], how="semi")["row"]


def _restated(rows: pl.DataFrame) -> pl.Series:
    """The row of a part refund, marked as refunded, after the row of its order."""
    is_after = pl.when("in_basket").then(_first(_DAY) < _DAY).otherwise(_first(_SENT) < _SENT)
    sales = rows.filter(_IS_SALE)
    restated = sales.filter(_UNDOES == Undoes.RESTATES).select(_KEY).to_series()
    shared = _shared(sales.filter(_KEY.is_in(restated.implode())), _KEY, "line")
    return shared.filter(_UNDOES == Undoes.RESTATES, _first(_UNDOES) == 0, is_after)["row"]


def _cancelled(rows: pl.DataFrame) -> pl.Series:
    """The marks themselves, the sales that they undo, and the refunds of orders that never were."""
    marks = rows.filter(_IS_MARKER)
    if not marks.height:
        return marks["row"]
    sales = rows.filter(_IS_SALE)
    when = pl.col("sent_right")
    is_tie_safe = ~pl.col("in_basket") | pl.col("line").is_not_null()
    cancels = marks.filter(_UNDOES == Undoes.CANCELS, _KEY.is_not_null())
    cancelled = sales.join(
        cancels, on=[*_SAME_SALE, "transaction", "line"], nulls_equal=True
    ).filter((when > _SENT) | ((when == _SENT) & is_tie_safe))
    undone = pl.concat([cancelled["row"], _voided(sales, marks.filter(_UNDOES == Undoes.VOIDS))])
    standing = sales.filter(~pl.col("row").is_in(undone.implode()))
    never_were = cancels.join(standing, on=["user", "order"], how="anti")
    refunds = rows.filter(_REVENUE < 0).join(never_were, on=["user", "order"], how="semi")
    return pl.concat([marks["row"], undone, refunds["row"]])


def _voided(sales: pl.DataFrame, voids: pl.DataFrame) -> pl.Series:
    """For each void, the latest sale before it that no other void has taken."""
    pairs = sales.join(voids, on=_SAME_SALE, nulls_equal=True).filter(
        (pl.col("day_right") - _DAY).is_between(0, _RESENT_WITHIN_DAYS),
        (pl.col("sent_right") >= _SENT).fill_null(True),
    )
    pairs = pairs.sort("day_right", "sent_right", -_DAY, -_SENT, "transaction")
    taken: set[int] = set()
    spent: set[int] = set()
    for sale, void in pairs.select("row", "row_right").iter_rows():
        if sale not in taken and void not in spent:
            taken.add(sale)
            spent.add(void)
    return pl.Series("row", list(taken), dtype=sales["row"].dtype)


def _refunded_twice(rows: pl.DataFrame) -> pl.Series:
    """A refund's own row stands for that named on the sale's: by its order, else by its amount."""
    named, own = rows.filter(_UNDOES == Undoes.NAMED), rows.filter(_IS_REFUND_ROW)
    if not (named.height and own.height):
        return named["row"].clear()
    named, own = named.with_columns(key=_KEY), own.with_columns(key=_KEY)
    by_order = named.join(own, on=["user", "key"], how="semi")
    nth = pl.int_range(pl.len()).over("user", "revenue")
    named, own = (
        one.join(other, on=["user", "key"], how="anti").sort("day").with_columns(nth=nth)
        for one, other in ((named, own), (own, named))
    )
    by_amount = named.join(own, on=["user", "revenue", "nth"], how="semi")
    return pl.concat([by_order["row"], by_amount["row"]])


# The column without which a rule has nothing to find, the reason that it gives, and the rule.
_RULES = (
    ("version", "an earlier version of a row that was updated", _superseded),
    ("dedupe", "a repeat of an earlier row's key", _same_key),
    ("total", "an order's total, repeated on another of its lines", _repeated_totals),
    ("transaction", "a transaction sent again", _resent),
    ("is_payment", "an order whose payment is in another file", _paid_elsewhere),
    ("stage", "the same sale at another stage", _other_stages),
    ("undoes", "the same sale at another stage", _restated),
    ("undoes", "cancelled or voided", _cancelled),
    ("undoes", "a refund that has a row of its own too", _refunded_twice),
)
