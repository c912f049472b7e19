"""Marks: the few numbers of each row by which it is known again in another file.

They wait in memory or on disk, and come back a slice of users at a time, so memory stays bounded.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ltvtool.ingest.cells.dates import SLOTS_PER_DAY
from ltvtool.ingest.cells.enums import values_of
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.files.batches import LINE
from ltvtool.ingest.files.temporary import nameless_file, temporary_space
from ltvtool.ingest.overlap.deliveries import DAY, Delivery

Array = NDArray[Any]

SECOND = "second"  # A typed row's time, in seconds since 1970 on the log's own clock.
SLOT_SECONDS = DAY // SLOTS_PER_DAY
_ORDER_KEYS = ("order", "transaction", "dedupe")
_DETAILS = ("line", "stage", "version")
MARKED = {"user_id", "event", "revenue", "ad_revenue", SECOND, LINE, *_ORDER_KEYS, *_DETAILS}
SLICES = 1 << 12  # Users are spread over so many, by the top bits of `who`.

_HELD_BYTES = 24 << 20  # Small beside the least memory limit. The page cache serves for more.
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: multiplying by it mixes bits.
_TOP = np.uint64(64 - 12)


def local_seconds(slots: pl.Series, instants: pl.Series) -> pl.Series:
    """Every zone is a whole number of quarter-hours from UTC, so the rest is the same in both."""
    seconds = instants.to_numpy() // 1_000_000
    seconds += (slots.to_numpy() - seconds // SLOT_SECONDS) * SLOT_SECONDS
    return pl.Series(SECOND, seconds)


def order_columns(columns: Collection[str]) -> tuple[str, ...]:
    """One order at another stage, or in another version, is for `repeats.py` to settle."""
    keys = [name for name in _ORDER_KEYS if name in columns]
    return (keys[0], *(name for name in _DETAILS if name in columns)) if keys else ()


def marks_of(rows: pl.DataFrame, delivery: Delivery) -> dict[str, Array]:
    """`who` stands for the user, and `what` for the event and whether it gives money back."""
    ids = rows["user_id"].cast(pl.String)
    if not tidy_ids(ids.head(50), "The log").equals(ids.head(50)):  # Such as `7.0` for 7.
        ids = tidy_ids(ids, "The log")
    money = rows.select(pl.col("^(revenue|ad_revenue)$"))
    amount = money.sum_horizontal().to_numpy() if money.width else np.zeros(len(ids), np.int64)
    what = np.zeros(len(ids), np.uint32)
    if delivery.events:
        names = values_of(rows["event"].dtype)
        codes = rows["event"].to_physical().cast(pl.UInt32).fill_null(len(names)).to_numpy()
        what = np.append(names.hash().to_numpy(), np.uint64(0)).astype(np.uint32).take(codes)
    marks = {
        "who": ids.hash().to_numpy(),
        "what": what ^ (amount < 0),
        SECOND: rows[SECOND].to_numpy(),
        "amount": amount,
        "line": rows[LINE].cast(pl.UInt32).to_numpy(),
    }
    if delivery.keyed_by:  # 0 for a row of no order.
        keys = [rows[name] for name in delivery.keyed_by if name in rows.columns]
        hashes = [(cells.hash() * cells.is_not_null()).to_numpy() for cells in keys]
        marks["order"] = np.bitwise_xor.reduce(hashes) * keys[0].is_not_null().to_numpy()
    return marks


def event_keys(marks: dict[str, Array], grain: int, by_order: bool = False) -> Array:
    """Equal for rows of one user, event and time, whatever their amounts."""
    times = marks[SECOND] if grain == 1 else marks[SECOND] // grain
    keys = times.view(np.uint64) * _ODD
    keys += marks["what"]
    keys *= _ODD
    keys ^= marks["who"]
    if by_order:
        keys ^= marks["order"] * _ODD
    keys *= _ODD
    return np.asarray(keys)


def priced_keys(keys: Array, marks: dict[str, Array]) -> Array:
    """The rows' `event_keys`, told apart by amount too."""
    return np.asarray(keys ^ marks["amount"].view(np.uint64))


