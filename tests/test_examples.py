"""The examples and the Python page, run as they are written, on a small simulated game."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import ltvtool

ROOT = Path(__file__).parents[1]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.fixture(scope="module")
def game(tmp_path_factory):
    folder = tmp_path_factory.mktemp("game")
    ltvtool.simulate(folder, players=1200, days=150, payer_scale=4, details="none")
    return folder


@pytest.fixture
def project(game, tmp_path, monkeypatch):
    shutil.copytree(game, tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def shell(command, **variables):
    environment = {"PATH": PATH, "POLARS_MAX_THREADS": "1", **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_makefile_compares_losses_and_redoes_nothing(project):
    make = ["make", "-f", ROOT / "examples/losses.mk", "HORIZON=30", "LOSSES=l2 hurdle"]
    done = shell(make)
    assert done.returncode == 0, done.stderr
    comparison = pl.read_csv("out/losses-d30/comparison.csv")
    assert [Path(name).stem for name in comparison["table"]] == ["l2", "hurdle"]
    assert comparison["bias"].n_unique() == 2
    assert "train-ltv" not in shell([*make, "--dry-run"]).stdout


def test_the_nightly_script_scores_with_the_last_model_that_passed(project):
    def night(**variables):
        script = [ROOT / "examples/nightly.sh", "sample_data/events.csv.gz", "state"]
        done = shell(script, HORIZON="30", **variables)
        return done, pl.read_csv("state/ltv.csv", infer_schema=False)["model_id"][0]

    first, model_id = night(MONTH="2024-05", MAX_BIAS="90%")
    assert (first.returncode, first.stdout, first.stderr) == (0, "", "")
    assert Path("state/churn.csv").exists()
    assert len(list(Path("state/forecasts").iterdir())) == 1

    Path("state/ltv.csv").unlink()
    Path("state/2024-06").mkdir()
    shutil.copy("state/churn.model", "state/2024-06")
    second, still_used = night(MONTH="2024-06", MAX_BIAS="0.001%")
    assert (second.returncode, still_used) == (3, model_id)
    assert "Gate failed" in second.stderr
    assert not Path("state/2024-06/ltv.model").exists()


def test_the_nightly_script_stops_on_a_stale_log(project):
    script = [ROOT / "examples/nightly.sh", "sample_data/events.csv.gz", "stale"]
    done = shell([*script, "--max-staleness", "2"])
    assert done.returncode == 3
    assert "--max-staleness allows 2" in done.stderr
    assert not list(Path("stale").rglob("*.model"))


def test_the_python_page_runs(project, capsys):
    page = (ROOT / "docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert pl.read_parquet("out/ltv.parquet").height == names["scored"].table.height > 1000
    assert all(
        callable(getattr(ltvtool, name))
        for name in re.findall(r"^\| `(\w+)\(\w+.*\| `", page, re.M)
    )
