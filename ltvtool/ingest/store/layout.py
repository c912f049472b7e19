"""How rows are shared out over parts: by stretches of days, so that a night touches few parts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ltvtool.ingest.cells.enums import stack
from ltvtool.ingest.engine.holding import Held, Holder
from ltvtool.ingest.files.batches import bunched
from ltvtool.ingest.store.folder import Folder
from ltvtool.ingest.store.manifest import Part
from ltvtool.ingest.store.staging import PART_ROWS, part_of

_MOST_SMALL_PARTS = 8  # Each costs a reader about 3 ms.
_MOST_PARTS_A_DAY = 2  # On average, beyond what the day's rows fill.
_HELD_BYTES = 40_000_000


def laid_out(folder: Folder, kept: Sequence[Part], written: Sequence[Part]) -> list[Part]:
    """The store's parts, with small ones joined, and those just written sorted out by day."""
    small = [part for part in (*kept, *written) if part.rows < PART_ROWS // 4]
    loose = small if len(small) > _MOST_SMALL_PARTS else []
    spread = Counter(day for part in written for day in part.days)
    if spread.total() > _MOST_PARTS_A_DAY * (len(spread) + len(written)):
        loose = list({part.name: part for part in (*loose, *written)}.values())
    names = {part.name for part in loose}
    parts = [part for part in (*kept, *written) if part.name not in names]
    parts += [part_of(folder.write(rows), rows) for rows in _by_days(folder, loose)]
    return sorted(parts, key=lambda part: part.days[-1])


def _by_days(folder: Folder, parts: Sequence[Part]) -> Iterator[pl.DataFrame]:
    rows_by_day = Counter[int]()
    for part in parts:
        rows_by_day.update(dict(folder.table(part.name, "day".__eq__)["day"].value_counts().rows()))
    stretch_of = {
        day: at for at, days in enumerate(day_stretches(rows_by_day, PART_ROWS)) for day in days
    }
    holder = Holder(_HELD_BYTES)
    pieces: defaultdict[int, list[Held]] = defaultdict(list)
    for bunch in bunched((folder.rows(part.name) for part in parts), PART_ROWS):
        rows = stack(bunch)
        for (at,), piece in rows.group_by(pl.col("day").replace_strict(stretch_of).alias("at")):
            pieces[at].append(holder.hold(piece))
    for at in sorted(pieces):
        yield from map(stack, bunched((piece.load() for piece in pieces.pop(at)), PART_ROWS))


def day_stretches(rows_by_day: Counter[int], most_rows: int) -> Iterable[list[int]]:
    """Consecutive days that together have at most so many rows, or single days that have more."""
    days: list[int] = []
    size = 0
    for day, rows in sorted(rows_by_day.items()):
        if days and size + rows > most_rows:
            yield days
            days, size = [], 0
        days.append(day)
        size += rows
    if days:
        yield days
