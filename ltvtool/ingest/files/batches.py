"""Files with the same columns as one stream of batches, each row knowing its place."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import nullcontext, suppress
from functools import cached_property
from heapq import nlargest
from itertools import accumulate, chain, groupby, islice
from os.path import commonprefix
from typing import TypeVar

import numpy as np
import polars as pl
from polars.selectors import by_name

from ltvtool.columnwise import chained, contiguous, named, with_series
from ltvtool.errors import InputError
from ltvtool.ingest.files.delimited import OVERFLOW, Delimited, Wishes
from ltvtool.ingest.files.formats import File, open_file, reading
from ltvtool.ingest.files.sources import Source
from ltvtool.options.reading import ReadOptions
from ltvtool.threads import available_threads, in_threads, read_ahead

FILE = "\0file"
LINE = "\0line"

Rows = TypeVar("Rows", bound=Sized)
Slice = tuple[int, int | None]  # An offset, and a number of rows or all the rest.

_BATCH_ROWS = 250_000
_BATCH_BYTES = 16 << 20
_ROOMY_BYTES = 1_000_000_000
_SAMPLE_ROWS = 2_500
_FEW_VALUES = 250  # In the sample. A Categorical keeps every value until the table ends.
_SMALL_BYTES = 1 << 20  # Up to here, streaming costs more than it saves.
_TINY_BYTES = 1 << 17  # Up to here, handing a file to a thread does.
_MAX_FETCHED_AT_ONCE = 200
_MAX_FETCHED_BYTES = 2 << 30
_MOST_FILES_AHEAD = 3  # Each holds two batches.
_MOST_PEERS = 31  # A month of daily files shows the order of day and month.
_MOST_PEER_BYTES = 64 << 20


class RawTable:
    """`peers` are other files of the log, which are not to be read now.

    A small file says little about what its columns mean, so those like it are looked at too,
    and then any `specimen`: some columns of earlier rows, their user and their time first.
    """

    def __init__(
        self, files: Sequence[File], options: ReadOptions, peers: Sequence[Source] = ()
    ) -> None:
        self.files = list(files)
        self.options = options
        self.schema = files[0].schema
        self.separator = files[0].layout.separator if files[0].layout else None
        others = f" (and {len(files) - 1:,} more like it)" if len(files) > 1 else ""
        self.name = files[0].source.name + others
        self.specimen: pl.DataFrame | None = None
        self._peers = peers
        self._opened: dict[str, File | None] = {}

    @cached_property
    def sample(self) -> pl.DataFrame:
        flat = [name for name, dtype in self.schema.items() if not dtype.is_nested()]
        return named(self.head(flat, _SAMPLE_ROWS), *flat)

    def head(self, columns: Sequence[str], n_rows: int) -> pl.DataFrame:
        """The first rows to judge the columns by: a header that comes again is blank in them."""
        batches = self.batches(columns, (0, n_rows), with_peers=True)
        return _without_headers(pl.concat(batches, how="diagonal"), columns)

    def column(self, name: str, with_peers: bool = True) -> Iterator[pl.Series]:
        batches = self.batches([name], with_peers=with_peers)
        return (_without_headers(batch, [name])[name] for batch in batches)

    def batches(
        self,
        columns: Iterable[str],
        part: Slice = (0, None),
        labels: Collection[str] = (),
        types: Mapping[str, pl.DataType] | None = None,
        *,
        with_peers: bool = False,
        apart: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """The columns, with FILE, LINE and any OVERFLOW. The first batch may be empty.

        Where it is cheaper, `labels`, which have few values, come as Categorical, and text in
        the `types` that it seems to have. With `apart`, each batch is of one file.
        """
        names = list(dict.fromkeys(columns))
        coded = {
            name: pl.Categorical(pl.Categories.random())
            for name in labels
            if self.schema.get(name) == pl.String and self.sample[name].n_unique() <= _FEW_VALUES
        }
        # The allocators keep about ten batches' worth of memory.
        is_tight = 0 < (self.options.memory_limit or 0) < _ROOMY_BYTES
        batch_rows = min(_BATCH_ROWS // (4 if is_tight else 1), part[1] or _BATCH_ROWS)
        is_large = (
            part[1] != _SAMPLE_ROWS and sum(it.source.size for it in self.files) > _SMALL_BYTES
        )
        wishes = Wishes(batch_rows, coded, types or {})
        files = self._files_to_judge_by() if with_peers else self.files
        ahead = 0 if with_peers or part[1] else self._files_ahead()
        alike = groupby(
            self._batches(files, names, part, wishes, ahead),
            lambda rows: (rows.dtypes, apart and rows[FILE].first()),
        )
        bunches = (
            contiguous(chained(it))
            for _, own in alike
            for it in bunched(own, wishes.batch_rows // 2)
        )
        return read_ahead(bunches) if is_large else bunches

    def _files_ahead(self) -> int:
        """A text file of about one batch leaves its reader nothing to parse ahead but the next."""
        sizes = [file.source.size for file in self.files]
        is_middling = _TINY_BYTES * len(sizes) < sum(sizes) and max(sizes) < _BATCH_BYTES
        is_tight = 0 < (self.options.memory_limit or 0) < 2 * _ROOMY_BYTES
        if not (self.separator and is_middling) or is_tight:
            return 0
        return min(available_threads(), len(sizes) - 1, _MOST_FILES_AHEAD)

    @cached_property
    def _specimen_file(self) -> list[File]:
        """Less the moments that the files have too: rows seen twice would count as more proof."""
        if self.specimen is None:
            return []
        blank, kept = pl.Series([None] * self.specimen.height), self.specimen.to_dict()
        rows = pl.DataFrame(
            {name: kept.get(name, blank).cast(to, strict=False) for name, to in self.schema.items()}
        )
        moment, wishes = self.specimen.columns[:2], Wishes(_BATCH_ROWS, {}, {})
        seen = self._batches(
            chain(self.files, self._peer_files()), moment, (0, _BATCH_ROWS), wishes
        )
        rows = rows.join(chained(it[moment] for it in seen), moment, "anti", maintain_order="left")
        return [File(Source(self.name, size=1), rows.lazy(), self.schema)]

    def _files_to_judge_by(self) -> Iterator[File]:
        yield from self.files
        yield from self._peer_files()
        yield from self._specimen_file

    def _peer_files(self) -> Iterator[File]:
        for source in nearest(self.files[0].source, self._peers):
            if source.name not in self._opened:
                self._opened[source.name] = None
                with suppress(InputError):  # It was read under another --encoding, say.
                    self._opened[source.name] = open_file(source, self.options)
            if (file := self._opened[source.name]) and _kind(file) == _kind(self.files[0]):
                yield file

    def _batches(
        self, files: Iterable[File], names: list[str], part: Slice, wishes: Wishes, ahead: int = 0
    ) -> Iterator[pl.DataFrame]:
        """A slice with an offset is of one file. So many files are begun `ahead` of their turn."""
        (skip, left), is_empty = part, True

        def begun(numbered: tuple[int, File]) -> Iterator[pl.DataFrame]:
            batches = self._of_file(*numbered, names, (skip, left), wishes)
            return chain(list(islice(batches, 1)), batches)

        for rows in chain.from_iterable(in_threads(begun, enumerate(files), ahead)):
            yield rows[:left]
            is_empty = False
            if left is not None and (left := left - rows.height) <= 0:
                return
        if is_empty:
            yield _placed(self.schema.to_frame(), names, self.files[0], 0, 0)

    def _of_file(
        self, index: int, file: File, names: list[str], part: Slice, wishes: Wishes
    ) -> Iterator[pl.DataFrame]:
        own = [name for name in names if name not in file.partition]
        line, is_peer = part[0], index >= len(self.files)
        with suppress(InputError) if is_peer else nullcontext(), reading(file.source.name):
            for rows in _read(file, own, part, wishes):
                yield _placed(rows, names, file, index, line)
                line += rows.height


def nearest(source: Source, peers: Iterable[Source]) -> list[Source]:
    """As many as are worth a look: those named most like it, and of those the newest."""

    def closeness(peer: Source) -> tuple[int, float, str]:
        shared = commonprefix([source.name, peer.name])  # noqa: RUF071
        return len(shared), peer.modified, peer.name

    ranked = nlargest(_MOST_PEERS, peers, closeness)
    sizes = accumulate(peer.size for peer in ranked)
    return [peer for peer, size in zip(ranked, sizes, strict=True) if size <= _MOST_PEER_BYTES]


def _without_headers(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Files that were joined end to end have many. Columns from a file's path have no heading."""
    text = [rows[name] for name in columns if rows[name].dtype == pl.String]
    repeats = np.zeros(rows.height)
    for cells in text:
        repeats += cells.alias("").eq_missing(cells.name).to_numpy()
    if not (is_header := pl.Series(2 * repeats > len(text))).any():
        return rows
    return with_series(rows, **{cells.name: cells.set(is_header, None) for cells in text})


