"""The simulated logs that the benchmarks read, made on first use and kept."""

import hashlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from ltvtool.output.files import scratch_beside
from ltvtool.simulation import GameSettings, Simulation
from ltvtool.simulation.files import write_pieces

DATA = Path(__file__).parent / "data"
FEWEST_PLAYERS = 5_000  # Fewer would leave a model without enough payers to train on.


@dataclass(frozen=True)
class Log:
    """A game's events as one file, or as a folder with a file for each day."""

    name: str
    game: GameSettings
    file_format: str = "csv"
    daily: bool = False
    copies: int = 1  # Of each player, under other ids: a large log that is quick to make.

    def scaled(self, scale: float) -> "Log":
        players = max(round(self.game.players * scale), FEWEST_PLAYERS)
        return replace(self, game=self.game.model_copy(update={"players": players}))

    def made_in(self, data: Path) -> Path:
        """Where the events are. The name follows the settings, but not the simulator's code."""
        key = hashlib.sha256(repr(self.game).encode()).hexdigest()[:6]
        stem = f"{self.name}-{self.game.players}-{key}"
        path = data / (f"{stem}-{self.file_format}" if self.daily else f"{stem}.{self.file_format}")
        if not path.exists():
            print(f"Simulating {path}", file=sys.stderr)
            with scratch_beside(path) as scratch:
                self._write(scratch)
                scratch.rename(path)
        return path

    def _write(self, path: Path) -> None:
        write = partial(write_pieces, file_format=self.file_format)
        if not self.daily:
            with path.open("wb") as file:
                write(self._pieces(1_000_000), file=file)
            return
        path.mkdir()
        for day in self._pieces(1):
            with (path / f"{day['timestamp'][0].date()}.{self.file_format}").open("wb") as file:
                write([day], file=file)

    def _pieces(self, rows: int) -> Iterator[pl.DataFrame]:
        pieces = Simulation(self.game).events(rows, attributes=["country"])
        return pieces if self.copies == 1 else map(self._copied, pieces)

    def _copied(self, piece: pl.DataFrame) -> pl.DataFrame:
        suffixes = pl.DataFrame({"suffix": [f"-{copy}" for copy in range(self.copies)]})
        copied = piece.join(suffixes, how="cross", maintain_order="left")
        return copied.with_columns(pl.col("user_id") + pl.col("suffix")).drop("suffix")


_SESSIONS_AND_PURCHASES = {"revenue": "purchases", "details": ()}

# A player makes about 30 events, or 20 with no details, or 15 with no ads either.
FEATURES = Log("features", GameSettings(players=500_000, days=270, seed=101))
FEATURES_PARQUET = replace(FEATURES, file_format="parquet")
ALIVE = Log("alive", GameSettings(players=1_000_000, days=270, seed=102, **_SESSIONS_AND_PURCHASES))
ALIVE_TENTH = ALIVE.scaled(0.1)
TRAINING = Log("training", GameSettings(players=1_000_000, days=450, seed=103))
NIGHTS = replace(FEATURES, daily=True)
TEN_TIMES_THE_NIGHTS = Log(
    "decade", GameSettings(players=5_000_000, days=2_700, seed=104), daily=True
)
LARGE = Log("large", GameSettings(players=10_000_000, days=270, seed=105, details=()), "parquet")
LARGE_TENTH = LARGE.scaled(0.1)
HUNDRED_MILLION, BILLION = (
    Log(f"copies{copies}", LARGE_TENTH.game, "parquet", daily=True, copies=copies)
    for copies in (5, 50)
)

SHAPES = {
    "five years of history": Log("long", GameSettings(players=200_000, days=1_826, seed=106)),
    "500 event types": Log("types", GameSettings(players=200_000, seed=107, custom_events=500)),
    "UUID ids": Log("uuid", GameSettings(players=200_000, seed=108, ids="uuid")),
    "1,000 small CSV files": Log(
        "files", GameSettings(players=200_000, days=1_000, seed=109), daily=True
    ),
    "1,000 small Parquet files": Log(
        "files", GameSettings(players=200_000, days=1_000, seed=109), "parquet", daily=True
    ),
    "gzip": Log("gzip", GameSettings(players=200_000, seed=110), "csv.gz"),
    "older than its log": Log("old", GameSettings(players=200_000, seed=111, days_before=365)),
}
