import numpy as np
import polars as pl
import pytest

from ltvtool import fit_retention
from ltvtool.retention.pooling import cohort_sd

DAYS = np.arange(1, 15)


def table(curves):
    """A long table from {name: (users, rates)}."""
    return pl.concat(
        pl.DataFrame({"day": DAYS[: len(rates)], "retention": rates}).with_columns(
            country=pl.lit(name), users=users
        )
        for name, (users, rates) in curves.items()
    )


def predicted(result, period):
    return dict(result.table.filter(period=period).select("country", "predicted").rows())


@pytest.mark.parametrize("model", ["auto", "power", "sbg"])
def test_a_small_group_is_pulled_toward_the_whole_and_a_large_one_is_not(model):
    shape = DAYS**-0.5
    curves = {"US": (50_000, 0.4 * shape), "IN": (50_000, 0.3 * shape), "IS": (10, 0.7 * shape)}
    day_4 = predicted(fit_retention(table(curves), by="country", model=model), 4)
    assert [day_4["US"], day_4["IN"]] == pytest.approx([0.2, 0.15], rel=0.03)
    assert 0.175 < day_4["IS"] < 0.27


def test_pooling_beats_each_small_groups_own_rates():
    rng = np.random.default_rng(1)
    truth = {f"c{n}": rng.uniform(0.3, 0.4) * DAYS**-0.6 for n in range(40)}
    seen = {name: (60, rng.binomial(60, rates) / 60) for name, rates in truth.items()}
    day_7 = predicted(fit_retention(table(seen), by="country"), 7)
    pooled = np.mean([abs(day_7[name] - rates[6]) for name, rates in truth.items()])
    own = np.mean([abs(seen[name][1][6] - rates[6]) for name, rates in truth.items()])
    assert pooled < own / 2


def test_a_young_group_keeps_its_own_level_and_borrows_the_shape():
    curves = {"old": (20_000, 0.3 * DAYS**-0.5), "new": (2_000, np.array([0.45]))}
    day_14 = predicted(fit_retention(table(curves), by="country"), 14)
    assert 1.3 < day_14["new"] / day_14["old"] < 2.5


@pytest.mark.parametrize("spread", [0, 0.1])
def test_cohort_sd_is_recovered_net_of_sampling_noise(spread):
    rng = np.random.default_rng(2)
    rates = (0.4 * DAYS**-0.5) ** np.exp(rng.normal(0, spread, (300, 1)))
    # One draw per user for all days, as correlated as periods can be.
    active = (rng.random((300, 200, 1)) < rates[:, None]).sum(axis=1)
    cells = pl.DataFrame({"period": np.tile(DAYS, 300), "active": active.ravel(), "users": 200.0})
    assert cohort_sd(cells) == pytest.approx(spread, abs=0.025)


def test_cohorts_that_differ_widen_the_range():
    def width(first, second):
        curves = {"a": (50_000, first * DAYS**-0.5), "b": (50_000, second * DAYS**-0.5)}
        row = fit_retention(table(curves)).table.row(7, named=True)
        return row["upper"] - row["lower"]

    assert width(0.3, 0.4) > 5 * width(0.35, 0.35)


def test_a_log_gives_a_curve_for_each_monthly_cohort(log):
    rows = []
    for month, (day, day_one) in enumerate([(0, 0.3), (31, 0.35), (60, 0.4)]):
        for user in range(2000):
            ages = [age for age in range(1, 60) if user < 2000 * day_one * age**-0.7]
            rows += [(f"{month}-{user}", day + age) for age in [0, *ages]]
    result = fit_retention(log(rows), by="install_month", burn_in=0, as_of="2024-03-20")
    day_one = result.table.filter(period=1)
    assert day_one["install_month"].to_list() == ["2024-01-01", "2024-02-01", "2024-03-01"]
    assert day_one["observed"].to_list() == pytest.approx([0.3, 0.35, 0.4])
    assert day_one["predicted"].to_list() == pytest.approx([0.3, 0.35, 0.4], abs=0.015)
