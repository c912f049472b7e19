"""What one pass over a log's files learns for the rule, at little cost where none share time."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ltvtool.ingest.cells.enums import values_of
from ltvtool.ingest.files.batches import FILE
from ltvtool.ingest.files.sources import Source
from ltvtool.ingest.overlap.deliveries import DAY, HOUR, MINUTE, Delivery
from ltvtool.ingest.overlap.marks import SECOND, Array, Marks, marks_of, order_columns
from ltvtool.ingest.rows.spellings import event_of_file

# Labels of files that have no column of events. No partition's key has an `=`.
FILE_EVENT, _MONEY = "=event", "=money"


@dataclass(frozen=True)
class Placed:
    """Typed rows of one file, with LINE and SECOND."""

    source: Source
    delivery: Delivery  # As far as these rows show it.
    rows: pl.DataFrame


def by_file(
    batch: pl.DataFrame, sources: Sequence[Source], names_events: bool, drafts: str | None
) -> Iterator[Placed]:
    """`names_events` is whether the files have a column of events; `drafts` is their preset's."""
    if not batch[FILE].is_sorted():
        batch = batch.sort(FILE, maintain_order=True)
    start = 0
    for count, file in batch[FILE].rle().struct.unnest().iter_rows():
        rows = batch.slice(start, count).drop(FILE)
        start += count
        yield Placed(sources[file], described(rows, sources[file], names_events, drafts), rows)


def described(
    rows: pl.DataFrame, source: Source, names_events: bool, drafts: str | None
) -> Delivery:
    path, seconds = source.identity, rows[SECOND].to_numpy()
    money = [name for name in ("revenue", "ad_revenue") if name in rows.columns]
    # A partition such as `platform=ios` describes the rows; `run=7` or a date, only the export.
    labels = {key: it for key, it in source.partition.items() if it and not re.search(r"\d", it)}
    if not names_events:
        labels[_MONEY] = " ".join(money)
        labels |= {FILE_EVENT: event} if (event := event_of_file(source.name)) else {}
    series, edition = _edition(path, drafts)
    return Delivery(
        path,
        source.modified,
        rows.height,
        int(seconds.min()),
        int(seconds.max()),
        next(grain for grain in (DAY, HOUR, MINUTE, 1) if _are_multiples(seconds, grain)),
        _events(rows["event"]) if names_events else (),
        bool(money),
        order_columns(rows.columns),
        labels,
        series,
        edition,
    )


def _are_multiples(seconds: Array, grain: int) -> bool:
    return grain == 1 or not ((seconds[:100] % grain).any() or (seconds % grain).any())


def _events(cells: pl.Series) -> tuple[str, ...]:
    used = np.bincount(cells.drop_nulls().to_physical().to_numpy()).nonzero()[0]
    return (*values_of(cells.dtype).gather(used), *([""] if cells.has_nulls() else []))


def _edition(path: str, drafts: str | None) -> tuple[str | None, float]:
    """The series is the path up to the match's end, less the group `draft`, which ranks it."""
    if not (drafts and (found := re.search(drafts, path))):
        return None, 0
    draft = found["draft"]
    if draft is None:
        return path[: found.end()], 2.0**63
    series = path[: found.start("draft")] + path[found.end("draft") : found.end()]
    return series, float(draft) if draft.isdigit() else 0


class Survey:
    """Keeps marks from the first file that falls within the time of those before it.

    The first two files' are kept in any case, so that a log split by user needs no second look.
    """

    def __init__(self) -> None:
        self.marks = Marks()
        self._keeps_all = False
        self._paths: list[str] = []
        self._before = self._so_far = (math.inf, -math.inf)

    def see(self, placed: Placed) -> None:
        one = placed.delivery
        if self._paths[-1:] != [one.path]:
            self._paths.append(one.path)
            self._before = self._so_far
        self._so_far = min(self._so_far[0], one.first), max(self._so_far[1], one.last)
        self._keeps_all |= one.first <= self._before[1] and one.last >= self._before[0]
        if self._keeps_all or len(self._paths) <= 2:
            self.marks.add(one.path, marks_of(placed.rows, one))
