"""What each raw row is worth, in millionths of one currency."""

import numpy as np
import polars as pl

from ltvtool.activity import MONEY_SCALE
from ltvtool.columnwise import filled
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.enums import values_of
from ltvtool.ingest.rows.money import headings
from ltvtool.ingest.rows.money.currencies import minor_unit_of, tidy_currencies
from ltvtool.ingest.rows.roles import Plan
from ltvtool.options.reading import ReadOptions

MAX_AMOUNT = 1e12
CURRENCY = "currency of "  # Begins the name of a column that is null where its amount is zero.

Faults = dict[str, tuple[str, pl.Series]]  # A column, what is wrong with it, and in which rows.


class WorthReader:
    def __init__(self, cells: Cells, plan: Plan, options: ReadOptions) -> None:
        self._cells = cells
        self._plan = plan
        self._rates = options.rates()
        self._scale = options.revenue_scale

    def read(self, batch: pl.DataFrame, faults: Faults) -> dict[str, pl.Series]:
        """`revenue`, `ad_revenue` and `refund`, where the table has them, and their currencies."""
        roles, amounts = self._plan.roles, self._plan.money.amounts
        rows: dict[str, pl.Series] = {}
        columns = [("revenue", name) for name in amounts.columns]
        columns += [("ad_revenue", name) for name in amounts.of_ads]
        columns += [("refund", roles[it]) for it in ("refund", "other_refund") if it in roles]
        for part, column in columns:
            money, codes = self._millionths(batch, column, faults)
            money = money.abs() if part == "refund" else money
            rows[part] = rows[part] + money if part in rows else money
            if codes is not None:
                rows[CURRENCY + column] = codes.set(money == 0, None)
        if self._plan.money.lines.refund_on_unpriced:
            rows["refund"] *= (rows["revenue"] != 0).cast(pl.Int64)
        if amounts.includes_ads:
            rows["revenue"] -= rows["ad_revenue"]
        if "refund_quantity" in roles:
            returned = self._number(batch, roles["refund_quantity"], faults).fill_null(0.0)
            sold = self._number(batch, roles["units"], faults) if "units" in roles else None
            share = (
                returned if sold is None else (returned / sold).fill_nan(0.0).fill_null(returned)
            )
            rows["refund"] = (rows["revenue"] * share.abs().clip(0, 1)).round().cast(pl.Int64)
        return rows

    def _millionths(
        self, batch: pl.DataFrame, column: str, faults: Faults
    ) -> tuple[pl.Series, pl.Series | None]:
        plan = self._plan
        read = self._cells.numbers(batch[column])
        amounts = filled(read.values, 0.0)
        if column == plan.roles.get("revenue"):
            amounts = self._of_line(batch, amounts, faults)
        is_own = column not in plan.derived
        codes = batch[plan.roles["currency"]] if "currency" in plan.roles else read.currencies
        if is_own and (unit := headings.currency_in(column)):
            codes = pl.repeat(unit, len(amounts), eager=True)
        named_unit = headings.minor_unit_in(column) if is_own and self._scale == 1 else None
        scale = named_unit or self._scale
        if codes is not None:
            codes = self._cells.coded(codes, tidy_currencies)
            # A log in yen alone that is scaled by 0.01 was surely meant to be.
            is_minor = scale == 0.01 and bool(named_unit or self._rates)
            factors = [
                self._rates.get(code, 1.0) * (minor_unit_of(code) / scale if is_minor else 1)
                for code in values_of(codes.dtype)
            ]
            if set(factors) - {1.0}:
                by_row = pl.Series(factors, dtype=pl.Float64).gather(codes.to_physical())
                amounts = amounts * by_row.fill_null(1.0)
        with np.errstate(over="ignore"):
            millionths = amounts.to_numpy() * (scale * MONEY_SCALE)
        is_faulty, most = read.unreadable, MAX_AMOUNT * MONEY_SCALE
        if not -most <= millionths.min(initial=0) <= millionths.max(initial=0) <= most:
            too_large = ~(np.abs(millionths) <= most)
            millionths[too_large] = 0
            is_faulty = is_faulty | pl.Series(too_large)
        faults[column] = ("is not an amount of money", is_faulty)
        return pl.Series(np.rint(millionths, out=millionths).astype(np.int64)), codes

    def _of_line(self, batch: pl.DataFrame, amounts: pl.Series, faults: Faults) -> pl.Series:
        """Times the quantity, less the discount. A return is negative in either column, or both."""
        plan = self._plan.money.amounts
        if not (plan.quantity or plan.discount):
            return amounts
        is_return, size = amounts < 0, amounts.abs()
        if plan.quantity:
            quantity = self._number(batch, plan.quantity, faults).fill_null(1.0)
            is_return |= quantity < 0
            size = size * quantity.abs() if plan.is_per_unit else size
        if plan.discount:
            off = self._number(batch, plan.discount, faults).fill_null(0.0).abs()
            size = (size - (off * plan.discount_unit * size if plan.discount_unit else off)).clip(0)
        return (-size).zip_with(is_return, size)

    def _number(self, batch: pl.DataFrame, column: str, faults: Faults) -> pl.Series:
        cells = batch[column]
        if column == self._plan.money.amounts.discount and cells.dtype == pl.String:
            cells = cells.str.strip_chars_end("% ")
        read = self._cells.numbers(cells, is_money=False)
        faults[column] = ("is not a number", read.unreadable)
        return read.values
