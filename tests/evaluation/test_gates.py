import polars as pl
import pytest

from ltvtool.errors import UsageError
from ltvtool.evaluation.early_warning import EarlyWarning, Pace
from ltvtool.evaluation.family import Metrics
from ltvtool.evaluation.gates import failed_gates
from ltvtool.options.shared import EvaluationGates as Gates


@pytest.mark.parametrize(
    ("limits", "figures", "fails"),
    [
        ({"max_bias": "10%"}, {"bias": 0.09}, False),
        ({"max_bias": "10%"}, {"bias": -0.11}, True),
        ({"max_bias": 0}, {"bias": 0.001}, True),
        ({"max_mape": 0.2}, {"mape": 0.21}, True),
        ({"min_auc": "0.7"}, {"auc": 0.71}, False),
        ({"min_auc": "0.7"}, {"auc": 0.69}, True),
        ({"max_drift": 0.25}, {}, True),
        ({"max_drift": 0.35}, {}, False),
        ({}, {"bias": 9.0}, False),
    ],
)
def test_a_gate_fails_beyond_its_limit(limits, figures, fails):
    drifted = EarlyWarning(drift=pl.DataFrame({"psi": [0.3, 0.1]}))
    assert bool(failed_gates(Gates.of(limits), Metrics(**figures), drifted)) == fails


@pytest.mark.parametrize("bias", [None, float("nan")])
def test_a_gate_with_nothing_to_test_fails(bias):
    assert "nothing to evaluate" in failed_gates(Gates(max_bias=0.5), Metrics(bias=bias))[0]


@pytest.mark.parametrize(("noise", "fails"), [(0.1, True), (0.5, False)])
def test_young_cohorts_fail_a_gate_that_old_ones_pass_unless_it_may_be_noise(noise, fails):
    pace = Pace(500, expected=100, earned=60, noise=noise, bias=0.6, mape=0.6, cohorts=None)
    assert bool(failed_gates(Gates(max_bias=0.2), Metrics(bias=0.01), EarlyWarning(pace))) == fails


@pytest.mark.parametrize("limit", ["10", "-0.1", "nan", "ten", ""])
def test_a_limit_that_is_no_rate_is_refused(limit):
    with pytest.raises(UsageError, match="--max-bias"):
        Gates.of({"max_bias": limit})
