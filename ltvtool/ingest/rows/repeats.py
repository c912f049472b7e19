"""Rows that a feed delivered more than once. This needs each user's rows together."""

import polars as pl

from ltvtool.ingest.audit import Audit

_RESENT_WITHIN_DAYS = 3


def without_repeats(
    rows: pl.DataFrame, transactions_repeat: bool, audit: Audit
) -> tuple[pl.DataFrame, bool]:
    """The rows, and whether any transaction has lines of different amounts, as a basket does."""
    amount = pl.col("revenue") if "revenue" in rows.columns else pl.col("day") * 0
    if "dedupe" in rows.columns:
        # A refund often carries the key of its purchase, and is no repeat of it.
        repeats = _later_rows(rows, pl.col("dedupe"), amount < 0, amount)
        rows = _without(rows, repeats["row"], "a repeat of an earlier row's key", audit)
    if "transaction" not in rows.columns or "revenue" not in rows.columns:
        return rows, False
    sizes = (
        rows.filter(pl.col("transaction").is_not_null(), amount > 0)
        .group_by("user", "transaction", "day")
        .agg(is_basket=amount.min() != amount.max())
    )
    if transactions_repeat:
        repeats = _later_rows(rows, pl.when(amount != 0).then("transaction"), amount, amount)
        resent = repeats.filter(pl.col("days_later") <= _RESENT_WITHIN_DAYS)["row"]
        rows = _without(rows, resent, "a transaction sent again", audit)
    return rows, bool(sizes["is_basket"].any())


def _later_rows(rows: pl.DataFrame, key: pl.Expr, kind: pl.Expr, amount: pl.Expr) -> pl.DataFrame:
    """All but the first row of each user, key and kind. Ties never fall to the rows' order."""
    keyed = rows.with_row_index("row").with_columns(key=key, kind=kind, size=-amount.abs())
    same = ["user", "key", "kind"]
    shared = keyed.drop_nulls("key").filter(pl.len().over(same) > 1)
    ties = sorted(set(rows.columns) - {"user", "day"})
    return (
        shared.sort("day", "size", *ties, nulls_last=True)
        .with_columns(days_later=pl.col("day") - pl.col("day").min().over(same))
        .filter(pl.int_range(pl.len()).over(same) > 0)
    )


def _without(rows: pl.DataFrame, repeats: pl.Series, reason: str, audit: Audit) -> pl.DataFrame:
    if not len(repeats):
        return rows
    audit.dropped[reason] += len(repeats)
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(repeats, False))
