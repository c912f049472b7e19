"""What the events and statuses of rows with money make of it: a sale, an ad, a refund, nothing."""

from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.columnwise import filled, with_series
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.cells import labels
from ltvtool.ingest.cells.columns import Cells
from ltvtool.ingest.cells.enums import encode, values_of
from ltvtool.ingest.files.batches import FILE
from ltvtool.ingest.personal import quoted
from ltvtool.ingest.rows.money.statuses import Status
from ltvtool.ingest.rows.repeats import Undoes
from ltvtool.ingest.rows.roles import Plan
from ltvtool.ingest.rows.spellings import says
from ltvtool.names import squeezed
from ltvtool.options.reading import ReadOptions
from ltvtool.sampling import stable_draw

Array = NDArray[Any]

REFUND_ROWS = ("", "refund", "")  # In an Audit's `priced`: the log has rows that are refunds.

_shown = lru_cache(maxsize=5_000)(quoted)
_NO_MONEY = {"test", "transfer", "failed", "pending", "virtual", "unpaid"}
_A_DATE = r"^\s*(?:[1-9][0-9]{3}|[0-9]{1,2}[/.-][0-9]{1,2}[/.-]).*"


def reason_for(column: str, value: str) -> str:
    """Why an Audit holds rows that have this value. A preset's computed column has a long name."""
    return f"{repr(column.partition(', from ')[0]) if column else 'the event'} is {value}"


class Verdicts:
    """Works on the rows that have an amount, which in a game are a few in a hundred."""

    def __init__(
        self, cells: Cells, plan: Plan, options: ReadOptions, files: list[str | None]
    ) -> None:
        """`files` holds the event that each file's name gives to its rows, if any."""
        self._cells = cells
        self._plan = plan
        self._audit = Audit()
        self._files = encode(pl.Series(files, dtype=pl.String), labels.tidy_text)
        is_telling = set(files) - {None, "purchase", "session_start"}
        self._statuses = [Status("", "file")] * bool(is_telling) + plan.money.statuses
        self._only = set(map(squeezed, options.revenue_event))
        self._given = options.meanings()
        ads = [*(plan.preset.events.get("ad", []) if plan.preset else []), *options.ad_event]
        self._given_events = dict.fromkeys(self._only, "sale") | dict.fromkeys(
            map(squeezed, ads), "ad"
        )
        self._has_key = bool({"order", "transaction"} & set(plan.roles))

    def settle(self, batch: pl.DataFrame, rows: pl.DataFrame, audit: Audit) -> pl.DataFrame:
        """The typed rows with their money signed and marked. `is_out` marks those to drop."""
        self._audit, money = audit, self._plan.money
        if "revenue" not in rows.columns and "refund" in rows.columns:
            rows = rows.with_columns(revenue=pl.lit(0, pl.Int64))
        if "revenue" not in rows.columns:
            return rows
        if not (self._statuses or money.is_ad_report or "refund" in rows.columns):
            if (rows["revenue"] < 0).any():
                self._audit.priced.add(REFUND_ROWS)
            return rows
        amounts = [rows[name] for name in ("revenue", "refund") if name in rows.columns]
        has_money = reduce(or_, (cells != 0 for cells in amounts))
        said = _Said(*(cells.filter(has_money).to_numpy() for cells in amounts))
        said.mark("ad", np.full(len(said.revenue), money.is_ad_report))
        heard = [
            found
            for status in self._statuses
            for found in self._hear(status, self._values(status, batch, rows, has_money), said)
        ]
        for found in heard:
            self._note(*found, said)
        if (said.revenue < 0).any() or said.marked("refund").any():
            self._audit.priced.add(REFUND_ROWS)
        changed = said.columns(has_refund_time="refund_slot" in rows.columns)
        if not self._has_key:
            changed.pop("stage", None)
        at = np.flatnonzero(has_money.to_numpy())
        whole = {name: _spread(rows, name, at, values) for name, values in changed.items()}
        return with_series(rows, **whole)

    def _values(
        self, status: Status, batch: pl.DataFrame, rows: pl.DataFrame, has_money: pl.Series
    ) -> pl.Series:
        if status.says == "event":
            return rows["event"].filter(has_money)
        if status.says == "file":
            return self._files.gather(batch[FILE].filter(has_money))
        cells = labels.as_text(batch[status.column].filter(has_money))
        return self._cells.coded(
            cells.str.replace(_A_DATE, "1") if status.says == "flag" else cells
        )

    def _hear(
        self, status: Status, values: pl.Series, said: "_Said"
    ) -> Iterator[tuple[Status, str, str, Array]]:
        """Apply each of a column's values, and yield it with its meaning and its rows."""
        names = values_of(values.dtype)
        codes = filled(values.to_physical().cast(pl.UInt32), len(names)).to_numpy()
        for code in np.flatnonzero(np.bincount(codes[said.stands])):
            value = names[int(code)] if code < len(names) else ""
            rows = said.stands & (codes == code)
            meaning = self._meaning(status, value)
            yield status, value, meaning, rows
            is_stage = status.says == "event" and self._plan.money.events_are_stages
            if status.says in ("status", "flag") or meaning == "step" or is_stage:
                stage = value if status.says != "flag" else meaning
                said.stage[rows] += stable_draw(pl.Series([stage.lower()]))[0] * bool(value)
            if meaning == "cancelled":
                rows = self._cancel(status, value, rows, said)
            elif meaning == "intent":
                rows = rows & (said.revenue > 0)
            elif meaning not in _NO_MONEY:
                said.mark(meaning, rows)
                continue
            self._leave_out(status, value, meaning, rows, said)

    def _meaning(self, status: Status, value: str) -> str:
        key = squeezed(value) or value
        if status.says == "event" and key in self._given_events:
            return self._given_events[key]
        if key in self._given and status.says != "tender":
            self._audit.columns.add(("means", key))
            return self._given[key]
        meaning = status.meaning(value)
        if status.says == "event" and self._only and meaning not in ("ad", "refund"):
            return "virtual"
        return "virtual" if meaning == "unlikely" and self._plan.money.is_vague else meaning

    def _note(self, status: Status, value: str, meaning: str, rows: Array, said: "_Said") -> None:
        """What the check on the whole log needs to know: see `checks.money.check_meanings`."""
        if not value or (status.says in ("event", "file") and status.otherwise == "neutral"):
            return
        if meaning == "step" and (status.says == "status" or "order" in self._plan.roles):
            meaning = "sale"
        if meaning == "part_refunded" and "refund" in self._plan.roles:
            meaning = "refunded"
        found = (status.column, meaning, _shown(value, status.column))
        if found in self._audit.priced or meaning in ("ad", "refund"):
            return
        is_open = rows & ~said.marked("refund", "ad")
        if meaning not in (*_NO_MONEY, "cancelled"):
            is_open &= said.stands & ~said.marked("cancels", "voids")
        if meaning == "side":
            is_open &= said.revenue > 0
        if is_open.any():
            self._audit.priced.add(found)

    def _cancel(self, status: Status, value: str, rows: Array, said: "_Said") -> Array:
        """Mark the rows that may undo an earlier sale, and return those that are simply void."""
        is_void = status.says in ("event", "kind") and says(value, "patterns", "void")
        is_refund = said.marked("refund")
        if not is_void:  # A cancellation with a negative amount gives the money back.
            rows = rows & ((said.revenue > 0) | is_refund)
        reverses = is_void and not self._plan.money.has_authorisations
        if not (reverses or self._has_key):
            return rows
        said.mark("voids" if reverses else "cancels", rows & ~is_refund)
        return np.asarray(rows & is_refund)

    def _leave_out(
        self, status: Status, value: str, meaning: str, rows: Array, said: "_Said"
    ) -> None:
        """A player who only looked at a price was still there. An order that failed was none."""
        if not rows.any():
            return
        stays = status.says in ("event", "tender") and meaning not in ("test", "transfer")
        value = "set" if status.says == "flag" and value == "1" else _shown(value, status.column)
        reason = reason_for("" if status.says == "event" else status.column, value)
        counts = self._audit.uncounted if stays else self._audit.dropped
        counts[reason] += int(rows.sum())
        self._audit.dropped_money[reason] += int(said.revenue[rows].sum(dtype=np.float64))
        said.mark("nothing" if stays else "out", rows)
        said.stands &= ~rows


