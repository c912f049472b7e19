"""CDNOW through the whole job, against the estimates that others have printed.

BG/NBD and Pareto/NBD: Fader, Hardie and Lee (2005), with standard errors from lifetimes and
CLVTools. MBG/NBD: BTYDplus. The zero-inflated fit has no published value, and was computed
independently. Scales are in weeks there, and in days here.
"""

from dataclasses import asdict

import numpy as np
import pytest

from ltvtool import p_alive, read_events
from ltvtool.alive import metrics

REPEATS = 2457
FITS = {
    "bg-nbd": ({"r": 0.243, "alpha": 4.414, "a": 0.793, "b": 2.426}, -9582.429, 1653.41),
    "mbg-nbd": ({"r": 0.525, "alpha": 6.183, "a": 0.891, "b": 1.614}, -9582.136, 1576.73),
    "zi-bg-nbd": (
        {"r": 0.418, "alpha": 5.496, "a": 0.750, "b": 2.094, "pi": 0.277},
        -9581.084,
        1626.73,
    ),
    "pareto-nbd": ({"r": 0.553, "alpha": 10.578, "s": 0.606, "beta": 11.669}, -9594.976, 1665.51),
}
STANDARD_ERRORS = {
    "bg-nbd": {"r": 0.012557, "alpha": 0.378221, "a": 0.185719, "b": 0.705345},
    "pareto-nbd": {"r": 0.047626, "alpha": 0.842722, "s": 0.187259, "beta": 6.210545},
}


@pytest.fixture(scope="module")
def calibration(cdnow):
    return read_events(cdnow("sample"), as_of="1997-09-30")


def in_weeks(values):
    return {name: value / (7 if name in ("alpha", "beta") else 1) for name, value in values.items()}


@pytest.mark.parametrize("model", FITS)
def test_estimates_likelihood_and_forecast_match(calibration, model):
    parameters, log_likelihood, expected = FITS[model]
    summary = p_alive(calibration, model=model, horizon="39w").summary()
    assert in_weeks(summary["parameters"]) == pytest.approx(parameters, abs=1e-3)
    in_days = log_likelihood - REPEATS * np.log(7)
    assert summary["log_likelihood"] == pytest.approx(in_days, abs=1e-3)
    assert summary["expected_active_days"] == pytest.approx(expected, abs=0.01)
    if model in STANDARD_ERRORS:
        errors = in_weeks(summary["standard_errors"])
        assert errors == pytest.approx(STANDARD_ERRORS[model], rel=1e-3)


def test_gamma_gamma_matches_and_every_customer_has_a_row(calibration):
    result = p_alive(calibration, model="bg-nbd")
    spend, table = result.summary()["gamma_gamma"], result.table
    assert spend["parameters"] == pytest.approx({"p": 6.25, "q": 3.74, "gamma": 15.44}, abs=0.01)
    assert spend["log_likelihood"] == pytest.approx(-4055.9177, abs=1e-3)
    assert (table.height, (table["frequency"] == 0).sum()) == (2357, 1411)
    per_visit = table.sort(table["user_id"].cast(int)).head(9)
    per_visit = (per_visit["expected_revenue"] / per_visit["expected_active_days"]).to_numpy()
    published = [24.65, 18.91, 35.17, 71.46, 27.28]
    assert per_visit[[0, 1, 2, 5, 8]] == pytest.approx(published, abs=0.01)


def test_holdout_gives_the_papers_shortfall(cdnow):
    summary = p_alive(cdnow("sample"), model="bg-nbd", holdout="39w").summary()
    assert summary["holdout"]["actual"] == 1882
    assert summary["holdout"]["bias"] == pytest.approx(-0.1215, abs=1e-4)
    one_timers = summary["tables"]["by_frequency"][0]
    assert (one_timers["users"], one_timers["actual"]) == (1411, 334)


def test_the_default_outranks_lifetimes_on_the_last_90_days_with_a_total_near_the_truth(cdnow):
    """MBG/NBD has an AUC of 0.836 here, and the closer total: 7% high against 11%."""
    activity = read_events(cdnow("master"))
    table = p_alive(activity.cut(activity.as_of - 90), horizon=90).table
    rows = metrics.outcomes(table, activity)
    figures = asdict(metrics.alive_metrics(rows))
    assert figures["auc"] > 0.836
    assert abs(figures["bias"]) < 0.125
