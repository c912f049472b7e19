import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from ltvtool.cli.main import COMMANDS, app, build_command
from ltvtool.cli.reference import reference
from typer.testing import CliRunner

DOCS = Path(__file__).parents[2] / "docs"
NAMES = list(COMMANDS)


def ltvtool(*words, **variables):
    return CliRunner().invoke(app, words, env={"COLUMNS": "80", **variables}, prog_name="ltvtool")


@pytest.mark.parametrize("name", NAMES)
def test_help_explains_every_option_and_ends_in_an_example_that_parses(name):
    command = build_command(name)
    assert [each.name for each in command.params if not each.help] == []
    text, _, example = ltvtool(name, "--help").stdout.rpartition("\nExample:\n")
    assert max(map(len, text.splitlines())) <= 80
    typed = [line for line in re.split(r"(?=ltvtool )", example) if line.startswith("ltvtool")]
    assert typed
    for line in typed:
        _, named, *words = shlex.split(line.replace("\\\n", " "), comments=True)
        build_command(named).make_parser(command.context_class(command)).parse_args(words)


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from ltvtool.cli.reference import reference; reference();"
        "print(sorted({'polars', 'numpy', 'scipy', 'pyarrow', 'rich'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_command_reference_is_fresh():
    remedy = "Run: make docs"
    assert (DOCS / "commands.md").read_text() == reference(), remedy


def test_the_config_file_in_the_docs_is_accepted(stand_in):
    page = (DOCS / "automation.md").read_text()
    Path("ltvtool.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert "users, timezone, passive-event, rate" in stand_in("e.csv").stderr


def test_version():
    assert re.fullmatch(r"ltvtool \d+\.\d+\.\d+\n", ltvtool("--version").stdout)


def test_a_misspelt_command_gets_a_suggestion():
    result = ltvtool("predcit")
    assert result.exit_code == 2
    assert "Did you mean 'predict'?" in result.stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ltvtool train-", ["train-ltv", "train-churn"]),
        ("ltvtool run --timez", ["--timezone"]),
        ("ltvtool train-ltv --loss hu", ["huber", "hurdle"]),
    ],
)
def test_the_shell_completes_commands_flags_and_choices(typed, offered):
    last = str(typed.count(" "))
    result = ltvtool(_LTVTOOL_COMPLETE="complete_bash", COMP_WORDS=typed, COMP_CWORD=last)
    assert result.stdout.split() == offered
