"""Splitting by user. Rows are gathered into runs, cut into blocks by id, then dealt by id range.

Memory holds a run or a range at a time, whatever the log's size. Ranges, not hashes, because
every table is written in the order of its ids.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from ltvtool.columnwise import (
    chained,
    contiguous,
    filled,
    rows_at,
    rows_where,
    with_series,
    without,
)
from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.enums import common_schema, conform
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.engine.grouping import Array
from ltvtool.ingest.engine.holding import Held, Holder
from ltvtool.ingest.files.batches import bunched
from ltvtool.threads import available_threads, in_threads

IdRange = tuple[str | None, str | None]  # From the first, up to but without the second.

_LEAST_RUN_BYTES = 60_000_000
_BYTES_PER_ID = 40  # Besides its text, while a run's ids are numbered.
_LEAST_SLOT_BITS = 15  # Roomy for the few ids that lost their slots at first.
_SAMPLES_PER_BLOCK = 32
_OUTSIDE = 2**32 - 1  # In place of the position of an id that belongs to another range.
_ROWS_PER_PIECE = 5_000  # Of a block, cut from a bunch of batches: smaller ones cost more to keep.


@dataclass(frozen=True)
class Block:
    """All of one run's rows for the users from `first_id` to `last_id`."""

    first_id: str
    last_id: str
    n_rows: int
    ids: Held
    rows: Held  # `user` is a position in `ids`.
    is_users_file: bool = False

    def overlaps(self, ids: IdRange) -> bool:
        low, high = ids
        return (low is None or self.last_id >= low) and (high is None or self.first_id < high)


@dataclass
class Sorted:
    """A log, or a piece of it, split by user."""

    blocks: list[Block] = field(default_factory=list)
    schemas: list[pl.Schema] = field(default_factory=list)
    audit: Audit = field(default_factory=Audit)
    heavy_users: Counter[str] = field(default_factory=Counter)  # Rows of ids larger than a block.

    def add(self, other: "Sorted") -> None:
        self.blocks += other.blocks
        self.schemas += other.schemas
        self.audit.add(other.audit)
        self.heavy_users += other.heavy_users


@dataclass(frozen=True)
class Run:
    """Rows as they arrived, `user` being a position in `spellings`: the ids, not yet tidied."""

    spellings: pl.Series
    batches: list[pl.DataFrame]


def gather_runs(batches: Iterable[pl.DataFrame], most_bytes: float) -> Iterator[Run]:
    """Runs grow with the log: small ones save memory, and large ones leave less to merge."""
    spellings: list[pl.Series] = []
    held: list[pl.DataFrame] = []
    n_spellings, size, earlier = 0, 0.0, 0.0
    for batch in batches:
        own, codes = factorized(batch["user_id"].cast(pl.String))
        # Polars moves NaN in a sixth of the time that it takes over nulls.
        numerics = {it.name: filled(it, np.nan) for it in batch if it.dtype == pl.Float32}
        user = pl.Series(codes + n_spellings)
        held.append(with_series(without(batch, "user_id"), user=user, **numerics))
        spellings.append(own)
        n_spellings += len(own)
        size += held[-1].estimated_size() + own.estimated_size() + len(own) * _BYTES_PER_ID
        if size >= min(most_bytes, max(_LEAST_RUN_BYTES, earlier / 3)):
            yield Run(pl.concat(spellings), held)
            spellings, held, n_spellings, size, earlier = [], [], 0, 0, earlier + size
    if held:
        yield Run(pl.concat(spellings), held)


