import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from ltvtool.cli import main
from typer.testing import CliRunner

STAND_IN = str(Path(__file__).with_name("stand_in.py"))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Runs the stand-in command in this process, from an empty folder."""
    monkeypatch.syspath_prepend(Path(STAND_IN).parent)
    monkeypatch.setitem(main.COMMANDS, "run", import_module("stand_in").COMMAND)
    monkeypatch.setattr(main, "build_command", main.build_command.__wrapped__)
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main.app, ["run", *words], catch_exceptions=False)


@pytest.fixture
def start_stand_in(tmp_path):
    """Starts it as a process of its own."""
    started = []

    def start(*words, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        arguments = [sys.executable, STAND_IN, "events.csv", *words]
        started.append(subprocess.Popen(arguments, cwd=tmp_path, **pipes | settings))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
