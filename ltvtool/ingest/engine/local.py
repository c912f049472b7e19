"""Where the reading and the reduction run: on this machine's threads, within a memory budget."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import polars as pl

from ltvtool.activity import EVERY_TABLE, InMemory, Shard, Shards, Tables
from ltvtool.errors import InputError, UsageError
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
from ltvtool.threads import available_threads, in_threads, read_ahead

A = TypeVar("A")
T = TypeVar("T")

LEAST_MEMORY_LIMIT = 500_000_000
MOST_SHARD_ROWS = 700_000  # Larger shards are slower, as they outgrow the caches.
MOST_RUN_BYTES = 600_000_000
MOST_PARTS = 400  # Each shard takes rows from each run, so the work grows as their product.

_MOST_BLOCK_ROWS = 60_000
_MOST_HELD_RUN_BYTES = 240_000_000  # Sorted rows are read back once, so the disk serves for more.
_BASE_BYTES = 340_000_000  # The interpreter, the libraries and the readers' buffers.
_WORKING_BYTES_PER_ROW = 500  # Reducing a shard, or building its features, with room to spare.
_REDUCING_BYTES_PER_ROW = 100  # Of one user's rows, which make few days: 88 were measured.


@dataclass(frozen=True)
class Budget:
    shard_rows: int
    threads: int
    run_bytes: float
    holding_bytes: float  # For finished shards; beyond it they wait on disk.
    largest_shard_rows: int = 0  # What memory allows, for logs that would have too many shards.
    most_rows_of_user: float = math.inf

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
            spare / _REDUCING_BYTES_PER_ROW,
        )

    @property
    def block_rows(self) -> int:
        """Small beside a shard, which takes only part of a block at each end of its range."""
        return min(self.shard_rows // 5, _MOST_BLOCK_ROWS)


def _machine_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    allowed = container.read_text().strip() if container.exists() else ""
    return min(physical, int(allowed)) if allowed.isdigit() else physical


class Engine(Protocol):
    budget: Budget

    def map(self, work: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        """The work's results, in order. It may run on another machine."""

    def sort(self, log: Log, ignored_ids: Sequence[str]) -> Sorted: ...

    def holder(self) -> Holder: ...

    def reduce(self, blocks: list[Block], rules: Rules) -> tuple[Shards, list[Tally]]: ...


def sort_piece(piece: Log, ignored_ids: Sequence[str], holder: Holder, budget: Budget) -> Sorted:
    split = partial(split_run, holder=holder, block_rows=budget.block_rows, ignored_ids=ignored_ids)
    result = Sorted()
    read = Audit()
    batches = piece.batches(read)
    runs = gather_runs(read_ahead(batches) if budget.threads > 1 else batches, budget.run_bytes)
    for part in in_threads(split, runs, min(1, budget.threads - 1)):
        result.add(part)
    result.audit.add(read)
    return result


def check_heavy_users(result: Sorted, budget: Budget) -> None:
    """A user's rows are reduced together, so no split can bring them within the budget."""
    for user_id, n_rows in result.heavy_users.most_common(1):
        if n_rows > budget.most_rows_of_user:
            needed = (_BASE_BYTES + n_rows * _REDUCING_BYTES_PER_ROW) / 1e9
            raise InputError(
                f"The id {user_id!r} has {n_rows:,} rows, too many for one user in this memory.",
                hint=f"If it stands for many, pass --ignore-user {user_id!r}. Otherwise pass "
                f"--memory-limit {math.ceil(needed)}GB.",
            )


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


@dataclass(frozen=True)
class _HeldShard:
    outline: Shard  # With no rows.
    tables: dict[str, Held]

    @classmethod
    def of(cls, shard: Shard, holder: Holder) -> "_HeldShard":
        tables = {name: holder.hold(getattr(shard, name)) for name in ("users", *EVERY_TABLE)}
        return cls(replace(shard.only(()), users=shard.users.clear()), tables)

    def load(self, tables: Tables) -> Shard:
        loaded: dict[str, Any] = {name: self.tables[name].load() for name in ("users", *tables)}
        return replace(self.outline, **loaded)


@dataclass(frozen=True)
class _HeldShards:
    shards: Sequence[_HeldShard]
    threads: int

    def map(self, work: Callable[[Shard], T], tables: Tables) -> Iterator[T]:
        threads = min(self.threads, available_threads())
        results = in_threads(lambda shard: work(shard.load(tables)), self.shards, threads)
        return track(results, "Working through users", len(self.shards))


class LocalEngine:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def map(self, work: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        return in_threads(work, items, self.budget.threads)

    def holder(self) -> Holder:
        return Holder(min(self.budget.run_bytes, _MOST_HELD_RUN_BYTES))

    def sort(self, log: Log, ignored_ids: Sequence[str]) -> Sorted:
        return sort_piece(log, ignored_ids, self.holder(), self.budget)

    def reduce(self, blocks: list[Block], rules: Rules) -> tuple[Shards, list[Tally]]:
        ranges = blocks_by_range(blocks, self.budget)
        if len(ranges) == 1:
            shard, tally = reduce_range(ranges[0][1], rules, ranges[0][0])
            return InMemory(shard), [tally]
        holder = Holder(self.budget.holding_bytes)

        def reduce_and_hold(own: tuple[IdRange, list[Block]]) -> tuple[_HeldShard, Tally]:
            shard, tally = reduce_range(own[1], rules, own[0])
            return _HeldShard.of(shard, holder), tally

        reduced = self.map(reduce_and_hold, ranges)
        shards, tallies = zip(*track(reduced, "Summing by user and day", len(ranges)), strict=True)
        return _HeldShards(shards, self.budget.threads), list(tallies)
