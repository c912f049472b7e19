"""Real processes, stopped or starved while they write."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def old(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    return tmp_path / "t.csv"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_long_query_and_leaves_only_the_old_file(start_stand_in, old, number):
    process = start_stand_in(
        *("-o", "t.csv", "--trouble", "query", "--rows", "1000000"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stderr.readline() == "writing\n"
    process.send_signal(number)
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 128 + number
    assert (names(old.parent), old.read_text()) == (["t.csv"], "old")


def test_kill_9_keeps_the_old_file_and_the_next_run_clears_up(start_stand_in, stand_in, old):
    process = start_stand_in("-o", "t.csv", "--trouble", "pause")
    process.stderr.readline()
    process.kill()
    process.wait()
    assert old.read_text() == "old"
    assert len(names(old.parent)) == 2
    stand_in("e.csv", "-o", "t.csv")
    assert names(old.parent) == ["t.csv"]


def test_of_two_runs_at_once_each_leaves_a_whole_file(start_stand_in, stand_in, old):
    slow = start_stand_in("-o", "t.csv", "--trouble", "pause", "--rows", "2")
    slow.stderr.readline()
    assert stand_in("e.csv", "-o", "t.csv", "--rows", "1").exit_code == 0
    assert old.read_text() == "number\n0\n"
    (old.parent / "go").touch()
    slow.communicate(timeout=60)
    assert (slow.returncode, old.read_text()) == (0, "number\n0\n1\n")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_disk_that_fills_up_is_one_error_and_no_file_changes(start_stand_in, old, name):
    process = start_stand_in(
        *("-o", name, "--save-model", "m.ltv", "--rows", "50000"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert process.communicate() == ("", f"Error: Cannot write {name}: File too large.\n")
    assert process.returncode == 1
    assert (names(old.parent), old.read_text()) == (["t.csv"], "old")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_report_that_cannot_be_written_fails_the_run(start_stand_in, old):
    with Path("/dev/full").open("w") as full:
        process = start_stand_in("-o", "t.csv", "--json", stdout=full)
    error = process.communicate()[1]
    assert error == "Error: Cannot write to standard output: No space left on device.\n"
    assert (process.returncode, old.read_text()) == (1, "old")


@pytest.mark.parametrize("output", ["-", "t.csv"])
def test_a_closed_pipe_is_no_failure_and_files_are_still_written(start_stand_in, tmp_path, output):
    reader, writer = os.pipe()
    os.close(reader)
    process = start_stand_in("-o", output, "--save-model", "m.ltv", "-q", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == "Warning: A worry.\n"
    assert process.returncode == 0
    assert (tmp_path / "m.ltv").exists()


def test_a_file_on_standard_input_is_not_overwritten(start_stand_in, old):
    with old.open() as file:
        process = start_stand_in("-", "-o", "t.csv", stdin=file)
    assert "overwrite an input" in process.communicate()[1]


def test_threads_are_set_before_polars_loads(start_stand_in):
    assert json.loads(start_stand_in("--threads", "3", "--json").communicate()[0])["threads"] == 3


def test_a_page_is_drawn_in_silence_with_no_home_to_write_to(tmp_path, old):
    (tmp_path / "curve.csv").write_text("day,retention\n1,0.4\n3,0.27\n7,0.2\n14,0.15\n")
    program = [sys.executable, "-c", "from ltvtool.cli.main import app; app()"]
    words = ["fit-retention", "curve.csv", "--model", "power", "--html", "page.html", "--quiet"]
    done = subprocess.run(
        [*program, *words], cwd=tmp_path, env={"HOME": str(old)}, capture_output=True, text=True
    )
    assert (done.returncode, "atplotlib" in done.stderr) == (0, False)
    assert "<svg" in (tmp_path / "page.html").read_text()