class _Said:
    """The amounts of the rows with money, and all that their columns have said of them."""

    def __init__(self, revenue: Array, refund: Array | None = None) -> None:
        self.revenue = revenue
        self.stands = np.ones(len(revenue), dtype=bool)
        self.stage = np.zeros(len(revenue))
        self._refund = np.zeros_like(revenue) if refund is None else refund
        self._marks: dict[str, Array] = {}

    def mark(self, meaning: str, rows: Array) -> None:
        if rows.any():
            self._marks[meaning] = self.marked(meaning) | rows

    def marked(self, *meanings: str) -> Array:
        marks = [self._marks[it] for it in meanings if it in self._marks]
        return reduce(np.logical_or, marks, np.zeros(len(self.revenue), dtype=bool))

    def columns(self, has_refund_time: bool) -> dict[str, pl.Series]:
        revenue, refund = self.revenue * self.stands, self._refund * self.stands
        is_marker = self.marked("cancels", "voids") & self.stands
        is_refund = self.marked("refund") | (revenue < 0) | ((revenue == 0) & (not has_refund_time))
        given_back = np.where((revenue >= 0) & (refund > 0), refund, np.abs(revenue))
        is_restated = self.marked("refunded") & ~is_refund & ~is_marker & (refund == 0)
        refund = np.where(is_restated, revenue, refund) * ~(is_refund | is_marker)
        revenue = np.where(is_marker, np.abs(revenue), np.where(is_refund, -given_back, revenue))
        undoes = np.select(
            [is_marker & self.marked("voids"), is_marker, is_restated & self.stands],
            [Undoes.VOIDS, Undoes.CANCELS, Undoes.RESTATES],
        ).astype(np.int8)
        found = {
            "refund": refund,
            "is_ad": self.marked("ad") & self.stands,
            "is_out": self.marked("out"),
            "undoes": undoes,
            "stage": self.stage,
        }
        used = {name: values for name, values in found.items() if values.any()}
        used |= {"refund": refund} if self._refund.any() else {}
        used |= {"revenue": revenue} if (revenue != self.revenue).any() else {}
        return {name: pl.Series(values) for name, values in used.items()}


def _spread(rows: pl.DataFrame, name: str, at: Array, values: pl.Series) -> pl.Series:
    """A whole column, from its values on the rows with money."""
    if name in ("undoes", "stage"):
        nothing = pl.repeat(None, rows.height, dtype=values.dtype, eager=True)
        return nothing.scatter(at, values.replace(0, None))
    whole = np.zeros(rows.height, values.to_numpy().dtype)
    whole[at] = values.to_numpy()
    return pl.Series(whole)
