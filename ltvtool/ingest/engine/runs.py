"""Splitting by user. Rows are gathered into runs, cut into blocks by id, then dealt by id range.

Memory holds a run or a range at a time, whatever the log's size. Ranges, not hashes, because
every table is written in the order of its ids.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from ltvtool.ingest.audit import ANONYMOUS, Audit
from ltvtool.ingest.cells.enums import common_schema, conform
from ltvtool.ingest.cells.labels import tidy_ids
from ltvtool.ingest.engine.grouping import Array, Groups
from ltvtool.ingest.engine.holding import Held, Holder
from ltvtool.ingest.files.batches import bunched
from ltvtool.threads import available_threads, in_threads

IdRange = tuple[str | None, str | None]  # From the first, up to but without the second.

_LEAST_RUN_BYTES = 120_000_000
_BYTES_PER_ID = 40  # Besides its text, while a run's ids are numbered.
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
    giants: Counter[str] = field(default_factory=Counter)  # The rows of ids that fill a block.

    def add(self, other: "Sorted") -> None:
        self.blocks += other.blocks
        self.schemas += other.schemas
        self.audit.add(other.audit)
        self.giants += other.giants


@dataclass(frozen=True)
class Run:
    """Rows as they arrived, `user` being a position in `spellings`."""

    spellings: pl.Series
    batches: list[pl.DataFrame]


def gather_runs(batches: Iterable[pl.DataFrame], most_bytes: float) -> Iterator[Run]:
    """Runs grow with the log: small ones save memory, and large ones leave less to merge."""
    spellings: list[pl.Series] = []
    held: list[pl.DataFrame] = []
    n_spellings, size, earlier = 0, 0.0, 0.0
    for batch in batches:
        own, codes = _factorized(batch["user_id"].cast(pl.String))
        held.append(batch.drop("user_id").with_columns(user=codes + n_spellings))
        spellings.append(own)
        n_spellings += len(own)
        size += held[-1].estimated_size() + own.estimated_size() + len(own) * _BYTES_PER_ID
        if size >= min(most_bytes, max(_LEAST_RUN_BYTES, earlier / 3)):
            yield Run(pl.concat(spellings), held)
            spellings, held, n_spellings, size, earlier = [], [], 0, 0, earlier + size
    if held:
        yield Run(pl.concat(spellings), held)


def _factorized(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The ids with hardly a repeat, in no order, and each given id's position among them.

    Sorting hashes takes a quarter of the time of `pl.Categorical`, whose table misses the caches.
    """
    ids = ids.rechunk()
    alike = Groups.of((ids.hash().to_numpy() >> (len(ids).bit_length() + 1)).view(np.int64))
    some_row = np.empty(len(alike.keys), dtype=np.uint32)
    some_row[alike.of_row] = np.arange(len(ids), dtype=np.uint32)
    found, positions = ids.gather(some_row), pl.Series(alike.of_row.astype(np.uint32))
    clashes = ids.ne_missing(found.gather(positions)).arg_true()  # Another id has their hash.
    if len(clashes):
        positions.scatter(clashes, len(found) + np.arange(len(clashes)))
        found.append(ids.gather(clashes))
    return found, positions


def split_run(
    run: Run,
    holder: Holder,
    block_rows: int,
    ignored_ids: Sequence[str],
    is_users_file: bool = False,
) -> Sorted:
    """Cut a run into blocks of about so many rows, never within a user. This empties the run."""
    spellings, codes = _factorized(run.spellings)
    tidied = tidy_ids(spellings, "The log")
    if ignored_ids:
        tidied = tidied.set(tidied.is_in(ignored_ids).fill_null(False), None)
    ids, positions = number_ids(tidied)
    position = (
        positions.fill_null(len(ids)).gather(codes).to_numpy()
    )  # Ids that mean nobody come last.
    sizes = np.bincount(position, _rows_by_code(run), len(ids) + 1)[:-1].astype(np.int64)
    stretch = (np.cumsum(sizes) - sizes) // block_rows
    edges = np.append(np.flatnonzero(np.diff(stretch, prepend=-1)), len(ids))
    blocks = np.arange(len(edges), dtype=np.min_scalar_type(len(edges)))
    block_of = blocks.repeat(np.diff(edges, append=len(ids) + 1)).take(position)
    place_in_block = position - edges.astype(np.uint32).take(block_of)
    schema = common_schema(batch.schema for batch in run.batches)

    def split(batches: list[pl.DataFrame]) -> dict[tuple[int], pl.DataFrame]:
        rows = pl.concat(conform(batch, schema) for batch in batches)
        codes = rows["user"].to_numpy()
        own = block_of.take(codes)
        # A radix sort, and so less than half the time of `partition_by`.
        order = pl.Series(own.argsort(kind="stable").astype(np.uint32))
        rows = rows.with_columns(user=place_in_block.take(codes)).rechunk()[order]
        counts = np.bincount(own)
        ends = counts.cumsum()
        return {
            (at,): rows[ends[at] - counts[at] : ends[at]] for at in counts.nonzero()[0].tolist()
        }

    pieces = defaultdict(list)
    bunches = bunched(_drained(run.batches), _ROWS_PER_PIECE * len(edges))
    for parts in in_threads(split, bunches, available_threads()):
        for (block,), part in parts.items():
            pieces[block].append(part)
    result = Sorted(schemas=[schema])
    for block, (start, stop) in enumerate(pairwise(edges.tolist())):
        rows = pl.concat(pieces.pop(block))
        held = holder.hold(ids[start:stop].to_frame("user_id")), holder.hold(rows)
        result.blocks.append(Block(ids[start], ids[stop - 1], rows.height, *held, is_users_file))
    for nobody in pieces.pop(len(edges) - 1, []):
        result.audit.leave_out(ANONYMOUS, nobody)
    result.giants.update(
        {ids[at]: int(sizes[at]) for at in np.flatnonzero(sizes > block_rows).tolist()}
    )
    return result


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
    """The distinct ids in order, and each given id's position among them (null stays null)."""
    order = ids.arg_sort(nulls_last=True).head(ids.count())
    ordered = ids.gather(order)
    is_first = ordered.ne_missing(ordered.shift())
    positions = np.zeros(len(ids), dtype=np.uint32)
    positions[order.to_numpy()] = (is_first.cum_sum() - 1).to_numpy()
    numbered = pl.Series(positions)
    return ordered.filter(is_first), numbered.set(ids.is_null(), None)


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
    bounds = [
        (
            0 if low is None else own.search_sorted(low, "left"),
            len(own) if high is None else own.search_sorted(high, "left"),
        )
        for own in names
    ]
    distinct, positions = number_ids(
        pl.concat(own[start:stop] for own, (start, stop) in zip(names, bounds, strict=True))
    )
    events, listed = [schema.to_frame()], [users_schema.to_frame()]
    offset = 0
    for block, own, (start, stop) in zip(blocks, names, bounds, strict=True):
        parts = listed if block.is_users_file else events
        rows = block.rows.load()
        if stop - start < len(own):
            rows = rows.filter((rows["user"] >= start) & (rows["user"] < stop))
        rows = conform(rows, parts[0].schema)
        parts.append(rows.with_columns(user=positions[offset:].gather(rows["user"] - start)))
        offset += stop - start
    return distinct.alias("user_id"), pl.concat(events).rechunk(), pl.concat(listed).rechunk()
