"""Splitting by user. Rows are gathered into runs, cut into blocks by id, then dealt by id range.

This is an external sort, so memory holds a run or a range at a time, whatever the log's size.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.enums import common_schema, conform
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.cells.numbering import Numbering
from ltvtool.ingest.engine.holding import Held, Holder

IdRange = tuple[str | None, str | None]  # From the first, up to but without the second.

_BYTES_PER_ID = 200  # In the dictionary, and while the ids are sorted.
_ROWS_SPLIT_AT_ONCE = 1_000_000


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

    blocks: list[Block]
    schemas: list[pl.Schema]
    audit: Audit

    def add(self, other: "Sorted") -> None:
        self.blocks += other.blocks
        self.schemas += other.schemas
        self.audit.add(other.audit)


@dataclass(frozen=True)
class Run:
    """Rows as they arrived, `user` being a position in `spellings`."""

    spellings: pl.Series
    batches: list[pl.DataFrame]


def gather_runs(
    batches: Iterable[pl.DataFrame], least_bytes: float, most_bytes: float
) -> Iterator[Run]:
    """Runs grow with the log: small ones save memory, and large ones leave less to merge."""
    ids, size, earlier = Numbering(), 0.0, 0.0
    held: list[pl.DataFrame] = []
    for batch in batches:
        user = pl.Series("user", ids.number(batch.drop_in_place("user_id")))
        held.append(batch.hstack([user]))
        size += held[-1].estimated_size()
        if size + ids.size * _BYTES_PER_ID >= min(most_bytes, max(least_bytes, earlier / 3)):
            yield Run(ids.values(), held)
            ids, held, size, earlier = Numbering(), [], 0, earlier + size
    if held:
        yield Run(ids.values(), held)


def split_run(holder: Holder, block_rows: int, run: Run, is_users_file: bool = False) -> Sorted:
    """Cut a run into blocks of about so many rows, never within a user. This empties the run."""
    ids, positions = number_ids(tidy_ids(run.spellings, "The log"))
    position = positions.fill_null(len(ids)).to_numpy()  # Ids that mean nobody come last.
    rows_by_code = np.zeros(len(position), dtype=np.int64)
    for batch in run.batches:
        np.add.at(rows_by_code, batch["user"].to_numpy(), 1)
    sizes = np.bincount(position, rows_by_code, len(ids) + 1).astype(np.int64)
    stretch = (np.cumsum(sizes[:-1]) - sizes[:-1]) // block_rows
    edges = np.append(np.flatnonzero(np.diff(stretch, prepend=-1)), len(ids))
    block_of = np.searchsorted(edges, position, side="right") - 1
    place_in_block = (position - edges[block_of]).astype(np.uint32)
    block_of = block_of.astype(np.min_scalar_type(len(edges)))  # Small integers sort in one pass.
    schema = common_schema(batch.schema for batch in run.batches)

    pieces: list[list[pl.DataFrame]] = [[] for _ in edges]
    for batches in _drained(run.batches):
        rows = pl.concat(conform(batch, schema) for batch in batches).rechunk()
        codes = rows["user"].to_numpy()
        own_block = block_of.take(codes)
        order = np.argsort(own_block, kind="stable").astype(np.uint32)
        rows = rows.with_columns(user=pl.Series(place_in_block.take(codes)))[pl.Series(order)]
        ends = np.searchsorted(
            own_block.take(order), np.arange(len(edges) + 1, dtype=block_of.dtype)
        )
        for block in np.flatnonzero(np.diff(ends)).tolist():
            pieces[block].append(rows.slice(ends[block], ends[block + 1] - ends[block]))
    blocks = []
    for (start, stop), own in zip(pairwise(edges.tolist()), pieces, strict=False):
        rows = pl.concat(own)
        names = holder.hold(ids[start:stop].to_frame("user_id"))
        blocks.append(
            Block(ids[start], ids[stop - 1], rows.height, names, holder.hold(rows), is_users_file)
        )
    audit = Audit()
    audit.dropped[ANONYMOUS] = int(sizes[-1])
    return Sorted(blocks, [schema], audit)


def _drained(batches: list[pl.DataFrame]) -> Iterator[list[pl.DataFrame]]:
    """A few at a time, let go of as they are taken, so that the run is never held twice."""
    while batches:
        taken = [batches.pop()]
        while batches and sum(map(len, taken)) + len(batches[-1]) <= _ROWS_SPLIT_AT_ONCE:
            taken.append(batches.pop())
        yield taken


def number_ids(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct ids in order, and each given id's position among them (null stays null)."""
    order = ids.arg_sort(nulls_last=True).head(ids.count())
    ordered = ids.gather(order)
    is_first = ordered.ne_missing(ordered.shift())
    positions = np.zeros(len(ids), dtype=np.uint32)
    positions[order.to_numpy()] = (is_first.cum_sum() - 1).to_numpy()
    numbered = pl.Series(positions)
    return ordered.filter(is_first), numbered.set(
        ids.is_null(), None
    ) if ids.has_nulls() else numbered


def id_ranges(blocks: Sequence[Block], shard_rows: int) -> list[IdRange]:
    """Ranges of ids that each hold about the same number of rows, and at most about that many."""
    ordered = sorted(blocks, key=lambda block: (block.first_id, block.n_rows))
    ends = np.cumsum([block.n_rows for block in ordered])
    n_shards = -(-int(ends[-1]) // shard_rows)
    at = np.searchsorted(ends, np.arange(1, n_shards) * ends[-1] / n_shards, side="right")
    edges = sorted({ordered[index].first_id for index in at} - {ordered[0].first_id})
    return list(zip([None, *edges], [*edges, None], strict=True))


def deal(
    blocks: Sequence[Block], ids: IdRange, schema: pl.Schema, users_schema: pl.Schema
) -> tuple[pl.Series, pl.DataFrame, pl.DataFrame]:
    """A range's ids in order, its event rows and its users-file rows, `user` being a position."""
    low, high = ids
    own_ids = [pl.Series(dtype=pl.String)]
    events, listed = [schema.to_frame()], [users_schema.to_frame()]
    offset = 0
    for block in blocks:
        names, rows = block.ids.load().to_series(), block.rows.load()
        start = 0 if low is None or block.first_id >= low else int((names < low).sum())
        stop = len(names) if high is None or block.last_id < high else int((names < high).sum())
        if stop - start < len(names):
            rows = rows.filter((rows["user"] >= start) & (rows["user"] < stop))
        own = listed if block.is_users_file else events
        own.append(conform(rows, own[0].schema).with_columns(rows["user"] - start + offset))
        own_ids.append(names[start:stop])
        offset += stop - start
    distinct, positions = number_ids(pl.concat(own_ids))

    def stacked(parts: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(parts).rechunk()
        return rows.with_columns(user=positions.gather(rows["user"]))

    return distinct.alias("user_id"), stacked(events), stacked(listed)
