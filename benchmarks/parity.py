"""Do two installs of ltvtool give the same tables and JSON figures? Use it on a refactoring.

    python -m benchmarks.parity OLD/bin/ltvtool NEW/bin/ltvtool [LOG...]

It does `run` on the sample and on each LOG with both, then scores with the old one's models in
the new one. Whatever the old one wrote must be matched; new columns and keys are allowed, and
sentences are not compared.
"""

import argparse
import json
import math
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

TOLERANCE = 1e-3  # Relative, or of a column's mean size for values near zero.

_SAMPLE = Path(__file__).parents[1] / "sample_data"
_WORDING = {"title", "answers", "notes", "skipped", "jobs", "model_id", "about", "description"}


def differences(old: Path, new: Path, reading: Sequence[object]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        before, after, again = (Path(scratch, name) for name in ("old", "new", "again.parquet"))
        for tool, folder in ((old, before), (new, after)):
            _call(tool, "run", *reading, "--format", "parquet", "-o", folder)
        for table in sorted(before.glob("*.parquet")):
            yield from _of_tables(table.stem, table, after / table.name)
        documents = (json.loads((each / "report.json").read_text()) for each in (before, after))
        yield from _of_figures("report.json", *documents)
        log = reading[: reading.index("--costs")] if "--costs" in reading else reading
        for model in sorted(before.glob("*.model")):
            _call(old, "predict", model, *log, "-o", before / "scored.parquet")
            _call(new, "predict", model, *log, "-o", again)
            yield from _of_tables(f"the old {model.name}", before / "scored.parquet", again)


def _call(tool: Path, *words: object) -> None:
    done = subprocess.run([tool, *map(str, words), "--config", "none"], capture_output=True)
    if done.returncode:
        raise SystemExit(f"{tool} {words[0]} failed: {done.stderr.decode()}")


def _of_tables(name: str, old: Path, new: Path) -> Iterator[str]:
    if not new.exists():
        yield f"{name}: not written"
        return
    before, after = pl.read_parquet(old), pl.read_parquet(new)
    if before.height != after.height:
        yield f"{name}: {before.height:,} rows, now {after.height:,}"
        return
    for column in before.drop(_WORDING, strict=False):
        if column.name not in after.columns:
            yield f"{name}: {column.name} is gone"
        elif n_changed := int((~_agree(column, after[column.name])).sum()):
            yield f"{name}: {column.name} differs in {n_changed:,} of {len(column):,} rows"


def _agree(old: pl.Series, new: pl.Series) -> pl.Series:
    if not old.dtype.is_float():
        return old.eq_missing(new.cast(old.dtype, strict=False))
    allowed = TOLERANCE * old.abs().clip(old.abs().mean() or 0)
    return ((old - new).abs() <= allowed).fill_null(False) | old.eq_missing(new)


def _of_figures(place: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() - _WORDING:
            yield from _of_figures(f"{place}.{key}", old[key], new.get(key, "(gone)"))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _of_figures(f"{place}[{index}]", *pair)
    elif isinstance(old, float) and isinstance(new, int | float):
        if not math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=1e-4):
            yield f"{place}: {old:.6g}, now {new:.6g}"
    elif old != new:
        yield f"{place}: {str(old)[:50]}, now {str(new)[:50]}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare two installs of ltvtool.")
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("logs", type=Path, nargs="*")
    given = parser.parse_args()
    sample = [_SAMPLE / "events.csv.gz", "--users", _SAMPLE / "users.csv"]
    n_different = 0
    for reading in ([*sample, "--costs", _SAMPLE / "costs.csv"], *([log] for log in given.logs)):
        found = sorted(differences(given.old, given.new, reading))
        n_different += bool(found)
        print(f"{reading[0]}: {len(found) or 'no'} differences", *found, sep="\n  ", flush=True)
    raise SystemExit(bool(n_different))


if __name__ == "__main__":
    main()
