"""The keys by which `repeats.py` later finds the rows that are about one sale."""

import polars as pl

from ltvtool.columnwise import with_series, without
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.cells.enums import stack
from ltvtool.ingest.files.batches import FILE, LINE
from ltvtool.ingest.overlap.marks import SECOND
from ltvtool.ingest.rows.money.headings import has
from ltvtool.ingest.rows.money.lines import real_keys
from ltvtool.ingest.rows.repeats import Undoes
from ltvtool.ingest.rows.roles import Plan
from ltvtool.sampling import stable_draw


def with_keys(batch: pl.DataFrame, rows: pl.DataFrame, plan: Plan, cells: Cells) -> pl.DataFrame:
    roles, lines = plan.roles, plan.money.lines
    keys: dict[str, pl.Series] = {
        part: _hashed(real_keys(batch[roles[part]], plan.money.no_keys))
        for part in ("order", "transaction", "dedupe")
        if part in roles
    }
    if "version" in roles:
        keys["version"] = cells.instants(batch[roles["version"]])
    rows = with_series(rows, **keys)
    if {"version", "in_full"} <= set(rows.columns):  # A zeroed price corrects nothing.
        rows = rows.with_columns(version=pl.when(~pl.col("in_full")).then("version"))
    has_key = "order" in roles or "transaction" in roles
    can_repeat = "transaction" in roles or (has_key and bool(plan.money.statuses))
    can_repeat |= "undoes" in rows.columns
    if "revenue" not in rows.columns or not (can_repeat or lines.repeat_total):
        return rows
    is_priced = rows["revenue"] != 0
    if can_repeat or not has_key:
        times = batch[roles["time"]]
        at = is_priced.arg_true()
        never = pl.repeat(None, rows.height, dtype=pl.Int64, eager=True)
        rows = rows.with_columns(
            sent=never.scatter(at, cells.instants(times.gather(at))),
            in_basket=pl.when(is_priced).then(lines.are_baskets),
        )
    if lines.repeat_total:
        key = pl.coalesce(pl.col("^(order|transaction)$")) if has_key else pl.col("sent") / 1e6
        # Under a vaguer heading, the same amount on another day is another instalment.
        is_daily = pl.col("revenue").lt(0) | (not has(roles["revenue"], "of_order"))
        total = pl.when(is_priced).then(key + is_daily * (pl.col("slot") // SLOTS_PER_DAY))
        rows = rows.with_columns(total=total)
        if not has_key:
            rows = rows.with_columns(order=pl.when(is_priced).then(key))
        if "version" in roles and "dedupe" not in roles:
            rows = rows.with_columns(dedupe=pl.when(pl.col("revenue") > 0).then("total"))
    elif "item" in roles:
        items = labels.as_text(batch[roles["item"]]).set(~is_priced, None)
        rows = rows.with_columns(line=_hashed(items))
    return rows


def with_unpriced_refunds(rows: pl.DataFrame, is_refund: pl.Series) -> pl.DataFrame:
    """A refund that names its order and no amount gives back all that the order cost."""
    if not {"order", "transaction"} & set(rows.columns):
        return rows
    revenue = pl.coalesce(pl.col("^revenue$"), pl.lit(0, pl.Int64))
    has_key = pl.any_horizontal(pl.col("^(order|transaction)$").is_not_null())
    is_whole = rows.select((revenue == 0) & has_key).to_series() & is_refund
    if not is_whole.any():
        return rows
    undoes = pl.coalesce(
        pl.when(is_whole).then(pl.lit(Undoes.IN_FULL.value, pl.Int8)), pl.col("^undoes$")
    )
    return rows.with_columns(revenue=revenue, undoes=undoes)


def with_refund_rows(rows: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """A payment that names its refund becomes two rows, so that no day knows a later one."""
    helpers = {"refund", "refund_slot", "in_full"} & set(rows.columns)
    if not {"refund", "in_full"} & set(rows.columns):
        return without(rows, *helpers)
    amount = pl.coalesce(pl.col("^refund$"), pl.lit(0, pl.Int64))
    in_full = pl.coalesce(pl.col("^in_full$"), False)
    refunds = rows.filter((amount != 0) | in_full).select(
        "user_id",
        pl.col("^(order|transaction|dedupe|version|line|sent|in_basket|total|install|is_ad)$"),
        pl.col(f"^({FILE}|{LINE}|{SECOND})$"),
        slot=pl.max_horizontal(pl.col("^(refund_slot|slot)$")),
        event=pl.lit("refund", pl.Enum(["refund"])),
        revenue=-amount.abs(),
        active=False,
        undoes=pl.when(in_full).then(Undoes.IN_FULL).otherwise(Undoes.NAMED).cast(pl.Int8),
    )
    if plan.money.lines.repeat_refund and "total" not in rows.columns:
        refunds = refunds.with_columns(total=pl.coalesce(pl.col("^(order|transaction)$")))
    return stack([rows.drop(helpers), refunds]) if refunds.height else rows.drop(helpers)


def _hashed(keys: pl.Series) -> pl.Series:
    """Keys only need telling apart within one user, for which 53 bits are plenty."""
    present = keys.is_not_null().arg_true()
    hashed = pl.repeat(None, len(keys), dtype=pl.Float64, eager=True)
    return hashed.scatter(present, stable_draw(keys.gather(present)))