def factorized(ids: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct ids, in no order, and each given id's position among them.

    Rows meet in a table at the slot of their hash, in a fifth of the time of `pl.Categorical`.
    """
    ids, slot_bits = ids.rechunk(), max(len(ids).bit_length(), _LEAST_SLOT_BITS)
    slots = (ids.hash().to_numpy() >> (64 - slot_bits)).view(np.int64)
    table = np.zeros(1 << slot_bits, dtype=np.uint32)
    table[slots] = np.arange(1, len(ids) + 1, dtype=np.uint32)
    used = np.flatnonzero(table != 0)
    found = ids[pl.Series(table.take(used) - 1)]
    table[used] = np.arange(len(used), dtype=np.uint32)
    positions = table.take(slots)
    is_lost = ids.ne_missing(found[pl.Series(positions)])  # Another id took their slot.
    found += ""  # A copy: gathered text keeps alive all that it came from.
    if is_lost.any():
        others, among_others = factorized(ids.filter(is_lost))
        positions[is_lost.to_numpy()] = among_others + len(found)
        found.append(others)
    return found, positions


def split_run(
    run: Run,
    holder: Holder,
    block_rows: int,
    ignored_ids: Sequence[str],
    is_users_file: bool = False,
) -> Sorted:
    """Cut a run into blocks of about so many rows, never within a user. This empties the run."""
    spellings, codes = factorized(run.spellings)
    ids = tidy_ids(spellings, "The log")
    if ignored_ids:
        ids = ids.set(ids.is_in(ignored_ids).fill_null(False), None)
    sizes = np.bincount(codes, _rows_by_code(run), len(ids)).astype(np.int64)
    edges = _edges(ids, sizes, block_rows)
    nobody = len(edges) + 1
    block_of = edges.search_sorted(ids, "right").set(ids.is_null(), nobody).to_numpy()
    block_of = block_of.astype(np.min_scalar_type(nobody))
    members = _partitioned(ids.to_frame("user_id").with_row_index(), block_of)
    place = np.empty(len(ids), dtype=np.uint32)
    for own in members.values():
        place[own["index"].to_numpy()] = np.arange(own.height)
    block_of, place = block_of.take(codes), place.take(codes)
    schema = common_schema(batch.schema for batch in run.batches)

    def split(batches: list[pl.DataFrame]) -> dict[int, pl.DataFrame]:
        rows = contiguous(chained(conform(batch, schema) for batch in batches))
        user = rows["user"].to_numpy().astype(np.intp)
        rows = with_series(rows, user=pl.Series(place.take(user)))
        return _partitioned(rows, block_of.take(user))

    bunches = bunched(_drained(run.batches), _ROWS_PER_PIECE * nobody)
    pieces = list(in_threads(split, bunches, available_threads()))
    result = Sorted(schemas=[schema])
    for block, own in members.items():
        rows = chained(piece.pop(block) for piece in pieces if block in piece)
        if block == nobody:
            result.audit.leave_out(ANONYMOUS, rows)
            continue
        first, last = str(own["user_id"].min()), str(own["user_id"].max())
        held = holder.hold(own[["user_id"]]), holder.hold(rows)
        result.blocks.append(Block(first, last, rows.height, *held, is_users_file))
    for at in np.flatnonzero(sizes > block_rows).tolist():
        if ids[at] is not None:
            result.heavy_users[ids[at]] += int(sizes[at])
    return result


def _edges(ids: pl.Series, sizes: Array, block_rows: int) -> pl.Series:
    """The ids at which blocks start, from a sample of the rows. They decide no result."""
    ends = sizes.cumsum()
    sampled = ends.searchsorted(np.arange(0, ends[-1], block_rows / _SAMPLES_PER_BLOCK))
    ordered = ids.gather(sampled).drop_nulls().sort()
    return ordered.gather_every(_SAMPLES_PER_BLOCK, _SAMPLES_PER_BLOCK).unique(maintain_order=True)


def _partitioned(rows: pl.DataFrame, parts: Array) -> dict[int, pl.DataFrame]:
    """Numpy sorts small integers in one pass, and so in under half the time of `partition_by`."""
    order = parts.argsort(kind="stable")
    ordered = rows_at(contiguous(rows), pl.Series(order.astype(np.uint32)))
    ends = parts.searchsorted(np.arange(int(parts.max()) + 1, dtype=parts.dtype), "right", order)
    bounds = enumerate(pairwise([0, *ends.tolist()]))
    return {at: ordered.slice(start, end - start) for at, (start, end) in bounds if start < end}


def _rows_by_code(run: Run) -> Array:
    counts = np.zeros(len(run.spellings), dtype=np.int64)
    for batch in run.batches:
        np.add.at(counts, batch["user"].to_numpy(), 1)
    return counts


def _drained(batches: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Let go of as they are taken, so that the run is never held twice."""
    while batches:
        yield batches.pop()


def number_ids(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct ids in order, and each given id's position among them. None may be null."""
    distinct, codes = factorized(ids)
    order = distinct.cast(pl.Binary).arg_sort()
    places = np.empty(len(order), dtype=np.uint32)
    places[order.to_numpy()] = np.arange(len(order), dtype=np.uint32)
    return distinct[order], pl.Series(places.take(codes))


def id_ranges(blocks: Sequence[Block], shard_rows: int) -> list[IdRange]:
    """Ranges of ids that each hold about so many rows."""
    edges: dict[str, None] = {}
    n_rows = 0
    ordered = sorted(blocks, key=lambda block: (block.first_id, block.n_rows))
    for block in ordered:
        if n_rows and n_rows + block.n_rows / 2 > shard_rows:
            edges[block.first_id], n_rows = None, 0
        n_rows += block.n_rows
    edges.pop(ordered[0].first_id, None)
    return list(zip([None, *edges], [*edges, None], strict=True))


def deal(
    blocks: Sequence[Block], ids: IdRange, schema: pl.Schema, users_schema: pl.Schema
) -> tuple[pl.Series, pl.DataFrame, pl.DataFrame]:
    """A range's ids in order, its event rows and its users-file rows, `user` being a position."""
    low, high = ids
    names = [block.ids.load().to_series() for block in blocks]
    given = pl.concat(names, rechunk=True)
    is_inside = given.is_not_null() if low is None else given >= low
    if high is not None:
        is_inside &= given < high
    distinct, positions = number_ids(given.filter(is_inside))
    numbers = np.full(len(given), _OUTSIDE, dtype=np.uint32)
    numbers[is_inside.to_numpy()] = positions.to_numpy()
    events, listed = [schema.to_frame()], [users_schema.to_frame()]
    for block, own in zip(blocks, names, strict=True):
        own_numbers, numbers = numbers[: len(own)], numbers[len(own) :]
        rows = block.rows.load()
        rows = with_series(rows, user=pl.Series(own_numbers)[rows["user"]])
        if own_numbers.max() == _OUTSIDE:
            rows = rows_where(rows, rows["user"] != _OUTSIDE)
        parts = listed if block.is_users_file else events
        parts.append(conform(rows, users_schema if block.is_users_file else schema))
    return distinct.alias("user_id"), contiguous(chained(events)), contiguous(chained(listed))
