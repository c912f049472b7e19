"""JSON, an object a line or as one array, to rows with a column for each field."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ltvtool.errors import InputError
from ltvtool.ingest.files.nested import MAX_COLUMNS, flattened, too_many_columns
from ltvtool.ingest.files.sources import Content
from ltvtool.ingest.files.unpacking import MAX_LINE_BYTES, line_too_long, unpacked

_BLOCK_BYTES = 8 << 20
_SURVEY_BYTES = 1 << 17  # Inferring types takes time with the square of the fields met at once.

# Python writes a missing number as NaN, which is not JSON, and PHP an empty object as [].
_BLANK_VALUE = re.compile(rb'": ?(?:NaN|\[\])')


@dataclass(frozen=True)
class JsonLines:
    name: str
    content: Content
    fields: pl.Schema

    @classmethod
    def open(cls, name: str, content: Content) -> "JsonLines":
        """Types are inferred from every line, as a field such as revenue may first appear late."""
        merged, seen, n_lines = pl.DataFrame(), set(), 0
        for block in _blocks(name, content, _SURVEY_BYTES):
            try:
                fields = pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
            except pl.exceptions.ComputeError:
                _name_bad_line(name, block, n_lines)
                raise
            n_lines += block.count(b"\n")
            if (key := tuple(fields.items())) not in seen:
                seen.add(key)
                merged = pl.concat([merged, fields.to_frame()], how="diagonal_relaxed")
                if _count(merged.schema.values()) > MAX_COLUMNS:
                    raise too_many_columns(name)
        return cls(name, content, merged.schema)

    @property
    def schema(self) -> pl.Schema:
        return _columns(pl.LazyFrame(schema=self.fields)).collect_schema()

    def batches(self, columns: Sequence[str], skip: int) -> Iterator[pl.DataFrame]:
        wanted = pl.selectors.by_name(columns)
        for block in _blocks(self.name, self.content, _BLOCK_BYTES):
            rows = _columns(pl.scan_ndjson(block, schema=self.fields)).select(wanted).collect()
            yield rows[skip:]
            skip = max(0, skip - rows.height)


def read_array(name: str, content: Content) -> pl.LazyFrame:
    with unpacked(content) as raw:
        rows = pl.read_json(_as_json(raw.read()), infer_schema_length=None)
    if _count(rows.schema.values()) > MAX_COLUMNS:
        raise too_many_columns(name)
    return _columns(rows.lazy())


def _blocks(name: str, content: Content, size: int) -> Iterator[bytes]:
    """Whole lines. Given the file itself, polars would hold a line of any length."""
    with unpacked(content) as raw:
        while block := raw.read(size):
            if len(rest := raw.readline(MAX_LINE_BYTES)) >= MAX_LINE_BYTES:
                raise line_too_long(name)
            if not (block := _as_json(block + rest)).isspace():
                yield block


def _name_bad_line(name: str, block: bytes, lines_before: int) -> None:
    for number, line in enumerate(block.split(b"\n"), start=lines_before + 1):
        try:
            json.loads(line.decode().strip() or "{}", parse_constant=_no_number)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {number:,}, is not JSON, or is cut short: {error.msg}.",
                hint="Each line must hold one whole object.",
            ) from None


def _no_number(word: str) -> None:
    raise json.JSONDecodeError(f"{word} is no number", word, 0)


def _as_json(text: bytes) -> bytes:
    return _BLANK_VALUE.sub(b'":null', text.removeprefix(b"\xef\xbb\xbf"))


def _count(dtypes: Iterable[object]) -> int:
    return sum(
        _count(part.dtype for part in dtype.fields) if isinstance(dtype, pl.Struct) else 1
        for dtype in dtypes
    )


def _columns(rows: pl.LazyFrame) -> pl.LazyFrame:
    """One kind of event may have `Revenue`, and another `revenue`: they are one column."""
    rows = flattened(rows)
    spellings: dict[str, list[str]] = {}
    for name, dtype in rows.collect_schema().items():
        spellings.setdefault(name if dtype.is_nested() else f"\0{name.lower()}", []).append(name)
    return rows.select(
        pl.coalesce(map(pl.selectors.by_name, sorted(names, reverse=True)))
        for names in spellings.values()
    )
