import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

from ltvtool import fit_retention
from ltvtool.retention.formulas import FORMULAS

# Fader and Hardie (2007) print sBG and the exponential; the rest were computed independently.
REFERENCE = [
    ("high_end", "sbg", 7, {"alpha": 0.668088, "beta": 3.806095}, -1611.1581, 0.377999),
    ("regular", "sbg", 7, {"alpha": 0.704077, "beta": 1.182043}, -1680.2652, 0.170037),
    ("high_end", "sbg", 4, {"alpha": 1.280976, "beta": 7.790384}, -1225.1349, None),
    (
        "high_end",
        "bdw",
        7,
        {"alpha": 0.214253, "beta": 1.426575, "c": 1.723565},
        -1605.3142,
        0.40393,
    ),
    (
        "regular",
        "bdw",
        7,
        {"alpha": 0.455614, "beta": 0.779325, "c": 1.283451},
        -1679.6028,
        0.177331,
    ),
    (
        "high_end",
        "bdw",
        4,
        {"alpha": 0.259336, "beta": 1.722552, "c": 1.584361},
        -1222.7493,
        0.388911,
    ),
    (
        "regular",
        "bdw",
        4,
        {"alpha": 0.523029, "beta": 0.894283, "c": 1.196399},
        -1401.3831,
        0.171448,
    ),
    ("high_end", "geometric", 7, {"theta": 0.103329}, -1637.0928, 0.270144),
    ("regular", "geometric", 7, {"theta": 0.226027}, -1794.6209, 0.046207),
    ("high_end", "exponential", 7, {"c0": -0.062117, "c1": -0.102011}, None, 0.276304),
    ("regular", "exponential", 7, {"c0": -0.248322, "c1": -0.190002}, None, 0.079791),
    ("high_end", "power", 7, {"k": 0.890994, "e": -0.298567}, None, 0.424294),
    ("regular", "power", 7, {"k": 0.646944, "e": -0.499482}, None, 0.186997),
]


@pytest.mark.parametrize(("segment", "model", "through", "parameters", "height", "last"), REFERENCE)
def test_fits_match_the_reference(subscribers, segment, model, through, parameters, height, last):
    result = fit_retention(subscribers[segment], model=model, fit_through=through, horizon=12)
    summary = result.summary()
    assert summary["parameters"] == pytest.approx(parameters, rel=2e-4)
    assert height is None or summary["log_likelihood"] == pytest.approx(height, abs=1e-3)
    assert last is None or result.table["predicted"][12] == pytest.approx(last, rel=2e-4)


def test_standard_errors_and_held_out_mape_match_the_reference(subscribers):
    summary = fit_retention(
        subscribers["high_end"], model="sbg", fit_through=7, cohort_size=1000
    ).summary()
    errors = [row["standard_error"] for row in summary["tables"]["parameters"]]
    assert errors == pytest.approx([0.10373, 0.78551], rel=0.01)
    assert summary["held_out_mape"] == pytest.approx(0.028324, rel=1e-3)
    assert {row["model"] for row in summary["tables"]["models"]} == {"auto", *FORMULAS}


@pytest.mark.parametrize("name", FORMULAS)
def test_gradients_match_finite_differences(name):
    formula, periods = FORMULAS[name], np.array([1.0, 2, 7, 90])
    values = np.array([0.4, 1.3, 0.8])[: len(formula.parameters)]
    slopes = formula.log_curve(values, periods)[1]
    numeric = optimize.approx_fprime(values, lambda at: formula.log_curve(at, periods)[0], 1e-7)
    assert pytest.approx(numeric, rel=1e-4, abs=1e-5) == slopes.T


def sbg(logs, periods):
    alpha, beta = np.exp(logs)
    return special.beta(alpha, beta + np.array(periods)) / special.beta(alpha, beta)


def assert_is_maximum(summary, log_likelihood):
    best = optimize.minimize(lambda logs: -log_likelihood(logs), [0, 0], method="Nelder-Mead")
    assert list(summary["parameters"].values()) == pytest.approx(np.exp(best.x), rel=1e-3)
    assert summary["log_likelihood"] == pytest.approx(-best.fun, abs=1e-4)


def survival_likelihood(logs, periods, left):
    curve = sbg(logs, periods)
    return -np.diff(left) @ np.log(-np.diff(curve)) + left[-1] * np.log(curve[-1])


def test_missing_days_count_as_one_block():
    summary = fit_retention(points="1=40%,2=31%,3=27%,7=19%", model="sbg").summary()
    left = [1000, 400, 310, 270, 190]
    assert_is_maximum(summary, lambda logs: survival_likelihood(logs, [0, 1, 2, 3, 7], left))


def test_cohorts_of_survivors_each_count_as_far_as_they_have_lived(csv):
    table = csv("cohort,M0,M1,M2,M3,M4\na,900,500,400,350,330\nb,3000,2100,1700,,\n")
    assert_is_maximum(
        fit_retention(table, model="sbg").summary(),
        lambda logs: (
            survival_likelihood(logs, range(5), [900, 500, 400, 350, 330])
            + survival_likelihood(logs, range(3), [3000, 2100, 1700])
        ),
    )


def test_a_curve_that_rises_gets_the_active_on_day_likelihood():
    active = np.array([400, 290, 300, 220, 0])
    table = pl.DataFrame({"day": [1, 2, 3, 5, 9], "retention": active / 1000})
    summary = fit_retention(table, model="sbg").summary()

    def log_likelihood(logs):
        curve = sbg(logs, table["day"])
        return active @ np.log(curve) + (1000 - active) @ np.log(1 - curve)

    assert summary["retention_kind"] == "active"
    assert_is_maximum(summary, log_likelihood)


@pytest.mark.parametrize("kind", ["active", "survival"])
def test_weibull_recovers_its_parameters(kind):
    points = {day: float(np.exp(-0.9 * day**0.4)) for day in (1, 2, 3, 7, 14)}
    summary = fit_retention(points=points, model="weibull", kind=kind).summary()
    assert summary["parameters"] == pytest.approx({"lambda": 0.9, "c": 0.4}, rel=1e-4)


@pytest.mark.parametrize(
    ("points", "words"), [("1=10%,2=20%,3=30%", "rises"), ("1=40%,2=20%,3=0", "runs high")]
)
def test_a_trendline_that_would_mislead_says_so(points, words):
    result = fit_retention(points=points, model="power")
    assert any(note.problem and words in note.text for note in result.report.notes)
    assert result.table["predicted"].max() <= 1
