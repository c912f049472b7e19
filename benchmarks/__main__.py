"""Time ltvtool, as whole processes, and print the results as Markdown."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import surveys, targets
from benchmarks.bench import Bench, Case
from benchmarks.inputs import DATA
from benchmarks.processes import ROOT, BenchmarkError

CASES = targets.CASES | surveys.CASES
LIBRARIES = ("polars", "numpy", "lightgbm", "pandas", "duckdb", "lifetimes")


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(
        f"  {name:18}{case.summary}{'' if case.by_default else ' (only if named)'}"
        for name, case in CASES.items()
    )
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="the cases to run, or all")
    parser.add_argument("--scale", type=float, default=1, help="multiply players; 0.02 for a trial")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each command (default: 3)")
    parser.add_argument("--data", type=Path, default=DATA, help="where the inputs are kept")
    parser.add_argument("--prepare", action="store_true", help="make the inputs and time nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, "all"}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if not (arguments.scale > 0 and arguments.repeat > 0):
        parser.error("--scale and --repeat must be above 0")
    return arguments


def describe_machine() -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory / 1e9:.0f} GB, "
        f"load {os.getloadavg()[0]:.1f} at the start. "
        f"Python {platform.python_version()}, {libraries}."
    )


def run_case(name: str, case: Case, bench: Bench) -> bool:
    """Print the case, and say whether it ran to its end. A missed target is no failure."""
    print(f"\n## {name}: {case.summary}")
    try:
        for paragraph in case.run(bench):
            print(f"\n{paragraph}", flush=True)
    except BenchmarkError as error:
        print(f"\n**Failed.** {error}", flush=True)
        return False
    return True


def main() -> int:
    arguments = parse_arguments()
    names = arguments.cases or [name for name, case in CASES.items() if case.by_default]
    names = list(CASES) if "all" in names else names
    data = arguments.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    for log in (log for name in names for log in CASES[name].logs):
        log.scaled(arguments.scale).made_in(data)
    if arguments.prepare:
        return 0
    for folder in ("ltvtool", "cli"):  # As an installed package is, whatever the environment says.
        compileall.compile_dir(ROOT / folder, quiet=1)
    print(describe_machine())
    if arguments.scale != 1:
        print(
            f"\n**At {arguments.scale:g} of the stated sizes, to which alone the targets apply.**"
        )
    finished = []
    for name in names:
        with tempfile.TemporaryDirectory(prefix="outputs-", dir=data) as work:
            bench = Bench(data, Path(work), arguments.scale, arguments.repeat)
            finished.append(run_case(name, CASES[name], bench))
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
