"""One set of true sales, exported in many shapes, gives its revenue or a stop, and nothing else."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl
import pytest

from ltvtool.errors import InputError

HEADINGS = {
    "user": ["user_id", "Customer ID", "Kundennummer", "buyer_id"],
    "time": ["timestamp", "Order Date", "created_at", "fecha"],
    "order": ["order_id", "Invoice No", "transaction_id", "Bestellnummer"],
    "item": ["sku", "Product Name", "item_id"],
    "total": ["order_total", "Grand Total", "total", "amount", "Gesamtbetrag", "revenue"],
    "line": ["line_total", "amount", "Sales", "total", "importe"],
    "price": ["price", "Unit Price", "Einzelpreis"],
    "quantity": ["quantity", "Qty", "Menge"],
    "status": ["status", "Financial Status", "state", "result"],
    "kind": ["type", "Transaction Type", "kind", "event"],
    "refund": ["refund_amount", "Amount Refunded", "refunds", "Erstattungsbetrag"],
}
STATUSES = [
    ("paid", "refunded", "partially_refunded", "failed", "cancelled"),
    ("Completed", "Returned", "Partial Refund", "Declined", "Voided"),
    ("bezahlt", "erstattet", "teilweise erstattet", "fehlgeschlagen", "storniert"),
    ("pagado", "reembolsado", "reembolso parcial", "rechazado", "cancelado"),
]
PAID, REFUNDED, PARTLY, FAILED, CANCELLED = range(5)
CATALOGUE = {"mug": 500, "lid": 500, "pen": 199, "lamp": 2450, "rug": 8000, "tea": 749}


@dataclass(frozen=True)
class Order:
    number: int
    user: str
    time: datetime
    lines: dict[str, int]
    fate: int

    @property
    def cents(self):
        return sum(CATALOGUE[item] * units for item, units in self.lines.items())

    @property
    def refund(self):
        return {REFUNDED: self.cents, PARTLY: self.cents // 3}.get(self.fate, 0)

    @property
    def is_paid(self):
        return self.fate < FAILED

    def row(self, hours_later=0, **cells):
        time = self.time + timedelta(hours=hours_later)
        return {"user": self.user, "time": time, "order": f"A{self.number}", **cells}


def true_sales(draw):
    fates = [PAID] * 5 + draw.sample(range(1, 5), draw.randint(1, 4))
    return [
        Order(
            number,
            f"c{draw.randrange(12)}",
            datetime(2024, 3, 1) + timedelta(seconds=draw.randrange(20 * 86_400)),
            {it: draw.choice([1, 1, 2]) for it in draw.sample([*CATALOGUE], draw.randint(1, 3))},
            draw.choice(fates),
        )
        for number in range(100, 100 + draw.choice([6, 25, 80]))
    ]


def whole(order):
    return [{"total": order.cents}]


def line_totals(order):
    return [{"item": it, "line": CATALOGUE[it] * units} for it, units in order.lines.items()]


def prices_and_units(order):
    return [{"item": it, "price": CATALOGUE[it], "quantity": n} for it, n in order.lines.items()]


def total_on_each_line(order):
    return [{"item": item, "total": order.cents} for item in order.lines]


def total_on_the_first_line(order):
    lines = prices_and_units(order)
    return [line | {"total": None if at else order.cents} for at, line in enumerate(lines)]


def as_table(orders, draw):
    """A row for each order or line, and its refunds in one of four ways."""
    layout = draw.choice(
        [whole, line_totals, prices_and_units, total_on_each_line, total_on_the_first_line]
    )
    way, words = draw.choice(["column", "status", "rows", "file"]), draw.choice(STATUSES)
    sales, refunds = [], []
    for order in orders:
        named = {"refund": order.refund} if way == "column" else {}
        sales += [order.row(**it, **named, status=words[order.fate]) for it in layout(order)]
        if order.refund and way == "file":
            refunds.append(order.row(30, line=order.refund))
        elif order.refund and way == "rows":
            amount = next(it for it in ("total", "line", "price") if it in sales[-1])
            units = {"quantity": 1} if amount == "price" else {}
            sales.append(order.row(30, **{amount: -order.refund}, **units, status=words[PAID]))
    return {"orders": sales, "refunds": refunds}


def as_ledger(orders, draw):
    """A row for each step of a payment."""
    sale, refund = draw.choice(
        [("capture", "refund"), ("Sale", "Return"), ("charge", "chargeback")]
    )
    sign, authorises = draw.choice([1, -1]), draw.random() < 0.5
    rows = []
    for order in orders:
        steps = [("authorization", order.cents)] if authorises else []
        if order.is_paid or (order.fate == CANCELLED and not authorises):
            steps.append((sale, order.cents))
        steps += [("payment_failed", order.cents)] * (order.fate == FAILED)
        steps += [("void", sign * order.cents)] * (order.fate == CANCELLED)
        steps += [(refund, sign * order.refund)] * bool(order.refund)
        rows += [order.row(at, kind=kind, line=cents) for at, (kind, cents) in enumerate(steps)]
    if draw.random() < 0.3:
        rows = [{name: cell for name, cell in row.items() if name != "order"} for row in rows]
    return {"ledger": rows}


def as_history(orders, draw):
    """A row, with the total, each time that an order's status changes."""
    words = STATUSES[0]
    rows = []
    for order in orders:
        steps = ["pending"] + ["paid", "shipped"] * (order.fate != FAILED)
        steps += [words[order.fate]] * (order.fate != PAID)
        for at, step in enumerate(steps):
            refund = order.refund * (at == len(steps) - 1)
            rows.append(order.row(40 * at, total=order.cents, status=step, refund=refund))
    return {"history": rows}


def write_files(tables, draw, folder):
    """Returns the last day."""
    names = {part: draw.choice(options) for part, options in HEADINGS.items()}
    in_commas, overlaps = draw.random() < 0.3, draw.random() < 0.3
    for name, rows in tables.items():
        if not rows:
            continue
        draw.shuffle(rows)
        table = pl.DataFrame(rows, infer_schema_length=None)
        table = table.with_columns(pl.col("^(total|line|price|refund)$") / 100)
        day = pl.col("time").dt.ordinal_day() - datetime(2024, 3, 1).timetuple().tm_yday
        parts = [table.filter(day < 14), table.filter(day >= 6)] if overlaps else [table]
        for at, part in enumerate(parts):
            part.rename(names, strict=False).write_csv(
                folder / f"{name}_{at}.csv",
                separator=";" if in_commas else ",",
                decimal_comma=in_commas,
                float_precision=2,
            )
    return max(row["time"] for rows in tables.values() for row in rows).date()


@pytest.mark.parametrize("export", [as_table, as_ledger, as_history])
def test_every_export_gives_the_true_revenue_or_stops(export, read, tmp_path_factory):
    wrong, stops, seeds = {}, 0, range(60 if export is as_table else 20)
    for seed in seeds:
        draw = random.Random(seed)
        orders = true_sales(draw)
        folder = tmp_path_factory.mktemp("shape")
        last_day = write_files(export(orders, draw), draw, folder)
        truth = sum(order.cents - order.refund for order in orders if order.is_paid) / 100
        try:
            found = sum(read(folder, as_of=last_day).per_user("revenue").values())
        except InputError:
            stops += 1
            continue
        if found != pytest.approx(truth):
            wrong[seed] = (found, truth)
    assert wrong == {}
    assert stops < len(seeds) / 4  # Stopping at everything would be no reading at all.
