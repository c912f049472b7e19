"""Where the reading and the reduction run: on this machine's threads, within a memory budget."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from ltvtool.activity import InMemory, Shard, Shards
from ltvtool.errors import UsageError
from ltvtool.ingest.audit import Audit
from ltvtool.ingest.engine.holding import Held, Holder
from ltvtool.ingest.engine.reduction import Rules, Tally, reduce_rows
from ltvtool.ingest.engine.runs import (
    Block,
    IdRange,
    Sorted,
    deal,
    gather_runs,
    id_ranges,
    split_run,
)
from ltvtool.ingest.rows.logs import Log
from ltvtool.progress import track
from ltvtool.threads import available_threads, in_threads

T = TypeVar("T")

LEAST_MEMORY_LIMIT = 500_000_000
MOST_SHARD_ROWS = 700_000  # Larger shards are slower, as they outgrow the caches.
MOST_RUN_BYTES = 600_000_000
MOST_PARTS = 400  # Each shard takes rows from each run, so the work grows as their product.

_FIRST_RUN_BYTES = 80_000_000
_TABLES = ("users", "days", "event_counts")
_MOST_HELD_RUN_BYTES = 240_000_000  # Sorted rows are read back once, so the disk serves for more.
_BASE_BYTES = 300_000_000  # The interpreter, the libraries and the readers' buffers.
_WORKING_BYTES_PER_ROW = 500  # Reducing a shard, or building its features, with room to spare.


@dataclass(frozen=True)
class Budget:
    shard_rows: int
    threads: int
    run_bytes: float
    holding_bytes: float  # For finished shards; beyond it they wait on disk.
    largest_shard_rows: int = 0  # What memory allows, for logs that would have too many shards.

    @classmethod
    def of(cls, memory_limit: int | None) -> "Budget":
        if memory_limit is not None and memory_limit < LEAST_MEMORY_LIMIT:
            raise UsageError("--memory-limit is below the least that works, which is 500MB.")
        spare = max(memory_limit or _machine_memory() // 2, LEAST_MEMORY_LIMIT) - _BASE_BYTES
        rows = int(0.6 * spare / _WORKING_BYTES_PER_ROW)
        threads = max(1, min(pl.thread_pool_size(), 8, rows // 500_000))
        return cls(
            min(MOST_SHARD_ROWS, rows // threads),
            threads,
            min(MOST_RUN_BYTES, 0.2 * spare),
            0.15 * spare,
            rows // threads,
        )

    @property
    def block_rows(self) -> int:
        """Small beside a shard, which takes only part of a block at each end of its range."""
        return self.shard_rows // 12


def _machine_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    allowed = container.read_text().strip() if container.exists() else ""
    return min(physical, int(allowed)) if allowed.isdigit() else physical


class Engine(Protocol):
    budget: Budget

    def sort(self, log: Log) -> Sorted: ...

    def holder(self) -> Holder: ...

    def reduce(self, blocks: list[Block], rules: Rules) -> tuple[Shards, list[Tally]]: ...


def sort_piece(
    piece: Log, holder: Holder, budget: Budget, first_run_bytes: float = _FIRST_RUN_BYTES
) -> Sorted:
    result = Sorted([], [], Audit())
    split = partial(split_run, holder, budget.block_rows)
    runs = gather_runs(piece.batches(result.audit), first_run_bytes, budget.run_bytes)
    for part in in_threads(split, runs, min(1, budget.threads - 1)):
        result.add(part)
    return result


def reduce_range(blocks: list[Block], rules: Rules, ids: IdRange) -> tuple[Shard, Tally]:
    dealt = deal(blocks, ids, rules.schema, rules.users_schema)
    blocks.clear()
    return reduce_rows(*dealt, rules)


def blocks_by_range(blocks: list[Block], budget: Budget) -> list[tuple[IdRange, list[Block]]]:
    """This empties `blocks`, so that each is freed once its ranges are reduced."""
    even = min(sum(block.n_rows for block in blocks) // MOST_PARTS, budget.largest_shard_rows)
    ranges = id_ranges(blocks, max(budget.shard_rows, even))
    own = [(ids, [block for block in blocks if block.overlaps(ids)]) for ids in ranges]
    blocks.clear()
    return own


class _LoadedOnUse(Shard):
    """Most passes over a log need only one or two of a shard's tables."""

    def __getattr__(self, name: str) -> pl.DataFrame:
        if name not in _TABLES:
            raise AttributeError(name)
        table: pl.DataFrame = vars(self)["held"][name].load()
        vars(self)[name] = table
        return table


@dataclass(frozen=True)
class _HeldShard:
    tables: dict[str, Held]
    rest: dict[str, object]

    @classmethod
    def of(cls, shard: Shard, holder: Holder) -> "_HeldShard":
        tables = {name: holder.hold(getattr(shard, name)) for name in _TABLES}
        return cls(tables, {name: it for name, it in vars(shard).items() if name not in _TABLES})

    def run(self, work: Callable[[Shard], T]) -> T:
        shard = object.__new__(_LoadedOnUse)
        vars(shard).update(self.rest, held=self.tables)
        return work(shard)


@dataclass(frozen=True)
class _HeldShards:
    shards: Sequence[_HeldShard]
    threads: int

    def map(self, work: Callable[[Shard], T]) -> Iterator[T]:
        threads = min(self.threads, available_threads())
        results = in_threads(lambda shard: shard.run(work), self.shards, threads)
        return track(results, "Working through users", len(self.shards))


class LocalEngine:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        # Freeing one large block teaches glibc to recycle arrays up to that size. Otherwise each
        # goes back to the system, and fetching its pages again costs a third of the run.
        np.empty(31 << 20, dtype=np.uint8)

    def holder(self) -> Holder:
        return Holder(min(self.budget.run_bytes, _MOST_HELD_RUN_BYTES))

    def sort(self, log: Log) -> Sorted:
        return sort_piece(log, self.holder(), self.budget)

    def reduce(self, blocks: list[Block], rules: Rules) -> tuple[Shards, list[Tally]]:
        ranges = blocks_by_range(blocks, self.budget)
        if len(ranges) == 1:
            shard, tally = reduce_range(ranges[0][1], rules, ranges[0][0])
            return InMemory(shard), [tally]
        holder = Holder(self.budget.holding_bytes)

        def reduce_and_hold(own: tuple[IdRange, list[Block]]) -> tuple[_HeldShard, Tally]:
            shard, tally = reduce_range(own[1], rules, own[0])
            return _HeldShard.of(shard, holder), tally

        reduced = in_threads(reduce_and_hold, ranges, self.budget.threads)
        shards, tallies = zip(*track(reduced, "Summing by user and day", len(ranges)), strict=True)
        return _HeldShards(shards, self.budget.threads), list(tallies)