def _read(file: File, columns: list[str], part: Slice, wishes: Wishes) -> Iterator[pl.DataFrame]:
    columns = columns or list(file.schema)[:1]  # Or else the rows could not be counted.
    if isinstance(file.content, Delimited):
        yield from file.content.batches(columns, part[0], wishes)
        return
    if not isinstance(file.content, pl.LazyFrame):
        yield from file.content.batches(columns, part[0])
        return
    # `pl.col` would take a heading such as `*` or `^a$` for a pattern.
    rows = file.content.slice(*part).select(
        by_name(name).cast(wishes.labels.get(name, file.schema[name])) for name in columns
    )
    if part[1] == _SAMPLE_ROWS or 0 < file.source.size < _SMALL_BYTES:
        yield rows.collect(engine="in-memory")
    else:
        yield from rows.collect_batches(chunk_size=wishes.batch_rows)


def _placed(
    rows: pl.DataFrame, names: list[str], file: File, index: int, line: int
) -> pl.DataFrame:
    def constant(value: object, dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series([value], dtype=dtype).new_from_index(0, rows.height)

    columns = rows.with_row_index(LINE, line).to_dict()
    columns |= {name: constant(value, pl.String) for name, value in file.partition.items()}
    columns[FILE] = constant(index, pl.UInt32)
    kept = [*names, *([OVERFLOW] if OVERFLOW in columns else []), LINE, FILE]
    return pl.DataFrame({name: columns[name] for name in kept})


def bunched(batches: Iterable[Rows], least_rows: int) -> Iterator[list[Rows]]:
    """Consecutive batches, in bunches of at least so many rows, but for the last."""
    held: list[Rows] = []
    n_rows = 0
    for batch in batches:
        held.append(batch)
        n_rows += len(batch)
        if n_rows >= least_rows:
            yield held
            held, n_rows = [], 0
    if held:
        yield held


def open_tables(
    sources: Iterable[Source], options: ReadOptions, peers: Sequence[Source] = ()
) -> Iterator[RawTable]:
    """Group the files by their columns. Remote files are fetched a few at a time."""
    groups: dict[object, list[File]] = {}
    fetched: list[int] = []
    for source in sources:
        file = open_file(source, options)
        groups.setdefault(_kind(file), []).append(file)
        fetched += [source.size] if source.fetch else []
        if len(fetched) >= _MAX_FETCHED_AT_ONCE or sum(fetched) > _MAX_FETCHED_BYTES:
            yield from (RawTable(files, options, peers) for files in groups.values())
            peers = [*peers, *(file.source for files in groups.values() for file in files)]
            groups, fetched = {}, []
    yield from (RawTable(files, options, peers) for files in groups.values())


def _kind(file: File) -> object:
    return tuple(file.schema.items()), file.layout and file.layout.separator
