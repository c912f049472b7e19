"""How often files that overlap are miscounted, on stretches of real logs.

    python -m benchmarks.accuracy_overlap LOG.parquet ... [--trials 15] [--first-seed 6000]

Each log has user_id and timestamp, and may have event and revenue. A trial takes up to twelve days,
and writes them as exports of a few days, each in part files of a random kind. The files are read as
a folder, as a copy of it that has lost the names and times of writing, and through a store one file
an update. Each day's events are compared with the truth.
"""

import argparse
import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks.tables import markdown
from ltvtool import read_events, update_store

DAY, N_DAYS = 86_400, 12
TIME, AGE = pl.col("timestamp"), pl.col("age")
CASES = {  # Whether the files have dates only, and whether the exports overlap.
    "times, overlapping": (False, True),
    "dates, overlapping": (True, True),
    "times, apart": (False, False),
    "dates, apart": (True, False),
}
SUMMARY = (
    pl.len().alias("readings"),
    (pl.col("twice") + pl.col("lost") > 0).sum().alias("miscounted"),
    (100 * pl.col("twice").mean()).round(3).alias("% of rows twice"),
    (100 * pl.col("lost").mean()).round(3).alias("% lost"),
)


def stretch(log: pl.DataFrame, chance: random.Random) -> pl.DataFrame:
    """With each row's `age` in days. In a log of dates, each user's day is given a time."""
    seconds = TIME.dt.epoch("s")
    if (log["timestamp"].dt.epoch("s") % DAY == 0).all():
        seconds += (pl.struct("user_id", TIME).hash() % DAY).cast(pl.Int64)
    days = log["timestamp"].dt.epoch("d")
    start = min(days[chance.randrange(log.height)], days[-1] - N_DAYS)
    rows = log.with_columns(timestamp=pl.from_epoch(seconds), age=seconds / DAY - start)
    return rows.filter(AGE >= 0, AGE < N_DAYS).sort(AGE, maintain_order=True)


def in_parts(rows: pl.DataFrame, page: int, chance: random.Random) -> list[pl.DataFrame]:
    """Dealt in turn, spread by user, or cut: evenly, unevenly, or in pages of the usual size."""
    n = chance.choice([1, 1, 2, 3, 4, 5, min(20, 1 + rows.height // 50)])
    order = chance.choice(
        [
            rows,
            rows.sort("user_id", maintain_order=True),
            rows.sample(fraction=1, shuffle=True, seed=n),
        ]
    )
    bucket = pl.col("user_id").hash(chance.randrange(3)) % n
    cuts = [0, *sorted(chance.randint(0, rows.height) for _ in range(n - 1)), rows.height]
    return chance.choice(
        [
            [order.gather_every(n, offset) for offset in range(n)],
            [order.filter(bucket == number) for number in range(n)],
            list(order.iter_slices(max(1, -(-rows.height // n)))),
            [order[start:stop] for start, stop in pairwise(cuts)],
            list(order.iter_slices(page)),
        ]
    )


def exports(
    rows: pl.DataFrame, is_dated: bool, overlap: bool, chance: random.Random
) -> Iterator[list[pl.DataFrame]]:
    """An export of dates that goes back begins at midnight. Any may end amid a day."""
    end, page = 0.0, 1 + rows.height // chance.randint(4, 12)
    while end < N_DAYS:
        start = end
        if overlap:
            start -= chance.uniform(0.2, 4)
            start = start // 1 if is_dated else start
        end += chance.uniform(0.5, 4)
        yield in_parts(rows.filter(start <= AGE, end > AGE), page, chance)


def copy_mixed(files: Path, copy: Path, chance: random.Random) -> None:
    """Under random names, and stamped back to back in a random order."""
    copy.mkdir()
    for path in sorted(files.iterdir()):
        target = shutil.copyfile(path, copy / f"{chance.getrandbits(64):x}.parquet")
        os.utime(target, (1e9 + chance.random() / 10,) * 2)


def events_by_day(events: Any, as_of: Any) -> Counter[int]:
    return Counter(dict(read_events(events, as_of=as_of).calendar["day", "events"].rows()))


def trial(log: pl.DataFrame, is_dated: bool, overlap: bool, seed: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(seed)
    rows = stretch(log, chance)
    last_day = rows["timestamp"][-1].date()
    rows = rows.with_columns(TIME.dt.date()) if is_dated else rows
    truth = events_by_day(rows.drop("age"), last_day)
    with TemporaryDirectory() as folder:
        files, copy, store = (Path(folder, name) for name in ("files", "copy", "store"))
        files.mkdir()
        for night, parts in enumerate(exports(rows, is_dated, overlap, chance)):
            for number, part in enumerate(it for it in parts if it.height):
                path = files / f"{night}-{number}.parquet"
                part.drop("age").write_parquet(path)
                os.utime(path, (1e9 + night * DAY + number * 60,) * 2)
                update_store(path, store)
        copy_mixed(files, copy, chance)
        for source in (files, copy, store):
            found = events_by_day(source, last_day)
            twice, lost = (
                (a - b).total() / truth.total() for a, b in [(found, truth), (truth, found)]
            )
            yield {"read as": source.name, "twice": twice, "lost": lost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=15)
    parser.add_argument("--first-seed", type=int, default=6_000)  # No bar was set on these.
    given = parser.parse_args()
    results = []
    for path in given.logs:
        log = pl.read_parquet(path).select(pl.col("^(user_id|timestamp|event|revenue)$"))
        log = log.drop_nulls("user_id").sort("timestamp", maintain_order=True)
        results += [
            {"log": path.stem, "files": case, **result}
            for case, (is_dated, overlap) in CASES.items()
            for seed in range(given.first_seed, given.first_seed + given.trials)
            for result in trial(log, is_dated, overlap, seed)
        ]
    for keys in (["log"], ["files", "read as"]):
        table = pl.DataFrame(results).group_by(keys, maintain_order=True).agg(*SUMMARY)
        print(markdown(table.columns, table.cast(pl.String).rows()), end="\n\n")


if __name__ == "__main__":
    main()
