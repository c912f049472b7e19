import pickle
import pydoc
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

import polars as pl
import pytest
from ltvtool.cli.commands import COMMANDS
from ltvtool.cli.stub import stub

import ltvtool
from ltvtool.errors import UsageError

LOG = pl.DataFrame({"user_id": ["a", "b"], "date": "2024-01-01", "revenue": [1.0, 2.0]})


def test_the_stub_that_editors_read_is_fresh():
    assert Path(ltvtool.__file__).with_suffix(".pyi").read_text() == stub(), "Run: make docs"


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_command_and_its_function_take_the_same_options(command):
    declared = signature(resolve_name(command.job)).parameters["options"].annotation
    assert declared is resolve_name(command.options)


def test_help_shows_each_keyword_with_its_meaning():
    text = pydoc.render_doc(ltvtool.train_churn, renderer=pydoc.plaintext)
    assert "max_days=180" in text
    assert "lead: Time to act before the horizon starts." in text
    assert "user_col: Column of user ids." in text


def test_a_job_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(ltvtool.p_alive)) is ltvtool.p_alive


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(UsageError, match="--horizn"):
        ltvtool.p_alive(LOG, horizn=30)


@pytest.mark.parametrize("reading", [{"where": "revenue>1"}, {"revenue_scale": 0.01}])
def test_a_log_that_is_already_read_refuses_reading_options(reading):
    with pytest.raises(UsageError, match="already read"):
        ltvtool.build_features(ltvtool.read_events(LOG), window=0, **reading)
