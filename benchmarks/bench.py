"""What a case is, and what it has to work with."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.inputs import Log
from benchmarks.processes import Argv, Timing, time_side_by_side


@dataclass(frozen=True)
class Bench:
    """`data` keeps the inputs between runs; `work` is an empty folder for one case's outputs."""

    data: Path
    work: Path
    scale: float
    repeat: int

    def path(self, log: Log) -> Path:
        return log.scaled(self.scale).made_in(self.data)

    def describe(self, log: Log) -> str:
        """Counting the rows also brings the files into the page cache, for whoever runs first."""
        path = self.path(log)
        files = sorted(path.iterdir()) if log.daily else [path]
        scan = pl.scan_parquet if log.file_format == "parquet" else pl.scan_csv
        events = scan(files).select(pl.len()).collect().item()
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        game = log.scaled(self.scale).game
        return (
            f"{game.players * log.copies:,} simulated installs over {game.days:,} days, "
            f"{events:,} events, {megabytes:,.0f} MB of {log.file_format}"
            + (f" in {len(files):,} files" if log.daily else "")
        )

    @property
    def fresh(self) -> Path:
        """A folder emptied before every run: `ingest` would skip the files that it has seen."""
        return self.work / "fresh"

    def time(self, commands: Mapping[str, Argv]) -> dict[str, Timing]:
        empty = partial(shutil.rmtree, self.fresh, ignore_errors=True)
        return time_side_by_side(commands, self.repeat, before_each=empty)


@dataclass(frozen=True)
class Case:
    """`run` yields paragraphs of Markdown. `logs` are the inputs that `--prepare` makes."""

    summary: str
    run: Callable[[Bench], Iterator[str]]
    logs: Sequence[Log] = ()
    by_default: bool = True