class Shelf:
    """Arrays, kept in memory up to a budget and then in a temporary file."""

    def __init__(self) -> None:
        self._room = _HELD_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def put(self, values: Array) -> "Array | _Shelved":
        with self._lock, temporary_space():
            if values.nbytes <= self._room:
                self._room -= values.nbytes
                return values.copy()  # A view would keep its whole batch alive.
            self._file = self._file or nameless_file()
            offset = self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(values).data)
            return _Shelved(self._file, offset, values.dtype, len(values))


@dataclass(frozen=True)
class _Shelved:
    file: IO[bytes]
    offset: int
    dtype: np.dtype[Any]
    size: int

    def __getitem__(self, part: slice) -> Array:
        start, stop, _ = part.indices(self.size)
        self.file.seek(self.offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read((stop - start) * self.dtype.itemsize), self.dtype)


class ShelvedColumns:
    """Columns of equal length, read back by slices of the top bits of the first."""

    def __init__(self, shelf: Shelf, columns: dict[str, Array], is_sorted: bool = False) -> None:
        self._shelf = shelf
        self._columns = {name: shelf.put(values) for name, values in columns.items()}
        leading = next(iter(columns.values()))
        self._edges = _slice_edges(leading) if is_sorted else None
        self.rows = len(leading)

    def load(self, low: int = 0, high: int = SLICES) -> dict[str, Array]:
        if (low, high) == (0, SLICES):
            return {name: values[:] for name, values in self._columns.items()}
        if self._edges is None:  # Most are never asked for a slice, and so never sorted.
            whole = self.load()
            leading = next(iter(whole.values()))
            order = np.argsort((leading >> _TOP).astype(np.uint16), kind="stable")
            self._columns = {name: self._shelf.put(it[order]) for name, it in whole.items()}
            self._edges = _slice_edges(leading[order])
        start, stop = int(self._edges[low]), int(self._edges[high])
        return {name: values[start:stop] for name, values in self._columns.items()}


def _slice_edges(ordered: Array) -> Array:
    starts = np.searchsorted(ordered, np.arange(SLICES, dtype=np.uint64) << _TOP)
    return np.append(starts, len(ordered)).astype(np.uint32)


def slices(rows: int, most_rows: int) -> Iterator[tuple[int, int]]:
    """Ranges of slices that each hold at most about so many of the rows."""
    step = max(1, SLICES // max(1, -(-rows // most_rows)))
    return ((low, min(low + step, SLICES)) for low in range(0, SLICES, step))


@dataclass(frozen=True)
class Stretch:
    """The marks of some rows of one delivery."""

    marks: ShelvedColumns
    days: Array  # Those on which it has rows.


class Marks:
    """The marks of several deliveries, each under a key of the caller's choice."""

    def __init__(self) -> None:
        self._shelf = Shelf()
        self.stretches: defaultdict[object, list[Stretch]] = defaultdict(list)

    def add(self, delivery: object, marks: dict[str, Array]) -> None:
        days = marks[SECOND] // DAY
        days = np.bincount(days - days.min()).nonzero()[0] + days.min()
        self.stretches[delivery].append(Stretch(ShelvedColumns(self._shelf, marks), days))

    def rows(self, delivery: object) -> int:
        return sum(stretch.marks.rows for stretch in self.stretches[delivery])


class LineBitmap:
    """A set of a file's rows, at a bit each."""

    def __init__(self) -> None:
        self._bits = np.zeros(1, np.uint8)

    def add(self, lines: Array) -> None:
        if (short := int(lines.max(initial=0)) // 8 + 2 - len(self._bits)) > 0:
            self._bits = np.pad(self._bits, (0, short))
        np.bitwise_or.at(self._bits, lines >> 3, (1 << (lines & 7)).astype(np.uint8))

    def holds(self, lines: Array) -> Array:
        # The last byte is always empty, and answers for every line past it.
        return np.asarray(self._bits.take(lines >> 3, mode="clip") >> (lines & 7) & 1, dtype=bool)
