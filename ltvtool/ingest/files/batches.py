"""Files with the same columns as one stream of batches, each row knowing its place."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from ltvtool.ingest.files import delimited
from ltvtool.ingest.files.formats import READ_ERRORS, File, open_file, reading
from ltvtool.ingest.files.sources import Source
from ltvtool.options.reading import ReadOptions
from ltvtool.threads import read_ahead

FILE = "\0file"
LINE = "\0line"

Slice = tuple[int, int | None]  # An offset, and a number of rows or all the rest.

_BATCH_ROWS = 250_000
_BLOCK_BYTES = 12 << 20
_SAMPLE_ROWS = 2_500
_SMALL_BYTES = 1 << 20  # Up to here, streaming costs more than it saves.
_MAX_FETCHED_AT_ONCE = 200
_MAX_FETCHED_BYTES = 2 << 30


class RawTable:
    def __init__(self, files: Sequence[File], options: ReadOptions) -> None:
        self.files = list(files)
        self.options = options
        self.schema = files[0].schema
        self.separator = files[0].layout.separator if files[0].layout else None
        others = f" (and {len(files) - 1:,} more like it)" if len(files) > 1 else ""
        self.name = files[0].source.name + others

    @cached_property
    def sample(self) -> pl.DataFrame:
        flat = [name for name, dtype in self.schema.items() if not dtype.is_nested()]
        return pl.concat(self.batches(flat, (0, _SAMPLE_ROWS))).select(flat)

    def column(self, name: str) -> Iterator[pl.Series]:
        return (batch[name] for batch in self.batches([name]))

    def batches(self, columns: Iterable[str], part: Slice = (0, None)) -> Iterator[pl.DataFrame]:
        """The columns, with FILE, LINE and any OVERFLOW. The first batch may be empty."""
        names = list(dict.fromkeys(columns))
        is_small = sum(file.source.size for file in self.files) < _SMALL_BYTES
        if self.separator is None:
            return self._typed_batches(names, part)
        batches = _joined(self._text_batches([*names, delimited.OVERFLOW], part))
        return batches if is_small or part[1] == _SAMPLE_ROWS else read_ahead(batches)

    def _typed_batches(self, columns: list[str], part: Slice) -> Iterator[pl.DataFrame]:
        frames = [file.content for file in self.files if isinstance(file.content, pl.LazyFrame)]
        placed = [self._placed(rows, index, 0, columns) for index, rows in enumerate(frames)]
        rows = pl.concat(placed).slice(*part) if part != (0, None) else pl.concat(placed)
        try:
            if part[1] == _SAMPLE_ROWS:
                yield from _first_rows(placed)
            elif part == (0, None) and all(0 < it.source.size < _SMALL_BYTES for it in self.files):
                yield from _joined(own.collect(engine="in-memory") for own in placed)
            else:
                yield rows.clear().collect()
                yield from rows.collect_batches(chunk_size=_BATCH_ROWS)
        except READ_ERRORS:
            for file, own in zip(self.files, placed, strict=True):
                with reading(file.source.name):
                    own.select(pl.all().null_count()).collect()
            with reading(self.name):
                raise

    def _text_batches(self, columns: list[str], part: Slice) -> Iterator[pl.DataFrame]:
        skip, left = part
        yield pl.DataFrame(
            schema=dict.fromkeys(columns, pl.String) | {LINE: pl.UInt32, FILE: pl.UInt32}
        )
        size = _BLOCK_BYTES if left != _SAMPLE_ROWS else _BLOCK_BYTES // 64
        for index in range(len(self.files)):
            for n_rows, batch in self._parsed(index, columns, size, skip):
                if batch is not None and skip < n_rows:
                    batch = batch.slice(skip, left)
                    left = None if left is None else left - batch.height
                    yield batch
                skip = max(0, skip - n_rows)
                if left == 0:
                    return

    def _parsed(
        self, index: int, columns: list[str], size: int, skip: int
    ) -> Iterator[tuple[int, pl.DataFrame | None]]:
        """Each block's number of rows, and its rows unless all lie within the first `skip`."""
        done = 0
        name = self.files[index].source.name
        with reading(name):
            try:
                for n_rows, batch in self._blocks(index, columns, size, skip):
                    done += n_rows
                    yield n_rows, batch
            except READ_ERRORS:
                # Text with stray quotes gets a second, lenient read from where this one stopped.
                file = self.files[index]
                copy = delimited.tidy_copy(name, *file.text, "utf-8")
                self.files[index] = replace(file, content=copy)
                for n_rows, batch in self._blocks(index, columns, size, max(skip, done)):
                    if n_rows > done:
                        yield n_rows - done, None if batch is None else batch[done:]
                    done = max(0, done - n_rows)

    def _blocks(
        self, index: int, columns: list[str], size: int, skip: int
    ) -> Iterator[tuple[int, pl.DataFrame | None]]:
        file, line = self.files[index], 0
        content, layout = file.text
        for block in delimited.blocks(content, layout, size):
            batch = None
            if line >= skip or b'"' in block or line + (n_rows := block.count(b"\n")) >= skip:
                rows = delimited.parse(block, layout)
                batch = self._placed(rows, index, line, columns).collect()
                n_rows = batch.height
            yield n_rows, batch
            line += n_rows

    def _placed(self, rows: pl.LazyFrame, index: int, line: int, names: list[str]) -> pl.LazyFrame:
        partition = self.files[index].partition
        # `pl.col` would take a heading such as `*` or `^a$` for a pattern.
        columns = [
            pl.lit(partition[name], pl.String).alias(name)
            if name in partition
            else pl.selectors.by_name(name)
            for name in names
        ]
        return rows.with_row_index(LINE, line).select(
            *columns, LINE, pl.lit(index, pl.UInt32).alias(FILE)
        )


def _first_rows(files: Iterable[pl.LazyFrame]) -> Iterator[pl.DataFrame]:
    left = _SAMPLE_ROWS
    for rows in files:
        yield (batch := rows.head(left).collect())
        if not (left := left - batch.height):
            return


def _joined(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small files' rows together, since each batch has a fixed cost."""
    return (pl.concat(bunch) for bunch in bunched(batches, _BATCH_ROWS // 2))


def bunched(batches: Iterable[pl.DataFrame], least_rows: int) -> Iterator[list[pl.DataFrame]]:
    """Consecutive batches, in bunches of at least so many rows, but for the last."""
    held: list[pl.DataFrame] = []
    n_rows = 0
    for batch in batches:
        held.append(batch)
        n_rows += batch.height
        if n_rows >= least_rows:
            yield held
            held, n_rows = [], 0
    if held:
        yield held


def open_tables(sources: Iterable[Source], options: ReadOptions) -> Iterator[RawTable]:
    """Group the files by their columns. Remote files are fetched a few at a time."""
    groups: dict[object, list[File]] = {}
    fetched: list[int] = []
    for source in sources:
        file = open_file(source, options)
        key = (tuple(file.schema.items()), file.layout and file.layout.separator)
        groups.setdefault(key, []).append(file)
        fetched += [source.size] if source.fetch else []
        if len(fetched) >= _MAX_FETCHED_AT_ONCE or sum(fetched) > _MAX_FETCHED_BYTES:
            yield from (RawTable(files, options) for files in groups.values())
            groups, fetched = {}, []
    yield from (RawTable(files, options) for files in groups.values())
